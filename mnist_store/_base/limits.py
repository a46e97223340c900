"""Sizes past which input is refused. Each is far above real use; docs/trust.md lists them."""

from mnist_store._base.errors import FormatError

MAX_RANK = 32
MAX_UNPACKED_BYTES = 2**40
MAX_CHUNK_BYTES = 2**30
MAX_METADATA_BYTES = 2**26
MAX_COMPRESSION_LAYERS = 2
MAX_FOLDER_DEPTH = 5
MAX_DATA_FILES = 10_000
MAX_LINE_CHARS = 2**24
MAX_PICTURE_PIXELS = 2**26
MAX_PICKLE_STEPS = 1_000_000
MAX_PICKLE_LINE_BYTES = 2**28
MAX_MEMBERS = 10_000_000
MAX_COLUMNS = 2**24
MAX_FIELDS = 1000
MAX_WHOLE_VALUES = 2**31


def check_shape(where: str, shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse a shape that NumPy could not represent, even for an empty array."""
    if not 1 <= len(shape) <= MAX_RANK:
        raise FormatError(
            f"{where} declares {len(shape)} dimensions, and 1 to {MAX_RANK} are supported. "
            "Check that it is the file you meant."
        )
    nbytes = itemsize
    for size in shape:
        nbytes *= max(size, 1)
    if nbytes >= 2**62 or min(shape) < 0:
        raise FormatError(
            f"{where} declares the impossible shape {shape}. Its header is damaged; "
            "get the file again."
        )
