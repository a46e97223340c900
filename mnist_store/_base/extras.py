"""Packages that only some jobs need."""

import importlib
from typing import Any


def need(module: str, extra: str, job: str) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(module.partition(".")[0], extra, job) from error


def missing_extra(package: str, extra: str, job: str) -> ImportError:
    return ImportError(
        f"{job} needs {package}. Install mnist-store with its {extra!r} extra: in its folder, "
        f'run pip install ".[{extra}]"'
    )
