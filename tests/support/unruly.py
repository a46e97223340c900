"""A server on loopback that speaks HTTP, or as much of S3 as reading needs, and misbehaves."""

import gzip
import hashlib
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.http import Handler, LoopbackServer

CODES = {
    403: "AccessDenied",
    404: "NoSuchKey",
    429: "TooMany",
    500: "InternalError",
    503: "SlowDown",
}
OF_ANY_STORE = [*CODES, "cut"]
OF_THE_WEB = [*OF_ANY_STORE, "no ranges", "gzip", "redirect", "other range", "weak tag", "new tag"]


class _Handler(Handler):
    def do_GET(self):
        fault = self.server.fault(self.path)
        status, body, headers = self._answer(fault)
        self.reply(status, body, headers, is_cut=fault == "cut")

    def _answer(self, fault):
        address = urlsplit(self.path)
        path, query = self.server.folder / unquote(address.path[1:]), dict(parse_qsl(address.query))
        if fault == "redirect":
            return 302, b"", {"Location": f"{address.path}?signature={id(self)}"}
        if fault not in CODES and "list-type" in query:
            return 200, _listing(path, query), {}
        if fault in CODES or not path.is_file():
            status = fault if fault in CODES else 404
            return status, f"<Error><Code>{CODES[status]}</Code></Error>".encode(), {}
        data = path.read_bytes()
        tag = f'"{id(self)}"' if fault == "new tag" else _tag(data)
        headers = {"ETag": f"W/{tag}" if fault == "weak tag" else tag}
        if fault == "gzip":
            data, headers = gzip.compress(data, 1), headers | {"Content-Encoding": "gzip"}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or fault == "no ranges":
            return 200, data, headers
        start, stop = int(wanted[1]), int(wanted[2]) + 1
        if fault == "other range" and start:
            start, stop = start - 1, stop - 1
        if not (part := data[start:stop]):
            return 416, b"", {}
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return 206, part, headers


def _tag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def _listing(bucket, query):
    prefix, items = query.get("prefix", ""), {}
    for path in sorted(filter(type(bucket).is_file, bucket.rglob("*"))):
        if (key := path.relative_to(bucket).as_posix()).startswith(prefix):
            name, delimiter, _ = key[len(prefix) :].partition(query.get("delimiter") or "\0")
            facts = f"<Size>{path.stat().st_size}</Size><ETag>{_tag(path.read_bytes())}</ETag>"
            items[name] = (
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if delimiter
                else f"<Contents><Key>{key}</Key>{facts}</Contents>"
            )
    body = f"<KeyCount>{len(items)}</KeyCount>{''.join(items.values())}"
    return f"<ListBucketResult>{body}</ListBucketResult>".encode()


class Server(LoopbackServer):
    def __init__(self, folder):
        super().__init__(folder, _Handler)
        self.s3_options = {
            "key": "key",
            "secret": "secret",
            "endpoint_url": self.url,
            "client_kwargs": {"region_name": "us-east-1"},
        }
