"""Grouping the files of a listing into datasets, and picking one."""

import os
import re
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._base.text import listed, option
from mnist_store._discovery.scan import Evidence, Found, Listing
from mnist_store._formats import names, sidecar
from mnist_store._formats.names import Name, is_within, squashed
from mnist_store._formats.registry import CLASS_FILES, FORMATS, IDX, NPY, NPZ, PICKLE

_COUNT = re.compile(r"\d+(x\d+)*|small|large|full|mini|subset", re.IGNORECASE)
_TIERS = {format.name: tier for tier, format in enumerate(FORMATS)}


class Group(NamedTuple):
    """The files of one dataset in one format, with their side files."""

    place: tuple[str, ...]
    tier: int
    words: tuple[str, ...]
    files: list[Found]

    def title(self, folder: str) -> str:
        return "-".join(dict.fromkeys(self.place + self.words)) or os.path.basename(folder)


def group(listing: Listing, everything: bool = False) -> list[Group]:
    files = _without_counts([_named_by_sidecar(found, listing) for found in listing.files])
    sides = {found.entry: (found, host) for found in files if (host := _host_of(found, files))}
    files = [found for found in files if found.entry not in sides]
    likely = _likeliest(files)
    if everything:  # a file that holds a whole dataset can be asked for by name
        whole = [
            f
            for f in files
            if f.format in (NPZ, PICKLE) or f.format.is_tidied or f.evidence > Evidence.FORMAT
        ]
        likely += [found for found in whole if found not in likely]
    shelves: dict[tuple[tuple[str, ...], int], list[Found]] = {}
    for found in likely:
        shelves.setdefault((found.place, _TIERS[found.format.name]), []).append(found)
    groups = [
        Group(place, tier, members[0].name.words, members)
        for (place, tier), shelf in shelves.items()
        for members in _by_dataset(_with_roles(shelf))
    ]
    for found, host in sides.values():
        for own in groups:
            own.files.extend(
                [_as_side_file(found, host, f.name) for f in own.files if f.entry == host.entry]
            )
    return groups


def _likeliest(files: list[Found]) -> list[Found]:
    """Those with the most evidence. An array is sure if there are labels named like it."""
    labels = [found for found in files if found.name.role == "labels"]
    labelled = {(found.place, found.name.words) for found in labels}
    others = [
        found._replace(evidence=Evidence.SURE)
        if found.format is NPY and found.name.words and (found.place, found.name.words) in labelled
        else found
        for found in files
        if found.name.role != "labels"
    ]
    most = max((found.evidence for found in others), default=Evidence.NONE)
    best = [found for found in others if found.evidence == most]
    if most < Evidence.NAMED_RARE_FORMAT:
        best = [found for found in best if found.name.split and not found.name.words] or best
    return best + labels


def prefers_pictures(listing: Listing, groups: list[Group]) -> bool:
    """Class folders beat a stray array or table, and any data file beats a stray plot."""
    files = [found for own in groups for found in own.files]
    folders = {picture.path.rpartition("/")[0] for picture in listing.pictures}
    if all(found.is_narrow_table or not found.evidence for found in files):
        return bool(folders) and (len(folders) > 1 or all(found.is_narrow_table for found in files))
    telling = [folder for folder in folders if not names.parse(folder).is_byproduct]
    return len(telling) > 1 and not any(found.is_convincing for found in files)


def _named_by_sidecar(found: Found, listing: Listing) -> Found:
    if not listing.sidecars:
        return found
    folder, file_name = os.path.split(str(found.entry))
    described = sidecar.read(listing.sidecars[folder]).splits if folder in listing.sidecars else {}
    if file_name not in described:
        return found
    role = names.parse(file_name.removeprefix(described[file_name])).role
    return found._replace(name=Name((), described[file_name], role), evidence=Evidence.SURE)


def _without_counts(files: list[Found]) -> list[Found]:
    """Counts and sizes in names, as in `train_100` and `test_10`, do not part a dataset.

    They stay where they are all that tells two files apart.
    """
    if not any(found.name.words for found in files):
        return files
    bare = [
        tuple(word for word in found.name.words if not _COUNT.fullmatch(word)) for found in files
    ]
    spellings: dict[tuple[tuple[str, ...], Name], set[tuple[str, ...]]] = {}
    for found, words in zip(files, bare, strict=True):
        spellings.setdefault((found.place, found.name._replace(words=words)), set()).add(
            found.name.words
        )
    needed = {(place, name.words) for (place, name), own in spellings.items() if len(own) > 1}
    return [
        found
        if words == found.name.words or (found.place, words) in needed
        else found._replace(name=found.name._replace(words=words))
        for found, words in zip(files, bare, strict=True)
    ]


def _host_of(found: Found, files: list[Found]) -> Found | None:
    """The images that a side file belongs to. It is named like them, with a word of its own."""
    name = found.name
    if name.role and not name.words:
        return None
    is_table = found.is_narrow_table and found.entry.name.lower().endswith((".csv", ".tsv"))
    if name.role == "images" or not (
        (found.rank and name.words) or (is_table and not name.is_result)
    ):
        return None
    near = [
        f for f in files if f.place == found.place and f.name.split == name.split and f is not found
    ]
    hosts = [f for f in near if f.name.role == "images" and is_within(f.name.words, name.words)]
    host = max(hosts, key=lambda f: len(f.name.words), default=None)
    if host is None or (is_table and not (name.split or name.role)):
        return None
    if len(host.name.words) == len(name.words):
        return host if is_table and not name.role else None
    has_labels = any(f.name.role == "labels" and f.name.words == host.name.words for f in near)
    may_be_the_labels = found.format is IDX and found.rank == 1 and not name.role and not has_labels
    has_own_images = name.role and any(f.name.words == name.words and not f.name.role for f in near)
    return None if may_be_the_labels or has_own_images else host


def _as_side_file(found: Found, host: Found, host_name: Name) -> Found:
    words = [word for word in found.name.words if not is_within([word], host.name.words)]
    field = "_".join([*words, "labels"] if found.name.role else words)
    return found._replace(name=Name((), host_name.split, None, found.name.part), field=field)


def _with_roles(shelf: list[Found]) -> list[Found]:
    """Where a name has no role word that we know, the header's rank gives the role.

    A word that all such images share and no labels do, as in `train-pics`, was the role word.
    """
    guessed: dict[str, list[Found]] = {"images": [], "labels": []}
    known = []
    for found in shelf:
        if found.name.role or found.rank is None:
            known.append(found)
            continue
        role = "labels" if found.rank == 1 else "images"
        # Beside `x_test.npy`, a `scores.npy` is neither its labels nor more images.
        if found.format is IDX or all(f.name.role not in (role, "images") for f in shelf):
            guessed[role].append(found)
    for role, members in guessed.items():
        others = [f for f in known if f.name.role not in (role, None)]
        others += guessed["images" if role == "labels" else "labels"]
        role_words = (
            set.intersection(*(set(f.name.words) for f in members)) if members and others else set()
        )
        role_words -= {word for found in others for word in found.name.words}
        for found in members:
            words = tuple(word for word in found.name.words if word not in role_words)
            known.append(found._replace(name=found.name._replace(words=words, role=role)))
    return known


def _by_dataset(shelf: list[Found]) -> list[list[Found]]:
    """Files go together if their words match. `extra-images` beside `train-images` is a split."""
    datasets: dict[str, list[Found]] = {}
    for found in shelf:
        if found.name.split:
            datasets.setdefault(squashed(found.name.words), []).append(found)
    hosts = sorted((members[0].name.words for members in datasets.values()), key=len, reverse=True)
    for found in shelf:
        if found.name.split:
            continue
        words = found.name.words
        host = next((own for own in hosts if is_within(own, words)), words)
        extra = "-".join(word for word in words if not is_within([word], host))
        if extra and not (
            found.name.role or found.format.is_table or extra.lower() in names.RARER_SPLITS
        ):
            host, extra = words, ""  # a file such as `other.npz` has splits of its own
        name = found.name._replace(words=host, split=extra or None)
        datasets.setdefault(squashed(host), []).append(found._replace(name=name))
    return list(datasets.values())


def choose(groups: list[Group], folder: str, name: str | None) -> Group:
    """The dataset called `name`, or else the only one that is nearest the top."""
    matches = _nearest(groups) if name is None else called(name, groups, folder)
    titles = sorted(
        {squashed([g.title(folder)]): g.title(folder) for g in matches or groups}.values()
    )
    if not matches:
        raise DatasetNotFoundError(
            f"{folder} has no dataset named {name!r}. It has {listed(titles, 30)}."
        )
    if len(titles) > 1:
        raise FormatError(
            f"{folder} holds several datasets: {listed(titles, 30)}. Pick one, as in "
            f"{option('name', titles[0])}, or open one of its files."
            + class_files_hint([found for own in matches for found in own.files])
        )
    # Equal titles are copies, such as a zip and its unpacked folder, and are compared later.
    copies = [own for own in matches if own.tier == min(g.tier for g in matches)]
    chosen = copies[0]._replace(files=[found for own in copies for found in own.files])
    return chosen._replace(files=chosen.files + _stray_labels(chosen, groups))


def class_files_hint(files: list[Found]) -> str:
    arrays = [
        found for found in files if (found.rank or 0) > 1 and not names.parse(found.entry.name).role
    ]
    return f" If each file is one class, pass {option('format', CLASS_FILES.name)}." * (
        len(arrays) > 1
    )


def _nearest(groups: list[Group]) -> list[Group]:
    with_images = [g for g in groups if any(f.name.role != "labels" for f in g.files)] or groups
    depth = min(len(own.place) for own in with_images)
    near = [own for own in with_images if len(own.place) == depth]
    best = {place: min(g.tier for g in near if g.place == place) for place, *_ in near}
    return [own for own in near if own.tier == best[own.place]]


def called(name: str, groups: list[Group], folder: str) -> list[Group]:
    """The datasets with this title, or else with these words in their titles."""
    spelled = squashed([name])
    exact = [
        g for g in groups if spelled in (squashed([g.title(folder)]), squashed(g.words) or None)
    ]
    wanted = names.parse(name).words
    return exact or [g for g in groups if wanted and is_within(wanted, g.title(folder).split("-"))]


def _stray_labels(chosen: Group, groups: list[Group]) -> list[Found]:
    """For images without labels: those beside them in another format, or under a shorter name."""
    if any(found.name.role != "images" and found.field is None for found in chosen.files):
        return []
    return [
        found
        for own in groups
        if own.place == chosen.place
        and is_within(own.words, chosen.words)
        and all(found.name.role == "labels" for found in own.files)
        for found in own.files
    ]
