"""Listing what a folder or a zip holds, and what each file's name and first bytes say."""

import os
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._base.errors import FormatError, MnistStoreError, changed_error
from mnist_store._base.limits import MAX_DATA_FILES, MAX_FOLDER_DEPTH
from mnist_store._formats import csv_reader, names, sidecar
from mnist_store._formats import registry as table
from mnist_store._formats.names import ZARR_MARKERS, Name
from mnist_store._formats.registry import FORMATS, Format
from mnist_store._storage.entry import Entry, zip_members

_PICTURES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".pnm", ".ppm"),
)
_NEVER_DATA = (
    *(".md", ".rst", ".pdf", ".html", ".json", ".yaml", ".yml", ".toml", ".log", ".py", ".pyc"),
    *(".ipynb", ".sh", ".md5", ".sha256", ".part", ".crdownload", ".tmp", ".bak", ".pt", ".pth"),
)


class Found(NamedTuple):
    """A file that is, or by its name should be, part of a dataset."""

    entry: Entry
    format: Format | None
    """`None` for Zarr, which is a tree of files."""
    name: Name
    place: tuple[str, ...]
    """The folders on the way to it that name a dataset, unlike `raw` or `train`."""
    head: bytes = b""
    packed: bool = False
    problem: Exception | None = None
    is_doubtful: bool = False
    """Nothing but its format suggests a dataset, so it counts only if there is nothing else."""

    @property
    def is_convincing(self) -> bool:
        """Whether it shows that a dataset is here, unlike lone labels or `mean_image.npy`."""
        may_be_stray = self.format is table.NPY and self.name.words and not self.name.split
        return not (self.is_doubtful or may_be_stray or self.name.role == "labels")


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
    pictures: list[tuple[tuple[str, ...], Entry]] = field(default_factory=list)
    class_lists: list[Found] = field(default_factory=list)
    sidecars: dict[str, Entry] = field(default_factory=dict)
    """By the folder that each is in."""
    ignored: list[Exception] = field(default_factory=list)
    """Why other files were passed over, in case nothing else is found."""


def scan(path: str, *, everything: bool = False, depth: int = MAX_FOLDER_DEPTH) -> Listing:
    """Unless `everything` is wanted, deeper datasets are not visited once one is found."""
    scanner = _Scanner(depth)
    scanner.waiting.append((path, _Spot()))
    while scanner.waiting:
        path, spot = scanner.waiting.popleft()
        if everything or len(spot.place) <= scanner.shallowest:
            scanner.visit(path, spot)
    return scanner.listing


def zarr_prefix(members: list[str]) -> str | None:
    """Where the root is in a zip of Zarr: at the top, or in the one folder that was zipped."""
    folders = [m.rpartition("/")[0] for m in members if m.rpartition("/")[2] in ZARR_MARKERS]
    top = min(folders, key=len, default=None)
    return top and f"{top}/"


def is_npz(path: str, members: list[str]) -> bool:
    """A zip of `.npy` files is read as their folder would be, so only the suffix tells."""
    return not path.lower().endswith(".zip") and any(m.endswith(".npy") for m in members)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "node_modules")


class _Scanner:
    def __init__(self, depth: int) -> None:
        self.listing = Listing()
        self.waiting: deque[tuple[str, _Spot]] = deque()
        self.shallowest = self._depth = depth
        self._examined = 0

    def visit(self, path: str, spot: _Spot) -> None:
        try:
            if os.path.isdir(path):
                self._visit_folder(path, spot)
            else:
                for member in sorted(zip_members(path)):
                    self._visit_member(path, member, spot)
        except (MnistStoreError, PermissionError) as error:
            if not spot.parts or self._examined > MAX_DATA_FILES:
                raise
            self.listing.ignored.append(error)

    def _visit_folder(self, path: str, spot: _Spot) -> None:
        before = os.stat(path)
        with os.scandir(path) as entries:
            children = sorted((child.name, child.path, child.is_dir()) for child in entries)
        if not os.path.samestat(before, os.stat(path)):
            raise changed_error(path)  # an overwrite was emptying the folder as we listed it
        for name, child, is_folder in children:
            if _is_hidden(name):
                continue
            if not is_folder:
                self._examine(Entry(child), name, spot)
            elif any(os.path.exists(f"{child}/{marker}") for marker in ZARR_MARKERS):
                self._add(
                    Found(Entry(child), None, names.parse(name).inside(spot.name), spot.place)
                )
            elif len(spot.parts) < self._depth:
                self.waiting.append((child, spot.enter(name)))
            else:
                self.listing.ignored.append(FormatError(f"{child} is nested too deep to search."))

    def _visit_member(self, path: str, member: str, spot: _Spot) -> None:
        *folders, name = parts = member.replace("\\", "/").split("/")
        if not any(map(_is_hidden, parts)):
            for folder in folders:
                spot = spot.enter(folder)
            self._examine(Entry(path, member), name, spot)

    def _examine(self, entry: Entry, file_name: str, spot: _Spot) -> None:
        lower = file_name.lower()
        if lower.endswith(_PICTURES):
            self.listing.pictures.append(((*spot.parts, file_name), entry))
        elif lower == sidecar.NAME:
            self.listing.sidecars[os.path.dirname(str(entry))] = entry
        elif sidecar.is_class_list(lower):
            words = names.parse(lower.removesuffix("mapping.txt").removesuffix("batches.meta.txt"))
            self.listing.class_lists.append(Found(entry, None, words, spot.place))
        elif not lower.endswith(_NEVER_DATA):
            self._examined += 1
            if self._examined > MAX_DATA_FILES:
                raise FormatError(
                    f"there are more than {MAX_DATA_FILES:,} files to examine around {entry}. "
                    "Open the dataset's own folder."
                )
            self._identify(entry, file_name, spot)

    def _identify(self, entry: Entry, file_name: str, spot: _Spot) -> None:
        name = names.parse(file_name).inside(spot.name)
        is_telling = bool(name.role or name.split)
        try:
            format, head, packed = table.identify(entry)
            if format is table.NPZ and not is_npz(entry.path, members := zip_members(entry.path)):
                if zarr_prefix(members) is None:
                    self.waiting.append((entry.path, spot.enter(file_name)))
                else:
                    self._add(Found(entry, None, name, spot.place))
                return
        except (MnistStoreError, PermissionError) as error:
            meant = _meant_format(file_name.lower(), name)
            if meant and is_telling:
                self._add(Found(entry, meant, name, spot.place, problem=error))
            elif meant or entry.member or file_name.lower().endswith((".zip", ".gz")):
                self.listing.ignored.append(error)
            return

        if format is table.CSV:
            is_sure = csv_reader.is_wide(head) or name.role == "labels"
        elif format is table.IDX:
            is_sure = is_telling or bool(_meant_format(file_name.lower(), name))
        else:  # models and statistics are saved in these formats too
            keys = members if format is table.NPZ else []
            is_sure = is_telling or any(names.parse(key).role for key in keys)
        self._add(Found(entry, format, name, spot.place, head, packed, None, not is_sure))

    def _add(self, found: Found) -> None:
        self.listing.files.append(found)
        if found.is_convincing:
            self.shallowest = min(self.shallowest, len(found.place))


def _meant_format(file_name: str, name: Name) -> Format | None:
    """What a file's name says that it is, whatever its bytes are."""
    is_plain_idx = file_name.endswith(".idx") and not name.role  # RecordIO and git use that suffix
    named = (f for f in reversed(FORMATS) if any(s in file_name for s in f.suffixes))
    bare = file_name.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")
    fallback = table.IDX if name.role and name.split and "." not in bare else None
    return None if is_plain_idx else next(named, fallback)
