"""Lists what a folder, a zip or a tar holds, and what each file's name and first bytes say."""

import os
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.limits import MAX_DATA_FILES, MAX_FOLDER_DEPTH
from mnist_store._base.text import listed
from mnist_store._discovery import twins
from mnist_store._discovery.belonging import without_counts
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.twins import Matters
from mnist_store._disk.destination import is_document
from mnist_store._formats import names, registry, sidecar
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import Name
from mnist_store._formats.pictures.decoder import SUFFIXES
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._formats.spec import Spec
from mnist_store._formats.unsupported import EmptyFileError, UnknownFileError
from mnist_store._storage.containers import is_tar
from mnist_store._storage.entry import Entry

_NEVER_DATA = (
    *(".md", ".rst", ".pdf", ".html", ".yaml", ".yml", ".toml", ".log", ".py", ".pyc", ".ipynb"),
    *(".sh", ".md5", ".sha256", ".tmp", ".bak", ".m", ".r", ".svg", ".ckpt", ".keras", ".onnx"),
    *(".safetensors", ".whl", ".docx", ".pptx", ".lock", "~"),
)
_OFTEN_DATA = (".zip", ".gz", ".bin", ".dat", ".raw")
_NEVER_SEARCHED = ("__MACOSX", "__pycache__", "node_modules", "site-packages", "Thumbs.db")
_NEVER_EXAMINED = (".json", ".cls", ".xml")
_ANNOTATIONS = (*_NEVER_EXAMINED, ".txt")
_COMPRESSED = (".gz", ".xz", ".bz2")
# TIFF's start is not among them, as cameras' raw files have it too.
_PICTURE_STARTS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_UNFINISHED = (".part", ".crdownload", ".download")


class Unread(NamedTuple):
    """Something in the source that no format reads."""

    where: str
    address: str
    name: Name
    error: Exception | None
    """`None` for text that matters only if it may hold the labels."""
    may_be_data: bool = True
    """Whether anything speaks for that. Otherwise only lying among pictures would."""


@dataclass
class Listing:
    root: Entry
    """What the files' addresses are relative to."""
    files: list[File] = field(default_factory=list)
    pictures: dict[str, PictureFolder] = field(default_factory=dict)
    """By address, each folder that holds any."""
    unread: list[Unread] = field(default_factory=list)
    twins: list[tuple[str, str]] = field(default_factory=list)
    """Each spare copy, and what is read in its place."""
    members: dict[str, Entry] = field(default_factory=dict)
    """By address, the files in zips and tars that are no pictures, as no path leads to those."""
    faults: list[str] = field(default_factory=list)
    is_guessed: bool = False
    """Whether the folder cannot be listed, so that only the usual names were tried."""


def listing_of(
    root: Entry,
    options: OpenOptions,
    depth: int = MAX_FOLDER_DEPTH,
    matters: Matters | None = None,
    beside: str = "",
) -> Listing:
    """With `matters`, only the files whose names it accepts are looked at, and no zips or tars."""
    scanner = _Scanner(root, options, depth, matters, beside)
    scanner.run()
    for folder in scanner.listing.pictures.values():
        folder.names.sort()
    return gathered(scanner.listing, options)


def gathered(listing: Listing, options: OpenOptions) -> Listing:
    files = listing.files
    if options.format is not None:
        wanted = registry.named(options.format)
        files = [_as(wanted, f) if f.format.name in wanted.also_reads else f for f in files]
    for format in registry.ALL:
        files = format.gather(files, str(listing.root), options)
    shorter = zip(files, without_counts([file.name for file in files]), strict=True)
    return replace(listing, files=[f if f.name == n else replace(f, name=n) for f, n in shorter])


def identified(entry: Entry, address: str, name: Name, options: OpenOptions) -> File | None:
    """A file that the caller has named, or `None` for a folder, zip or tar to be searched."""
    # At a URL each question is a wait, so the name says which to ask first.
    may_be_tree = entry.name.endswith(".zarr") or not names.is_file_name(entry.name)
    if entry.is_remote and may_be_tree and (tree := registry.as_tree(entry, False, address, name)):
        return tree
    if entry.is_remote and not entry.is_file():
        return None
    entry.check_exists()
    if not entry.is_file():
        return registry.as_tree(entry, False, address, name)
    wanted = None if options.format is None else registry.named(options.format)
    head, packed = entry.head()
    try:
        format = registry.by_head(entry, head, packed)
    except FormatError as error:
        if wanted and isinstance(error, UnknownFileError):
            format = wanted
        elif (format := registry.by_name(entry.name)) is None or format in registry.FORMATS:
            raise  # only what describes other files is known by its name alone
    if format is None:
        return registry.as_tree(entry, True, address, name)
    if wanted and wanted.suffixes and format is registry.GUESS:
        format = wanted
    return _as(format, File(entry, address, name, format, head, packed))


def _as(format: Format, file: File) -> File:
    return replace(file, format=format, kind=format.glance(file))


def _inside_folder(outer: Name, folder: str) -> Name:
    """What a folder adds to the names of the files in it."""
    name = names.parse(folder)
    if name.role or name.has_rarer_split:
        return name._replace(part=None).inside(outer)
    place = (*outer.place, "-".join(name.words)) if name.words else outer.place
    return outer._replace(split=name.split or outer.split, place=place)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.endswith(".versions") or name in _NEVER_SEARCHED


def _may_be_data(path: str) -> bool:
    """A folder's path ends in `/`."""
    if is_document(path.rpartition("/")[2]):
        return False
    return not (path.lower().endswith(_NEVER_DATA) or any(map(_is_hidden, path.split("/"))))


class _Directory(NamedTuple):
    """A folder, a zip or a tar that waits to be searched."""

    entry: Entry
    is_folder: bool
    parts: tuple[str, ...] = ()
    name: Name = Name()

    @property
    def address(self) -> str:
        return "/".join(self.parts)

    def enter(self, entry: Entry, folder: str, is_folder: bool = True) -> "_Directory":
        return _Directory(
            entry, is_folder, (*self.parts, folder), _inside_folder(self.name, folder)
        )

    def address_and_name(self, file_name: str) -> tuple[str, Name]:
        return "/".join((*self.parts, file_name)), names.parse(file_name).inside(self.name)


class _Scanner:
    """Unless it is thorough, the search below a dataset has a budget, and tars wait their turn."""

    def __init__(
        self, root: Entry, options: OpenOptions, depth: int, matters: Matters | None, beside: str
    ) -> None:
        is_folder = bool(beside) or not root.is_file()
        self.listing = Listing(root, is_guessed=is_folder and not root.can_be_listed)
        self._usual = names.usual_files(beside) if self.listing.is_guessed else []
        self._depth, self._is_thorough, self._matters = depth, options.picks_a_dataset, matters
        self._wanted = _wanted_addresses(options)
        self._waiting = deque([_Directory(root, is_folder)])
        self._tars: list[_Directory] = []
        self._unlistable: dict[str, Exception] = {}
        """By the folder above: why a server would not list a folder."""
        self._shallowest = depth + 1
        self._examined = self._seen_below = 0

    def run(self) -> None:
        self._search_waiting()
        self._wanted += self._saved_addresses()
        has_arrays = any(file.kind.may_be_images and file.head for file in self.listing.files)
        has_data = has_arrays or len(self.listing.pictures) > 1
        for tar in self._tars:  # a tar must be unpacked to be listed
            is_wanted = any(one.startswith(f"{tar.address}/") for one in self._wanted)
            if self._is_thorough or is_wanted or not has_data:
                self._waiting.append(tar)
            else:
                problem = f"{tar.entry} is a tar: open it by its path."
                self._pass_over(tar.entry, tar.address, problem)
        self._search_waiting()
        self._check_classes_can_be_listed()

    def _saved_addresses(self) -> list[str]:
        """Those of a spec that lies at the top, if a tar waits that it could need."""
        saved = [file for file in self.listing.files if file.address == sidecar.NAME]
        if not (saved and self._tars) or self._wanted:
            return []
        spec = sidecar.read(saved[0].entry)
        return list(spec.addresses()) if isinstance(spec, Spec) else []

    def _check_classes_can_be_listed(self) -> None:
        """Without one of the folders of pictures, the others would get other labels."""
        for folder in self.listing.pictures.values():
            if error := self._unlistable.get(folder.location.rpartition("/")[0]):
                raise error

    def _pass_over(self, entry: Entry, address: str, problem: str) -> None:
        self.listing.unread.append(Unread(str(entry), address, Name(), FormatError(problem)))

    def _search_waiting(self) -> None:
        while self._waiting:
            directory = self._waiting.popleft()
            try:
                if directory.is_folder:
                    self._visit_folder(directory)
                else:
                    self._visit_container(directory)
            except (MnistStoreError, PermissionError) as error:
                if not directory.parts or self._examined > MAX_DATA_FILES:
                    raise
                unread = Unread(
                    str(directory.entry), directory.address, Name(), without_frames(error)
                )
                self.listing.unread.append(unread)
                if (
                    directory.is_folder
                    and directory.entry.is_remote
                    and not self._is_below_a_dataset(directory)
                ):
                    self._unlistable[str(directory.entry).rpartition("/")[0]] = error

    def _is_below_a_dataset(self, directory: _Directory) -> bool:
        is_thorough = self._is_thorough or self._wanted
        return not is_thorough and len(directory.name.place) > self._shallowest

    def _visit_folder(self, directory: _Directory) -> None:
        is_below = self._is_below_a_dataset(directory)
        is_over_budget = is_below and self._seen_below > MAX_DATA_FILES
        pictures, children = ([], []) if is_over_budget else self._contents_of(directory.entry)
        if is_below:
            self._seen_below += len(pictures) + len(children)
        if is_below and self._seen_below > MAX_DATA_FILES:
            raise FormatError(f"{directory.entry} was not searched: open it by its path.")
        if pictures:
            self._picture_folder(directory, str(directory.entry)).names += pictures
        for name, entry, is_folder in children:
            if not _may_be_data(f"{name}/" if is_folder else name):
                continue
            if not is_folder:
                self._examine(entry, name, directory)
            elif tree := registry.as_tree(entry, False, *directory.address_and_name(name)):
                self._add(tree)
            elif len(directory.parts) == self._depth:
                problem = f"{entry} is nested too deep. Open it by its path."
                self._pass_over(entry, directory.address_and_name(name)[0], problem)
            elif not os.path.exists(f"{entry}/pyvenv.cfg"):
                self._waiting.append(directory.enter(entry, name))

    def _contents_of(self, folder: Entry) -> tuple[list[str], list[tuple[str, Entry, bool]]]:
        """The names of the pictures on disk, which may be millions, and all other children."""
        if folder.is_remote or self._matters:
            return [], folder.children(self._matters or bool, self._usual)
        pictures, others = [], []
        for name, is_folder in folder.names().items():
            if is_folder or name[0] == "." or not name.lower().endswith(SUFFIXES):
                others.append((name, Entry(os.path.join(folder.location, name)), is_folder))
            else:
                pictures.append(name)
        return pictures, sorted(others)

    def _picture_folder(self, directory: _Directory, location: str) -> PictureFolder:
        if directory.address not in self.listing.pictures:
            self.listing.pictures[directory.address] = PictureFolder(directory.address, location)
        return self.listing.pictures[directory.address]

    def _visit_container(self, container: _Directory) -> None:
        entry, address = container.entry, container.address
        name = names.parse(entry.name)._replace(place=container.name.place[:-1])
        if address and (tree := registry.as_tree(entry, True, address, name)):
            self._add(tree)
            return
        for member in sorted(entry.members()):
            *folders, file_name = member.replace("\\", "/").split("/")
            if _may_be_data("/".join((*folders, file_name))):
                directory = container
                for folder in folders:
                    directory = directory.enter(entry, folder)
                self._examine(entry.inside(member), file_name, directory)

    def _examine(self, entry: Entry, file_name: str, directory: _Directory) -> None:
        lower = file_name.lower()
        if lower.endswith(SUFFIXES):
            self._add_picture(entry, file_name, directory)
            return
        format = registry.by_name(file_name)
        file = File(entry, *directory.address_and_name(file_name), format or registry.CLASSIC)
        if entry.member:
            self.listing.members[file.address] = entry
        if format:
            self.listing.files.append(_as(format, file))
        elif lower.endswith(_NEVER_EXAMINED):
            self._note_unread(file, None)
        elif not lower.endswith(_UNFINISHED):
            self._count(entry, directory)
            try:
                self._identify(file, directory)
            except (MnistStoreError, PermissionError) as error:
                self._note_unreadable(file, without_frames(error))
        elif file.name.role and not os.path.exists(entry.location.rpartition(".")[0]):
            self._note_unread(file, FormatError(f"{entry} is a download that has not finished."))

    def _add_picture(self, entry: Entry, file_name: str, directory: _Directory) -> None:
        if self._matters:
            return
        folder = self._picture_folder(directory, os.path.dirname(str(entry)))
        folder.names.append(file_name)
        if entry.is_remote or entry.member:
            folder.entries[file_name] = entry

    def _note_unread(self, file: File, error: Exception | None, may_be_data: bool = True) -> None:
        self.listing.unread.append(Unread(str(file), file.address, file.name, error, may_be_data))

    def _count(self, entry: Entry, directory: _Directory) -> None:
        if not self._is_below_a_dataset(directory):
            self._examined += 1
        if self._examined > MAX_DATA_FILES:
            raise FormatError(
                f"there are more than {MAX_DATA_FILES:,} files to examine around {entry}. "
                "Open the dataset's own folder."
            )

    def _identify(self, file: File, directory: _Directory) -> None:
        file.entry.check_exists()
        head, packed = file.entry.head()
        path = file.entry.location
        file_name = file.address.rpartition("/")[2]
        if _is_picture_without_suffix(file_name, head):
            self._add_picture(file.entry, file_name, directory)
        elif format := registry.by_head(file.entry, head, packed):
            self._add(_as(format, replace(file, head=head, packed=packed)))
        elif self._matters:
            return
        elif file.entry.is_remote or not (copy := twins.unpacked_copy(path, head, _may_be_data)):
            inner = directory.enter(file.entry, file.entry.name, is_folder=False)
            (self._tars if is_tar(head) else self._waiting).append(inner)
        elif copy.faults:
            self.listing.faults.append(
                f"{path} is only partly unpacked in {copy.folder}, where {listed(copy.faults, 6)} "
                "is missing or differs. Unpack it again, open it by its path, or move it away."
            )
            self._pass_over(file.entry, file.address, self.listing.faults[-1])
        else:
            self.listing.twins.append((path, copy.folder))

    def _note_unreadable(self, file: File, error: Exception) -> None:
        name, lower = file.name, file.entry.name.lower()
        meant = _meant_format(lower, name)
        is_text = isinstance(error, UnknownFileError) and b"\0" not in file.entry.head()[0]
        is_known = not isinstance(error, UnknownFileError | EmptyFileError)
        own_name = names.parse(file.entry.name)
        sounds_like_data = own_name.role or (own_name.split and not is_text)
        if meant and name.is_telling:
            self._add(replace(file, format=meant, problem=error, kind=Kind.TABLE))
        elif lower.endswith(_ANNOTATIONS) and not is_known:
            self._note_unread(file, None)
        elif meant or is_known or sounds_like_data or lower.endswith(_OFTEN_DATA):
            self._note_unread(file, error)
        elif not is_text:
            self._note_unread(file, error, may_be_data=False)

    def _add(self, file: File) -> None:
        self.listing.files.append(file)
        if file.kind.may_be_images and file.name.is_telling and not file.name.is_byproduct:
            self._shallowest = min(self._shallowest, len(file.name.place))


def _is_picture_without_suffix(file_name: str, head: bytes) -> bool:
    """As `subject01.happy` is. `7.png.orig` is a spare copy, and `7.gz` must be unpacked."""
    lower = file_name.lower()
    is_copy = any(f"{suffix}." in lower for suffix in SUFFIXES) or lower.endswith(_COMPRESSED)
    return head.startswith(_PICTURE_STARTS) and not is_copy


def _wanted_addresses(options: OpenOptions) -> list[str]:
    return list(options.spec.addresses()) if options.spec else []


def _meant_format(file_name: str, name: Name) -> Format | None:
    """What a file's name says that it is, whatever its bytes are."""
    if file_name.endswith(".idx") and not name.role:  # RecordIO and git use that suffix
        return None
    for format in reversed(registry.FORMATS):
        if any(suffix in file_name for suffix in format.suffixes):
            return format
    bare = file_name.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")
    return registry.CLASSIC if name.role and name.split and "." not in bare else None
