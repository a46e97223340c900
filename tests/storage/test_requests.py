"""What goes over the wire, and when."""

import time
from email.utils import formatdate

import pytest

import mnist_store
from mnist_store._storage import retries
from tests.support import http
from tests.support.files import assert_holds


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(retries, "_pause", asked.append)
    return asked


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_for(archive, web, train, pauses, status, as_date):
    dataset = mnist_store.open(f"{web.url}/digits.zarr")["train"]
    faults = iter([status])
    web.fault = lambda path: next(faults, None)
    web.headers = {"Retry-After": formatdate(time.time() + 120, usegmt=True) if as_date else 120}
    assert_holds(dataset, *train)
    assert pauses == [pytest.approx(120, abs=30)]


def test_a_wait_of_an_hour_is_reported_instead(archive, web, pauses):
    web.fault, web.headers = lambda path: 429, {"Retry-After": 3600}
    with pytest.raises(OSError, match="asks for a wait of 3,600 seconds"):
        mnist_store.open(f"{web.url}/digits.zarr")
    assert pauses == []


def test_a_server_that_lets_few_through_is_read_to_the_end(pauses):
    def attempt(numbers):
        return {n: n if n == numbers[0] else ConnectionError() for n in numbers}

    assert retries.retried(20, attempt) == {n: n for n in range(20)}


def test_a_request_that_keeps_failing_is_made_four_times(archive, web, pauses):
    dataset = mnist_store.open(f"{web.url}/digits.zarr")["train"]
    web.fault = lambda path: "cut"
    web.log.clear()
    with pytest.raises(OSError, match="cannot read"):
        dataset.images[0]
    assert len(web.log) == 4


def test_a_signed_url_is_sent_byte_for_byte(archive, web):
    query = "?X-Amz-Credential=a%2Fb%2fc&sig=%7E%41+%3D%3a&empty&odd=[1]"
    mnist_store.open(f"{web.url}/digits.zarr{query}")["train"][0]
    assert {served.path.partition("?")[2] for served in web.log} == {query[1:]}


def test_a_name_with_a_space_needs_no_quoting(archive, web, train):
    archive.rename(archive.with_name("my digits é.zarr"))
    assert_holds(mnist_store.open(f"{web.url}/my digits é.zarr")["train"], *train)


def test_the_proxy_variables_apply(archive, web, train, monkeypatch):
    with http.serving(archive.parent) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert_holds(mnist_store.open(f"{web.url}/digits.zarr")["train"], *train)
        assert proxy.log and not web.log
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        mnist_store.open(f"{web.url}/digits.zarr")
        assert web.log
