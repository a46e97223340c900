"""The compiled path, which is left out where it cannot be built. The rest is in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

# Without contraction, floats are rounded where Pillow and PyTorch round them.
flags = ["-O3", "-fno-trapping-math", "-ffp-contract=off", "-funroll-loops", "-Wall", "-Wextra"]
kernel = Extension(
    "mnist_store._kernel.native",
    ["mnist_store/_kernel/native.c"],
    depends=sorted(path.as_posix() for path in Path("mnist_store/_kernel").rglob("*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=[] if sys.platform == "win32" else flags,
    libraries=[] if sys.platform == "win32" else ["m"],
    py_limited_api=True,
    optional=True,
)
if sysconfig.get_config_var("Py_GIL_DISABLED"):  # free-threaded Python has no limited API
    setup()
else:
    setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
