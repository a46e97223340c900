"""The errors that this library raises beyond the built-in ones."""


class MnistStoreError(Exception):
    """The base of this library's own errors."""


class FormatError(MnistStoreError, ValueError):
    """A file does not hold what it should, or holds more than the limits allow."""


class CorruptDataError(FormatError):
    """Data fails its checksum, is partly missing, or changed while it was in use."""


class DatasetNotFoundError(MnistStoreError, FileNotFoundError):
    """There is no dataset at the given place."""


def changed_error(where: str) -> CorruptDataError:
    return CorruptDataError(f"{where} has changed since it was opened. Open it again.")
