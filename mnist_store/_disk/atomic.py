"""Writing a file or a folder so that it appears whole or not at all.

The work happens in a hidden folder beside the destination:

    .NAME.partial/lock   held by the one process that may write NAME
    .NAME.partial/new    what is being written
    .NAME.partial/old    the previous folder, between two renames, where they cannot be one
    .NAME.partial/twin   what becomes `old`, where that folder cannot be renamed
    .NAME.partial/spent-...   what an earlier writer was not allowed to remove
"""

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mnist_store._base.threads import each
from mnist_store._disk import access
from mnist_store._disk.paths import statuses

REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EFBIG), "Free some space, or write somewhere else."),
    **dict.fromkeys((errno.EACCES, errno.EROFS), "Choose a folder that you may write to."),
    errno.EBUSY: "Delete the datasets and arrays that were opened from it, in every program.",
}
_FLUSHES_AT_ONCE = 8
_FICLONE = 0x40049409


def _staging_folder(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.partial")


def current_path(path: str) -> str:
    """Where a folder's data is, if a swap in several steps stopped after moving it aside."""
    if not os.path.basename(path):
        return path
    work = _staging_folder(Path(path))
    if os.path.exists(work / "old") and _is_moved_aside(Path(path), work):
        return str(work / "old")
    return path


def _is_moved_aside(destination: Path, work: Path) -> bool:
    if not destination.exists():
        return True
    try:
        lost = statuses(work / "old").keys() - statuses(destination).keys()
    except FileNotFoundError:  # the swap is under way
        return True
    return bool(lost) and (work / "new").exists()


def published_path(path: str) -> str:
    """The opposite of `current_path`."""
    work = Path(path).parent
    if os.path.basename(path) == "old" and re.fullmatch(r"\..+\.partial", work.name):
        return str(work.with_name(work.name[1:].removesuffix(".partial")))
    return path


def remove(path: Path) -> None:
    """Not `shutil.rmtree`, which stops at a read-only folder, and can turn Ctrl-C into an error."""
    if path.is_dir() and not path.is_symlink():
        _remove_folder(str(path))
    else:
        path.unlink(missing_ok=True)


def _remove_folder(path: str) -> None:
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(path, 0o700)
    with os.scandir(path) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            _remove_folder(entry.path)
        else:
            with suppress(FileNotFoundError):
                os.unlink(entry.path)
    os.rmdir(path)


def clear(path: Path) -> None:
    """Free a name in a staging folder, even if we may not remove all that it holds."""
    try:
        remove(path)
    except OSError:
        with suppress(OSError):  # a cluster's workers may still be writing there
            path.rename(path.with_name(f"spent-{os.urandom(6).hex()}"))


def flush(path: str | Path) -> None:
    """Force a file's bytes, or a folder's names, onto the disk."""
    is_folder = os.path.isdir(path)
    if is_folder and os.name == "nt":
        return
    # In text mode, Windows would cut a last byte of 26 (Ctrl-Z) off the file.
    flags = os.O_RDONLY if is_folder else os.O_RDWR | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot flush a folder.
        if not (is_folder and error.errno in (errno.EINVAL, errno.ENOTSUP)):
            raise
    finally:
        os.close(descriptor)


def load_locks() -> None:
    """Call it before threads may need a lock: a fork during another thread's import hangs."""
    import filelock  # noqa: F401


@contextmanager
def locked(destination: Path) -> Iterator[Path]:
    """Wait to be the only writer of `destination`, and yield the path to build it at."""
    from filelock import FileLock, Timeout

    work = _staging_folder(destination)
    lock = FileLock(work / "lock")
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        while not lock.is_locked:
            # The previous writer removes the folder as it leaves, perhaps just now.
            try:
                with suppress(Timeout):  # most are held for a moment
                    lock.acquire(timeout=0.1, poll_interval=0.001)
                if not lock.is_locked:  # and a long wait should not keep a core busy
                    lock.acquire()
            except (FileNotFoundError, FileExistsError):
                if work.is_file() or work.is_symlink() or not os.access(work.parent, os.W_OK):
                    raise
            except RuntimeError as error:  # filelock saw that this thread would wait for itself
                raise FileExistsError(
                    f"{destination} is already being written by this thread. End that edit first."
                ) from error
        access.close_to_readers(work)
        if (work / "old").exists() and _is_moved_aside(destination, work):
            _put_back(work / "old", destination)
        for leftover in (*work.glob("spent-*"), work / "twin", work / "old"):
            clear(leftover)
        yield work / "new"
    finally:
        if lock.is_locked:
            with suppress(OSError):
                (work / "lock").unlink()
            lock.release()
        with suppress(OSError):
            work.rmdir()


@contextmanager
def beside(new: Path, name: str = "scratch") -> Iterator[Path]:
    """An empty folder next to what is being written, for the length of the block."""
    folder = new.with_name(name)
    folder.mkdir()
    try:
        yield folder
    except BaseException as error:
        _release_frames(error)
        raise
    finally:
        clear(folder)


def _release_frames(error: BaseException | None) -> None:
    """A traceback keeps its frames' files mapped, and Windows cannot remove a mapped file."""
    import gc
    import traceback

    if os.name != "nt":
        return
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
    gc.collect()


def discard(path: Path) -> None:
    """Remove a file or folder. If it is a staging folder, first wait for its writer."""
    if not path.name.endswith(".partial"):
        remove(path)
        return
    with locked(path.with_name(path.name[1:].removesuffix(".partial"))) as new:
        remove(new)


def discard_whole(folder: Path, spent: Path, mark: str) -> None:
    """Remove a folder by way of another name, so that nobody finds half of it.

    If it cannot be renamed, the file `mark`, without which nobody reads it, goes first.
    """
    try:
        folder.rename(spent)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        (folder / mark).unlink()
        spent = folder
    remove(spent)


def publish(new: Path, destination: Path) -> None:
    """Flush `new` to disk and put it in the destination's place. Tidying up cannot fail."""
    flush_all(unflushed(new))
    if destination.exists():
        access.inherit(new, destination)
    swap(new, destination)


def flush_all(paths: Sequence[str | Path]) -> None:
    # A disk takes several flushes at once, but a thread costs as much as a few of them.
    each(flush, paths, min(_FLUSHES_AT_ONCE, 1 + len(paths) // 6))


def unflushed(new: Path) -> list[str]:
    return [
        f"{new}{key}"
        for key, status in statuses(new).items()
        # A file with a second hard link was flushed when it was first written.
        if stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
    ]


def swap(new: Path, destination: Path) -> None:
    if destination.exists():
        _check_not_in_use(destination)
    if not (new.is_dir() and destination.exists()):
        os.replace(new, destination)
    elif not _exchange(new, destination):
        old = new.with_name("old")
        try:
            _move_aside(destination, old)
            new.rename(destination)
        except BaseException:
            if old.exists() and new.exists():
                _put_back(old, destination)
            raise
        clear(old)
    with suppress(PermissionError):  # a folder that may be written but not listed
        flush(destination.parent)
    clear(new)


def _move_aside(folder: Path, old: Path) -> None:
    """A folder in a lower layer of overlayfs, as in a Docker image, cannot be renamed."""
    try:
        folder.rename(old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with beside(old, "twin") as twin:
            _link_missing(folder, twin)
            twin.rename(old)
        # Files go first, as one of them marks the folder as whole.
        for child in sorted(folder.iterdir(), key=Path.is_dir):
            remove(child)
        folder.rmdir()


def _put_back(old: Path, destination: Path) -> None:
    if destination.exists():
        _link_missing(old, destination)
        clear(old)
    else:
        old.rename(destination)


def _link_missing(source: Path, destination: Path) -> None:
    found = statuses(source)
    for key in sorted(found, key=lambda key: -key.count("/")):
        target = Path(f"{destination}{key}")
        if stat.S_ISDIR(found[key].st_mode):
            target.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):
                shutil.copystat(f"{source}{key}", target)
        elif not os.path.lexists(target):
            link(f"{source}{key}", target)


def _check_not_in_use(destination: Path) -> None:
    """Windows cannot replace an open or mapped file. Find that out before anything has moved."""
    if os.name != "nt":
        return
    for path in filter(Path.is_file, (destination, *destination.rglob("*"))):
        try:
            path.rename(path)
        except PermissionError as error:
            raise OSError(errno.EBUSY, f"{path.name} is in use") from error


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform != "linux":
        return False
    import ctypes

    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and rename(here, bytes(first), here, bytes(second), exchange) == 0


@contextmanager
def staged(
    destination: Path,
    check: Callable[[], None],
    *,
    resume: bool = False,
    finish: Callable[[Path, Path], None] = publish,
) -> Iterator[Path]:
    """Yield a path to write at, and publish it when the block ends well.

    `check` raises if the destination may not be replaced. With `resume`, what an interrupted run
    wrote is handed back to the next one. `finish` stands in for `publish`.
    """
    check()
    destination = Path(os.path.realpath(destination))
    with remedies(destination), locked(destination) as new:
        check()
        clear(new.with_name("scratch"))
        if not resume:
            clear(new)
        try:
            yield new
            check()
            finish(new, destination)
        except BaseException as error:
            if not resume or isinstance(error, ValueError):
                clear(new)
            raise


def link(source: str, destination: Path) -> None:
    """A second name for a file that never changes, or a copy where there can be none."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if os.path.islink(source):
        os.symlink(os.readlink(source), destination)
        return
    try:
        os.link(source, destination)
    except FileExistsError:
        raise
    except OSError:
        shutil.copy2(source, destination)


def clone(source: Path, destination: Path) -> None:
    """A copy that is a file of its own, and shares the source's blocks where the disk can."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), source.open("rb") as old, destination.open("wb") as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return
    shutil.copyfile(source, destination)


@contextmanager
def remedies(destination: Path) -> Iterator[None]:
    """Add what to do to the system's errors about writing."""
    try:
        yield
    except OSError as error:
        if error.errno not in REMEDIES or REMEDIES[error.errno] in str(error):
            raise  # the innermost block knows best which disk it was
        reason = f"cannot write {destination}: {error.strerror}. {REMEDIES[error.errno]}"
        raise type(error)(error.errno, reason) from error
