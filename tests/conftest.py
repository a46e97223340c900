import functools
import ipaddress
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

import mnist_store  # noqa: E402
from mnist_store._cache import write_behind  # noqa: E402
from tests.support import files, http, s3  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run every trial, at its full count")
    parser.addoption("--quick", action="store_true", help="leave out the slow kinds of test")


_MANY_TESTS = 2000
_SLOW = ("trials", "torch", "test_dask.py", "test_docs.py", "test_examples.py", "test_page.py")
_SLOW += ("test_docstrings.py", "test_real_data.py", "test_remote.py", "test_augment.py")
_SLOW += ("test_fetching.py", "test_reopening.py", "test_release.py", "test_torchvision_steps.py")


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and collection_path.name in _SLOW) or None


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("a long trial: run it with --long, as scripts/trials does")


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    try:
        is_local = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_local = False
    if not is_local:
        raise PermissionError(f"tests stay on loopback, and one asked for {host}")


sys.addaudithook(_refuse_other_hosts)
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MNIST_STORE_CACHE", str(folder))
    monkeypatch.delenv("MNIST_STORE_CHUNK_CACHE_MB", raising=False)
    yield folder
    write_behind.wait()
    write_behind.forget_failures()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MNIST_STORE_TEST_DATA"):
        pytest.skip("set MNIST_STORE_TEST_DATA to a folder of real files (CONTRIBUTING.md)")
    return Path(os.environ["MNIST_STORE_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def train():
    return files.digits(300)


@pytest.fixture(scope="session")
def held_out():
    return files.digits(70, seed=1)


@pytest.fixture
def folder(tmp_path, train, held_out):
    """The four classic files."""
    return files.put_classic(tmp_path / "idx", train, held_out)


@pytest.fixture
def small_shards(monkeypatch):
    """Two chunks of 28x28 images a shard, so that little data makes many."""
    monkeypatch.setattr("mnist_store._archive.sharding._SHARD_BYTES", 2 * 64 * 784)


@pytest.fixture
def archive(tmp_path, folder, small_shards):
    mnist_store.convert(folder, tmp_path / "digits.zarr")
    return tmp_path / "digits.zarr"


@pytest.fixture(
    params=["memory", "idx", "gz", "large idx", "zarr", "uncached zarr", "chunk-cached zarr", "zip"]
)
def dataset(request, tmp_path, train, monkeypatch):
    """`train`, from every kind of source and through every way of reading one."""
    kind = request.param
    if kind == "memory":
        return mnist_store.Dataset.from_arrays(*train)
    if kind == "gz":
        return mnist_store.open(files.put_classic(tmp_path, train, suffix=".gz"))["train"]
    if kind == "zip":
        return mnist_store.convert(request.getfixturevalue("folder"), tmp_path / "a.zip")["train"]
    if kind == "large idx":
        monkeypatch.setattr("mnist_store._rows.mapped.SMALL_FILE_BYTES", 0)
    elif "cached" in kind:
        monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0" if kind == "uncached zarr" else "0.2")
    source = request.getfixturevalue("archive" if "zarr" in kind else "folder")
    return mnist_store.open(source)["train"]


@pytest.fixture
def web(tmp_path):
    """Serves the test's own folder."""
    with http.serving(tmp_path) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def s3_server(request, tmp_path_factory):
    """SeaweedFS takes no writes for its first 20 seconds, so in a long run it starts at once."""
    with ExitStack() as stack:

        @functools.cache
        def start():
            return stack.enter_context(s3.starting(tmp_path_factory.mktemp("s3")))

        if len(request.session.items) > _MANY_TESTS and s3.is_installed():
            start()
        yield start


@pytest.fixture(scope="session")
def s3_options(s3_server):
    if not s3.is_installed():
        pytest.skip("needs s3fs, and SeaweedFS (weed) on the PATH or moto[server]")
    when_ready = s3_server()
    return when_ready()
