"""From a source to the files of one dataset, with an account of all the others."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mnist_store._base.errors import DatasetNotFoundError, FormatError, MnistStoreError
from mnist_store._base.text import listed, option
from mnist_store._catalog import catalog
from mnist_store._discovery import choose, scan, twins
from mnist_store._discovery.account import Account, Passed, as_reason
from mnist_store._discovery.choose import Group
from mnist_store._discovery.scan import Evidence, Found, Listing
from mnist_store._formats import cifar, columns, impostors, names, pickled, registry
from mnist_store._formats.contents import Asked
from mnist_store._formats.names import ZARR_MARKERS
from mnist_store._formats.registry import (
    CIFAR,
    CLASS_FILES,
    CONTAINER,
    CSV,
    NPZ,
    PICKLE,
    PICTURES,
    ZARR,
    Format,
)
from mnist_store._storage import atomic
from mnist_store._storage.containers import members
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import PathLike, absolute, is_url, redacted

if TYPE_CHECKING:
    from mnist_store._archive.finding import Tree

_FILE_SUFFIXES = (
    *(".gz", ".xz", ".bz2", ".zip", ".tar", ".tgz"),
    *(suffix for format in registry.FORMATS for suffix in format.suffixes if suffix != "idx"),
)
# So many pictures in one folder are no longer a few plots.
_MANY_PICTURES = 20


@dataclass
class Selection:
    path: str
    files: list[Found] = field(default_factory=list)
    whole: Format | None = None
    """`PICTURES` or `CLASS_FILES`, where the files make sense only together."""
    listing: Listing = field(default_factory=Listing)
    twins: list[tuple[Found, Found]] = field(default_factory=list)
    """Each file that is read, with a spare copy of it."""
    account: Account = field(default_factory=Account)
    url: str | None = None
    """What `path` is a download of."""
    tree: "Tree | None" = None
    """The Zarr at a URL, which is found only once."""


def select(source: PathLike, asked: Asked) -> Selection:
    wanted = None if asked.format is None else registry.named(asked.format)
    if is_url(source):
        return _select_url(
            str(source), wanted, asked, lambda path: _select_path(path, wanted, asked)
        )
    path = absolute(source)
    if not os.path.exists(path):
        path = atomic.survivor(path)
        if not os.path.lexists(path) and catalog.has(str(source)):
            raise DatasetNotFoundError(
                f"{path} does not exist. For the dataset of that name, open 'catalog:{source}'."
            )
    return _select_path(path, wanted, asked)


def select_alone(location: str, asked: Asked) -> Selection:
    """One file or one Zarr tree, without partners."""
    if is_url(location):
        return _select_url(location, None, asked, lambda path: select_alone(path, asked))
    own = _zarr_or_none(location) if os.path.isdir(location) else _identified(location, None)
    if own is None or own.format is CONTAINER:
        raise FormatError(f"{location} is a folder, not one array. Open it with open().")
    return Selection(location, [own])


def _select_url(
    url: str, wanted: Format | None, asked: Asked, select_file: Callable[[str], Selection]
) -> Selection:
    from mnist_store._archive import finding
    from mnist_store._storage.remote import Remote

    remote, tree = Remote(url, asked.storage_options), None
    if wanted in (None, ZARR) and not remote.location.lower().endswith(_FILE_SUFFIXES):
        try:
            tree = finding.find(remote)
        except PermissionError:  # some servers refuse what they lack
            if remote.location.endswith(".zarr"):
                raise
    if tree is not None:
        return replace(_select_zarr(remote.location, asked), tree=tree)
    path = remote.downloaded()
    try:
        return replace(select_file(path), url=redacted(url))
    except MnistStoreError as error:
        raise type(error)(str(error).replace(path, remote.location)) from None


def _select_zarr(path: str, asked: Asked) -> Selection:
    _check_unnamed(path, asked.name)
    return Selection(path, [Found(Entry(path), ZARR, names.parse(os.path.basename(path)))])


def _select_path(path: str, wanted: Format | None, asked: Asked) -> Selection:
    own = _zarr_or_none(path) if os.path.isdir(path) else _identified(path, wanted)
    if own is not None and own.format is not CONTAINER:
        if wanted not in (None, own.format, CLASS_FILES):
            raise FormatError(
                f"{path} is {own.format.name}, not {wanted.name}. Leave out format= (--format)."
            )
        if wanted is CLASS_FILES:
            return Selection(path, [own], CLASS_FILES)
        if own.format is ZARR:
            return _select_zarr(path, asked)
        selection = _file_and_partners(own)
        if asked.name and names.squashed([asked.name]) not in names.squashed([path]):
            selection.account.doubts.append(
                f"name= (--name) picks among the datasets of a folder, and is ignored for {path}. "
                "Within a file, name the arrays with images= and labels=."
            )
        return selection

    listing = scan.scan(path, everything=asked.name is not None or wanted is not None)
    listing.files = _with_cifar_settled(listing, wanted)
    selection = Selection(path, listing=listing)
    candidates = [f for f in listing.files if wanted in (None, f.format) or f.name.role == "labels"]
    groups = choose.group(replace(listing, files=candidates), everything=asked.name is not None)
    if wanted is CLASS_FILES:
        selection.whole = CLASS_FILES
        selection.files = [f for f in listing.files if not f.is_narrow_table and f.format.read]
    elif wanted is PICTURES or (wanted is None and _are_pictures_meant(listing, groups, asked)):
        _check_unnamed(path, asked.name)
        selection.whole = PICTURES
        selection.files = [found for found in listing.files if found.is_narrow_table]
    elif groups:
        selection.files = _chosen(groups, replace(listing, files=candidates), path, asked.name)
        _set_twins_aside(selection)
    if not (listing.pictures if selection.whole is PICTURES else selection.files):
        raise _nothing_found(path, listing, wanted)
    _account_for_the_rest(selection, groups, wanted, asked.name)
    return selection


def _zarr_or_none(folder: str) -> Found | None:
    # An archive that has lost its root still has these, and deserves to be told so.
    markers = (*ZARR_MARKERS, "train/images/c") if folder.endswith(".zarr") else ZARR_MARKERS
    is_zarr = any(os.path.exists(f"{folder}/{marker}") for marker in markers)
    return Found(Entry(folder), ZARR, names.Name()) if is_zarr else None


def _identified(path: str, wanted: Format | None) -> Found:
    entry, name = Entry(path), names.parse(os.path.basename(path))
    try:
        format, head, packed = registry.identify(entry)
    except impostors.UnknownFileError:
        if wanted is None or wanted.read is None:
            raise
        format, (head, packed) = wanted, entry.head()
    if format is NPZ:
        format = scan.kind_of_zip(path)
    elif format is CONTAINER and names.zarr_prefix(members(path)) is not None:
        format = ZARR
    elif (
        wanted is not None
        and wanted.read
        and format is not CONTAINER
        and (format is CSV or wanted is CIFAR)
    ):
        format = wanted  # these have no magic number to contradict
    found = Found(entry, format, name, (), head, packed)
    return _with_cifar_settled(Listing([found]), wanted)[0]


def _with_cifar_settled(listing: Listing, wanted: Format | None) -> list[Found]:
    """A lone pickled batch stays flat. Pickles beside CIFAR-100's `meta` are its batches."""
    metas = {
        os.path.dirname(str(found.entry)) for found in listing.class_lists if found.format is PICKLE
    }
    is_lone = sum(found.format is CIFAR for found in listing.files) == 1

    def settled(found: Found) -> Found:
        is_beside_meta = (
            found.entry.name in ("train", "test") and os.path.dirname(str(found.entry)) in metas
        )
        if found.format is PICKLE and (wanted is CIFAR or (is_beside_meta and wanted is None)):
            return found._replace(format=CIFAR)
        stays_flat = wanted is PICKLE or (
            wanted is None and is_lone and cifar.is_batch(found.entry)
        )
        if found.format is CIFAR and stays_flat and pickled.recognises(found.head):
            return found._replace(format=PICKLE)
        return found

    return [settled(found) if found.format in (CIFAR, PICKLE) else found for found in listing.files]


def _are_pictures_meant(listing: Listing, groups: list[Group], asked: Asked) -> bool:
    return choose.prefers_pictures(listing, groups) and not (asked.name and listing.files)


def _check_unnamed(path: str, name: str | None) -> None:
    if name is not None:
        raise DatasetNotFoundError(
            f"name= (--name) does not pick among Zarr groups or folders of pictures, as in {path}. "
            "Leave it out, and give the path of the one that you want."
        )


def _chosen(groups: list[Group], listing: Listing, path: str, name: str | None) -> list[Found]:
    """`name` is a dataset's title, or else a file's path or some words of its name."""
    if name is not None:
        exact = [found for found in listing.files if _relative(found, path) == name and "." in name]
        if exact or not choose.called(name, groups, path):
            words = list(names.tokens(name))
            exact = exact or [
                f
                for f in listing.files
                if words and names.is_within(words, names.tokens(_relative(f, path)))
            ]
        if len(exact) == 1:
            return _with_partners(exact[0], listing)
        if exact:
            groups, name = choose.group(replace(listing, files=exact)), None
    return choose.choose(groups, path, name).files


def _relative(found: Found, path: str) -> str:
    return str(found.entry).removeprefix(path)[1:].replace(os.sep, "/")


def _file_and_partners(own: Found) -> Selection:
    path, folder = own.entry.path, os.path.dirname(own.entry.path)
    if not (own.format.rank or own.name.role or own.format is CIFAR):
        return Selection(path, [own])
    # A file may sit in a folder named like itself, and its partner in another such folder.
    is_wrapped = names.parse(os.path.basename(folder)).role is not None
    try:
        listing = scan.scan(os.path.dirname(folder) if is_wrapped else folder, depth=1, tars=False)
    except (MnistStoreError, PermissionError):
        listing = Listing()
    selection = Selection(path, _with_partners(own, listing), listing=listing)
    _set_twins_aside(selection)
    return selection


def _with_partners(own: Found, listing: Listing) -> list[Found]:
    """A file, with those of its split and dataset that have another role."""
    files = [
        f._replace(format=own.format, evidence=Evidence.SURE) if f.entry == own.entry else f
        for f in listing.files
    ]
    for group in (
        choose.group(replace(listing, files=files)) if own.format.rank or own.name.role else ()
    ):
        for found in group.files:
            if found.entry == own.entry and found.field is None:
                split, role, part = found.name.split, found.name.role, found.name.part
                near = [f for f in group.files if (f.name.split, f.name.part) == (split, part)]
                return [found, *(f for f in near if f.name.role != role)]
    return [own]


def _set_twins_aside(selection: Selection) -> None:
    """Of a plain file and its packed copy, the one that needs no unpacking is read."""

    def cost(found: Found) -> tuple[bool, ...]:
        return found.problem is not None, found.entry.member is not None, found.packed

    files, account = selection.files, selection.account
    if len(set(map(cost, files))) == 1:
        return
    by_cost, selection.files = sorted(files, key=cost), []
    for found in files:
        used = next(
            (f for f in by_cost if cost(f) < cost(found) and _stand_for_the_same(f, found)), None
        )
        if used is None:
            selection.files.append(found)
            continue
        selection.twins.append((used, found))
        if difference := _difference(used, found):
            account.passed.append(Passed(str(found.entry), difference))
        else:
            account.twins.append((str(found.entry), str(used.entry)))


def _stand_for_the_same(first: Found, second: Found) -> bool:
    """Unlike QMNIST's plain and 2-D labels."""
    same_name = (
        first.name._replace(words=()) == second.name._replace(words=())
        and first.field == second.field
    )
    return same_name and (bool(first.problem or second.problem) or first.rank == second.rank)


def _difference(used: Found, spare: Found) -> str | None:
    try:
        if spare.problem is not None:
            raise spare.problem
        if used.head == spare.head and twins.are_twins(used.entry, spare.entry):
            return None
    except (MnistStoreError, PermissionError) as error:
        return as_reason(spare.entry, error)
    return (
        f"It differs from its twin {used.entry.name}, which is read. To read it instead, open it "
        "by its path."
    )


def _account_for_the_rest(
    selection: Selection, groups: list[Group], wanted: Format | None, name: str | None
) -> None:
    listing, account = selection.listing, selection.account
    taken = {found.entry for found in selection.files} | {
        spare.entry for _, spare in selection.twins
    }
    rest = [found for found in listing.files if found.entry not in taken and _could_be_data(found)]
    account.twins += listing.twins
    account.faults += listing.faults
    account.passed += (own._replace(is_by_choice=name is not None) for own in listing.passed)
    hint = choose.class_files_hint(rest) if rest else ""
    unplaced, used = None, {found.entry.name: found for found in selection.files}
    for found in rest:
        alike = used.get(found.entry.name)
        if (
            alike
            and found.format.is_table
            and alike.entry.size() == found.entry.size()
            and not _difference(alike, found)
        ):
            selection.twins.append((alike, found))
            account.twins.append((str(found.entry), str(alike.entry)))
            continue
        if (remedy := _remedy(found, selection, groups)) is None:
            example = option("name", _relative(found, selection.path))
            remedy = unplaced = (
                unplaced or f"Such a file fits no split here: open it as in {example}."
            )
        is_by_choice = name is not None or wanted not in (None, found.format)
        account.passed.append(Passed(str(found.entry), remedy + hint, is_by_choice))
    if selection.whole is not PICTURES:
        pictures = [own for own in listing.pictures if not names.parse(own.path).is_byproduct]
        folders = {own.path.rpartition("/")[0] for own in pictures} - {""}
        if len(folders) > 1 or len(pictures) >= _MANY_PICTURES:
            reason = (
                f"Pictures are read with {option('format', PICTURES.name)}, or by their own folder."
            )
            account.passed += (
                Passed(str(own.entry), reason, bool(name or wanted)) for own in pictures
            )


def _could_be_data(found: Found) -> bool:
    if found.is_narrow_table and not found.name.role:
        header = re.split(r"[,;|\t]", found.head.partition(b"\n")[0].decode(errors="replace"))
        return not found.name.is_result and any(map(columns.is_label, header))
    return not found.name.is_byproduct or (
        found.evidence is Evidence.SURE and found.format is not registry.NPY
    )


def _remedy(found: Found, selection: Selection, groups: list[Group]) -> str | None:
    if found.problem is not None:
        return as_reason(found.entry, found.problem)
    if found.is_narrow_table and not found.name.role:
        return "It has labels, but for no split here. Give them to with_labels()."
    for own in groups:
        if any(f.entry == found.entry for f in own.files):
            title = own.title(selection.path)
            alike = choose.called(title, groups, selection.path)
            if alike == [own]:
                return f"That is another dataset: open it with {option('name', title)}."
            if [g for g in alike if g.tier == own.tier] == [own]:
                return (
                    f"That is another format: open it with {option('format', found.format.name)}."
                )
    return None


def _nothing_found(path: str, listing: Listing, wanted: Format | None) -> Exception:
    if telling := [error for error in listing.errors if isinstance(error, MnistStoreError)]:
        return telling[0]
    present = sorted(os.listdir(path) if os.path.isdir(path) else members(path))
    return DatasetNotFoundError(
        f"{path} holds no {'data' if wanted is None else wanted.name} files: "
        f"{'it has ' + listed(present, 6) if present else 'it is empty'}. "
        "Check the path, or get a dataset with fetch()."
    )
