"""Marks the arrays that `images=` and `labels=` name."""

import os

from mnist_store._base.advice import ChoiceError
from mnist_store._base.text import nearest
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.candidates import narrowed
from mnist_store._discovery.layouts.columns import are_captions
from mnist_store._formats import names
from mnist_store._formats.base import File
from mnist_store._formats.contents import FIELD, OpenOptions
from mnist_store._table.table import IMAGES, LABELS


def with_options(
    arrays: list[FoundArray], options: OpenOptions, files: list[File]
) -> list[FoundArray]:
    for role, option in ((IMAGES, options.images), (LABELS, options.labels)):
        for split, address in addresses.given(option):
            arrays = with_option(arrays, role, split, address, files)
    if options.labels is False:
        return [array.with_role(FIELD) if array.name.role == LABELS else array for array in arrays]
    return arrays


def with_option(
    arrays: list[FoundArray], role: str, split: str | None, address: str | int, files: list[File]
) -> list[FoundArray]:
    """A bare name is meant in every split that has it, and a fuller address just once."""
    within = {file: addresses.array_in(file, address) for file in files}
    named = {file: array for file, array in within.items() if array is not None}
    scope = [array for array in arrays if array.file in named] if named else arrays
    wanted = str(next(iter(named.values()), address))
    if split is not None and not named:
        in_split = [a for a in scope if a.key == wanted or (a.name.split or "train") == split]
        scope = in_split or scope
    # A table's format has applied the option itself.
    chosen = [a for a in scope if a.is_given and a.name.role == role and a.given_split is None]
    chosen += _named(scope, wanted, role, is_exact=bool(named or split))
    if not chosen:
        shared = os.path.commonprefix([str(file) for file in files])
        where = os.path.dirname(shared) if len(files) > 1 else shared
        hint = nearest(str(address), (array.address for array in arrays))
        problem = f"{where} has no array or column {address!r} to be the {role}. {hint}"
        raise ChoiceError(problem.strip())

    def marked(array: FoundArray) -> FoundArray:
        is_id = role == IMAGES and len(array.rows.shape) == 1 and not array.file.kind.may_be_images
        return array.with_role(FIELD if is_id else role, is_given=True, given_split=split)

    return [marked(array) if array in chosen else array for array in arrays]


def _named(arrays: list[FoundArray], wanted: str, role: str, is_exact: bool) -> list[FoundArray]:
    if not wanted:  # a whole file: whatever in it can have the role
        if role == IMAGES:
            fitting = [array for array in arrays if len(array.rows.shape) > 1]
        else:
            fitting = [array for array in arrays if not array.is_id]
            fitting = narrowed(fitting, lambda array: not are_captions(array))
        with_role = [array for array in fitting if array.name.role == role]
        return with_role or (fitting if len(fitting) == 1 else [])
    exact = [array for array in arrays if wanted in (array.key, array.array)]
    if exact and (is_exact or "/" in wanted):
        return exact
    if ":" in wanted and not exact:  # it begins with a file that is not there
        return [array for array in arrays if array.title == wanted]
    spelled = names.squashed([names.without_split(wanted)])
    return [array for array in arrays if names.squashed([array.title]) == spelled] or exact
