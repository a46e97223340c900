"""`browse`: a dataset in a web browser."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.edit import edit as edit_archive
from mnist_store._api.edit import past_of
from mnist_store._api.fetch import CATALOG
from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.extras import need
from mnist_store._disk.paths import PathLike, absolute, is_url, redacted
from mnist_store._rows.base import stored
from mnist_store._table.table import Splits, all_columns

if TYPE_CHECKING:
    from mnist_store._viewer.mark_store import Mark


class Viewer:
    """A running page, and a context manager. It shows itself in a notebook.

    >>> with mnist_store.browse("catalog:sample") as viewer:
    ...     viewer.url.startswith("http://127.0.0.1:")
    True
    """

    def __init__(self, url: str, stop: Callable[[], None]) -> None:
        self._url, self._stop = url, stop

    @property
    def url(self) -> str:
        """The page's address. It holds a secret, without which nobody can read the data."""
        return self._url

    def close(self) -> None:
        """Stop serving, and free the port.

        >>> mnist_store.browse("catalog:sample").close()
        """
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer: {self.url}>"

    def _repr_html_(self) -> str:
        frame = f'<iframe src="{self.url}" style="width:100%;height:560px;border:0"></iframe>'
        return f'{frame}<a href="{self.url}" target="_blank">{self.url}</a>'


def browse(
    source: Source,
    *,
    port: int | None = None,
    storage_options: StorageOptions = None,
    edit: bool = False,
    model: PathLike | None = None,
) -> Viewer:
    """Serve a page that shows a dataset and takes marks, to this machine only. Returns at once.

    It needs the extra `browse`. Marks are kept on disk until they are saved, so the next page on
    the same source has them too.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        port: Where to listen. By default, any free port.
        storage_options: Passed to fsspec for a URL.
        edit: Let the page save its marks as a version. The source must be an archive on disk.
        model: The pretrained model for the page's deep audit, as `audit` takes it.

    Raises:
        OSError: The port is taken.

    >>> viewer = mnist_store.browse("catalog:sample")  # now open viewer.url
    >>> viewer.close()
    """
    load = partial(as_splits, source, storage_options)
    return serve(load, source, port, edit, model, storage_options=storage_options)


def _version_of(source: Source, splits: Splits) -> str | None:
    """The number of an archive's version, as `log` gives it."""
    from mnist_store._archive.reader import ArchiveRows, read_manifest

    if isinstance(source, str | os.PathLike):
        with suppress(MnistStoreError, OSError):
            return str(past_of(source).number)
        for rows in stored(*all_columns(splits)):
            if isinstance(rows, ArchiveRows) and (manifest := read_manifest(rows.storage)):
                return str(manifest.record.number)
    return None


def _save(path: Any, marks: "frozenset[Mark]") -> None:
    """The marks are checked against the archive as it is under the writer's lock."""
    from mnist_store._viewer.marks import Marker, refusal, summary

    with edit_archive(path, message=summary(marks)) as splits:
        marker = Marker({name: table_of(dataset) for name, dataset in splits.items()}, "")
        if objections := {mark: why for mark in marks if (why := marker.objection(mark))}:
            raise ValueError(f"Nothing was saved, and the marks are kept. {refusal(objections)}")
        for name, table in marker.applied(marks).items():
            splits[name] = Dataset(table)


def _address_of(source: PathLike, options: Mapping[str, Any]) -> str:
    """One for all spellings of a path, and another for each way of reading it."""
    is_path = not is_url(source) and not str(source).startswith(CATALOG)
    place = os.path.realpath(absolute(source)) if is_path else str(source).rstrip("/")
    return repr((place, sorted((name, value) for name, value in options.items() if value)))


def serve(
    load: Callable[[], Splits],
    source: Source,
    port: int | None,
    edit: bool,
    model: PathLike | None,
    *,
    options: Mapping[str, Any] | None = None,
    storage_options: StorageOptions = None,
) -> Viewer:
    """`options` are those with which `load` opens the source."""
    title, address, given = "Dataset", None, None
    if isinstance(source, str | os.PathLike):
        source = past_of(source).archive.location if edit else source
        title, address = redacted(source), _address_of(source, options or {})
        given = os.fspath(source)
    elif edit:
        raise ValueError("edit=True needs the path of an archive. Write one with convert().")
    need("starlette", "browse", "browse")
    need("uvicorn", "browse", "browse")
    from mnist_store._viewer.app import start
    from mnist_store._viewer.session import Served, Session
    from mnist_store._viewer.watcher import Watcher

    served = Served(
        title=title,
        address=address,
        load=load,
        version=partial(_version_of, source),
        watch=partial(Watcher, source=given, options=storage_options),
        save=partial(_save, source) if edit else None,
        model=None if model is None else os.fspath(model),
    )
    return Viewer(*start(Session(served), port))
