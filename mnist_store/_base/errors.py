"""The errors that this library raises beyond the built-in ones, and its warning."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mnist_store._base.text import printable

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class MnistStoreError(Exception):
    """The base of this library's own errors.

    >>> issubclass(mnist_store.FormatError, mnist_store.MnistStoreError)
    True
    """


class FormatError(MnistStoreError, ValueError):
    """A file does not hold what it should, or holds more than the limits allow.

    >>> np.save("a.npy", [1, 2])
    >>> mnist_store.open_idx("a.npy")
    Traceback (most recent call last):
    mnist_store.FormatError: ...a.npy is not an IDX file but npy. Open it with open().
    """


class CorruptDataError(FormatError):
    """Data fails its checksum, is partly missing, or changed while it was in use.

    >>> train = mnist_store.convert("catalog:sample", "a.zarr")["train"]
    >>> os.remove("a.zarr/train/images/c/0/0/0")
    >>> train[0]
    Traceback (most recent call last):
    mnist_store.CorruptDataError: ... cannot give rows 0 to 999: it is missing. ...
    """


class DatasetNotFoundError(MnistStoreError, FileNotFoundError):
    """There is no dataset at the given place.

    >>> mnist_store.open("nowhere")
    Traceback (most recent call last):
    mnist_store.DatasetNotFoundError: ...
    """


class DataWarning(UserWarning):
    """Something in the data was passed over, dropped or guessed.

    To make each one an error:

    >>> import warnings
    >>> warnings.simplefilter("error", mnist_store.DataWarning)
    """


def warn(message: str) -> None:
    """Give a `DataWarning` at the user's own line, however deep the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), DataWarning, stacklevel=level)


def changed_error(where: str) -> CorruptDataError:
    return CorruptDataError(f"{where} has changed since it was opened. Open it again.")


def unreadable_error(where: object, error: OSError) -> OSError:
    if error.errno is None:  # one of ours, which has its file and its remedy already
        return error
    return OSError(
        f"{error.filename or where} cannot be read: {error.strerror}. Check its permissions and "
        "its disk, or restore it from a copy."
    )


@contextmanager
def explained(where: str, kind: str) -> Iterator[None]:
    """Turn the errors of another library's reader into ours, which name the file."""
    try:
        yield
    except (MnistStoreError, ImportError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG, errno.EACCES):
            raise
        if isinstance(error, NotImplementedError) or "already open for write" in str(error):
            raise FormatError(
                f"{where} cannot be read as {kind} ({error}). Save it again in a plainer form, and "
                "close it."
            ) from error
        raise CorruptDataError(
            f"{where} cannot be read as {kind} ({error}). If it is cut off, fetch it again."
        ) from error
