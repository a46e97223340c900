"""What MATLAB's texts and cell arrays mean, in any version of its files."""

from collections.abc import Iterable, Mapping

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.text import dimensions
from mnist_store._formats import columns, names
from mnist_store._formats.orientation import Shape, Variable, is_vector
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT

MOST_CELLS_SEEN = 16


def with_texts_as_rows(variables: Mapping[str, Variable], spool: Spool) -> dict[str, Variable]:
    """A single text is a title, unless it has a character for each image, as in `y = 'ABBA'`."""
    stacks = [variable.shape for variable in variables.values() if not is_vector(variable.shape)]
    counts = {shape[end] for shape in stacks for end in (0, -1)}
    kept = {}
    for key, variable in variables.items():
        if variable.dtype.kind != "T" or variable.shape[0] > 1:
            kept[key] = variable
            continue
        text = "".join(variable.read((slice(None),)).tolist())
        is_named = names.parse(key).role == "labels" or columns.is_label(key.rpartition("/")[2])
        is_named_word = is_named and text.split() == [text]
        repeats = 0 < 2 * len(set(text)) <= len(text)
        # In a file of labels alone, there are no images to count.
        fits = len(text) in counts if stacks else is_named_word and repeats
        if fits and (is_named_word or repeats):
            characters = np.array(list(text), TEXT)
            kept[key] = Variable(characters.shape, TEXT, characters.__getitem__)
        elif is_named_word:
            spool.contents.unread[key] = "it is one text, and not a character for each image"
    return kept


def refuse_pictures_in_cells(
    cells: Mapping[str, Iterable[Shape]], variables: Mapping[str, Variable], where: str
) -> None:
    """`cells` are the shapes in each cell array. Without those, the file would seem imageless."""
    if not all(is_vector(variable.shape) for variable in variables.values()):
        return
    for key, shapes in cells.items():
        matrices = [shape for shape in shapes if sum(size > 4 for size in shape) > 1]
        if matrices:
            raise FormatError(
                f"{where}:{key} is a cell or struct array of matrices, such as one of "
                f"{dimensions(matrices[0])}, which is not read. Load it with scipy.io.loadmat, or "
                "h5py for version 7.3, and use Dataset.from_arrays() or from_iterable()."
            )
