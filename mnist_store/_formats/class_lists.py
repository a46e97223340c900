"""Text files that name the classes: a name on each line, or EMNIST's labels and character codes."""

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import CLASSES, Contents, OpenOptions
from mnist_store._rows.base import TEXT
from mnist_store._rows.memory import ArrayRows

_FIXED_FORMS = ("mapping.txt", "batches.meta.txt", "fine_label_names.txt", "coarse_label_names.txt")
_ENDINGS = (*_FIXED_FORMS, "label_names.txt", "class_names.txt", "classes.txt")


def has_fixed_form(file_name: str) -> bool:
    """Whether it is one of EMNIST's or CIFAR's files, which have no header."""
    return file_name.lower().endswith(_FIXED_FORMS)


def _claim(file: File, options: OpenOptions) -> Contents:
    lines = [line.strip() for line in file.entry.text().splitlines() if line.strip()]
    classes = dict(enumerate(lines))
    try:
        if file.entry.name.lower().endswith("mapping.txt"):
            classes = {int(label): chr(int(code)) for label, code, *_ in map(str.split, lines)}
    except (OverflowError, ValueError) as error:
        raise FormatError(
            f"{file} should hold a label and a character code on each line ({error}). "
            "Mend it, or remove it to open the data without class names."
        ) from error
    return Contents({"": ArrayRows(np.array(lines, TEXT))}, {"": CLASSES}, classes={"": classes})


FORMAT = Format(
    "class names",
    _claim,
    recognises_name=lambda name: name.endswith(_ENDINGS),
    glance=lambda file: Kind.SIDE,
    is_lazy=True,
)
