"""`browse`: a dataset in a web browser."""

import html
import os
import secrets
import socket
import threading
from collections.abc import Callable
from typing import Self

from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._base.checks import integer
from mnist_store._base.extras import need
from mnist_store._storage.paths import redacted
from mnist_store._table.table import Splits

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
    source: Source, *, port: int | None = None, storage_options: StorageOptions = None
) -> Viewer:
    """Serve a read-only page that shows a dataset, to this machine only. Returns at once.

    It needs the extra `browse`.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        port: Where to listen. By default, any free port.
        storage_options: Passed to fsspec for a URL.

    Raises:
        OSError: The port is taken.

    >>> viewer = mnist_store.browse("catalog:sample")  # now open viewer.url
    >>> viewer.close()
    """
    title = redacted(source) if isinstance(source, str | os.PathLike) else "Dataset"
    return serve(as_splits(source, storage_options), title, port)


def serve(splits: Splits, title: str, port: int | None) -> Viewer:
    need("starlette", "browse", "browse")
    uvicorn = need("uvicorn", "browse", "browse")
    from mnist_store._viewer.app import application
    from mnist_store._viewer.findings import BackgroundAudit
    from mnist_store._viewer.shelf import Shelf

    if not splits:
        raise ValueError("there is no split to browse.")
    shelves = {name: Shelf(table) for name, table in splits.items()}
    audit = BackgroundAudit(shelves)
    options = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 1}
    token = secrets.token_hex(16)
    config = uvicorn.Config(application(title, shelves, audit, token), access_log=False, **options)
    server = uvicorn.Server(config)
    # Listening before the thread starts means that the address works as soon as it is returned.
    listener = _listen(0 if port is None else integer("port", port, 0))
    url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    thread = threading.Thread(target=server.run, args=([listener],), name="viewer", daemon=True)
    thread.start()

    def stop() -> None:
        audit.stop()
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
