"""Grouping the files of a listing into datasets, and picking one."""

import os
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._base.text import listed
from mnist_store._discovery.scan import Found, Listing
from mnist_store._formats import names, sidecar
from mnist_store._formats import registry as table
from mnist_store._formats.names import Name, squashed


class Group(NamedTuple):
    """The files of one dataset in one format."""

    place: tuple[str, ...]
    tier: int
    words: tuple[str, ...]
    files: list[Found]

    def title(self, folder: str) -> str:
        return "-".join(dict.fromkeys(self.place + self.words)) or os.path.basename(folder)


# Where one dataset is there in several formats, the earlier is opened. Zarr has no `Format`.
_PREFERENCE = (*table.FORMATS[:-1], None, table.FORMATS[-1])


def group(listing: Listing, everything: bool = False) -> list[Group]:
    files = [_named_by_sidecar(found, listing) for found in listing.files]
    shelves: dict[tuple[tuple[str, ...], int], list[Found]] = {}
    likely = _likeliest(files)
    if everything:  # a file that holds a whole dataset can be asked for by name
        likely += [f for f in files if f.format in (table.NPZ, table.PICKLE) and f not in likely]
    for found in likely:
        shelves.setdefault((found.place, _PREFERENCE.index(found.format)), []).append(found)
    return [
        Group(place, tier, members[0].name.words, members)
        for (place, tier), shelf in shelves.items()
        for members in _by_dataset(_with_roles(shelf))
    ]


def _likeliest(files: list[Found]) -> list[Found]:
    sure = [found for found in files if not found.is_doubtful]
    if any(found.name.role != "labels" for found in sure):
        return sure
    doubtful = [found for found in files if found.is_doubtful]
    return sure + ([f for f in doubtful if f.name.split and not f.name.words] or doubtful)


def prefers_pictures(listing: Listing, groups: list[Group]) -> bool:
    """Class folders beat a stray array or table, and any data file beats a stray plot."""
    files = [found for group in groups for found in group.files]
    if len({parts[:-1] for parts, _ in listing.pictures}) < 2:
        return bool(listing.pictures) and all(
            f.is_doubtful and f.format is table.CSV for f in files
        )
    return not any(found.is_convincing for found in files)


def _named_by_sidecar(found: Found, listing: Listing) -> Found:
    if not listing.sidecars:
        return found
    folder, file_name = os.path.split(str(found.entry))
    described = sidecar.read(listing.sidecars[folder]).splits if folder in listing.sidecars else {}
    if file_name not in described:
        return found
    role = names.parse(file_name.removeprefix(described[file_name])).role
    return found._replace(name=Name((), described[file_name], role), is_doubtful=False)


def _with_roles(shelf: list[Found]) -> list[Found]:
    """Where a name has no role word that we know, the header's rank gives the role.

    A word that all such images share and no labels do, as in `train-pics`, was the role word.
    """
    guessed: dict[str, list[Found]] = {"images": [], "labels": []}
    known = []
    for found in shelf:
        if found.name.role or found.problem or not (found.format and found.format.rank):
            known.append(found)
            continue
        role = "labels" if found.format.rank(found.head) == 1 else "images"
        # Beside `x_test.npy`, a `test_predictions.npy` is neither its labels nor more images.
        if found.format is table.IDX or all(f.name.role not in (role, "images") for f in shelf):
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
            known.append(found._replace(name=Name(words, found.name.split, role)))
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
        host = next((h for h in hosts if _is_within(h, words)), words)
        extra = "-".join(w for w in words if w.lower() not in {h.lower() for h in host})
        if extra and not (found.name.role or found.format is table.CSV):
            host, extra = words, ""  # a file such as `other.npz` has splits of its own
        name = Name(host, extra or None, found.name.role)
        datasets.setdefault(squashed(host), []).append(found._replace(name=name))
    return list(datasets.values())


def choose(groups: list[Group], folder: str, name: str | None) -> Group:
    """The dataset called `name`, or else the only one that is nearest the top."""
    if name is None:
        with_images = [g for g in groups if any(f.name.role != "labels" for f in g.files)] or groups
        depth = min(len(group.place) for group in with_images)
        near = [group for group in with_images if len(group.place) == depth]
        best = {place: min(g.tier for g in near if g.place == place) for place, *_ in near}
        matches = [group for group in near if group.tier == best[group.place]]
    else:
        wanted = {word.lower() for word in names.parse(name).words}
        matches = [
            g
            for g in groups
            if squashed([name]) in (squashed([g.title(folder)]), squashed(g.words) or None)
        ]
        matches = matches or [
            g for g in groups if wanted and wanted <= set(g.title(folder).lower().split("-"))
        ]
    titles = list(
        {squashed([g.title(folder)]): g.title(folder) for g in matches or groups}.values()
    )
    if not matches:
        raise DatasetNotFoundError(
            f"{folder} has no dataset named {name!r}. It has {listed(sorted(titles), 30)}."
        )
    if len(titles) > 1:
        raise FormatError(
            f"{folder} holds several datasets: {listed(sorted(titles), 30)}. "
            "Pick one with name= (--name), or open one of its files."
        )
    # Equal titles are copies, such as a zip and its unpacked folder. Pairing compares them.
    copies = [group for group in matches if group.tier == min(g.tier for g in matches)]
    chosen = copies[0]._replace(files=[found for group in copies for found in group.files])
    return chosen._replace(files=chosen.files + _stray_labels(chosen, groups))


def _stray_labels(chosen: Group, groups: list[Group]) -> list[Found]:
    """For images without labels: those beside them in another format, or under a shorter name."""
    if any(found.name.role != "images" for found in chosen.files):
        return []
    return [
        found
        for group in groups
        if group.place == chosen.place
        and _is_within(group.words, chosen.words)
        and all(found.name.role == "labels" for found in group.files)
        for found in group.files
    ]


def _is_within(words: tuple[str, ...], others: tuple[str, ...]) -> bool:
    return {word.lower() for word in words} <= {word.lower() for word in others}


def class_names(listing: Listing, chosen: Group) -> dict[int, str] | None:
    for found in chosen.files:
        if entry := listing.sidecars.get(os.path.dirname(str(found.entry))):
            return sidecar.read(entry).classes
    for found in sorted(listing.class_lists, key=lambda found: not found.name.words):
        if found.place == chosen.place and squashed(found.name.words) in (
            "",
            squashed(chosen.words),
        ):
            return sidecar.read_class_list(found.entry) or None
    return None
