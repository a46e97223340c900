"""Listing what a folder, a zip or a tar holds, and what each file's name and first bytes say."""

import os
from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from mnist_store._base.errors import FormatError, MnistStoreError, changed_error
from mnist_store._base.limits import MAX_DATA_FILES, MAX_FOLDER_DEPTH
from mnist_store._base.text import listed
from mnist_store._discovery import twins
from mnist_store._discovery.account import Passed
from mnist_store._formats import cifar, impostors, names, registry, sidecar
from mnist_store._formats.csv import reader as csv
from mnist_store._formats.names import ZARR_MARKERS, Name
from mnist_store._formats.pictures.decoding import SUFFIXES
from mnist_store._formats.pictures.folders import Picture
from mnist_store._formats.registry import (
    CIFAR,
    CONTAINER,
    CSV,
    IDX,
    NPY,
    NPZ,
    PARQUET,
    PICKLE,
    ZARR,
    Format,
)
from mnist_store._storage.containers import members
from mnist_store._storage.entry import Entry

_NEVER_DATA = (
    *(".md", ".rst", ".pdf", ".html", ".yaml", ".yml", ".toml", ".log", ".py", ".pyc"),
    *(".ipynb", ".sh", ".md5", ".sha256", ".tmp", ".bak", ".pt", ".pth"),
    *(".m", ".r", ".svg", ".ckpt", ".keras", ".onnx", ".safetensors", ".whl", ".docx", ".pptx"),
)
_NEVER_SEARCHED = ("__MACOSX", "__pycache__", "node_modules", "site-packages", "Thumbs.db")
_UNFINISHED = (".part", ".crdownload", ".download")


class Evidence(IntEnum):
    """How much speaks for a file being the dataset. Only those with the most are chosen from."""

    NONE = 0
    """A narrow table, or a name such as `model` or `submission`."""
    RARE_FORMAT = 1
    FORMAT = 2
    NAMED_RARE_FORMAT = 3
    SURE = 4


class Found(NamedTuple):
    """A file that is, or by its name should be, part of a dataset."""

    entry: Entry
    format: Format
    name: Name
    place: tuple[str, ...] = ()
    """The folders on the way to it that name a dataset, unlike `raw` or `train`."""
    head: bytes = b""
    packed: bool = False
    problem: Exception | None = None
    evidence: Evidence = Evidence.SURE
    field: str | None = None
    """For a file beside the images that is neither them nor their labels: what to call it."""

    @property
    def is_convincing(self) -> bool:
        """Whether it shows that a dataset is here, unlike lone labels or `mean_image.npy`."""
        may_be_stray = self.format is NPY and self.name.words and not self.name.split
        return self.evidence is Evidence.SURE and not (may_be_stray or self.name.role == "labels")

    @property
    def is_narrow_table(self) -> bool:
        if self.format is PARQUET:
            return self.name.words == ("metadata",) or self.name.role == "labels"
        return self.format is CSV and self.problem is None and not csv.is_wide(self.head)

    @property
    def rank(self) -> int | None:
        return self.format.rank(self.head) if self.format.rank and not self.problem else None


class _Spot(NamedTuple):
    parts: tuple[str, ...] = ()
    place: tuple[str, ...] = ()
    name: Name = Name()

    def enter(self, folder: str) -> "_Spot":
        name = names.parse(folder)
        # A folder with a role in its name is named like its file, and adds nothing.
        own = ("-".join(name.words),) if name.words and not name.role else ()
        return _Spot((*self.parts, folder), self.place + own, name.inside(self.name))


@dataclass
class Listing:
    files: list[Found] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    class_lists: list[Found] = field(default_factory=list)
    sidecars: dict[str, Entry] = field(default_factory=dict)
    """By the folder that each is in."""
    twins: list[tuple[str, str]] = field(default_factory=list)
    """Each zip or tar that is also there unpacked, and where that is."""
    faults: list[str] = field(default_factory=list)
    passed: list[Passed] = field(default_factory=list)
    unread: list[Entry] = field(default_factory=list)
    """Text files of no format that we read, which matter only if they may hold the labels."""
    errors: list[Exception] = field(default_factory=list)
    """Why files cannot be read, in case nothing else is found."""


def scan(
    path: str, *, everything: bool = False, depth: int = MAX_FOLDER_DEPTH, tars: bool = True
) -> Listing:
    """Unless `everything` is wanted, the search below a dataset that was found has a budget."""
    scanner = _Scanner(depth, everything)
    scanner.run(path, tars)
    return scanner.listing


def kind_of_zip(path: str) -> Format:
    """A zip of `.npy` files is read as their folder would be, so only the suffix tells an npz."""
    inside = members(path)
    impostors.refuse_zip_if_known(path, inside)
    if names.zarr_prefix(inside) is not None:
        return ZARR
    is_npz = not path.lower().endswith(".zip") and any(name.endswith(".npy") for name in inside)
    return NPZ if is_npz else CONTAINER


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.endswith("~") or name in _NEVER_SEARCHED


def _may_be_data(member: str) -> bool:
    return not (member.lower().endswith(_NEVER_DATA) or any(map(_is_hidden, member.split("/"))))


class _Scanner:
    def __init__(self, depth: int, everything: bool) -> None:
        self.listing = Listing()
        self._waiting: deque[tuple[str, _Spot]] = deque()
        self._tars: list[tuple[str, _Spot]] = []
        self._shallowest = self._depth = depth
        self._everything = everything
        self._examined = self._seen_below = 0

    def run(self, path: str, may_unpack_tars: bool) -> None:
        self._waiting.append((path, _Spot()))
        self._drain()
        if not (self._tars and may_unpack_tars):
            return
        # A tar must be unpacked to be listed, so it is only if nothing else is there.
        has_data = any(
            found.evidence and found.name.role != "labels" for found in self.listing.files
        )
        has_pictures = (
            len({picture.path.rpartition("/")[0] for picture in self.listing.pictures}) > 1
        )
        if self._everything or not (has_data or has_pictures):
            self._waiting += self._tars
            self._drain()
        else:
            self.listing.passed += (
                Passed(tar, "It is a tar: open it by its path.") for tar, _ in self._tars
            )

    def _drain(self) -> None:
        while self._waiting:
            path, spot = self._waiting.popleft()
            if self._is_below_a_dataset(spot) and self._seen_below > MAX_DATA_FILES:
                self.listing.passed.append(
                    Passed(path, "It was not searched: open it by its path.")
                )
                continue
            try:
                if os.path.isdir(path):
                    self._visit_folder(path, spot)
                else:
                    for member in sorted(members(path)):
                        self._visit_member(path, member, spot)
            except (MnistStoreError, PermissionError) as error:
                if not spot.parts or self._examined > MAX_DATA_FILES:
                    raise
                self._pass_over(path, error)

    def _is_below_a_dataset(self, spot: _Spot) -> bool:
        return not self._everything and len(spot.place) > self._shallowest

    def _pass_over(self, path: object, error: Exception) -> None:
        self.listing.errors.append(error)
        self.listing.passed.append(Passed.because(path, error))

    def _visit_folder(self, path: str, spot: _Spot) -> None:
        before = os.stat(path)
        with os.scandir(path) as entries:
            children = sorted((child.name, child.path, child.is_dir()) for child in entries)
        if not os.path.samestat(before, os.stat(path)):
            raise changed_error(path)  # an overwrite was emptying the folder as we listed it
        if self._is_below_a_dataset(spot):
            self._seen_below += len(children)
            if self._seen_below > MAX_DATA_FILES:
                self._waiting.append((path, spot))
                return
        for name, child, is_folder in children:
            if _is_hidden(name):
                continue
            if not is_folder:
                self._examine(Entry(child), name, spot)
            elif any(os.path.exists(f"{child}/{marker}") for marker in ZARR_MARKERS):
                self._add(
                    Found(Entry(child), ZARR, names.parse(name).inside(spot.name), spot.place)
                )
            elif os.path.exists(f"{child}/pyvenv.cfg"):
                continue
            elif len(spot.parts) < self._depth:
                self._waiting.append((child, spot.enter(name)))
            else:
                self._pass_over(
                    child,
                    FormatError(f"{child} is nested too deep to search. Open it by its path."),
                )

    def _visit_member(self, path: str, member: str, spot: _Spot) -> None:
        *folders, name = parts = member.replace("\\", "/").split("/")
        if not any(map(_is_hidden, parts)):
            for folder in folders:
                spot = spot.enter(folder)
            self._examine(Entry(path, member), name, spot)

    def _examine(self, entry: Entry, file_name: str, spot: _Spot) -> None:
        lower = file_name.lower()
        if lower.endswith(SUFFIXES):
            self.listing.pictures.append(Picture("/".join((*spot.parts, file_name)), entry))
        elif lower == sidecar.NAME:
            self.listing.sidecars[os.path.dirname(str(entry))] = entry
        elif sidecar.is_class_list(lower) or lower in cifar.META_FILES:
            words = names.parse(lower.removesuffix("mapping.txt") if "mapping" in lower else "")
            self.listing.class_lists.append(
                Found(entry, CSV if lower.endswith(".txt") else PICKLE, words, spot.place)
            )
        elif lower.endswith((".json", ".cls", ".xml")):
            self.listing.unread.append(entry)
        elif lower.endswith(_UNFINISHED):
            if names.parse(lower).role and not os.path.exists(entry.path.rpartition(".")[0]):
                self.listing.passed.append(Passed(str(entry), "Its download has not finished."))
        elif not lower.endswith(_NEVER_DATA):
            self._examined += not self._is_below_a_dataset(spot)
            if self._examined > MAX_DATA_FILES:
                raise FormatError(
                    f"there are more than {MAX_DATA_FILES:,} files to examine around {entry}. "
                    "Open the dataset's own folder."
                )
            self._identify(entry, file_name, spot)

    def _identify(self, entry: Entry, file_name: str, spot: _Spot) -> None:
        name = names.parse(file_name).inside(spot.name)
        try:
            format, head, packed = registry.identify(entry)
            is_tar = format is CONTAINER
            if format is NPZ:
                format = kind_of_zip(entry.path)
            if format is CONTAINER:
                if unpacked := twins.unpacked_copy(entry.path, is_tar, _may_be_data):
                    self._note_unpacked(entry.path, *unpacked)
                else:
                    (self._tars if is_tar else self._waiting).append(
                        (entry.path, spot.enter(file_name))
                    )
                return
        except (MnistStoreError, PermissionError) as error:
            self._note_unreadable(
                Found(entry, IDX, name, spot.place, problem=error), file_name.lower()
            )
            return
        found = Found(entry, format, name, spot.place, head, packed)
        if format is CIFAR and name.part is not None and not name.split:
            found = found._replace(name=name._replace(split="train"))
        evidence = _evidence(found)
        self._add(found if evidence is found.evidence else found._replace(evidence=evidence))

    def _note_unpacked(self, path: str, folder: str, missing: list[str]) -> None:
        if missing:
            self.listing.faults.append(
                f"{path} is only partly unpacked in {folder}, where {listed(missing, 6)} is "
                "missing or differs. Unpack it again, open it by its path, or move it away."
            )
            self.listing.passed.append(Passed(path, self.listing.faults[-1]))
        else:
            self.listing.twins.append((path, folder))

    def _note_unreadable(self, found: Found, file_name: str) -> None:
        assert found.problem is not None
        name, meant = found.name, _meant_format(file_name, found.name)
        is_unknown = isinstance(found.problem, impostors.UnknownFileError)
        if meant and (name.role or name.split):
            self._add(
                found._replace(format=meant, evidence=_evidence(found._replace(format=meant)))
            )
        elif name.is_byproduct or file_name.endswith(".txt"):
            self.listing.unread.append(found.entry)
        elif (
            meant
            or file_name.endswith((".zip", ".gz", ".bin"))
            or name.role
            or not (is_unknown or "is empty" in str(found.problem))
        ):
            self._pass_over(found.entry, found.problem)

    def _add(self, found: Found) -> None:
        self.listing.files.append(found)
        if found.is_convincing:
            self._shallowest = min(self._shallowest, len(found.place))


def _evidence(found: Found) -> Evidence:
    """Models and statistics are saved in most of these formats too."""
    format, name = found.format, found.name
    is_telling = bool(name.role or name.split)
    if format is CSV or found.is_narrow_table:
        is_sure = not found.is_narrow_table or name.role == "labels"
        return Evidence.SURE if is_sure else Evidence.NONE
    if format not in (IDX, NPY, NPZ, CIFAR, PICKLE, ZARR):
        if name.is_byproduct:
            return Evidence.NONE
        return Evidence.NAMED_RARE_FORMAT if is_telling or format.is_table else Evidence.RARE_FORMAT
    if is_telling:
        return Evidence.SURE
    keys = members(found.entry.path) if format is NPZ and not found.problem else []
    is_meant = format in (CIFAR, ZARR) or (
        format is IDX and _meant_format(found.entry.name.lower(), name)
    )
    if is_meant or any(names.parse(key).role for key in keys):
        return Evidence.SURE
    return Evidence.NONE if name.is_byproduct else Evidence.FORMAT


def _meant_format(file_name: str, name: Name) -> Format | None:
    """What a file's name says that it is, whatever its bytes are."""
    if file_name.endswith(".idx") and not name.role:  # RecordIO and git use that suffix
        return None
    named = (f for f in reversed(registry.FORMATS) if any(s in file_name for s in f.suffixes))
    bare = file_name.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")
    return next(named, IDX if name.role and name.split and "." not in bare else None)
