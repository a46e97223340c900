"""Asking each chosen file what it holds, as offers for the plan."""

import os
from typing import NamedTuple

from mnist_store._base.errors import FormatError, MnistStoreError, changed_error
from mnist_store._base.text import listed
from mnist_store._discovery.account import Account, Passed
from mnist_store._discovery.plan import Offer
from mnist_store._discovery.scan import Found
from mnist_store._discovery.selection import Selection
from mnist_store._formats import columns, names
from mnist_store._formats.contents import FIELD, Asked, Contents
from mnist_store._formats.names import Name
from mnist_store._formats.registry import CLASS_FILES, PICTURES, ZARR
from mnist_store._rows.composing import joined
from mnist_store._rows.mapped import FileRows
from mnist_store._storage.entry import Entry
from mnist_store._table.table import LABELS


class Read(NamedTuple):
    found: Found
    contents: Contents


def read_all(selection: Selection, asked: Asked, account: Account) -> list[Read]:
    if selection.whole is PICTURES:
        from mnist_store._discovery import pictures

        whole = Found(Entry(selection.path), PICTURES, Name())
        return [Read(whole, pictures.read(selection, asked, account))]
    files = []
    for found in selection.files:
        try:
            files.append(Read(found, read_one(found, selection, asked)))
        except MnistStoreError as error:
            if found.field is None:
                raise
            account.passed.append(Passed.because(found.entry, error))
    # Had the folder been replaced halfway, these would be old images with new labels.
    if len(files) > 1 and any(map(_has_changed, files)):
        raise changed_error(selection.path)
    archives = [
        own.found for own in files if own.found.format is ZARR and own.contents.is_as_written
    ]
    if archives and len(files) > 1:
        held = listed(os.path.relpath(own.found.entry.path, selection.path) for own in files)
        raise FormatError(f"{selection.path} holds several archives: {held}. Open one of them.")
    _check_pixel_order(files)
    for found, contents in files:
        account.sources.append(str(found.entry))
        account.doubts += contents.doubts
        unread = {
            key: why for key, why in contents.unread.items() if not names.parse(key).is_byproduct
        }
        account.passed += (
            Passed(f"{found.entry}:{key}", f"I{why[1:]}.") for key, why in unread.items()
        )
    if selection.whole is CLASS_FILES:
        from mnist_store._discovery import class_files

        whole = Found(Entry(selection.path), CLASS_FILES, Name())
        return [Read(whole, class_files.combined([*files], selection.path))]
    is_one_file = selection.path in account.sources
    has_parts = any(own.found.name.part is not None for own in files)
    return files if is_one_file or not has_parts else _with_parts_joined(files, account)


def read_one(found: Found, selection: Selection, asked: Asked) -> Contents:
    if found.problem is not None:
        raise found.problem
    if found.format.read is None:
        from mnist_store._formats.zarr import reader

        return reader.contents_of(selection.tree or reader.locate(found.entry.path))
    if found.name.role == LABELS or found.field is not None:
        asked = Asked(labels=asked.labels, is_side_table=True)
    return found.format.read(found.entry, found.packed, asked)


def _check_pixel_order(files: list[Read]) -> None:
    """Names without numbers give no order, so each table's own would scramble another's images."""
    firsts: dict[frozenset[str], Read] = {}
    for own in files:
        first = firsts.setdefault(frozenset(own.contents.pixel_columns), own)
        if own.contents.pixel_columns != first.contents.pixel_columns:
            raise FormatError(
                f"{own.found.entry} has the same columns of pixels as {first.found.entry}, in "
                "another order. Save both in one order, or number the columns."
            )


def _has_changed(file: Read) -> bool:
    rows = next(iter(file.contents.arrays.values()), None)
    return isinstance(rows, FileRows) and rows.opened_version != file.found.entry.version()


def _with_parts_joined(files: list[Read], account: Account) -> list[Read]:
    """Numbered files of one name are one file, in the order of their numbers."""
    series: dict[object, list[Read]] = {}
    for own in files:
        name, folder = own.found.name, os.path.dirname(str(own.found.entry))
        series.setdefault(
            own.found.entry
            if name.part is None
            else (folder, name._replace(part=None), own.found.field),
            [],
        ).append(own)
    _check_parts_pair_up(list(series.values()))
    return [
        parts[0] if parts[0].found.name.part is None else _joined(parts, account)
        for parts in series.values()
    ]


def _check_parts_pair_up(series: list[list[Read]]) -> None:
    """Equal totals could hide a part of images that meets another part's labels."""
    seen: dict[str | None, tuple[Read, list[tuple[int, int]]]] = {}
    for parts in series:
        first = parts[0]
        if first.found.name.part is None or "" not in first.contents.arrays:
            continue
        lengths = sorted((own.found.name.part or 0, len(own.contents.arrays[""])) for own in parts)
        other, expected = seen.setdefault(first.found.name.split, (first, lengths))
        if lengths != expected and first.found.name.role != other.found.name.role:
            raise FormatError(
                f"the numbered files like {first.found.entry} do not pair up with those like "
                f"{other.found.entry}: their numbers and rows are {listed(lengths)} and "
                f"{listed(expected)}. Get the matching files."
            )


def _joined(parts: list[Read], account: Account) -> Read:
    parts.sort(key=lambda own: own.found.name.part or 0)
    (first, contents), numbers = parts[0], [own.found.name.part or 0 for own in parts]
    if len(set(numbers)) < len(numbers):
        raise FormatError(
            f"{listed(own.found.entry.name for own in parts)} repeat a number. Open a folder with "
            "one set."
        )
    # Five of five parts may count from 0 or from 1. Hugging Face's count from 0.
    start = min(numbers[0], 1 if first.name.parts in (None, numbers[-1]) else 0)
    due = range(
        start,
        min(start + (first.name.parts or 0), 10**6)
        if first.name.parts
        else min(numbers[-1] + 1, 10**6),
    )
    if (missing := sorted(set(due) - set(numbers))) and (first.name.parts or len(parts) > 1):
        account.doubts.append(
            f"The numbered files beside {first.entry} lack the parts {listed(missing[:100])}. "
            "Fetch those too."
        )
    for found, other in parts[1:]:
        forms = [
            {
                key: (rows.shape[1:], rows.is_text, rows.dtype.kind == "f" and len(rows.shape) > 1)
                for key, rows in own.arrays.items()
            }
            for own in (contents, other)
        ]
        if forms[0] != forms[1] or contents.classes != other.classes:
            raise FormatError(
                f"{found.entry} cannot follow {first.entry}: their columns, shapes or class names "
                "differ. For pictures, give all one form with size= and channels= (--size, "
                "--channels)."
            )
    contents.arrays = {
        key: joined([own.contents.arrays[key] for own in parts]) for key in contents.arrays
    }
    return Read(first, contents)


def offers_of(found: Found, contents: Contents) -> list[Offer]:
    if not contents.arrays:
        raise FormatError(
            f"{found.entry} holds no array of numbers. Check that it is the file you meant."
        )
    offers = []
    for key, rows in contents.arrays.items():
        title = contents.names.get(key) or names.without_split(key)
        if key in contents.roles:
            words = () if contents.roles[key] != FIELD else names.parse(title).words
            name = Name(words, contents.splits.get(key, found.name.split), contents.roles[key])
        else:
            name = names.parse(key).inside(found.name)
        if not key:
            title = found.field or found.name.role or os.path.splitext(found.entry.name)[0]
            name = name._replace(words=found.name.words if name.role == LABELS else ())
        if found.field is not None and not (
            key and (name.role != LABELS or columns.is_label(title))
        ):
            title = found.field if title == LABELS or title.startswith("column") else title
            name = Name(tuple(names.tokens(title)), name.split, FIELD)
        elif found.field is not None and name.role == LABELS:
            name = name._replace(words=(found.entry.name,))  # so that labels in their own file win
        offers.append(Offer(str(found.entry), key, name, title, rows.shape, rows.is_text))
    return offers
