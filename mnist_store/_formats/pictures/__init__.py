"""Pictures in files of their own. All of a source's are one thing, whose folders may be classes."""

from mnist_store._formats import sidecar
from mnist_store._formats.base import Export, File, Format
from mnist_store._formats.contents import Asked
from mnist_store._formats.names import Name, parse
from mnist_store._formats.pictures import reader, writer
from mnist_store._formats.pictures.decoding import SUFFIXES
from mnist_store._storage.entry import Entry


def _gather(files: list[File], source: str, asked: Asked) -> list[File]:
    if not (pictures := tuple(file for file in files if file.format is FORMAT)):
        return files
    are_figures = all(parse(picture.address).is_byproduct for picture in pictures)
    name = Name(("figures",)) if are_figures else Name()
    described = next((sidecar.read(f.entry) for f in files if f.address == sidecar.NAME), None)
    whole = File(Entry(source), "", name, FORMAT, members=pictures, found=described)
    return [*(file for file in files if file.format is not FORMAT), whole]


FORMAT = Format(
    "pictures",
    reader.claim,
    recognises_name=lambda name: name.endswith(SUFFIXES),
    gather=_gather,
    is_lazy=True,
    exports=(Export("png", writer.write, writer.ownership),),
)
