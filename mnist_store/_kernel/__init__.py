"""The compiled path. Where it could not be built, `native` is `None` and NumPy does the same."""

import importlib
from typing import Any

native: Any
try:
    native = importlib.import_module("mnist_store._kernel.native")
except ImportError:
    native = None

MOST_SIDE = 2**14
MOST_STEPS = 64
MOST_CHANNELS = 64


def description() -> str:
    if native is None:
        return "NumPy path; install it again with a C compiler for the compiled one"
    return "compiled path" + {256: ", AVX2", 512: ", AVX-512"}.get(native.vector_bits(), "")
