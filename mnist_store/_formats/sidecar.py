"""Small files that describe the data beside them: class names, and our own `mnist-store.json`."""

import json
from dataclasses import dataclass, field

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._storage.entry import Entry

NAME = "mnist-store.json"
_FORMAT = 1


@dataclass(frozen=True)
class Sidecar:
    """What IDX, npz, CSV and PNG have no place for."""

    classes: dict[int, str] | None = None
    splits: dict[str, str] = field(default_factory=dict)
    """The split of each file, folder or array, by its name."""

    def __bytes__(self) -> bytes:
        content = {"format": _FORMAT, "classes": self.classes, "splits": self.splits}
        return json.dumps(content, indent=1).encode()


def _text(entry: Entry) -> str:
    with entry.unpacked() as stream:
        return stream.read(MAX_METADATA_BYTES).decode("utf-8-sig", "replace")


def read(entry: Entry) -> Sidecar:
    try:
        content = json.loads(_text(entry))
        is_newer = content["format"] > _FORMAT
        if not is_newer:
            classes = {int(label): str(name) for label, name in (content["classes"] or {}).items()}
            return Sidecar(classes or None, {k: str(v) for k, v in content["splits"].items()})
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(
            f"{entry} is damaged ({error!r}). Remove it to open the data without its names."
        ) from error
    raise FormatError(f"{entry} is from a newer version. Upgrade mnist-store.")


def is_class_list(file_name: str) -> bool:
    return file_name.lower().endswith(("mapping.txt", "batches.meta.txt"))


def read_class_list(entry: Entry) -> dict[int, str]:
    """`batches.meta.txt` has one name a line. EMNIST's mapping has a label and character codes."""
    lines = [line.strip() for line in _text(entry).splitlines() if line.strip()]
    if not str(entry).lower().endswith("mapping.txt"):
        return dict(enumerate(lines))
    try:
        return {int(label): chr(int(code)) for label, code, *_ in map(str.split, lines)}
    except (OverflowError, ValueError) as error:
        raise FormatError(
            f"{entry} should hold a label and a character code on each line ({error}). "
            "Mend it, or remove it to open the data without class names."
        ) from error
