"""Files that cannot be read, called by their names."""

import re

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import FormatError
from mnist_store._formats.idx.reader import is_little_endian
from mnist_store._storage.containers import LINK, ZIP_MAGIC
from mnist_store._storage.entry import Entry

_LOAD_IT = (
    "which is not read. Load it with its own library, and use Dataset.from_arrays() or "
    "from_iterable()"
)
_UNPACK_IT = "which is not read. Unpack it, and open the result"
_SAVE_AS_CSV = "a spreadsheet, which is not read. Save it as CSV"
WEB_PAGE = rb"(?i)[\xef\xbb\xbf\s]*<(!doctype|html|head|\?xml|!--)"
LFS_POINTER = rb"version https://git-lfs"
_BY_START = {
    WEB_PAGE: (
        "is an HTML or XML page, not data. The server sent an error or a login page; download "
        "the raw file again, or use fetch()"
    ),
    LFS_POINTER: "is a Git LFS pointer, not the data. Run `git lfs pull` in that repository",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text. Save it as CSV in UTF-8",
    rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|\0\0\0\x0cjP  |\xff\x4f\xff\x51|qoif": (
        "is a single picture. If it is one of many, open their folder. A sheet of tiles is not "
        "read: cut it up with NumPy, and use Dataset.from_arrays()"
    ),
    rb"[\x51-\x56]\x4c\x3d\x1e": (
        "is a binary matrix as NORB has them, not a MATLAB file, and is not read. Load the values "
        "after its header with np.fromfile, and use Dataset.from_arrays()"
    ),
    rb"(?=\s*\S)([ .#+*@Xx]{8,}+\r?\n){8}|([01]{24,}+\r?\n){24}": (
        "holds pictures drawn in characters, which are not read. Turn its lines into arrays, and "
        "use Dataset.from_arrays() or from_iterable()"
    ),
    rb".{4}ftyp(hei[cx]|mif1|avif)": "is a HEIC or AVIF picture. Save it as JPEG or PNG",
    LINK: "is a link, and links in a tar are never followed. Extract the tar, and open the folder",
    rb"7z\xbc\xaf": f"is a 7z archive, {_UNPACK_IT}",
    rb"Rar!\x1a": f"is a RAR archive, {_UNPACK_IT}",
    rb"\x28\xb5\x2f\xfd": f"is compressed with Zstandard, {_UNPACK_IT}",
    rb"\x04\x22\x4d\x18": f"is compressed with LZ4, {_UNPACK_IT}",
    rb"\xd0\xcf\x11\xe0": f"is {_SAVE_AS_CSV}",
    rb"FEA1": "is a Feather file of version 1, which is not read. Save it as parquet",
    rb"SQLite format 3": f"is an SQLite database, {_LOAD_IT}",
    rb"CDF[\x01\x02\x05]": f"is a classic NetCDF file, {_LOAD_IT}",
    rb"SIMPLE  =": f"is a FITS file, {_LOAD_IT}",
    rb"RD[AX][23]\n|X\n\0\0\0": f"is an R data file, {_LOAD_IT}",
    rb"Obj\x01": f"is an Avro file, {_LOAD_IT}",
    rb".{128}DICM": f"is a DICOM file, {_LOAD_IT}",
    rb".{344}n[+i]1\0": f"is a NIfTI volume, {_LOAD_IT}",
    rb".{16}\xde\xc0\xef\xbe": f"is an LMDB database, {_LOAD_IT}",
    rb'.{3}\0{5}\{"': f"is a safetensors file, {_LOAD_IT}",
}
_BY_NAME = {
    r"\.tfrecords?\b": f"is a TFRecord file, {_LOAD_IT}",
    r"\.json\b": "is JSON, which is not read. Save it as CSV",
}
_IN_A_SPREADSHEET = re.compile(r"xl/workbook\..*|content\.xml")


class UnknownFileError(ChoiceError):
    """A file is of no kind that we know."""


class EmptyFileError(FormatError):
    pass


def refuse_if_known(head: bytes, entry: Entry) -> None:
    if not head:
        raise EmptyFileError(f"{entry} is empty. The download probably failed; fetch it again.")
    if head.startswith(ZIP_MAGIC) and any(map(_IN_A_SPREADSHEET.fullmatch, entry.members())):
        raise FormatError(f"{entry} is {_SAVE_AS_CSV}.")
    if is_little_endian(head):
        raise FormatError(
            f"{entry} has a little-endian header, and IDX is big-endian. Write it again with "
            "big-endian numbers, or with write_idx()."
        )
    for start, verdict in _BY_START.items():
        if re.match(start, head, re.DOTALL):
            raise FormatError(f"{entry} {verdict}.")
    for name, verdict in _BY_NAME.items():
        if re.search(name, entry.name.lower()):
            raise FormatError(f"{entry} {verdict}.")
