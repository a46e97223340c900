"""The spec: which arrays of a source are the images, labels and fields of which split.

It is plain data. `docs/opening.md` describes its JSON, which is format 2 of `mnist-store.json`.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from mnist_store._base.checks import height_and_width
from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed, nearest
from mnist_store._formats.contents import ORDERS, ChannelSide
from mnist_store._table.cards import as_json_values
from mnist_store._table.table import IMAGES, LABELS, check_field_name
from mnist_store._transforms.fits import FITS, Fit

FORMAT = 2

# The addresses that are no file's: each gives a value for every picture.
PATH = "path"
FOLDER = "folder"
TOP_FOLDER = "folder:1"
NAME_PREFIX = "name:"

Parts: TypeAlias = tuple[str, ...]
"""The addresses of arrays that are read as one."""

_SHARED_KEYS = ("classes", "shape", "order", "channel_axis")
"""These may stand once, beside `splits`, for all splits."""
_SPLIT_KEYS = (IMAGES, LABELS, "fields", "join", "only", "except", *_SHARED_KEYS)
_TOP_KEYS = (
    *("format", "splits", "read_as", "size", "fit", "channels", "skip_bad"),
    *("ignored", "written_by", "attributes"),
    *_SHARED_KEYS,
)


class Join(NamedTuple):
    """A table's rows are matched to the images by id, and not by position."""

    key: str
    """The address of the table's ids."""
    to: Parts
    """The address of the images' ids."""


class RowFilter(NamedTuple):
    """The images for which a column has one of some values."""

    column: Parts
    values: tuple[str, ...] | None = None
    """`None` stands for any value: the images that a joined table lists."""


@dataclass
class SplitSpec:
    images: Parts
    labels: Parts = ()
    fields: dict[str, Parts] = field(default_factory=dict)
    joins: dict[str, Join] = field(default_factory=dict)
    """By the address of the file that is joined."""
    only: RowFilter | None = None
    excepted: RowFilter | None = None
    classes: dict[int, str] | str | None = None
    """The names, or the address of a list of them. `None` leaves them to the file."""
    shape: tuple[int, ...] | None = None
    order: str | None = None
    channel_axis: ChannelSide | None = None

    def columns(self) -> dict[str, Parts]:
        labels = {LABELS: self.labels} if self.labels else {}
        return {IMAGES: self.images, **labels, **self.fields}

    def addresses(self) -> Iterator[tuple[str, str]]:
        """Every address, after the key under which it stands."""
        for column, parts in self.columns().items():
            key = column if column in (IMAGES, LABELS) else f"fields.{column}"
            yield from ((key, address) for address in parts)
        for join in self.joins.values():
            yield from (("join", address) for address in (join.key, *join.to))
        for key, rows in (("only", self.only), ("except", self.excepted)):
            if rows is not None:
                yield from ((key, address) for address in rows.column)
        if isinstance(self.classes, str):
            yield "classes", self.classes

    def as_json(self) -> dict[str, Any]:
        joins = {file: {"key": j.key, "to": _from_parts(j.to)} for file, j in self.joins.items()}
        classes = self.classes
        optional = {
            "join": joins,
            "only": _from_filter(self.only),
            "except": _from_filter(self.excepted),
            "classes": _from_classes(classes) if isinstance(classes, dict) else classes,
            "shape": self.shape and list(self.shape),
            "order": self.order,
            "channel_axis": self.channel_axis,
        }
        return {
            IMAGES: _from_parts(self.images),
            LABELS: _from_parts(self.labels),
            "fields": {name: _from_parts(parts) for name, parts in self.fields.items()},
            **{key: value for key, value in optional.items() if value},
        }


@dataclass
class Spec:
    splits: dict[str, SplitSpec] = field(default_factory=dict)
    read_as: str | None = None
    """As `format=`."""
    size: tuple[int, int] | None = None
    fit: Fit | None = None
    channels: int | None = None
    skip_bad: bool = False
    ignored: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    """The licence, the citation and the like."""
    written_by: str | None = None
    """Set by our writers alone: their files may be replaced by a later export."""
    where: str = "the spec"
    """What messages call it."""

    def addresses(self) -> Iterator[str]:
        for split in self.splits.values():
            yield from (address for _, address in split.addresses())

    def error(self, key: str, problem: str) -> FormatError:
        return FormatError(f"{self.where}, at {key}: {problem}")

    def as_json(self) -> dict[str, Any]:
        splits = {name: split.as_json() for name, split in self.splits.items()}
        shared = {}
        for key in _SHARED_KEYS:
            values = [split.get(key) for split in splits.values()]
            if values and values[0] and values.count(values[0]) == len(values):
                shared[key] = values[0]
                for split in splits.values():
                    del split[key]
        optional = {
            "read_as": self.read_as,
            "size": self.size and list(self.size),
            "fit": self.fit,
            "channels": self.channels,
            "skip_bad": self.skip_bad,
            "ignored": list(self.ignored),
            "attributes": as_json_values(self.attributes),
            "written_by": self.written_by,
        }
        given = {key: value for key, value in optional.items() if value}
        return {"format": FORMAT, "splits": splits, **shared, **given}

    def below(self, folder: str) -> "Spec":
        """The same spec, for a source that holds its files in `folder`."""

        def moved(address: str) -> str:
            if is_of_pictures(address):
                return address
            return folder if address == "." else f"{folder}/{address}"

        splits = {name: _with_addresses(split, moved) for name, split in self.splits.items()}
        return replace(self, splits=splits, ignored=[*map(moved, self.ignored)])


def is_of_pictures(address: str) -> bool:
    """Whether it stands for a part of each picture's path."""
    return address in (PATH, FOLDER, TOP_FOLDER) or address.startswith(NAME_PREFIX)


def name_pattern(address: str) -> re.Pattern[str]:
    """The regular expression of a `name:` address."""
    try:
        pattern = re.compile(address.removeprefix(NAME_PREFIX))
    except re.error as error:
        raise ValueError(f"{address!r} holds no regular expression: {error}.") from None
    if pattern.groups != 1:
        raise ValueError(
            f"{address!r} needs exactly one group in brackets, around the label, as in "
            r"'name:^([a-z]+)_\d+'."
        )
    return pattern


def _with_addresses(split: SplitSpec, change: Callable[[str], str]) -> SplitSpec:
    def each(parts: Parts) -> Parts:
        return tuple(map(change, parts))

    def in_filter(rows: RowFilter | None) -> RowFilter | None:
        return None if rows is None else rows._replace(column=each(rows.column))

    return replace(
        split,
        images=each(split.images),
        labels=each(split.labels),
        fields={name: each(parts) for name, parts in split.fields.items()},
        joins={change(file): Join(change(j.key), each(j.to)) for file, j in split.joins.items()},
        only=in_filter(split.only),
        excepted=in_filter(split.excepted),
        classes=change(split.classes) if isinstance(split.classes, str) else split.classes,
    )


def _from_parts(parts: Parts) -> str | list[str] | None:
    if not parts:
        return None
    return parts[0] if len(parts) == 1 else list(parts)


def _from_filter(rows: RowFilter | None) -> dict[str, Any] | None:
    if rows is None:
        return None
    values = {} if rows.values is None else {"values": list(rows.values)}
    return {"column": _from_parts(rows.column), **values}


def _from_classes(classes: dict[int, str]) -> list[str] | dict[str, str]:
    if list(classes) == list(range(len(classes))):
        return list(classes.values())
    return {str(label): name for label, name in classes.items()}


class _Node(NamedTuple):
    """A JSON value, with the keys that lead to it. Each method takes it as one type, or raises."""

    value: Any
    path: str
    where: str

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self.where}, at {self.path or 'the top'}: {problem}")

    def due(self, what: str) -> FormatError:
        return self.error(f"{what} is due, not {repr(self.value)[:80]}.")

    def child(self, key: object, value: Any) -> "_Node":
        return _Node(value, f"{self.path}.{key}".removeprefix("."), self.where)

    def items(self, known: Sequence[str] = (), needed: Sequence[str] = ()) -> dict[str, "_Node"]:
        """Without the keys whose value is null, which say nothing."""
        if not isinstance(self.value, Mapping):
            raise self.due("an object with keys")
        for key in self.value:
            if known and key not in known:
                hint = nearest(str(key), known) or f"The keys are {listed(known, 20)}."
                raise self.error(f"there is no key {key!r}. {hint}")
        for key in needed:
            if self.value.get(key) is None:
                raise self.error(f"the key {key!r} is missing. Add it.")
        given = ((key, value) for key, value in self.value.items() if value is not None)
        return {key: self.child(key, value) for key, value in given}

    def elements(self) -> list["_Node"]:
        if not isinstance(self.value, list | tuple):
            raise self.due("a list")
        return [self.child(number, value) for number, value in enumerate(self.value)]

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.due("a text")
        return self.value

    def one_of(self, choices: Sequence[Any]) -> Any:
        if not any(type(self.value) is type(one) and self.value == one for one in choices):
            raise self.due(f"one of {listed(choices, 20)}")
        return self.value

    def size(self) -> int:
        if type(self.value) is not int or self.value < 1:
            raise self.due("a whole number above 0")
        return self.value

    def sizes(self) -> tuple[int, ...]:
        return tuple(node.size() for node in self.elements())

    def checked(self, check: Callable[[Any], Any], value: Any) -> Any:
        try:
            return check(value)
        except (TypeError, ValueError) as error:
            raise self.error(str(error)) from None

    def address(self) -> str:
        if not isinstance(self.value, str) or not self.value:
            raise self.due("an address")
        address = self.value
        if address.startswith(NAME_PREFIX):
            self.checked(name_pattern, address)
            return address
        folders = re.split(r"[/\\:]", address)
        if ".." in folders or re.match(r"[/\\]|~[/\\]|[A-Za-z]:[/\\]|[\w+]+://", address):
            raise self.error(
                f"{address!r} leaves the source. Open a folder that holds all the files, or name "
                "this one with images= or labels=."
            )
        return address.removeprefix("./").rstrip("/") or "."

    def parts(self) -> Parts:
        if not isinstance(self.value, list | tuple):
            return (self.address(),)
        if not self.value:
            raise self.due("an address, or a list of at least one")
        return tuple(node.address() for node in self.elements())


def parse(content: Any, where: str) -> Spec:
    """From JSON values. An error names the key that is wrong."""
    top = _Node(content, "", where)
    version = top.items().get("format")
    if version is not None and version.size() > FORMAT:
        raise FormatError(f"{where} is from a newer version. Upgrade mnist-store.")
    keys = top.items(_TOP_KEYS, needed=["splits"])
    spec = Spec(where=where)
    shared = {key: node for key, node in keys.items() if key in _SHARED_KEYS}
    for name, split in keys["splits"].items().items():
        split.child("its name", name).text()
        spec.splits[name] = _parse_split(shared | split.items(_SPLIT_KEYS, needed=[IMAGES]))
    if not spec.splits:
        raise keys["splits"].error("there is no split. Add one, such as 'train'.")
    if node := keys.get("read_as"):
        if not node.text():
            raise node.due("a format's name")
        spec.read_as = node.text()
    spec.size, spec.fit = _parse_size(keys)
    if node := keys.get("channels"):
        spec.channels = node.size()
    if node := keys.get("skip_bad"):
        spec.skip_bad = node.one_of((False, True))
    if node := keys.get("ignored"):
        spec.ignored = [one.text() for one in node.elements()]
    if node := keys.get("attributes"):
        node.items()
        spec.attributes = node.checked(as_json_values, node.value)
    if node := keys.get("written_by"):
        spec.written_by = node.text()
    return spec


def _parse_size(keys: dict[str, _Node]) -> tuple[tuple[int, int] | None, Fit | None]:
    size, fit = keys.get("size"), keys.get("fit")
    if size is None:
        if fit is not None:
            raise fit.error("it says how 'size' is reached, so add that key too.")
        return None, None
    if len(sizes := size.sizes()) != 2:
        raise size.due("[height, width]")
    checked = size.checked(partial(height_and_width, "the size"), sizes)
    return checked, None if fit is None else fit.one_of(FITS)


def _parse_split(keys: dict[str, _Node]) -> SplitSpec:
    split = SplitSpec(keys[IMAGES].parts())
    if node := keys.get(LABELS):
        split.labels = node.parts()
    if node := keys.get("fields"):
        for name, parts in node.items().items():
            split.fields[parts.checked(check_field_name, name)] = parts.parts()
    if node := keys.get("join"):
        for file, join in node.items().items():
            sides = join.items(("key", "to"), needed=("key", "to"))
            split.joins[file] = Join(sides["key"].address(), sides["to"].parts())
    if node := keys.get("only"):
        split.only = _parse_filter(node)
    if node := keys.get("except"):
        split.excepted = _parse_filter(node)
    if node := keys.get("classes"):
        split.classes = _parse_classes(node)
    if node := keys.get("shape"):
        split.shape = node.sizes()
    if node := keys.get("order"):
        split.order = node.one_of(ORDERS)
    if node := keys.get("channel_axis"):
        split.channel_axis = node.one_of(("first", "last"))
    return split


def _parse_filter(node: _Node) -> RowFilter:
    keys = node.items(("column", "values"), needed=["column"])
    if "values" not in keys:
        return RowFilter(keys["column"].parts())
    values = tuple(str(one.value) for one in keys["values"].elements())
    return RowFilter(keys["column"].parts(), values)


def _parse_classes(node: _Node) -> dict[int, str] | str:
    if isinstance(node.value, str):
        return node.address()
    if isinstance(node.value, list | tuple):
        return dict(enumerate(name.text() for name in node.elements()))
    classes = {}
    for label, name in node.items().items():
        if not re.fullmatch(r"-?[0-9]{1,18}", str(label)):
            raise name.error("a class's key is its label, a whole number.")
        classes[int(label)] = name.text()
    return dict(sorted(classes.items()))
