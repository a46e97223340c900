"""What `verify` returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._base.errors import MnistStoreError, unreadable_error
from mnist_store._discovery.failures import without_frames


class Problem(NamedTuple):
    """One fault that `verify` found: the file's `path`, the `rows` that it affects, a `message`.

    >>> np.save("cut.npy", np.zeros((4, 8, 8)))
    >>> os.truncate("cut.npy", 200)
    >>> [problem.rows for problem in mnist_store.verify("cut.npy").problems]
    [None]
    """

    path: str
    rows: range | None
    """The rows of its split that are affected, if it is not the whole file."""
    message: str


@dataclass
class Report:
    """What `verify` found. `notes` say what the checks do and do not prove.

    >>> report = mnist_store.verify("catalog:sample")
    >>> report.ok, report.problems
    (True, [])
    """

    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there is no problem. The report itself is true then, too."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def _add(self, path: object, rows: range | None, message: str) -> None:
        # Neighbouring reads run into the same fault.
        if all(message != problem.message for problem in self.problems[-20:]):
            self.problems.append(Problem(str(path), rows, message))

    @contextmanager
    def _noting(
        self, path: object, rows: range | None = None, unless: type[Exception] | tuple[()] = ()
    ) -> Iterator[None]:
        """Record bad or unreadable data as a problem, and go on."""
        try:
            yield
        except unless:
            raise
        except (MnistStoreError, OSError) as error:
            if isinstance(error, MnistStoreError):
                self._add(path, getattr(error, "rows", rows), str(error))
            else:
                self._add(path, rows, str(unreadable_error(path, error)))
            without_frames(error)  # from Python 3.12 on, they form a cycle
