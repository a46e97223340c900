"""A web server on loopback that honours ranges, keeps a log, and can be slow or faulty."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Served(NamedTuple):
    path: str
    nbytes: int


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


class _Handler(QuietHandler):
    def do_GET(self):
        with self.server.busy():
            time.sleep(self.server.delay)
            fault = self.server.fault(self.path)
            status, body, headers = self._answer(fault)
            self.server.log.append(Served(self.path, len(body) * (self.command == "GET")))
            self.send_response(status)
            for header in {"Content-Length": len(body), **self.server.headers, **headers}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
            self.close_connection = fault == "cut"

    do_HEAD = do_GET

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


class Server(ThreadingHTTPServer):
    """`fault(path)` may give an HTTP status, "cut" or "no ranges"."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.delay, self.fault, self.log = 0, lambda path: None, []
        self.alias = lambda path: path
        self.headers, self.most_at_once, self._active = {}, 0, []

    @contextmanager
    def busy(self):
        self._active.append(None)
        self.most_at_once = max(self.most_at_once, len(self._active))
        try:
            yield
        finally:
            self._active.pop()


@contextmanager
def serving(folder, kind=Server):
    with kind(folder) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
