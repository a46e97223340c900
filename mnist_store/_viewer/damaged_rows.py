"""Reading around damage, so that one bad chunk hides nothing else."""

from collections.abc import Callable, Iterator

from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import row_ranges


def failures(read: Callable[[slice], None], part: slice) -> Iterator[tuple[int, Exception]]:
    """Read a part in ever smaller halves, and yield each place that cannot be read."""
    try:
        if part.stop > part.start:
            read(part)
    except CorruptDataError as error:
        if (middle := (part.start + part.stop) // 2) == part.start:
            yield middle, error
        else:
            yield from failures(read, slice(part.start, middle))
            yield from failures(read, slice(middle, part.stop))


def unreadable(rows: set[int]) -> str:
    return f"{row_ranges(range(row, row + 1) for row in sorted(rows))} cannot be read"
