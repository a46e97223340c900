"""Small edits, and a way to stop one dead."""

import os
import sys
import warnings
from itertools import count

import numpy as np

import mnist_store

_KILLED = 9
_FILE_OPERATIONS = {
    *("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.symlink"),
    *("os.chmod", "ctypes.dlsym", "shutil.copyfile"),
}


def relabel(path, row, label, message=""):
    with mnist_store.edit(path, message=message) as splits:
        labels = np.array(splits["train"].labels)
        labels[row] = label
        splits["train"] = splits["train"].with_labels(labels)


def drop_first_row(path):
    with mnist_store.edit(path) as splits:
        splits["train"] = splits["train"].select(slice(1, None))


def numbers(path):
    return [version.number for version in mnist_store.history(path)]


def refuse_links(*arguments, **options):
    raise PermissionError("this disk has no hard links")


def killed_at(moment, action):
    """Run `action` in a fork that dies before its n-th change to a file. Whether it got so far."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        operations = count()

        def watch(event, arguments):
            only_reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if event in _FILE_OPERATIONS and not only_reads and next(operations) == moment:
                os._exit(_KILLED)

        sys.addaudithook(watch)
        try:
            action()
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, _KILLED)
    return status == _KILLED
