"""Progress bars on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from mnist_store._base.text import printable

Advance: TypeAlias = Callable[[int], None]


# A job that nobody asked to watch shows its progress from this size on.
LONG_JOB_BYTES = 8 * 2**20


def ignore(amount: int) -> None:
    """Progress that nobody watches."""


def _may_be_interactive() -> bool:
    """A cheap test, which saves importing rich."""
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return is_terminal or "ipykernel" in sys.modules


@contextmanager
def progress_bar(title: str, total_bytes: int | None, wanted: bool) -> Iterator[Advance]:
    """Yield a function that counts bytes done. Draws only on a terminal or in a notebook."""
    if not (wanted and _may_be_interactive()):
        yield ignore
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield ignore  # Progress(disable=True) still prints an empty line in rich 13.
        return

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=total_bytes)
        yield lambda amount: bar.advance(task, amount)
