"""fsspec's HTTP file system, with each reply checked as RFC 9110 asks.

The stock one passes on whatever answers a request for a range, calls every failure to describe a
file "not found", and does not resolve a listing's relative links.
"""

import re
from email.utils import mktime_tz, parsedate_tz
from html.parser import HTMLParser
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.implementations.http import HTTPFileSystem

from mnist_store import _cache as cache
from mnist_store._storage.replies import Info, Start, WholeFile
from mnist_store._storage.retries import BadReplyError

_MOST_PAGE_BYTES = 2**28


class CheckedHTTP(HTTPFileSystem):  # type: ignore[misc]
    async def _request(self, method: str, url: str, span: range | None = None) -> Any:
        """Ranges count in the encoded bytes (14.1.2), so no encoding is accepted."""
        headers = {**self.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        options = {"allow_redirects": True, **self.kwargs, "headers": headers}
        session = await self.set_session()
        reply = await session.request(method, self.encode_url(url), **options)
        if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
            async with reply:
                if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                    raise FileNotFoundError(url)
                reply.raise_for_status()
                raise BadReplyError(f"HTTP {reply.status} leads nowhere")
        return reply

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        span = None if start is None or end is None else range(start, end)
        if span is not None and not span:
            return b""
        async with await self._request("GET", url, span) as reply:
            length = _length_of_range(reply, span)
            data: bytes = await reply.read()
        if length is None:
            return WholeFile(data) if span else data
        if len(data) != length:
            raise BadReplyError("its replies are cut short")
        return data

    async def _start(self, url: str, count: int) -> Start:
        """A file's first bytes. If the server sends the whole file, the rest is not read."""
        span = range(count)
        async with await self._request("GET", url, span) as reply:
            is_range = _length_of_range(reply, span) is not None
            data = b""
            while len(data) < count and (more := await reply.content.read(count - len(data))):
                data += more
            return Start(data, is_range, _info_of(reply))

    async def _get_file(self, url: str, path: str, callback: Any = DEFAULT_CALLBACK) -> Info:
        """Returns what this very reply says of the file."""
        async with await self._request("GET", url) as reply:
            _length_of_range(reply, None)
            with open(path, "wb") as file:
                async for data in reply.content.iter_any():
                    file.write(data)
                    callback.relative_update(len(data))
            return _info_of(reply)

    async def _info(self, url: str) -> Info:
        """Some servers know no HEAD, or have signed the address only for GET."""
        from aiohttp import ClientResponseError

        try:
            async with await self._request("HEAD", url) as reply:
                if (info := _info_of(reply))["size"] is not None:
                    return info
        except (ClientResponseError, FileNotFoundError) as error:
            if getattr(error, "status", 0) in (429, 503):
                raise
        async with await self._request("GET", url) as reply:
            return _info_of(reply)

    async def _ls(self, url: str, detail: bool = True) -> list[Info]:
        """The files and folders right below `url` that its page links to."""
        try:
            reply = await self._request("GET", url)
        except FileNotFoundError:
            address, mark, query = url.partition("?")
            reply = await self._request("GET", address.rstrip("/") + mark + query)
        async with reply:
            is_page = reply.headers.get("Content-Type", "text/html").startswith("text/html")
            if not is_page or (reply.content_length or 0) > _MOST_PAGE_BYTES:
                return []
            links = _Links()
            links.feed(await reply.text(errors="replace"))
        asked = url.partition("?")[0]
        final = str(reply.url.with_query(None)).rstrip("/") + "/"  # after any redirects
        names = {name for link in links.found if (name := _name_below(final, link))}
        return [
            {"name": asked + name, "size": None, "type": "directory" if name[-1] == "/" else "file"}
            for name in names
        ]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for name, value in attrs if tag == "a" and name == "href" and value]


def _name_below(folder: str, link: str) -> str | None:
    """The name in `folder` that a link leads to (RFC 3986, 5.2). A proxy may change its scheme."""
    try:
        base, target = urlsplit(folder), urlsplit(urljoin(folder, link))
    except ValueError:
        return None
    parent, _, name = target.path.rstrip("/").rpartition("/")
    is_below = (target.hostname, unquote(parent)) == (base.hostname, unquote(base.path[:-1]))
    if not (is_below and name) or target.query:
        return None
    return f"{name}/" if target.path.endswith("/") else name


def _length_of_range(reply: Any, span: range | None) -> int | None:
    """`None` if the reply is the whole file. A server may send less than was asked for (15.3.7)."""
    if reply.status != HTTPStatus.PARTIAL_CONTENT:
        return None
    match = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+|\*)", reply.headers.get("Content-Range", ""))
    if span is None or match is None or int(match[1]) != span.start or int(match[2]) >= span.stop:
        raise BadReplyError("it sends other bytes than were asked for")
    if _is_encoded(reply):
        raise BadReplyError("it sends a range of compressed bytes, though asked not to")
    stop, total = int(match[2]) + 1, match[3]
    if total != "*" and stop < min(span.stop, int(total)):
        raise BadReplyError("its replies are cut short")
    return stop - span.start


def _is_encoded(reply: Any) -> bool:
    return reply.headers.get("Content-Encoding", "") not in ("", "identity")


def _info_of(reply: Any) -> Info:
    """What a reply's headers say of the file."""
    headers = reply.headers
    if reply.status == HTTPStatus.PARTIAL_CONTENT:
        total = headers.get("Content-Range", "").rpartition("/")[2]
        size = int(total) if total.isdecimal() else None
    else:
        size = reply.content_length
    info = {
        "type": "file",
        "size": None if _is_encoded(reply) else size,
        "mimetype": headers.get("Content-Type", "").partition(";")[0],
        "host": reply.url.host,
        "path": cache.digest(reply.url.raw_path),  # it is pickled, and may hold a secret
    }
    if tag := headers.get("ETag"):
        info["weak ETag" if tag.startswith("W/") else "ETag"] = tag
    if modified := parsedate_tz(headers.get("Last-Modified", "")):
        # A file can change twice in the second in which it is sent (8.8.2.2).
        date = parsedate_tz(headers.get("Date", ""))
        is_strong = date is None or mktime_tz(date) > mktime_tz(modified)
        info["Last-Modified" if is_strong else "weak date"] = mktime_tz(modified)
    return info
