"""A real S3-compatible server on loopback: SeaweedFS if it is installed, else moto's."""

import importlib.util
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

BUCKET = "datasets"
_KEY, _SECRET = "tester", "not-a-secret"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
        return [held.getsockname()[1] for held in sockets]


def _command(folder, port, other_ports):
    if not shutil.which("weed"):
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
    identity = {"name": _KEY, "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("master.port", "volume.port", "filer.port")
    names = (*services, *(f"{name}.grpc" for name in (*services, "s3.port")))
    return [
        *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *(f"-s3.port={port}", f"-s3.config={folder / 's3.json'}"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=50"),
        *("-master.telemetry=false", "-s3.port.iceberg=0"),
        *(f"-{name}={other}" for name, other in zip(names, other_ports, strict=True)),
    ]


def is_installed():
    has_server = shutil.which("weed") or importlib.util.find_spec("moto")
    return bool(has_server and importlib.util.find_spec("s3fs"))


@contextmanager
def starting(folder):
    """Start a server. Yields a function that waits for it, and makes one empty bucket.

    That function returns the `storage_options`.
    """
    port, *other_ports = free_ports(8)
    options = {
        "key": _KEY,
        "secret": _SECRET,
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "us-east-1"},
    }
    command = _command(folder, port, other_ports)
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):

        def when_ready():
            import s3fs

            _wait_for(port, server, folder / "log")
            s3fs.S3FileSystem(**options).mkdir(BUCKET)
            return options

        try:
            yield when_ready
        finally:
            server.kill()


def _wait_for(port, server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail(f"the S3 server did not start:\n{log.read_text()[-2000:]}")
