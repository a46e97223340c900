"""The compiled path, which is left out where it cannot be built. The rest is in pyproject.toml."""

import sys
import sysconfig

from setuptools import Extension, setup

headers = ("batches", "lookup", "pixels", "resampling", "tones")
flags = ["-O3", "-fno-trapping-math", "-funroll-loops", "-Wall", "-Wextra"]
kernel = Extension(
    "mnist_store._kernel.native",
    ["mnist_store/_kernel/native.c"],
    depends=[f"mnist_store/_kernel/{name}.h" for name in headers],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=[] if sys.platform == "win32" else flags,
    py_limited_api=True,
    optional=True,
)
if sysconfig.get_config_var("Py_GIL_DISABLED"):  # free-threaded Python has no limited API
    setup()
else:
    setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
