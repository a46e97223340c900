"""The entry point. A bad input is one message and exit 1, and a bad call is exit 2."""

import os
import sys
import warnings

from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import printable
from mnist_store._cli.arguments import parse
from mnist_store._cli.versions import diff


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
    command, arguments = parse(sys.argv[1:])
    try:
        status = command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # without the last flush, which would fail again
    except (MnistStoreError, OSError, ValueError, IndexError, ImportError, MemoryError) as error:
        reason = error.strerror if isinstance(error, OSError) and not error.filename else None
        _say("Error", reason or str(error) or "out of memory")
        status = 2 if command is diff else 1  # diff's 1 means that there is a difference
    sys.exit(status)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)
