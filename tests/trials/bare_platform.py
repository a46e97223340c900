"""A pytest plugin that takes away what Windows lacks."""

import mmap
import os
import sys

for module, names in (
    (os, ["fork", "register_at_fork", "posix_fadvise", "pread", "preadv", "sched_getaffinity"]),
    (mmap, [name for name in dir(mmap) if name.startswith("MADV_")]),
):
    for name in filter(vars(module).__contains__, names):
        delattr(module, name)
os.process_cpu_count = os.cpu_count  # as the standard library has it without sched_getaffinity
sys.modules.update(fcntl=None, resource=None)


def pytest_configure(config):
    from mnist_store._storage import atomic

    atomic._exchange = lambda first, second: False
    # Windows has locks of its own, which filelock would use there.
    config.addinivalue_line("filterwarnings", "ignore:only soft file lock")
