"""The entry point. A bad input is one message and exit 1, and a bad call is exit 2."""

import os
import sys
import warnings

from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import printable
from mnist_store._cli.arguments import parse


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
    command, arguments = parse(sys.argv[1:])
    try:
        command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # without the last flush, which would fail again
    except (MnistStoreError, OSError, ValueError, IndexError, ImportError, MemoryError) as error:
        is_ours = isinstance(error, OSError) and error.strerror and not error.filename
        _say(
            "Error", getattr(error, "strerror", None) if is_ours else str(error) or "out of memory"
        )
        sys.exit(1)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)
