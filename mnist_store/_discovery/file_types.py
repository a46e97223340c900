"""Says what one file of a source is, by its name and its first bytes."""

import codecs
import os
import re
from dataclasses import replace

from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import twins
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.listing import Directory, Listing, Unread
from mnist_store._discovery.search_budget import SearchBudget
from mnist_store._disk.destination import is_document
from mnist_store._formats import names, registry
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import Name
from mnist_store._formats.pictures.decoder import SUFFIXES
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
# Smaller binary files of no known format are mostly other programs' indexes and settings.
_LARGE_BYTES = 2**16
_CONTROL_BYTE = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
# Programs for Linux, macOS and Windows, and TensorBoard's logs.
_NO_DATA_START = re.compile(rb"\x7fELF|\xcf\xfa\xed\xfe|MZ\x90\0|.{12,40}brain\.Event:", re.DOTALL)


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
    return as_format(format, File(entry, address, name, format, head, packed))


def as_format(format: Format, file: File) -> File:
    return replace(file, format=format, kind=format.glance(file))


def may_be_data(path: str) -> bool:
    """A folder's path ends in `/`."""
    if is_document(path.rpartition("/")[2]):
        return False
    return not (path.lower().endswith(_NEVER_DATA) or any(map(_is_hidden, path.split("/"))))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.endswith(".versions") or name in _NEVER_SEARCHED


class FileExaminer:
    """Enters the files that a scan meets in its listing: as data, as pictures, or as unread."""

    def __init__(self, listing: Listing, budget: SearchBudget, only_data_files: bool) -> None:
        """With `only_data_files`, pictures, zips and tars are left out."""
        self._listing, self._budget, self._only_data_files = listing, budget, only_data_files

    def add(self, file: File) -> None:
        self._listing.files.append(file)
        self._budget.note_found(file)

    def examine(self, entry: Entry, file_name: str, directory: Directory) -> Directory | None:
        """Returns the file if it is a zip or a tar that is still to be searched."""
        lower = file_name.lower()
        if lower.endswith(SUFFIXES):
            self._add_picture(entry, file_name, directory)
            return None
        format = registry.by_name(file_name)
        address, name = directory.address_and_name(file_name)
        file = File(entry, address, name, format or registry.CLASSIC)
        if entry.member:
            self._listing.members[address] = entry
        if format:
            self._listing.files.append(as_format(format, file))
        elif lower.endswith(_NEVER_EXAMINED):
            self._note_unread(file, None)
        elif lower.endswith(_UNFINISHED):
            self._note_unfinished(file)
        else:
            self._budget.count_file(entry, directory)
            try:
                return self._examine_head(file, file_name, directory)
            except (MnistStoreError, PermissionError) as error:
                self._note_unreadable(file, without_frames(error))
        return None

    def _examine_head(self, file: File, file_name: str, directory: Directory) -> Directory | None:
        entry = file.entry
        entry.check_exists()
        head, packed = entry.head()
        if _is_picture_without_suffix(file_name, head):
            self._add_picture(entry, file_name, directory)
            return None
        if format := registry.by_head(entry, head, packed):
            self.add(as_format(format, replace(file, head=head, packed=packed)))
            return None
        if self._only_data_files:
            return None
        if not entry.is_remote and (copy := twins.unpacked_copy(entry.location, head, may_be_data)):
            self._note_unpacked(file, copy)
            return None
        container = directory.enter(entry, entry.name, is_folder=False)
        return container._replace(is_tar=is_tar(head))

    def _add_picture(self, entry: Entry, file_name: str, directory: Directory) -> None:
        if self._only_data_files:
            return
        folder = self._listing.picture_folder(directory.address, os.path.dirname(str(entry)))
        folder.names.append(file_name)
        if entry.is_remote or entry.member:
            folder.entries[file_name] = entry

    def _note_unpacked(self, file: File, copy: twins.Unpacked) -> None:
        """A zip or a tar that also lies unpacked beside itself is not searched."""
        path = file.entry.location
        if not copy.faults:
            self._listing.twins.append((path, copy.folder))
            return
        fault = (
            f"{path} is only partly unpacked in {copy.folder}, where {listed(copy.faults, 6)} "
            "is missing or differs. Unpack it again, open it by its path, or move it away."
        )
        self._listing.faults.append(fault)
        self._listing.pass_over(file.entry, file.address, FormatError(fault))

    def _note_unfinished(self, file: File) -> None:
        if os.path.exists(file.entry.location.rpartition(".")[0]):
            return  # another download has finished
        if file.name.role or _is_large(file.entry):
            self._note_unread(file, FormatError(f"{file} is a download that has not finished."))

    def _note_unreadable(self, file: File, error: Exception) -> None:
        name, lower = file.name, file.entry.name.lower()
        meant = _meant_format(lower, name)
        is_unknown = isinstance(error, UnknownFileError)
        head = file.entry.head()[0] if is_unknown else b""
        is_text = is_unknown and b"\0" not in head
        is_known = not (is_unknown or isinstance(error, EmptyFileError))
        own_name = names.parse(file.entry.name)
        sounds_like_data = own_name.role or (own_name.split and not is_text)
        if meant and name.is_telling:
            self.add(replace(file, format=meant, problem=error, kind=Kind.TABLE))
        elif _may_be_raw_data(head) and _is_large(file.entry):
            self._note_unread(file, error)
        elif lower.endswith(_ANNOTATIONS) and not is_known:
            self._note_unread(file, None)
        elif meant or is_known or sounds_like_data or lower.endswith(_OFTEN_DATA):
            self._note_unread(file, error)
        elif not is_text:
            self._note_unread(file, error, is_likely_data=False)

    def _note_unread(
        self, file: File, error: Exception | None, is_likely_data: bool = True
    ) -> None:
        self._listing.unread.append(
            Unread(str(file), file.address, file.name, error, is_likely_data)
        )


def _is_large(entry: Entry) -> bool:
    """If its size cannot be had, it may be."""
    try:
        return entry.size() >= _LARGE_BYTES
    except (MnistStoreError, OSError):
        return True


def _may_be_raw_data(head: bytes) -> bool:
    """Unlike text, a program or a log. Pixels on white paper have no NUL, but are not UTF-8."""
    if _NO_DATA_START.match(head):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)  # it may end inside a character
    except UnicodeDecodeError:
        return True
    return _CONTROL_BYTE.search(head) is not None


def _is_picture_without_suffix(file_name: str, head: bytes) -> bool:
    """As `subject01.happy` is. `7.png.orig` is a spare copy, and `7.gz` must be unpacked."""
    lower = file_name.lower()
    is_copy = any(f"{suffix}." in lower for suffix in SUFFIXES) or lower.endswith(_COMPRESSED)
    return head.startswith(_PICTURE_STARTS) and not is_copy


def _meant_format(file_name: str, name: Name) -> Format | None:
    """What a file's name says that it is, whatever its bytes are."""
    if file_name.endswith(".idx") and not name.role:  # RecordIO and git use that suffix
        return None
    for format in reversed(registry.FORMATS):
        if any(suffix in file_name for suffix in format.suffixes):
            return format
    bare = file_name.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")
    return registry.CLASSIC if name.role and name.split and "." not in bare else None
