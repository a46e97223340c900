"""A web server on loopback that honours ranges, keeps a log, and can be slow or faulty."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Served(NamedTuple):
    path: str
    nbytes: int


class Handler(BaseHTTPRequestHandler):
    """Keeps its connection open, and prints nothing. A subclass writes `do_GET`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers, is_cut):
        """A reply that `is_cut` promises all of its body, sends half, and hangs up."""
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if is_cut else body)
        self.close_connection = is_cut


class _RangeHandler(Handler):
    def do_GET(self):
        with self.server.busy():
            time.sleep(self.server.delay)
            fault = self.server.fault(self.path)
            status, body, headers = self._answer(fault)
            self.server.log.append(Served(self.path, len(body) if self.command == "GET" else 0))
            self.reply(status, body, self.server.headers | headers, is_cut=fault == "cut")

    def _answer(self, fault):
        path = self.server.folder / unquote(urlsplit(self.server.alias(self.path)).path).lstrip("/")
        if isinstance(fault, int) or not path.is_file():
            return fault if isinstance(fault, int) else 404, b"", {}
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not wanted or fault == "no ranges":
            return 200, path.read_bytes(), {"ETag": f'"{path.stat().st_mtime_ns}"'}
        size, (first, last) = path.stat().st_size, wanted.groups()
        start = int(first) if first else max(0, size - int(last))
        stop = min(size, int(last) + 1) if first and last else size
        if start >= size:
            return 416, b"", {}
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(stop - start)
        return 206, body, {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}


class LoopbackServer(ThreadingHTTPServer):
    """Serves a folder on a free port. `fault(path)` says what is to go wrong with a request."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self, folder, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None


class StockServer(LoopbackServer):
    """For Python's own handler of files, which lists folders and knows no ranges."""

    def __init__(self, folder, handler):
        super().__init__(folder, partial(handler, directory=folder))

    def handle_error(self, *arguments):
        pass  # the client hangs up on what it did not ask for


class Server(LoopbackServer):
    """`fault(path)` may give an HTTP status, "cut" or "no ranges"."""

    def __init__(self, folder):
        super().__init__(folder, _RangeHandler)
        self.delay = 0
        self.alias = lambda path: path
        self.headers = {}
        self.log = []
        self.most_at_once = 0
        self._active = []

    @contextmanager
    def busy(self):
        self._active.append(None)
        self.most_at_once = max(self.most_at_once, len(self._active))
        try:
            yield
        finally:
            self._active.pop()


@contextmanager
def serving(folder, kind=Server, **options):
    with kind(folder, **options) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
