"""Small files that describe the data beside them: class names, and our own `mnist-store.json`."""

import json
from dataclasses import dataclass, field

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._storage.entry import Entry
from mnist_store._table.labels import shared_classes
from mnist_store._table.table import Splits

NAME = "mnist-store.json"
_FORMAT = 1


@dataclass(frozen=True)
class Sidecar:
    """What IDX, npz, CSV and PNG have no place for."""

    classes: dict[int, str] | None = None
    splits: dict[str, str] = field(default_factory=dict)
    """The split of each file, folder or array, by its name."""
    fields: dict[str, str] = field(default_factory=dict)
    """The field that an array is, by the array's name."""

    @property
    def is_needed(self) -> bool:
        """Whether it says more than the files' own names do."""
        is_usual = {"train", "validation", "test"}.issuperset(self.splits.values())
        return are_telling(self.classes) or bool(self.fields) or not is_usual

    def __bytes__(self) -> bytes:
        content = {"format": _FORMAT, "classes": self.classes, "splits": self.splits}
        return json.dumps(
            content | ({"fields": self.fields} if self.fields else {}), indent=1
        ).encode()


def _text(entry: Entry) -> str:
    return entry.read(MAX_METADATA_BYTES).decode("utf-8-sig", "replace")


def read(entry: Entry) -> Sidecar:
    return parse(_text(entry), str(entry))


def parse(text: str | bytes, where: str) -> Sidecar:
    try:
        content = json.loads(text)
        is_newer = content["format"] > _FORMAT
        if not is_newer:
            classes = {int(label): str(name) for label, name in (content["classes"] or {}).items()}
            splits, fields = content["splits"], content.get("fields", {})
            return Sidecar(classes or None, _as_texts(splits), _as_texts(fields))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(
            f"{where} is damaged ({error!r}). Remove it to open the data without its names."
        ) from error
    raise FormatError(f"{where} is from a newer version. Upgrade mnist-store.")


def _as_texts(mapping: dict[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items()}


def describe(
    splits: Splits, files: dict[str, str], fields: dict[str, str] | None = None
) -> Sidecar:
    return Sidecar(shared_classes(splits), files, fields or {})


def are_telling(classes: dict[int, str] | None) -> bool:
    """Whether class names say more than their numbers do."""
    return any(name != str(label) for label, name in (classes or {}).items())


def is_class_list(file_name: str) -> bool:
    return file_name.lower().endswith(("mapping.txt", "batches.meta.txt", "label_names.txt"))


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
