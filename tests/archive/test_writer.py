import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import mnist_store
from mnist_store import Dataset, convert
from mnist_store._archive import writer
from tests.support.files import assert_holds, digits, put_classic, tree

pytestmark = pytest.mark.usefixtures("small_shards")


def below_the_root(path):
    return {key: content for key, content in tree(path).items() if key != "zarr.json"}


@pytest.mark.parametrize("is_in_memory", [False, True])
@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_any_executor_writes_the_same_bytes(tmp_path, folder, train, kind, is_in_memory):
    source = Dataset.from_arrays(*train) if is_in_memory else mnist_store.open(folder)["train"]
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(2, spawn) as pool:
        convert(source.transpose(), tmp_path / "a.zarr", executor=pool)
    convert(source.transpose(), tmp_path / "b.zarr")
    assert below_the_root(tmp_path / "a.zarr") == below_the_root(tmp_path / "b.zarr")


@pytest.mark.parametrize("has_changed", [False, True])
def test_an_interrupted_conversion_skips_finished_shards(tmp_path, monkeypatch, has_changed):
    data, path = digits(1280), tmp_path / "a.zarr"
    folder = put_classic(tmp_path / "idx", data)
    write_shard, written, stops = writer.write_shard, [], {6}

    def watched(target, sharding, number, *rest):
        if number in stops:
            raise KeyboardInterrupt
        written.append((sharding.column, number))
        return write_shard(target, sharding, number, *rest)

    monkeypatch.setattr(writer, "write_shard", watched)
    with pytest.raises(KeyboardInterrupt):
        convert(folder, path)
    assert not path.exists()
    finished = len(written)
    written.clear()
    stops.clear()
    if has_changed:
        put_classic(folder, data := digits(1280, seed=1))
    assert_holds(convert(folder, path)["train"], *data)
    assert finished >= 6
    assert len(written) == (11 if has_changed else 11 - finished)
    assert sorted(child.name for child in tmp_path.iterdir()) == ["a.zarr", "idx"]
    assert not any("unfinished" in key for key in tree(path))


def test_an_object_store_shows_no_array_until_all_its_shards_are_there(train, monkeypatch):
    memory, write_shard = pytest.importorskip("fsspec").filesystem("memory"), writer.write_shard

    def slow(target, sharding, number, *rest):
        time.sleep(0.3 * (number == 2))
        assert not memory.glob("/unseen/**/zarr.json")
        return write_shard(target, sharding, number, *rest)

    monkeypatch.setattr(writer, "write_shard", slow)
    assert_holds(convert(Dataset.from_arrays(*train), "memory://unseen/a.zarr")["train"], *train)


class Misreporting(ThreadPoolExecutor):
    """Its first calls fail as Dask's do when a worker dies just after giving its result."""

    def __init__(self, failures):
        super().__init__(1)
        self.failures = failures

    def submit(self, *call):
        self.failures -= 1
        return super().submit(*call) if self.failures < 0 else super().submit(int, "lost")


def test_a_task_that_an_executor_misreports_is_run_again(tmp_path, folder, train):
    with Misreporting(2) as pool:
        assert_holds(convert(folder, tmp_path / "a.zarr", executor=pool)["train"], *train)


def test_a_task_that_keeps_failing_ends_the_conversion(tmp_path, folder):
    with Misreporting(99) as pool, pytest.raises(ValueError, match="lost"):
        convert(folder, tmp_path / "a.zarr", executor=pool)
    assert not list(tmp_path.glob("*a.zarr*"))
