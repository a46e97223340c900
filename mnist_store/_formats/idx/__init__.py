"""IDX, the format of the MNIST files."""

from functools import partial

from mnist_store._formats import sidecar
from mnist_store._formats.base import Export, Format, Kind
from mnist_store._formats.idx import reader, writer

_ownership = sidecar.ownership(r"(train|t10k|validation)-(images|labels)-idx\d+-[a-z]+(\.gz)?")

FORMAT = Format(
    "idx",
    reader.claim,
    lambda head, entry: reader.recognises(head),
    suffixes=("ubyte", "idx"),
    glance=lambda file: Kind.SIDE if file.head[3] == 1 else Kind.ARRAY,  # by its rank
    is_lazy=True,
    exports=(
        Export("idx", writer.write_folder, _ownership),
        Export("idx.gz", partial(writer.write_folder, suffix=".gz"), _ownership),
    ),
    check=lambda file, progress: iter(()),  # `verify` looks its hash up in the catalogue
)
