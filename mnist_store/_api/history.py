"""`history`: an archive's versions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mnist_store._api.edit import locked, past_of
from mnist_store._base.checks import integer
from mnist_store._base.errors import FormatError
from mnist_store._base.text import printable
from mnist_store._discovery.open import open_source
from mnist_store._disk import atomic
from mnist_store._disk.paths import PathLike
from mnist_store._formats.contents import OpenOptions

if TYPE_CHECKING:
    from mnist_store._versions.past import Past, StoredVersion


class Version(NamedTuple):
    """One state of an archive. `rows` gives each split's length.

    >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
    >>> mnist_store.history("digits.zarr")[0].rows
    {'train': 1000, 'test': 200}
    """

    number: int
    time: datetime
    message: str
    tags: list[str]
    rows: dict[str, int]


class History(Sequence[Version]):
    """An archive's versions, oldest first. The last is the present.

    >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
    >>> [version.number for version in mnist_store.history("digits.zarr")]
    [1]
    """

    def __init__(self, path: PathLike) -> None:
        self._path = Path(past_of(path).archive.location)
        self._read()

    def _read(self) -> None:
        self._versions = list(map(as_version, past_of(self._path).versions()))

    def __len__(self) -> int:
        return len(self._versions)

    def __getitem__(self, index: Any) -> Any:
        return self._versions[index]

    def __repr__(self) -> str:
        lines = []
        for version in self:
            tags = [f"@{tag}" for tag in version.tags]
            line = " ".join([str(version.number), *tags, version.message])
            lines.append(printable(line.rstrip()))
        return "\n".join(lines)

    def tag(self, number: int | str, name: str) -> None:
        """Name a version. It is checked, gets its own copy of its files, and is never pruned.

        Args:
            number: The version, or a tag that it has.
            name: Letters, digits and `_.+-`. It never moves to another version.

        >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
        >>> mnist_store.history("digits.zarr").tag(1, "paper")
        >>> len(mnist_store.open("digits.zarr@paper")["test"])
        200
        """
        with locked(self._path) as writer, atomic.remedies(self._path):
            _check_opens(writer.past, number, "tagged")
            writer.tag(number, name)
        self._read()

    def untag(self, name: str) -> None:
        """Delete a tag, so that its version can be pruned. The name is never given again.

        Args:
            name: The tag.

        >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
        >>> versions = mnist_store.history("digits.zarr")
        >>> versions.tag(1, "draft")
        >>> versions.untag("draft")
        >>> versions[0].tags
        []
        """
        with locked(self._path) as writer, atomic.remedies(self._path):
            writer.untag(str(name))
        self._read()

    def restore(self, version: int | str) -> None:
        """Make a new version that equals an earlier one.

        Args:
            version: Its number or tag.

        >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
        >>> with mnist_store.edit("digits.zarr") as splits:
        ...     del splits["test"]
        >>> mnist_store.history("digits.zarr").restore(1)
        >>> list(mnist_store.open("digits.zarr"))
        ['train', 'test']
        """
        with locked(self._path) as writer, atomic.remedies(self._path):
            _check_opens(writer.past, version, "restored")
            writer.restore(version)
        self._read()

    def prune(self, keep: int) -> None:
        """Remove earlier versions for good. The present and tagged ones always stay.

        Args:
            keep: How many others stay, counted from the newest.

        >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
        >>> mnist_store.history("digits.zarr").prune(0)
        """
        with locked(self._path) as writer, atomic.remedies(self._path):
            writer.prune(integer("keep", keep, 0))
        self._read()


def history(path: PathLike) -> History:
    """The versions of an archive. `open("ARCHIVE@3")` opens one, by its number or a tag.

    Args:
        path: A Zarr folder on disk that `convert` wrote.

    >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
    >>> with mnist_store.edit("digits.zarr", message="No test split") as splits:
    ...     del splits["test"]
    >>> mnist_store.history("digits.zarr")[-1].message
    'No test split'
    """
    return History(path)


def _check_opens(past: "Past", version: int | str, verb: str) -> None:
    """Whole shards are not enough: what others added can keep a version from opening."""
    number = past.find(version).number
    try:
        open_source(f"{past.archive.location}@{version}", OpenOptions())
    except FormatError as error:
        raise type(error)(f"Version {number} is not {verb}. {error}") from error


def as_version(kept: "StoredVersion") -> Version:
    rows = {sharding.split: sharding.shape[0] for sharding in kept.root.arrays}
    time = datetime.fromtimestamp(kept.time, UTC)
    return Version(kept.number, time, kept.root.record.message, list(kept.tags), rows)
