"""Groups a source's files into datasets, by their names and the rule of belonging alone."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from mnist_store._discovery.candidates import grouped, narrowed
from mnist_store._discovery.ownership import are_related, owners
from mnist_store._formats import names, registry
from mnist_store._formats.base import File, Kind
from mnist_store._formats.names import squashed
from mnist_store._table.table import IMAGES, LABELS


@dataclass(frozen=True)
class FileGroup:
    """The files of what may be one dataset."""

    image_files: tuple[File, ...]
    """Those that may hold its images. The first gives it its name."""
    side_files: tuple[File, ...] = ()
    is_named: bool = False
    """Whether the caller named these files, and so wants no others of their series."""

    @property
    def name(self) -> names.Name:
        return self.image_files[0].name

    @property
    def files(self) -> list[File]:
        return [*self.image_files, *self.side_files]

    def without(self, files: set[File]) -> "FileGroup":
        image_files = tuple(file for file in self.image_files if file not in files)
        sides = tuple(file for file in self.side_files if file not in files)
        return FileGroup(image_files, sides, self.is_named)

    def title(self, root: str) -> str:
        return "-".join(dict.fromkeys(self.name.place + self.name.words)) or os.path.basename(root)


def may_hold_images(file: File) -> bool:
    if file.name.role == IMAGES and not file.name.is_metadata:
        return file.kind not in (Kind.NOTHING, Kind.NOTES)
    return file.kind.may_be_images and not (file.name.role == LABELS or file.name.is_metadata)


def groups_of(files: list[File]) -> list[FileGroup]:
    """Where nothing may hold images, the labels are grouped instead, to say what is missing."""
    image_files = [file for file in files if may_hold_images(file)]
    image_files = image_files or [f for f in files if f.kind is Kind.SIDE or f.kind.may_be_images]
    ordered = sorted(
        image_files, key=lambda file: (len(file.name.stem), registry.ALL.index(file.format))
    )
    groups = grouped(ordered, lambda file: (file.name.place, squashed(file.name.words)))
    datasets: list[list[File]] = []
    for group in groups.values():
        owning = [dataset for dataset in datasets if _is_variant(group, dataset)]
        if owning:
            owning[-1] += group
        else:
            datasets.append(group)
    sides = [file for file in files if file not in image_files and file.kind is not Kind.NOTHING]
    return [
        FileGroup(tuple(same), tuple(_sides_of(same, image_files, sides, len(datasets) == 1)))
        for dataset in datasets
        for same in _by_format(dataset)
    ]


def _is_variant(group: list[File], dataset: list[File]) -> bool:
    """Whether files with a longer name are more splits or fields, and not another dataset."""
    file, owner = group[0], dataset[0]
    if file.name.place != owner.name.place or file.members or owner.members:
        return False
    if not file.name.stem > owner.name.stem:
        return False
    if file.name.has_rarer_split:
        return True
    if all(f.kind is Kind.ARRAY and not f.name.role for f in group):
        return owner.name.is_telling
    if any(f.name.split for f in group):
        return not any(f.name.split == "train" and f.name.leads for f in group)
    is_one_split = file.kind is Kind.TABLE or file.name.role is not None
    return is_one_split and file.format is owner.format and any(f.name.split for f in dataset)


def _by_format(files: list[File]) -> Iterable[list[File]]:
    """A group for each format. A later format may still lend a split that an earlier lacks."""
    lent: set[File] = set()
    while not lent.issuperset(files):
        stem, format = files[0].name.stem, files[0].format
        own = [file for file in files if file.format is format or file.name.stem > stem]
        files = [file for file in files if file not in own]
        splits = {file.name.split for file in own if file.name.stem == stem}
        borrowed: list[File] = []
        may_borrow = None not in splits
        for file in files:
            if may_borrow and file.name.split not in (None, *splits) and not file.problem:
                alike = (other for other in files if other.format is file.format)
                borrowed += (other for other in alike if other.name.split == file.name.split)
                splits.add(file.name.split)
        lent.update(borrowed)
        yield own + borrowed


def _sides_of(
    ours: list[File], image_files: list[File], sides: list[File], is_alone: bool
) -> list[File]:
    """The side files that no other dataset is closer to.

    A dataset that is alone and has no labels takes the unrelated ones too.
    """
    owning = {file.name._replace(split=None, part=None): file for file in (*image_files, *ours)}
    mine = {file.name.stem for file in ours}
    related, unrelated = [], []
    for side in sides:
        if not _may_describe(side, ours[0]):
            continue
        near = (owner.name for owner in owning.values() if _may_describe(side, owner))
        closest = owners(side.name, near, lambda name: name)
        if not are_related(side.name, closest[0]):
            unrelated.append(side)
        elif any(owner.stem in mine for owner in closest):
            related.append(side)
    has_labels = any(side.name.role == LABELS for side in related)
    return related + (unrelated if is_alone and not has_labels else [])


def _may_describe(side: File, images: File) -> bool:
    """A table that its name does not tie to the data may be anyone's answers, unless ids do."""
    name, place = side.name, images.name.place
    is_table = side.format is registry.GUESS or side.kind is Kind.NOTES
    own = name._replace(words=tuple(w for w in name.words if w.lower() not in images.name.stem))
    if is_table and own.is_result and not name.is_metadata:
        return False
    is_tied = name.is_telling or name.is_metadata or not is_table
    return is_tied and name.place[: len(place)] == place


def around(chosen: list[File], files: list[File]) -> FileGroup:
    """Files that the caller has named, with the partners that no other images have a claim on."""
    if not any(may_hold_images(file) or file.kind is Kind.NOTHING for file in chosen):
        images = [file for file in files if may_hold_images(file) and file not in chosen]
        described = _described_files(chosen[0], images, files)
        if owning := [file for file in described if file.name.part == chosen[0].name.part]:
            return FileGroup(tuple(owning[:1]), tuple(chosen), is_named=True)
    image_files = [file for file in files if may_hold_images(file) and not _is_field(file, chosen)]
    rivals = [*chosen, *(file for file in image_files if file not in chosen)]
    sides = [
        file
        for file in files
        if file not in rivals
        and file.kind is not Kind.NOTHING
        and not set(_described_files(file, rivals, files)).isdisjoint(chosen)
    ]
    return FileGroup(tuple(chosen), tuple(sides), is_named=True)


def _is_field(file: File, chosen: list[File]) -> bool:
    is_unnamed = file.kind is Kind.ARRAY and not file.name.role and not file.name.has_rarer_split
    return is_unnamed and any(
        owner.name.role and file.name.stem > owner.name.stem for owner in chosen
    )


def _described_files(side: File, image_files: list[File], files: list[File]) -> list[File]:
    def is_near(owner: File) -> bool:
        has_split = side.name.is_metadata or side.name.split in (owner.name.split, None)
        is_related = are_related(side.name, owner.name) or _come_in_pairs(side, owner, files)
        has_part = side.name.part in (None, owner.name.part)
        is_beside = side.name.place == owner.name.place and has_part
        return has_split and is_related and is_beside and _may_describe(side, owner)

    def has_same_split(owner: File) -> bool:
        ours, theirs = side.name.split or "train", owner.name.split or "train"
        return side.name.is_metadata or ours == theirs

    def is_in_same_folder(owner: File) -> bool:
        return owner.packed or os.path.dirname(str(side)) == os.path.dirname(str(owner))

    closest = owners(side.name, filter(is_near, image_files), lambda owner: owner.name)
    return narrowed(closest, has_same_split, is_in_same_folder)


def _come_in_pairs(side: File, owner: File, files: list[File]) -> bool:
    """`pics` and `answers` do not name two datasets if both occur in the same splits."""
    first, second = (
        {file.name.split for file in files if file.name.stem == one.name.stem}
        for one in (side, owner)
    )
    return first == second and len(first) > 1
