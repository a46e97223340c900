"""Searches a folder, a zip or a tar, and lists what it holds."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.limits import MAX_FOLDER_DEPTH
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.file_types import (
    FileExaminer,
    as_format,
    may_be_data,
)
from mnist_store._discovery.listing import Directory, Listing
from mnist_store._discovery.ownership import without_counts
from mnist_store._discovery.search_budget import SearchBudget
from mnist_store._formats import names, registry, sidecar
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.pictures.decoder import SUFFIXES
from mnist_store._formats.spec import Spec
from mnist_store._storage.entry import Entry

NameFilter = Callable[[str], bool]
"""Whether a file of this name is to be examined."""


def listing_of(
    root: Entry,
    options: OpenOptions,
    depth: int = MAX_FOLDER_DEPTH,
    name_filter: NameFilter | None = None,
    beside: str = "",
) -> Listing:
    """With a `name_filter`, only the files that it accepts are examined, and no zips or tars."""
    scanner = _Scanner(root, options, depth, name_filter, beside)
    scanner.run()
    for folder in scanner.listing.pictures.values():
        folder.names.sort()
    return gathered(scanner.listing, options)


def gathered(listing: Listing, options: OpenOptions) -> Listing:
    """The listing once `format=` is applied, and each format has merged or renamed its files."""
    files = listing.files
    if options.format is not None:
        wanted = registry.named(options.format)
        files = [
            as_format(wanted, file) if file.format.name in wanted.also_reads else file
            for file in files
        ]
    for format in registry.ALL:
        files = format.gather(files, str(listing.root), options)
    short_names = without_counts([file.name for file in files])
    renamed = [
        file if file.name == name else replace(file, name=name)
        for file, name in zip(files, short_names, strict=True)
    ]
    return replace(listing, files=renamed)


class _Scanner:
    """Searches folders and zips breadth first, and then those tars that are needed."""

    def __init__(
        self,
        root: Entry,
        options: OpenOptions,
        depth: int,
        name_filter: NameFilter | None,
        beside: str,
    ) -> None:
        is_folder = bool(beside) or not root.is_file()
        self.listing = Listing(root, is_guessed=is_folder and not root.can_be_listed)
        self._options, self._depth, self._name_filter = options, depth, name_filter
        self._usual_names = names.usual_files(beside) if self.listing.is_guessed else []
        self._spec_addresses = list(options.spec.addresses()) if options.spec else []
        is_thorough = options.picks_a_dataset or bool(self._spec_addresses)
        self._budget = SearchBudget(depth, is_thorough)
        self._examiner = FileExaminer(self.listing, self._budget, only_data_files=bool(name_filter))
        self._waiting = deque([Directory(root, is_folder)])
        self._tars: list[Directory] = []
        self._unlistable: dict[str, Exception] = {}
        """By the folder above: why a server would not list a folder."""

    def run(self) -> None:
        self._search_waiting()
        if self._tars:
            self._queue_needed_tars()
            self._search_waiting()
        self._check_classes_can_be_listed()

    def _queue_needed_tars(self) -> None:
        """A tar must be unpacked to be listed, so beside other data it waits to be asked for."""
        addresses = self._spec_addresses or _saved_addresses(self.listing)
        if addresses:
            self._budget.is_thorough = True
        has_arrays = any(file.kind.may_be_images and file.head for file in self.listing.files)
        has_data = has_arrays or len(self.listing.pictures) > 1
        for tar in self._tars:
            is_in_spec = any(address.startswith(f"{tar.address}/") for address in addresses)
            if self._options.picks_a_dataset or is_in_spec or not has_data:
                self._waiting.append(tar)
            else:
                error = FormatError(f"{tar.entry} is a tar: open it by its path.")
                self.listing.pass_over(tar.entry, tar.address, error)

    def _check_classes_can_be_listed(self) -> None:
        """Without one of the folders of pictures, the others would get other labels."""
        for folder in self.listing.pictures.values():
            if error := self._unlistable.get(folder.location.rpartition("/")[0]):
                raise error

    def _search_waiting(self) -> None:
        while self._waiting:
            directory = self._waiting.popleft()
            try:
                if directory.is_folder:
                    self._search_folder(directory)
                else:
                    self._search_container(directory)
            except (MnistStoreError, PermissionError) as error:
                if directory.is_root or self._budget.has_too_many_files:
                    raise
                self._note_unsearched(directory, without_frames(error))

    def _note_unsearched(self, directory: Directory, error: Exception) -> None:
        self.listing.pass_over(directory.entry, directory.address, error)
        is_remote_folder = directory.is_folder and directory.entry.is_remote
        if is_remote_folder and not self._budget.is_below_a_dataset(directory):
            self._unlistable[str(directory.entry).rpartition("/")[0]] = error

    def _search_folder(self, directory: Directory) -> None:
        self._budget.check_may_search(directory)
        pictures, children = self._contents_of(directory.entry)
        self._budget.count_children(directory, len(pictures) + len(children))
        if pictures:
            self.listing.picture_folder(directory.address, str(directory.entry)).names += pictures
        for name, entry, is_folder in children:
            if is_folder and may_be_data(f"{name}/"):
                self._examine_folder(entry, name, directory)
            elif not is_folder and may_be_data(name):
                self._examine_file(entry, name, directory)

    def _contents_of(self, folder: Entry) -> tuple[list[str], list[tuple[str, Entry, bool]]]:
        """The names of the pictures on disk, which may be millions, and all other children."""
        if folder.is_remote or self._name_filter:
            return [], folder.children(self._name_filter or bool, self._usual_names)
        pictures, others = [], []
        for name, is_folder in folder.names().items():
            if is_folder or name[0] == "." or not name.lower().endswith(SUFFIXES):
                others.append((name, Entry(os.path.join(folder.location, name)), is_folder))
            else:
                pictures.append(name)
        return pictures, sorted(others)

    def _search_container(self, container: Directory) -> None:
        entry = container.entry
        name = names.parse(entry.name)._replace(place=container.name.place[:-1])
        if not container.is_root and (
            tree := registry.as_tree(entry, True, container.address, name)
        ):
            self._examiner.add(tree)
            return
        for member in sorted(entry.members()):
            path = member.replace("\\", "/")
            if not may_be_data(path):
                continue
            *folders, file_name = path.split("/")
            directory = container
            for folder in folders:
                directory = directory.enter(entry, folder)
            self._examine_file(entry.inside(member), file_name, directory)

    def _examine_folder(self, entry: Entry, folder_name: str, parent: Directory) -> None:
        address, name = parent.address_and_name(folder_name)
        if tree := registry.as_tree(entry, False, address, name):
            self._examiner.add(tree)
        elif len(parent.parts) == self._depth:
            error = FormatError(f"{entry} is nested too deep. Open it by its path.")
            self.listing.pass_over(entry, address, error)
        elif not os.path.exists(f"{entry}/pyvenv.cfg"):  # a virtual environment is not searched
            self._waiting.append(parent.enter(entry, folder_name))

    def _examine_file(self, entry: Entry, file_name: str, directory: Directory) -> None:
        container = self._examiner.examine(entry, file_name, directory)
        if container is None:
            return
        if container.is_tar:
            self._tars.append(container)
        else:
            self._waiting.append(container)


def _saved_addresses(listing: Listing) -> list[str]:
    """Those of a spec that lies at the top."""
    saved = [file for file in listing.files if file.address == sidecar.NAME]
    spec = sidecar.read(saved[0].entry) if saved else None
    return list(spec.addresses()) if isinstance(spec, Spec) else []
