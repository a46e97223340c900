"""`browse`: a dataset in a web browser."""

import html
import os
import secrets
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.edit import edit as edit_archive
from mnist_store._api.edit import past_of
from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._base.checks import integer
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.extras import need
from mnist_store._storage.paths import redacted
from mnist_store._table.table import Splits

if TYPE_CHECKING:
    from mnist_store._viewer.marks import Marks

_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65535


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
        url = html.escape(self.url)
        frame = f'<iframe src="{url}" style="width:100%;height:560px;border:0"></iframe>'
        return f'{frame}<a href="{url}" target="_blank">{url}</a>'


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
        return past_of(source).present.write_id if isinstance(source, str | os.PathLike) else None
    except (MnistStoreError, OSError):
        return None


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
    is_path = isinstance(source, str | os.PathLike)
    if edit and not isinstance(source, str | os.PathLike):
        raise ValueError("edit=True needs the path of an archive. Write one with convert().")
    if edit and isinstance(source, str | os.PathLike):
        source = past_of(source).archive
    need("starlette", "browse", "browse")
    uvicorn = need("uvicorn", "browse", "browse")
    from mnist_store._viewer.app import application
    from mnist_store._viewer.session import Session

    session = Session(load, partial(_version_of, source), partial(_save, source) if edit else None)
    options = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 1}
    token = secrets.token_hex(16)
    config = uvicorn.Config(
        application(redacted(source) if is_path else "Dataset", session, token),
        access_log=False,
        **options,
    )
    server = uvicorn.Server(config)
    # Listening before the thread starts means that the address works as soon as it is returned.
    listener = _listen(0 if port is None else integer("port", port, 0))
    url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    thread = threading.Thread(target=server.run, args=([listener],), name="viewer", daemon=True)
    thread.start()

    def stop() -> None:
        session.stop()
        while thread.is_alive() and not server.started:  # or it would skip closing what it opened
            thread.join(0.01)
        server.should_exit = True
        thread.join()
        listener.close()

    return Viewer(url, stop)


def _listen(port: int) -> socket.socket:
    if port > _HIGHEST_PORT:
        raise ValueError(f"there is no port {port}. The highest is {_HIGHEST_PORT}.")
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise OSError(
            error.errno,
            f"port {port} is in use, or closed to you. Choose another, or leave it out to get a "
            "free one.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
