"""A pytest plugin that takes away the optional system calls.

File locks stay: every platform has some, and the run under Wine tests those of Windows.
"""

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
sys.modules.update(resource=None)


def pytest_configure(config):
    from mnist_store._disk import atomic

    atomic._exchange = lambda first, second: False
