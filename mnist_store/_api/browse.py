"""`browse`: a dataset in a web browser."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.edit import edit as edit_archive
from mnist_store._api.edit import past_of
from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.extras import need
from mnist_store._disk.paths import redacted
from mnist_store._table.table import Splits

if TYPE_CHECKING:
    from mnist_store._viewer.marks import Marks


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
) -> Viewer:
    """Serve a page that shows a dataset and takes marks, to this machine only. Returns at once.

    It needs the extra `browse`.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        port: Where to listen. By default, any free port.
        storage_options: Passed to fsspec for a URL.
        edit: Let the page save its marks as a version. The source must be an archive on disk.

    Raises:
        OSError: The port is taken.

    >>> viewer = mnist_store.browse("catalog:sample")  # now open viewer.url
    >>> viewer.close()
    """
    return serve(lambda: as_splits(source, storage_options), source, port, edit)


def _version_of(source: Source) -> str | None:
    """Of an archive on disk."""
    try:
        present = past_of(source).present if isinstance(source, str | os.PathLike) else None
    except (MnistStoreError, OSError):
        return None
    return present.write_id if present else None


def _save(path: Any, version: str | None, marks: "Marks") -> None:
    with edit_archive(path, message=marks.summary()) as splits:
        if _version_of(path) != version:
            raise ValueError(
                "The archive has changed since the page opened it, so the rows may be others. "
                "Nothing was saved. Download the marks, and refresh."
            )
        for name in marks.splits():
            splits[name] = Dataset(marks.applied(name, table_of(splits[name])))


def serve(load: Callable[[], Splits], source: Source, port: int | None, edit: bool) -> Viewer:
    title = "Dataset"
    if isinstance(source, str | os.PathLike):
        source = past_of(source).archive.location if edit else source
        title = redacted(source)
    elif edit:
        raise ValueError("edit=True needs the path of an archive. Write one with convert().")
    need("starlette", "browse", "browse")
    need("uvicorn", "browse", "browse")
    from mnist_store._viewer.app import start
    from mnist_store._viewer.session import Session

    session = Session(load, partial(_version_of, source), partial(_save, source) if edit else None)
    return Viewer(*start(title, session, port))
