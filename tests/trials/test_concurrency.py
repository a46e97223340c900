import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from mnist_store._storage import containers
from tests.support import processes
from tests.support.files import assert_same, digits, put_classic


def together(code, arguments):
    """Start the processes, let them go at the same moment, and give what each printed."""
    children = [processes.start(f"print(flush=True); input()\n{code}", *own) for own in arguments]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    return [processes.finish(child) for child in children]


def test_eight_processes_open_one_cold_gz(tmp_path, cache, rounds):
    code = "print(np.sum(mnist_store.open(sys.argv[1])['train'].images))"
    for seed in rounds(1, 20):
        data = digits(5000, seed=seed)
        put_classic(tmp_path, data, suffix=".gz")
        assert together(code, [[tmp_path]] * 8) == [str(data[0].sum())] * 8
        assert len(list(cache.glob("unpacked-*/[!.]*"))) == 2


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_processes_convert_to_one_destination(tmp_path, rounds, overwrite):
    sources = [put_classic(tmp_path / f"v{seed}", digits(5000, seed=seed)) for seed in (0, 1)]
    code = f"""
try:
    mnist_store.convert(*sys.argv[1:], overwrite={overwrite})
except FileExistsError:
    print("exists")
"""
    for seed in rounds(1, 20):
        out = tmp_path / f"{seed}.zarr"
        said = together(code, [[source, out] for source in sources])
        assert said.count("exists") == (0 if overwrite else 1)
        winners = [mnist_store.verify(out, against=source).ok for source in sources]
        assert winners.count(True) == 1
        assert said[winners.index(True)] == ""
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("megabytes", ["0.15", "1"])
def test_sixteen_threads_read_through_a_tiny_cache(archive, train, rounds, monkeypatch, megabytes):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", megabytes)
    handles = [mnist_store.open(archive)["train"] for _ in range(6)]

    def read(seed):
        rng = np.random.default_rng(seed)
        for turn in rounds(60, 2000):
            key = rng.integers(300, size=rng.integers(1, 40) if turn % 2 else None)
            assert_same(handles[rng.integers(6)][key][0], train[0][key])

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(read, range(16)))


@processes.needs_fork
def test_a_fork_while_other_threads_read(archive, train, rounds, monkeypatch):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0.15")
    code = """
        import os, signal, threading, warnings
        warnings.filterwarnings("ignore", ".*fork")
        dataset, done = mnist_store.open(sys.argv[1])["train"], threading.Event()
        def read():
            while not done.is_set():
                dataset[[1, 70, 140, 210, 280]]
        threads = [threading.Thread(target=read) for _ in range(4)]
        for thread in threads:
            thread.start()
        for _ in range(int(sys.argv[2])):
            if not os.fork():
                signal.alarm(60)
                total = sum(batch.images.sum() for batch in dataset.batches(50, shuffle=True))
                os.write(1, b"%d " % total)
                os._exit(0)
            os.wait()
        done.set()
    """
    forks = len(rounds(20, 500))
    assert processes.run(code, archive, forks).split() == [str(train[0].sum())] * forks


@pytest.mark.parametrize("to", ["zarr", "idx", "idx.gz", "npz", "zarr.zip"])
@pytest.mark.skipif(os.name == "nt", reason="a file that is being read cannot be replaced here")
def test_a_reader_never_mixes_two_versions(tmp_path, rounds, to):
    """Every value of version `n` is `n`, so any mixture shows."""
    code = """
        import threading
        done, seen = threading.Event(), set()
        threading.Thread(target=lambda: (input(), done.set())).start()
        first = mnist_store.open(sys.argv[1])["train"]
        print(flush=True)
        is_last_turn = False
        while not is_last_turn:
            is_last_turn = done.is_set()
            for get in (lambda: first, lambda: mnist_store.open(sys.argv[1])["train"]):
                try:
                    arrays = [array.ravel() for batch in get().batches(99) for array in batch]
                except mnist_store.CorruptDataError:
                    continue
                values = np.unique(np.concatenate(arrays))
                seen.add(len(values))
        print(seen, *values)
    """

    def write(n):
        images, labels = np.full((300, 28, 28), n, np.uint8), np.full(300, n, np.uint8)
        mnist_store.convert(
            Dataset.from_arrays(images, labels), tmp_path / "a", to=to, overwrite=True
        )

    write(0)
    reader = processes.start(code, tmp_path / "a")
    reader.stdout.readline()
    for n in rounds(60, 2000):
        write(n % 256)
    print(file=reader.stdin, flush=True)
    assert processes.finish(reader) == f"{{1}} {n % 256}"  # no mixture, and the last version


@pytest.mark.skipif(os.name == "nt", reason="a file that is being read cannot be replaced here")
def test_a_zip_that_is_replaced_after_its_listing_is_read_anew(tmp_path):
    np.savez(tmp_path / "a.npz", old=[1])
    np.savez(tmp_path / "b.npz", new=[2])
    with containers.kept_open():
        for expected in ("old.npy", "new.npy"):
            with containers.open_zip(str(tmp_path / "a.npz")) as archive:
                assert archive.namelist() == [expected]
            if expected == "old.npy":
                (tmp_path / "b.npz").replace(tmp_path / "a.npz")
