import copy
import json
import time

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import CorruptDataError, Dataset, DatasetNotFoundError, convert
from mnist_store._archive.writer import Conversion
from mnist_store._storage.connection import Connection
from mnist_store._storage.remote import LOCK_KEY, Remote
from tests.support import processes
from tests.support.files import assert_holds, assert_same, digits
from tests.support.s3 import BUCKET

s3fs = pytest.importorskip("s3fs")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("mnist_store._storage.retries._FIRST_PAUSE", 0)


@pytest.fixture
def served(archive, web):
    return mnist_store.open(f"{web.url}/digits.zarr")["train"]


def test_a_lookup_fetches_one_chunk(served, archive, web, train):
    served[0]
    web.log.clear()
    assert_same(served[100][0], train[0][100])
    (request,) = web.log
    assert request.nbytes < 0.55 * (archive / "train/images/c/0/0/0").stat().st_size


@pytest.mark.parametrize("part_bytes", [2**21, 5000])
def test_a_small_archive_is_opened_and_read_with_one_wait_each(
    archive, web, train, monkeypatch, part_bytes
):
    monkeypatch.setattr("mnist_store._archive.reader._PART_BYTES", part_bytes)
    waits, call = [], Connection.call
    monkeypatch.setattr(Connection, "call", lambda *own: waits.append(own) or call(*own))
    dataset = mnist_store.open(f"{web.url}/digits.zarr")["train"]
    assert len(waits) == 1
    assert_same(dataset.images[:], train[0])
    assert len(waits) == 2


def test_a_windows_ranges_are_fetched_together(tmp_path, web, small_shards):
    images, labels = digits(3000)
    convert(Dataset.from_arrays(images, labels), tmp_path / "a.zarr")
    dataset = mnist_store.open(f"{web.url}/a.zarr")["train"]
    web.delay, web.most_at_once = 0.5, 0
    for batch in dataset.batches(256, shuffle="block", with_indices=True):
        assert_same(batch.images, images[batch.indices])
    assert web.most_at_once >= 12


@pytest.mark.parametrize("fault", [500, 503, 429, "cut"])
def test_a_failed_request_is_retried_and_then_raised(served, web, train, fault):
    web.fault = lambda path: fault
    with pytest.raises(OSError, match="cannot read http"):
        served[:]
    faults = iter([fault] * 3)
    web.fault = lambda path: next(faults, None)
    assert_holds(served, *train)


def test_a_404_is_never_zeros(served, web):
    web.fault = lambda path: 404
    with pytest.raises(CorruptDataError, match="it is missing"):
        served[0]
    with pytest.raises(DatasetNotFoundError, match="Check the address"):
        mnist_store.open(f"{web.url}/other.zarr")


def test_a_server_that_ignores_ranges_still_gives_right_rows(served, web, train):
    web.fault = lambda path: "no ranges"
    assert_holds(served, *train)


@processes.needs_fork
def test_a_forked_child_reads_through_its_own_connection(archive, web, train):
    code = """
        import os, warnings
        dataset = mnist_store.open(sys.argv[1])["train"]
        dataset[0]
        warnings.filterwarnings("ignore", ".*fork")
        if not os.fork():
            print(dataset[299][0].sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert processes.run(code, f"{web.url}/digits.zarr") == str(train[0][299].sum())


@pytest.fixture(params=["s3", "file"])
def place(request, tmp_path, small_shards):
    """A URL where nothing is yet, and its options."""
    if request.param == "file":
        return f"file://{tmp_path}/remote.zarr", None
    return f"s3://{BUCKET}/{tmp_path.name}/a.zarr", request.getfixturevalue("s3_options")


def test_an_archive_is_written_read_and_verified(place, folder, train):
    url, options = place
    dataset = convert(folder, url, storage_options=options)["train"]
    assert_holds(copy.deepcopy(dataset), *train)
    assert mnist_store.verify(url, against=folder, storage_options=options).ok
    theirs = zarr.open_array(f"{url}/train/images", mode="r", storage_options=options)
    assert_same(theirs[:], train[0])


def test_overwriting_takes_a_request_and_leaves_nothing_old(place, folder, held_out):
    url, options = place
    convert(folder, url, storage_options=options)
    new = Dataset.from_arrays(*held_out)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        convert(new, url, storage_options=options)
    with pytest.raises(FileExistsError, match="the source"):
        convert(url, url, storage_options=options, overwrite=True)
    assert_holds(convert(new, url, storage_options=options, overwrite=True)["train"], *held_out)
    assert len(Remote(url, options).sizes()) == 6  # four metadata files and two shards
    assert Remote(f"{url}.partial", options).sizes() == {}


def test_other_objects_are_never_overwritten(place, folder):
    url, options = place
    Remote(url, options).write("thesis.tex", b"...")
    with pytest.raises(FileExistsError, match=r"thesis\.tex"):
        convert(folder, url, storage_options=options, overwrite=True)
    assert Remote(url, options).sizes() == {"thesis.tex": 3}


def test_an_overwrite_that_fails_at_any_step_leaves_the_old_or_the_new(place, monkeypatch):
    url, options = place
    old, new = (Dataset.from_arrays(*digits(9, seed=seed)) for seed in (0, 1))
    steps_left = [np.inf]

    def failing(method):
        def call(*arguments):
            if arguments[1] == [LOCK_KEY]:  # or the next try would wait for the lease to end
                return method(*arguments)
            steps_left[0] -= 1
            if steps_left[0] < 0:
                raise ConnectionError
            return method(*arguments)

        return call

    for name in ("create", "delete", "copy_from"):
        monkeypatch.setattr(Remote, name, failing(getattr(Remote, name)))
    outcomes = []
    for steps in range(18):
        steps_left[0] = np.inf
        convert(old, url, storage_options=options, overwrite=True)
        steps_left[0] = steps
        try:
            convert(new, url, storage_options=options, overwrite=True)
        except ConnectionError:
            found = mnist_store.open(url, storage_options=options)
            outcomes.append([mnist_store.verify(found, against=side).ok for side in (old, new)])
    assert set(map(tuple, outcomes)) == {(True, False), (False, True)}
    assert len(outcomes) < 18


def test_a_second_writer_is_refused_and_the_first_is_unharmed(place, train, held_out, monkeypatch):
    url, options = place
    write, second = Conversion.write, Dataset.from_arrays(*held_out)

    def write_beside_another(job, *arguments):
        with pytest.raises(FileExistsError, match="another conversion"):
            convert(second, url, storage_options=options, overwrite=True)
        return write(job, *arguments)

    monkeypatch.setattr(Conversion, "write", write_beside_another)
    written = convert(Dataset.from_arrays(*train), url, storage_options=options)
    assert_holds(written["train"], *train)
    assert Remote(url, options).size(".lock") is None


def test_a_killed_writers_lease_runs_out(place, folder):
    url, options = place
    lease = {"token": "theirs", "machine": "another", "process": 1}
    Remote(url, options).write(".lock", json.dumps(lease | {"until": time.time() + 99}).encode())
    with pytest.raises(FileExistsError, match="try again in 2 minutes"):
        convert(folder, url, storage_options=options)
    Remote(url, options).write(".lock", json.dumps(lease | {"until": time.time() - 1}).encode())
    assert list(convert(folder, url, storage_options=options)) == ["train", "test"]


def test_wrong_keys_are_reported_as_such(s3_options):
    url = f"s3://{BUCKET}/a.zarr"
    try:
        s3fs.S3FileSystem(**s3_options | {"secret": "wrong"}).ls(BUCKET)
    except PermissionError:
        with pytest.raises(PermissionError, match="storage_options"):
            mnist_store.open(url, storage_options=s3_options | {"secret": "wrong"})
    else:
        pytest.skip("this S3 server does not check keys")
