"""Says what one file of a source is, by its name and its first bytes."""

from dataclasses import replace

from mnist_store._base.errors import FormatError
from mnist_store._disk.destination import is_document
from mnist_store._formats import names, registry
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import Name
from mnist_store._formats.pictures.decoder import SUFFIXES
from mnist_store._formats.unsupported import UnknownFileError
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
