"""Permissions of the files that we write. They never admit more users than the old ones did."""

import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mnist_store._disk.paths import folders_of, statuses


def inherit(new: Path, old: Path) -> None:
    """Give all of `new` the mode, access lists and owner of what it replaces in `old`.

    A file or folder that `old` lacks gets the commonest permissions of its kind there.
    """
    models = statuses(old)
    usual = {kind: _commonest(models, kind) for kind in (stat.S_IFDIR, stat.S_IFREG)}
    for key, status in reversed(statuses(new).items()):  # a closed folder would bar its content
        kind = stat.S_IFMT(status.st_mode)
        if kind == stat.S_IFREG and status.st_nlink > 1:
            continue  # the very file that was there
        if kind not in usual:
            continue
        is_replacement = key in models and stat.S_IFMT(models[key].st_mode) == kind
        model = key if is_replacement else usual[kind]
        if model is not None:
            _copy_permissions(f"{new}{key}", status, f"{old}{model}", models[model])


def copy_permissions(path: Path, model: Path, top: Path) -> None:
    """Give `path` the rights of `model`, less those that the folders from `top` down withhold."""
    if not model.exists():
        return
    status = path.stat()
    _copy_permissions(str(path), status, os.path.realpath(model), model.stat())
    mode = stat.S_IMODE(path.stat().st_mode)
    between = [folder for folder in model.parents if top in folder.parents]
    own = stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else stat.S_IRUSR | stat.S_IWUSR
    wanted = (mode & _allowed(between)) | own
    if wanted != mode:
        with suppress(PermissionError):
            path.chmod(wanted)


def close_like(folder: Path, model: Path, keys: list[str]) -> None:
    """Close a folder to whoever cannot read all of these files of `model`. Never open it."""
    paths = [f"{model}/{key}" for key in ("", *folders_of(keys), *keys)]
    if folder.is_symlink():  # so it has other folders above it
        paths += map(str, model.parents)
    status, wanted = folder.stat(), model.stat()
    if status.st_gid != wanted.st_gid:
        with suppress(OSError):
            os.chown(folder, -1, wanted.st_gid)
    allowed = _allowed(paths)
    if folder.stat().st_gid != wanted.st_gid and not allowed & stat.S_IRWXO:
        allowed &= ~stat.S_IRWXG
    narrow(folder, allowed)


def narrow(path: Path, allowed: int) -> None:
    """Take from the group and from others what `allowed` does not give them."""
    mode = stat.S_IMODE(path.stat().st_mode)
    withheld = (stat.S_IRWXG | stat.S_IRWXO) & ~allowed
    wanted = mode & ~withheld
    if wanted != mode:
        with suppress(PermissionError):
            path.chmod(wanted)


def _allowed(paths: Iterable[str | Path]) -> int:
    """A mask without the group, or others, if a file or a folder among these keeps them out."""
    allowed = 0o7777
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.stat(path).st_mode
            is_folder = stat.S_ISDIR(mode)
            if not mode & (stat.S_IXOTH if is_folder else stat.S_IROTH):
                allowed &= ~stat.S_IRWXO
            if not mode & (stat.S_IXGRP if is_folder else stat.S_IRGRP):
                allowed &= ~stat.S_IRWXG
    return allowed


def _commonest(entries: dict[str, os.stat_result], kind: int) -> str | None:
    """The key of an entry of this kind that has the commonest mode and owner."""
    rights = {
        key: (status.st_mode, status.st_uid, status.st_gid)
        for key, status in entries.items()
        if stat.S_IFMT(status.st_mode) == kind
    }
    counts = Counter(rights.values())
    return max(rights, key=lambda key: counts[rights[key]], default=None)


def _copy_permissions(
    path: str, status: os.stat_result, model: str, wanted: os.stat_result
) -> None:
    if status.st_mode != wanted.st_mode or _has_attributes(model):
        with suppress(PermissionError):  # some disks have no modes
            shutil.copystat(model, path)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if (status.st_uid, status.st_gid) == (wanted.st_uid, wanted.st_gid):
        return
    for owner in (wanted.st_uid, -1):  # only root can give a file away
        with suppress(OSError):
            os.chown(path, owner, wanted.st_gid)
            return
    if status.st_gid != wanted.st_gid:  # the group's rights must not pass to another group
        others_as_group = (wanted.st_mode & stat.S_IRWXO) << 3
        with suppress(PermissionError):
            os.chmod(path, stat.S_IMODE(wanted.st_mode) & (~stat.S_IRWXG | others_as_group))


def _has_attributes(path: str) -> bool:
    """Whether it may have more than its mode to pass on, such as an access list."""
    try:
        return sys.platform != "linux" or bool(os.listxattr(path))
    except OSError:
        return True


def close_to_readers(folder: Path) -> None:
    """Leave a folder open only to those who may write beside it, and so may need its lock."""
    outer = folder.parent.stat().st_mode
    closed = 0 if outer & stat.S_IWGRP else stat.S_IRWXG
    if outer & stat.S_ISVTX or not outer & stat.S_IWOTH:
        closed |= stat.S_IRWXO
    with suppress(PermissionError):
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~closed)


def make_shared(folder: Path) -> None:
    """Make a folder, if it is missing, that is as open as the one above it."""
    if not folder.exists():
        make_shared(folder.parent)
        folder.mkdir(exist_ok=True)
        if folder.parent.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            with suppress(PermissionError):
                shutil.copymode(folder.parent, folder)
