"""Grouping a source's files into datasets, by their names alone."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from mnist_store._discovery.belonging import are_related, best, closeness, grouped
from mnist_store._formats import names, registry
from mnist_store._formats.base import File, Kind
from mnist_store._formats.names import squashed
from mnist_store._table.table import IMAGES, LABELS

_TIERS = {format: tier for tier, format in enumerate(registry.ALL)}


@dataclass(frozen=True)
class Candidate:
    """The files of what may be one dataset."""

    anchors: tuple[File, ...]
    """Those that may hold its images. The first gives it its name."""
    sides: tuple[File, ...] = ()
    is_named: bool = False
    """Whether the caller named these files, and so wants no others of their series."""

    @property
    def name(self) -> names.Name:
        return self.anchors[0].name

    @property
    def files(self) -> list[File]:
        return [*self.anchors, *self.sides]

    def without(self, files: set[File]) -> "Candidate":
        anchors = tuple(file for file in self.anchors if file not in files)
        sides = tuple(file for file in self.sides if file not in files)
        return Candidate(anchors, sides, self.is_named)

    @property
    def tier(self) -> int:
        return _TIERS[self.anchors[0].format]

    def title(self, root: str) -> str:
        return "-".join(dict.fromkeys(self.name.place + self.name.words)) or os.path.basename(root)


def is_anchor(file: File) -> bool:
    if file.name.role == IMAGES and not file.name.is_metadata:
        return file.kind not in (Kind.NOTHING, Kind.NOTES)
    return file.kind.may_be_images and not (file.name.role == LABELS or file.name.is_metadata)


def candidates(files: list[File]) -> list[Candidate]:
    """Where nothing may hold images, the labels are grouped instead, to say what is missing."""
    anchors = [file for file in files if is_anchor(file)]
    anchors = anchors or [f for f in files if f.kind is Kind.SIDE or f.kind.may_be_images]
    ordered = sorted(anchors, key=lambda file: (len(file.name.stem), _TIERS[file.format]))
    groups = grouped(ordered, lambda file: (file.name.place, squashed(file.name.words)))
    datasets: list[list[File]] = []
    for group in groups.values():
        hosts = [dataset for dataset in datasets if _is_variant(group, dataset)]
        if hosts:
            hosts[-1] += group
        else:
            datasets.append(group)
    sides = [file for file in files if file not in anchors and file.kind is not Kind.NOTHING]
    return [
        Candidate(tuple(same), tuple(_sides_of(same, anchors, sides, len(datasets) == 1)))
        for dataset in datasets
        for same in _by_format(dataset)
    ]


def _is_variant(group: list[File], dataset: list[File]) -> bool:
    """Whether files with a longer name are more splits or fields, and not another dataset."""
    file, host = group[0], dataset[0]
    if file.name.place != host.name.place or file.members or host.members:
        return False
    if not file.name.stem > host.name.stem:
        return False
    if file.name.has_rarer_split:
        return True
    if all(f.kind is Kind.ARRAY and not f.name.role for f in group):
        return host.name.is_telling
    if any(f.name.split for f in group):
        return not any(f.name.split == "train" and f.name.leads for f in group)
    is_one_split = file.kind is Kind.TABLE or file.name.role is not None
    return is_one_split and file.format is host.format and any(f.name.split for f in dataset)


def _by_format(files: list[File]) -> Iterable[list[File]]:
    """The format only breaks ties: a later one may still add a split that the earlier lacks."""
    while files:
        stem, format = files[0].name.stem, files[0].format
        same = [file for file in files if file.format is format or file.name.stem > stem]
        taken = {file.name.split for file in same if file.name.stem == stem}
        for file in files:
            is_missing = None not in taken and file.name.split not in (None, *taken)
            if is_missing and file not in same and not file.problem:
                alike = (f for f in files if f.format is file.format and f not in same)
                same += [f for f in alike if f.name.split == file.name.split]
                taken.add(file.name.split)
        yield same
        files = [file for file in files if file not in same]


def _sides_of(
    ours: list[File], anchors: list[File], sides: list[File], is_alone: bool
) -> list[File]:
    """Those that no other dataset is closer to. A lone one without labels adopts strangers."""
    hosts = {file.name._replace(split=None, part=None): file for file in (*anchors, *ours)}
    mine = {file.name.stem for file in ours}
    related, strangers = [], []
    for side in (side for side in sides if _may_describe(side, ours[0])):
        near = (host.name for host in hosts.values() if _may_describe(side, host))
        closest = best(near, partial(closeness, side.name))
        if not are_related(side.name, closest[0]):
            strangers.append(side)
        elif any(host.stem in mine for host in closest):
            related.append(side)
    has_labels = any(side.name.role == LABELS for side in related)
    return related + (strangers if is_alone and not has_labels else [])


def _may_describe(side: File, anchor: File) -> bool:
    """A table that its name does not tie to the data may be anyone's answers, unless ids do."""
    name, place = side.name, anchor.name.place
    is_table = side.format is registry.GUESS or side.kind is Kind.NOTES
    if is_table and name.is_result and not name.is_metadata:
        return False
    is_tied = name.is_telling or name.is_metadata or bool(anchor.members) or not is_table
    return is_tied and name.place[: len(place)] == place


def around(chosen: list[File], files: list[File]) -> Candidate:
    """Files that the caller has named, with the partners that no other images have a claim on."""
    if not any(is_anchor(file) or file.kind is Kind.NOTHING for file in chosen):
        images = [file for file in files if is_anchor(file) and file not in chosen]
        hosts = [h for h in _hosts(chosen[0], images, files) if h.name.part == chosen[0].name.part]
        if hosts:
            return Candidate(tuple(hosts[:1]), tuple(chosen), is_named=True)
    anchors = [file for file in files if is_anchor(file) and not _is_field(file, chosen)]
    rivals = [*chosen, *(file for file in anchors if file not in chosen)]
    sides = [
        file
        for file in files
        if file not in rivals
        and file.kind is not Kind.NOTHING
        and not set(_hosts(file, rivals, files)).isdisjoint(chosen)
    ]
    return Candidate(tuple(chosen), tuple(sides), is_named=True)


def _is_field(file: File, chosen: list[File]) -> bool:
    is_unnamed = file.kind is Kind.ARRAY and not file.name.role and not file.name.has_rarer_split
    return is_unnamed and any(host.name.role and file.name.stem > host.name.stem for host in chosen)


def _hosts(side: File, anchors: list[File], files: list[File]) -> list[File]:
    def is_near(host: File) -> bool:
        has_split = side.name.is_metadata or side.name.split in (host.name.split, None)
        is_related = are_related(side.name, host.name) or _come_in_pairs(side, host, files)
        is_beside = side.name.place == host.name.place and side.name.part in (None, host.name.part)
        return has_split and is_related and is_beside and _may_describe(side, host)

    def merit(host: File) -> tuple[object, ...]:
        is_beside = os.path.dirname(str(side)) == os.path.dirname(str(host))
        is_same_split = (side.name.split or "train") == (host.name.split or "train")
        has_split = side.name.is_metadata or is_same_split
        return closeness(side.name, host.name), has_split, is_beside or host.packed

    return best(filter(is_near, anchors), merit)


def _come_in_pairs(side: File, host: File, files: list[File]) -> bool:
    """`pics` and `answers` do not name two datasets if both occur in the same splits."""
    first, second = (
        {file.name.split for file in files if file.name.stem == one.name.stem}
        for one in (side, host)
    )
    return first == second and len(first) > 1


def called(name: str, found: list[Candidate], root: str) -> list[Candidate]:
    """The datasets with this title, or else with these words in their titles."""
    spelled, words = squashed([name]), names.parse(name).stem
    exact = [
        c for c in found if spelled in (squashed([c.title(root)]), squashed(c.name.words) or None)
    ]
    return exact or [c for c in found if words and words <= c.name.stem]
