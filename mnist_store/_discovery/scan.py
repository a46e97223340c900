"""Lists what a folder, a zip or a tar holds, and what each file's name and first bytes say."""

import os
from collections import deque
from dataclasses import replace

from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.limits import MAX_DATA_FILES, MAX_FOLDER_DEPTH
from mnist_store._base.text import listed
from mnist_store._discovery import twins
from mnist_store._discovery.belonging import without_counts
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.file_types import (
    _ANNOTATIONS,
    _NEVER_EXAMINED,
    _OFTEN_DATA,
    _UNFINISHED,
    _is_picture_without_suffix,
    _meant_format,
    as_format,
    may_be_data,
)
from mnist_store._discovery.listing import Directory, Listing, Unread
from mnist_store._discovery.twins import Matters
from mnist_store._formats import names, registry, sidecar
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import Name
from mnist_store._formats.pictures.decoder import SUFFIXES
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._formats.spec import Spec
from mnist_store._formats.unsupported import EmptyFileError, UnknownFileError
from mnist_store._storage.containers import is_tar
from mnist_store._storage.entry import Entry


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
        files = [as_format(wanted, f) if f.format.name in wanted.also_reads else f for f in files]
    for format in registry.ALL:
        files = format.gather(files, str(listing.root), options)
    shorter = zip(files, without_counts([file.name for file in files]), strict=True)
    return replace(listing, files=[f if f.name == n else replace(f, name=n) for f, n in shorter])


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
        self._waiting = deque([Directory(root, is_folder)])
        self._tars: list[Directory] = []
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

    def _is_below_a_dataset(self, directory: Directory) -> bool:
        is_thorough = self._is_thorough or self._wanted
        return not is_thorough and len(directory.name.place) > self._shallowest

    def _visit_folder(self, directory: Directory) -> None:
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
            if not may_be_data(f"{name}/" if is_folder else name):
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

    def _picture_folder(self, directory: Directory, location: str) -> PictureFolder:
        if directory.address not in self.listing.pictures:
            self.listing.pictures[directory.address] = PictureFolder(directory.address, location)
        return self.listing.pictures[directory.address]

    def _visit_container(self, container: Directory) -> None:
        entry, address = container.entry, container.address
        name = names.parse(entry.name)._replace(place=container.name.place[:-1])
        if address and (tree := registry.as_tree(entry, True, address, name)):
            self._add(tree)
            return
        for member in sorted(entry.members()):
            *folders, file_name = member.replace("\\", "/").split("/")
            if may_be_data("/".join((*folders, file_name))):
                directory = container
                for folder in folders:
                    directory = directory.enter(entry, folder)
                self._examine(entry.inside(member), file_name, directory)

    def _examine(self, entry: Entry, file_name: str, directory: Directory) -> None:
        lower = file_name.lower()
        if lower.endswith(SUFFIXES):
            self._add_picture(entry, file_name, directory)
            return
        format = registry.by_name(file_name)
        file = File(entry, *directory.address_and_name(file_name), format or registry.CLASSIC)
        if entry.member:
            self.listing.members[file.address] = entry
        if format:
            self.listing.files.append(as_format(format, file))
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

    def _add_picture(self, entry: Entry, file_name: str, directory: Directory) -> None:
        if self._matters:
            return
        folder = self._picture_folder(directory, os.path.dirname(str(entry)))
        folder.names.append(file_name)
        if entry.is_remote or entry.member:
            folder.entries[file_name] = entry

    def _note_unread(self, file: File, error: Exception | None, may_be_data: bool = True) -> None:
        self.listing.unread.append(Unread(str(file), file.address, file.name, error, may_be_data))

    def _count(self, entry: Entry, directory: Directory) -> None:
        if not self._is_below_a_dataset(directory):
            self._examined += 1
        if self._examined > MAX_DATA_FILES:
            raise FormatError(
                f"there are more than {MAX_DATA_FILES:,} files to examine around {entry}. "
                "Open the dataset's own folder."
            )

    def _identify(self, file: File, directory: Directory) -> None:
        file.entry.check_exists()
        head, packed = file.entry.head()
        path = file.entry.location
        file_name = file.address.rpartition("/")[2]
        if _is_picture_without_suffix(file_name, head):
            self._add_picture(file.entry, file_name, directory)
        elif format := registry.by_head(file.entry, head, packed):
            self._add(as_format(format, replace(file, head=head, packed=packed)))
        elif self._matters:
            return
        elif file.entry.is_remote or not (copy := twins.unpacked_copy(path, head, may_be_data)):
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


def _wanted_addresses(options: OpenOptions) -> list[str]:
    return list(options.spec.addresses()) if options.spec else []
