"""Pickles of NumPy arrays, such as the tutorials' `mnist.pkl.gz`."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.advice import notice
from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_FIELDS
from mnist_store._formats import names
from mnist_store._formats.base import Format
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._formats.unpickler import Blob, PickledArray, Unpickler
from mnist_store._rows.base import PIECE_BYTES, TEXT, Array
from mnist_store._storage.entry import Entry

_START = re.compile(rb"\x80[\x02-\x05].|\(*(cnumpy\.|[dl]p[01]\n|[}\]]q[\0\1])", re.DOTALL)
_SPLITS_BY_COUNT = {1: ["train"], 2: ["train", "test"], 3: ["train", "validation", "test"]}
_CLASS_ROWS = re.compile(r"(?i)class|label|categor")
_MOST_DEPTH = 2
_MOST_VALUES = 2**28
"""In a list, whose items may all be one object and so cost the file next to nothing."""


def recognises(head: bytes) -> bool:
    return _START.match(head) is not None


def unpickled(entry: Entry, spool: Spool) -> dict[str, PickledArray | Array]:
    """The arrays in a pickle. Several dumps in one file count as a list of them."""
    with entry.unpacked(progress=True) as stream:
        unpickler = Unpickler(stream, str(entry), spool)
        dumps = [unpickler.load()]
        while stream.peek(1).strip():  # which at the end also lets gzip check its checksum
            dumps.append(unpickler.load())
    has_several = len(dumps) > 1
    arrays = named_arrays(dumps if has_several else dumps[0], entry, spool)
    if has_several and (splits := {names.parse(key).split for key in arrays}) != {None}:
        spool.contents.add_notice(
            notice(
                f"{entry} holds {len(dumps)} pickles, which are read as {len(splits)} splits. If "
                "they are parts of one, join them with concat()."
            )
        )
    return arrays


def named_arrays(content: Any, entry: Entry, spool: Spool) -> dict[str, PickledArray | Array]:
    """The arrays in unpickled content, by key. Lists become arrays in memory."""
    if isinstance(content, list | tuple) and len(content) > 3 and _is_batch(content[0]):
        raise FormatError(
            f"{entry} holds {len(content):,} batches of images and labels, which could be parts of "
            "one split or splits of their own. Concatenate them, or save a dict that names each."
        )
    arrays = {}
    for key, array in _named(content, "", 0):
        if array is not None:
            arrays[key] = array
        elif names.is_plain_role(key):
            raise FormatError(
                f"{entry}: {key!r} is not an array of numbers or texts. Save it as one."
            )
        else:
            spool.contents.unread[key] = "it is not an array of numbers or texts"
        if len(arrays) + len(spool.contents.unread) > MAX_FIELDS:
            raise FormatError(
                f"{entry} holds more than {MAX_FIELDS:,} arrays. Stack them into one."
            )
    if not arrays:
        raise FormatError(
            f"{entry} holds no NumPy arrays in a layout that is known. Pickle (images, labels), "
            "up to three such pairs, or a dict of arrays; or save them with np.savez."
        )
    return arrays


def _is_batch(value: Any) -> bool:
    """Whether it is (images, labels), and not one image with a label for each line or channel."""
    match value:
        case (PickledArray(shape=(rows, second, *_)), PickledArray(shape=(labels, *_))):
            return rows == labels and rows > 4 and rows != second
    return False


def keep(key: str, array: PickledArray | Array, spool: Spool) -> None:
    """Values that lie whole and in order in a file of the spool stay there."""
    match array:
        case PickledArray(values=Blob(file), strides=None):
            spool.declare(key, file, array.shape, array.dtype, fortran=array.fortran)
        case _:
            for piece in pieces(array):
                spool.append(key, piece)


def pieces(array: PickledArray | Array) -> Iterator[Array]:
    values = _values(array) if isinstance(array, PickledArray) else array
    step = max(1, PIECE_BYTES * len(values) // max(1, values.nbytes))
    return (np.array(values[first : first + step]) for first in range(0, max(1, len(values)), step))


def _values(array: PickledArray) -> Array:
    if isinstance(array.values, Blob):
        flat = array.values.mapped
    else:
        flat = np.frombuffer(bytes(array.values), array.dtype)
    order: Any = "F" if array.fortran else "C"
    # NumPy checks that the strides stay inside the values.
    return np.ndarray(array.shape, array.dtype, flat, array.offset, array.strides, order)


def _unpack(entry: Entry, spool: Spool) -> None:
    spool_arrays(unpickled(entry, spool), spool)


def spool_arrays(arrays: dict[str, PickledArray | Array], spool: Spool) -> None:
    """Floats that are all bytes over 256, as in the tutorials' file, become those bytes again."""
    floats = {
        key: array
        for key, array in arrays.items()
        if array.dtype.kind == "f" and len(array.shape) > 1 and names.parse(key).role != "labels"
    }
    are_bytes = all(_is_bytes_over_256(piece) for a in floats.values() for piece in pieces(a))
    for key, array in arrays.items():
        name = names.parse(key)
        if not (are_bytes and key in floats and (name.role or not name.words)):
            keep(key, array, spool)
            continue
        is_flat = len(array.shape) == 2 and not getattr(array, "fortran", False)
        side = square_side(array.shape[1]) if is_flat else 0
        for piece in pieces(array):
            pixels = (piece * np.float32(256)).astype(np.uint8)
            spool.append(key, pixels.reshape(-1, side, side) if side else pixels)


def _is_bytes_over_256(values: Array) -> bool:
    with np.errstate(all="ignore"):
        scaled = values * np.float32(256)
        return np.array_equal(scaled.astype(np.uint8), scaled)


def _named(value: Any, name: str, depth: int) -> Iterator[tuple[str, PickledArray | Array | None]]:
    """The arrays in dicts, in (images, labels), in up to three of those, or in a list of examples.

    `None` stands for what holds many values that we cannot read.
    """
    inner: dict[str, Any] | None = value if isinstance(value, dict) else None
    if isinstance(value, list | tuple) and len(value) == 1 and _is_many_images(value[0]):
        value = value[0]
    if isinstance(value, list | tuple) and value:
        inner = _parts(value)
    if inner is not None and depth < _MOST_DEPTH:
        for key, item in _with_listed_rows(inner).items():
            yield from _named(item, f"{name}/{key}".lstrip("/"), depth + 1)
    elif isinstance(value, PickledArray) and value.is_rows and value.dtype.kind not in "SU":
        yield name, value
    elif _rank(value) or (isinstance(value, dict) and value):
        yield name, _as_array(value)


def _with_listed_rows(members: dict[str, Any]) -> dict[str, Any]:
    """A dict from each class to its row numbers, as mini-ImageNet has, becomes a class a row."""
    stacks = (item for item in members.values() if isinstance(item, PickledArray))
    counts = {stack.shape[0] for stack in stacks if len(stack.shape) > 1}
    found = {}
    for key, item in members.items():
        groups = _group_of_each_row(item, counts) if isinstance(item, dict) and counts else None
        if groups is None:
            found[key] = item
            continue
        others = {*members, *found} - {key}
        has_labels = any(names.parse(other).role == "labels" for other in others)
        is_labels = _CLASS_ROWS.search(key) and not (has_labels or names.parse(key).split)
        found["labels" if is_labels else key] = groups
    return found


def _group_of_each_row(groups: dict[str, Any], counts: set[int]) -> list[Any] | None:
    """Each row's group. `None` unless the groups list each row once, and are not splits."""
    if len(groups) < 2 or all(names.parse(group).split for group in groups):
        return None
    lists, total = [], 0
    for item in groups.values():
        rows = _as_array(item) if _rank(item) == 1 else None
        if rows is None or rows.dtype.kind not in "iu" or total + len(rows) > max(counts):
            return None
        lists.append(rows)
        total += len(rows)
    listed = np.concatenate(lists)
    order = np.argsort(listed)
    if total not in counts or not np.array_equal(listed[order], np.arange(total)):
        return None
    are_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", group, re.ASCII) for group in groups)
    titles = [int(group) if are_numbers else group for group in groups]
    places = np.repeat(np.arange(len(lists)), [len(rows) for rows in lists])
    return [titles[place] for place in places[order]]


def _is_many_images(value: Any) -> bool:
    """Whether it is a stack of images. One picture would be about as tall as it is wide."""
    shape = value.shape if isinstance(value, PickledArray) else ()
    is_flat = len(shape) == 2 and shape[0] != shape[1] and max(shape) > 256
    return is_flat or len(shape) > 3 or (len(shape) == 3 and shape[2] > 4)


def _parts(items: list[Any] | tuple[Any, ...]) -> dict[str, Any] | None:
    """The members of a sequence by name, unless it is itself the rows of an array."""
    if len(items) in (4, 6) and all(map(_are_images_and_labels, items[::2], items[1::2])):
        items = list(zip(items[::2], items[1::2], strict=True))
    are_pairs = all(
        isinstance(item, list | tuple) and len(item) == 2 and _rank(item[0]) for item in items
    )
    if are_pairs and (len(items) not in _SPLITS_BY_COUNT or not _rank(items[0][1])):
        return dict(zip(("images", "labels"), zip(*items, strict=True), strict=True))
    if are_pairs and all(_rank(images) > 1 for images, _ in items):
        return dict(zip(_SPLITS_BY_COUNT[len(items)], items, strict=True))
    if len(items) == 2 and _rank(items[0]) > 1:
        return {"images": items[0], "labels": items[1]}
    if 2 < len(items) <= 8 and _rank(items[0]) > 1 and len({_rank(item) for item in items}) > 1:
        return {f"item{place}": item for place, item in enumerate(items)}
    return None


def _are_images_and_labels(first: Any, second: Any) -> bool:
    are_arrays = isinstance(first, PickledArray) and isinstance(second, PickledArray)
    return are_arrays and _rank(first) > _rank(second) > 0 and first.shape[0] == second.shape[0]


def _rank(value: Any) -> int:
    for depth in range(8):
        if not (isinstance(value, list | tuple) and value):
            return depth + len(value.shape) if isinstance(value, PickledArray) else depth
        value = value[0]
    return 8


def _as_array(value: Any) -> Array | None:
    """Numbers, texts or small arrays, from a list or from an array of objects."""
    shape: tuple[int, ...] = (-1,)
    if isinstance(value, PickledArray):
        shape = value.shape
        value = _values(value).ravel().tolist() if value.is_rows else value.values
    if not isinstance(value, list | tuple):
        return None
    if shape[1:] in ((), (1,)) and all(isinstance(item, str | bytes) for item in value):
        texts = (
            item.encode(errors="backslashreplace") if isinstance(item, str) else item
            for item in value
        )
        return np.array([text.decode(errors="backslashreplace") for text in texts], TEXT)
    size, rows = 0, []
    for item in value:
        if isinstance(item, PickledArray) and item.dtype.kind != "O":
            item = _values(item)
        elif isinstance(item, list | tuple) and all(isinstance(n, int | float) for n in item):
            item = np.array(item)
        elif not isinstance(item, int | float | np.generic):
            return None
        rows.append(item)
        size += getattr(item, "size", 1)
        if size > _MOST_VALUES:
            return None
    try:
        array = np.array(rows)
        return array.reshape(*shape, *array.shape[1:]) if array.dtype.kind in "biuf" else None
    except ValueError:  # rows of several shapes
        return None


FORMAT = Format(
    "pickle",
    lambda file, options: imported(file.entry, _unpack),
    lambda head, entry: recognises(head),
    suffixes=(".pkl", ".pickle"),
    also_reads=("cifar",),
)
