"""Arrow's tables, from any file: encoded pictures, lists of numbers or a pixel a column."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mnist_store._base.advice import ChoiceError, MissingLabelError, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_RANK
from mnist_store._base.text import listed
from mnist_store._formats import columns, names, sidecar
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import FIELD, Contents, OpenOptions, usual_layout
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures.decoder import Decoder, Encoded, PictureForm
from mnist_store._formats.records import has_gaps
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT, Array
from mnist_store._table.table import IMAGES, LABELS, PATH

MOST_BATCH_ROWS = 8192
LABEL_TYPE = "mnist-store.label-type"
"""In a schema's metadata: the type that the labels had before `ClassLabel` made them int64."""
_PICTURE_MAGIC = (b"\x89PNG", b"\xff\xd8", b"BM", b"GIF8", b"II*", b"MM\0*", b"RIFF")


class _Unfit(ValueError):
    """Why a column cannot be an array."""


def glance(file: File) -> Kind:
    if re.fullmatch(r"cache-[0-9a-f]{16}.*", file.entry.name):  # Hugging Face's, from `map`
        return Kind.NOTHING
    return Kind.SIDE if file.name.is_metadata else Kind.TABLE


def claim(file: File, options: OpenOptions, importer: Callable[..., None]) -> Contents:
    what_matters = options.of_tables()._replace(
        shape=None, channels=options.channels, size=options.size, fit=options.fit
    )
    return imported(file.entry, importer, file.packed, what_matters)


def spool_table(schema: Any, batches: Iterable[Any], options: OpenOptions, spool: Spool) -> None:
    pixels, label_columns, keys = _plan(schema, options, spool)
    form = PictureForm(options.channels, options.size, options.fit)
    decoders = {
        key: Decoder(spool, form if key == IMAGES else form.for_column(key, PictureForm()))
        for place, key in keys.items()
        if _is_picture(schema.types[place])
    }
    shape = columns.image_shape([schema.names[n] for n in pixels], len(pixels))
    first = 0  # the number of the batch's first row
    has_images = bool(pixels) or IMAGES in keys.values()
    for batch in filter(len, batches):
        if pixels:
            _append(IMAGES, _as_pixels(_side_by_side(batch, pixels)).reshape(-1, *shape), spool)
        if label_columns:
            spool.append(LABELS, _side_by_side(batch, label_columns))
        for place, key in list(keys.items()):
            if key == LABELS and batch.column(place).null_count:
                raise _unlabelled_error(spool.source, has_images)
            try:
                _add(key, batch.column(place), decoders.get(key), first, spool)
            except _Unfit as reason:
                _give_up(schema.names[place], keys.pop(place), reason, spool)
        first += len(batch)
    for decoder in decoders.values():
        decoder.finish()
    if first:
        _restore_label_type(schema, spool)
        _finish(spool, options)


def _restore_label_type(schema: Any, spool: Spool) -> None:
    """Unless another tool has since put in labels that the type does not hold."""
    name = (schema.metadata or {}).get(LABEL_TYPE.encode(), b"")
    if LABELS not in spool or not re.fullmatch(rb"u?int(8|16|32|64)", name):
        return
    dtype = np.dtype(name.decode())
    pieces = spool.pieces(LABELS)
    if all(piece.dtype.kind == "i" and (piece.astype(dtype) == piece).all() for piece in pieces):
        for piece in spool.take_back(LABELS):
            spool.append(LABELS, piece.astype(dtype))


def _finish(spool: Spool, options: OpenOptions) -> None:
    if spool.contents.roles.get(PATH) == PATH:
        spool.contents.roles[PATH] = FIELD
    if spool.contents.is_as_written:
        return
    _check_labels(spool)
    spool.narrow(LABELS)
    if IMAGES in spool:
        spool.contents.layouts[IMAGES] = usual_layout(spool.row_shape(IMAGES))
    if LABELS in spool and spool.row_shape(LABELS) == (1,):
        for piece in spool.take_back(LABELS):
            spool.append(LABELS, piece[:, 0])
    classes, key = spool.contents.classes, LABELS
    if options.labels is False:  # the column that would have been the labels
        named = [name for name in classes if columns.is_label(name) or len(classes) == 1]
        key = next((name for name in named if name != IMAGES and name in spool), LABELS)
    # Hugging Face gives a test set the label -1.
    if key in classes and all((piece == -1).all() for piece in spool.pieces(key)):
        spool.take_back(key)
        classes[IMAGES] = classes.pop(key)


def _side_by_side(batch: Any, places: list[int]) -> Array:
    return np.stack([_numbers(batch.column(place)) for place in places], axis=1)


def _check_labels(spool: Spool) -> None:
    if LABELS in spool and any(map(has_gaps, spool.pieces(LABELS))):
        raise _unlabelled_error(spool.source, IMAGES in spool)


def _unlabelled_error(where: str, has_images: bool) -> ChoiceError:
    as_field = advice("To read that column as a field", labels=False)
    error = ChoiceError if has_images else MissingLabelError
    return error(f"{where} has rows without a label.", as_field)


def _plan(
    schema: Any, options: OpenOptions, spool: Spool
) -> tuple[list[int], list[int], dict[int, str]]:
    """The columns of a pixel each, those of several labels, and the array of each other one."""
    header, contents = schema.names, spool.contents
    nested = [n for n, kind in enumerate(schema.types) if _is_picture(kind) or _is_list(kind)]
    numeric = {n for n, kind in enumerate(schema.types) if _is_number(kind)}
    class_names = _class_names(schema)
    ours = (schema.metadata or {}).get(sidecar.NAME.encode())
    described = sidecar.as_description(sidecar.parse(ours, spool.source)) if ours else None
    is_asked = options.labels is not None  # by the caller, and not by our description
    if described and not is_asked:
        is_labelled = "label" in header and "label" not in described.fields
        options = options._replace(labels="label" if is_labelled else False)
    found = columns.by_name(header, options, spool.source, set(range(len(header))) - numeric)
    labels = found.labels
    if not labels and options.labels is None and len(class_names) == 1:
        labels = [header.index(name) for name in class_names]
    label_columns = labels if len(labels) > 1 else []
    if any(n not in numeric and str(schema.types[n]) != "bool" for n in label_columns):
        raise ChoiceError(
            f"{spool.source} has several label columns that are not all numbers.",
            *(advice("To choose", labels=header[n]) for n in labels[:3]),
        )
    contents.answers = [option for option in found.answers if is_asked or option != LABELS]
    keys = dict.fromkeys([] if label_columns else labels, LABELS)
    pixel_names = [header[n] for n in found.pixels]
    is_wide = len(pixel_names) >= columns.WIDE or columns.are_pixels(pixel_names)
    known_fields = described.fields if described and options.images is None else {}
    candidates = [n for n in nested if n not in keys and header[n] not in known_fields]
    image = _image_column(schema, candidates, options, is_wide, spool)
    pixels = found.pixels if image is None and is_wide else []
    contents.pixel_columns = [header[n] for n in pixels]
    if image is not None:
        keys[image] = IMAGES
    others = sorted(set(range(len(header))) - {*pixels, *labels, *keys})
    unmarked = ["" if name.startswith("__index_level_") else name for name in header]
    fields = columns.field_roles(unmarked, others, spool.source, set(others) - numeric)
    keys |= dict(zip(others, fields, strict=True))
    contents.roles = {IMAGES: IMAGES, LABELS: LABELS, **fields}
    contents.classes = {
        key: class_names[header[n]] for n, key in keys.items() if header[n] in class_names
    }
    if not label_columns and labels:
        contents.titles[LABELS] = header[labels[0]]
    if described:
        _apply_description(described, list(fields), contents)
    return pixels, label_columns, keys


def _apply_description(
    described: sidecar.Description, fields: list[str], contents: Contents
) -> None:
    """What one of our own exports says of itself overrules what its columns are called."""
    contents.roles |= dict.fromkeys(fields, FIELD)
    contents.titles |= {key: described.fields.get(key, key) for key in fields}
    split = next(iter(described.splits.values()))
    contents.splits = dict.fromkeys([*contents.roles, PATH], split)
    contents.attributes, contents.is_as_written = described.attributes, True
    if side := described.channels.get(split):
        contents.channels[IMAGES] = side
    if classes := described.classes_of(split):
        contents.classes[IMAGES] = classes


def _image_column(
    schema: Any, nested: list[int], options: OpenOptions, is_wide: bool, spool: Spool
) -> int | None:
    if (chosen := columns.find(options.images, schema.names)) in nested:
        spool.contents.answers.append(IMAGES)
        return chosen
    named = [
        n
        for n in nested
        if names.is_plain_role(schema.names[n]) and names.parse(schema.names[n]).role == IMAGES
    ]
    pictures = [n for n in nested if _is_picture(schema.types[n])]
    named_pictures = [n for n in named if n in pictures]
    likely = named_pictures or pictures or named
    if not likely and not is_wide:
        likely = nested
    if len(likely) > 1:
        raise ChoiceError(
            f"{spool.source} has several columns of images: "
            f"{listed(schema.names[n] for n in likely)}.",
            *(advice("To choose", images=schema.names[n]) for n in likely[:3]),
        )
    return likely[0] if likely else None


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """By column, from Hugging Face's `ClassLabel` features."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return {
        name: dict(enumerate(map(str, feature["names"])))
        for name, feature in (info.get("features") or {}).items()
        if name in schema.names
        and isinstance(feature, dict)
        and feature.get("_type") == "ClassLabel"
    }


def _is_number(kind: Any) -> bool:
    import pyarrow.types as kinds

    return bool(kinds.is_integer(kind) or kinds.is_floating(kind))


def _is_picture(kind: Any) -> bool:
    import pyarrow.types as kinds

    is_struct = kinds.is_struct(kind) and kind.get_field_index("bytes") >= 0
    return bool(is_struct or str(kind) in ("binary", "large_binary", "binary_view"))


def _is_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return re.match(r"(large_|fixed_size_)?list(_view)?<", str(kind)) is not None


def _add(key: str, column: Any, decoder: Decoder | None, first: int, spool: Spool) -> None:
    if decoder is None:
        values = _values(column)
        may_be_widened = key == IMAGES and not spool.contents.is_as_written
        _append(key, _as_pixels(values) if may_be_widened else values, spool)
        return
    if column.type.num_fields:  # a struct, as Hugging Face's `Image` is
        member_names = [member.name for member in column.type]
        members = dict(zip(member_names, column.flatten(), strict=True))
    else:
        members = {"bytes": column}
    pictures = members["bytes"]
    paths = members.get(PATH) if key == IMAGES else None
    if pictures.null_count:
        raise _Unfit("some rows have no picture of their own, and no other file is ever read")
    if key != IMAGES and not first and not pictures[0].as_py().startswith(_PICTURE_MAGIC):
        raise _Unfit("it holds bytes that are not pictures")
    rows = enumerate(pictures.to_pylist(), first)
    decoder.add(key, (Encoded(f"{spool.source}, row {row}", data) for row, data in rows))
    if paths is not None:
        has_paths = PATH in spool or (not first and paths.null_count < len(paths))
        if has_paths and spool.contents.roles.setdefault(PATH, PATH) == PATH:
            spool.append(PATH, _values(paths))


def _append(key: str, values: Array, spool: Spool) -> None:
    if key in spool and spool.row_shape(key) != values.shape[1:]:
        raise _Unfit("its rows differ in shape")
    spool.append(key, values)


def _give_up(name: str, key: str, reason: _Unfit, spool: Spool) -> None:
    if key in (IMAGES, LABELS):
        raise FormatError(
            f"{spool.source}: the column {name!r} cannot be the {key}, because {reason}. Mend it, "
            "or use Dataset.from_iterable()."
        )
    if key in spool:
        spool.take_back(key)
    spool.contents.unread[name] = str(reason)


def _values(column: Any) -> Array:
    """Numbers of any row shape, or texts."""
    import pyarrow as arrow

    if isinstance(column.type, arrow.FixedShapeTensorType):
        return _tensors(column)
    if getattr(column.type, "extension_name", None) == "arrow.bool8":
        return _numbers(column.storage).astype(bool)
    column = getattr(column, "storage", column)
    if arrow.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    shape = [len(column)]
    while _is_list(column.type):
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1 or None in lengths or len(shape) == MAX_RANK:
            raise _Unfit("its rows differ in shape")
        shape, column = [*shape, *lengths], column.flatten()
    kind = column.type
    if _is_number(kind) or arrow.types.is_boolean(kind):
        return _numbers(column).reshape(shape)
    if len(shape) > 1 or arrow.types.is_nested(kind) or "binary" in str(kind):
        raise _Unfit(f"it holds {kind}, not numbers or a text a row")
    texts = column if "string" in str(kind) else column.cast(arrow.string())
    return np.array([text or "" for text in texts.to_pylist()], TEXT)


def _tensors(column: Any) -> Array:
    """Their values lie in the order of `shape`, and `permutation` gives the axes that are meant."""
    values = _values(column.storage).reshape(len(column), *column.type.shape)
    axes = column.type.permutation or range(values.ndim - 1)
    return values.transpose(0, *(axis + 1 for axis in axes))


def _numbers(column: Any) -> Array:
    """A missing one is NaN."""
    try:
        column = column.cast("float64") if column.null_count else column
    except ValueError:
        raise _Unfit("some of its integers are missing, and others too large for floats") from None
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def _as_pixels(values: Array) -> Array:
    """Tables store bytes as int64 without meaning to."""
    are_integers = values.dtype.kind in "iu" and values.size > 0
    are_bytes = are_integers and values.min() >= 0 and values.max() <= 255
    return values.astype(np.uint8) if are_bytes else values
