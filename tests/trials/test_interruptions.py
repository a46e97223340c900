"""Killed, interrupted, out of space or out of rights: the old data or the new opens whole."""

import ctypes
import os
import pickle
import random
import signal
import time

import numpy as np
import pytest

import mnist_store
from mnist_store._catalog import catalog
from tests.support import processes
from tests.support.catalog import redirect
from tests.support.files import digits, put, put_classic, tree

pytestmark = processes.needs_linux

VERSIONS = [digits(3000, seed=seed) for seed in (0, 1)]
for old, new in zip(*VERSIONS, strict=True):
    new[:1000] = old[:1000]  # so that an edit has shards to keep
# Each job writes version `n` of the data, and is then asked what is there.
JOBS = """
import os, pathlib, pickle, shutil
from mnist_store._archive import sharding
from mnist_store._catalog import catalog

def write(job, root, n):
    sharding._SHARD_BYTES = 2**18
    source, out = root / f"v{n}", root / "work/out"
    if job == "convert":
        mnist_store.convert(source, out, overwrite=True)
        out.rename(root / "spent")
        shutil.rmtree(root / "spent")
    elif job in ("zarr", "idx"):
        mnist_store.convert(source, out, to=job, overwrite=True)
    elif job == "edit":
        if not out.exists():
            mnist_store.convert(source, out)
        with mnist_store.edit(out) as splits:
            tail = mnist_store.open(source)["train"].select(slice(KEPT, None))
            splits["train"] = mnist_store.concat([splits["train"].select(slice(KEPT)), tail])
    elif job == "write_idx":
        mnist_store.write_idx(out, mnist_store.open(source)["train"].images, overwrite=True)
    elif job == "unpack":
        os.utime(root / "packed/train-images-idx3-ubyte.gz")
        mnist_store.open(root / "packed")
    elif job == "download":
        catalog.items()["mnist"] = pickle.loads((root / "item").read_bytes())
        for path in root.glob("work/downloads/mnist/*.gz"):
            path.unlink()
        mnist_store.fetch("mnist")

KEPT = 1000
job, root = sys.argv[1], pathlib.Path(sys.argv[2])
"""
NAMES = ["convert", "zarr", "idx", "edit", "write_idx", "unpack", "download"]


@pytest.fixture
def root(tmp_path, web, monkeypatch):
    for n, version in enumerate(VERSIONS):
        put_classic(tmp_path / f"v{n}", version)
    put_classic(tmp_path / "packed", VERSIONS[0], digits(1), ".gz")
    item = redirect("mnist", tmp_path / "packed", [f"{web.url}/packed"])
    put(tmp_path / "item", pickle.dumps(item))
    monkeypatch.setitem(catalog.items(), "mnist", item)
    monkeypatch.setenv("MNIST_STORE_CACHE", str(tmp_path / "work"))
    return tmp_path


def assert_old_or_new(job, root):
    out = root / "work/out"
    if job == "convert" and not out.exists():
        return
    if job == "download":
        for path in root.glob("work/downloads/mnist/*.gz"):
            assert path.read_bytes() == (root / "packed" / path.name).read_bytes()
        found = mnist_store.fetch("mnist")["train"][:]
    elif job == "write_idx":
        found = [mnist_store.open_idx(out)]
    else:
        found = mnist_store.open(root / "packed" if job == "unpack" else out)["train"][:]
    assert any(all(map(np.array_equal, found, version)) for version in VERSIONS)


def leftovers(root):
    names = tree(root / "work")
    return [name for name in names if ".partial" in name or ".unfinished" in name]


@pytest.mark.parametrize("blow", ["SIGKILL", "SIGINT"])
@pytest.mark.parametrize("job", NAMES)
def test_a_signal_at_a_random_moment(root, rounds, job, blow):
    # The first write of each process is the "next run" after the blow to the one before.
    code = f"""{JOBS}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
shutil.rmtree(root / "spent", ignore_errors=True)
write(job, root, 0)
print("ready", flush=True)
input()
for n in range(1000):
    write(job, root, n % 2)
"""
    kills = 200 if job == "edit" else 41
    for seed in rounds(3, kills if blow == "SIGKILL" else 11):
        with processes.start(code, job, root) as child:
            try:
                assert child.stdout.readline() == "ready\n", child.stderr.read()
                assert leftovers(root) == []
                print(file=child.stdin, flush=True)
                time.sleep(random.Random(seed).uniform(0.001, 0.15))
                while child.poll() is None:
                    child.send_signal(getattr(signal, blow))
                    time.sleep(0.2)
            finally:
                child.kill()
            assert child.wait() == -getattr(signal, blow), child.stderr.read()
        assert_old_or_new(job, root)


def _lose_roots_right_to_write_anywhere():
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE


@pytest.mark.parametrize("obstacle", ["full disk", "read-only folder"])
@pytest.mark.parametrize("job", NAMES)
def test_a_place_that_cannot_be_written(root, job, obstacle):
    processes.run(f"{JOBS}write(job, root, 0)", job, root)
    code = f"""{JOBS}
import resource
sys.dont_write_bytecode = True  # under the limit, Python could cache half a module
if {obstacle == "full disk"}:
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
try:
    write(job, root, 1)
except OSError as error:
    print(error)
"""
    if job == "download":
        for path in root.glob("work/downloads/mnist/*.gz"):
            path.unlink()
    folders = [folder for folder, _, _ in os.walk(root / "work")]
    for folder in folders if obstacle == "read-only folder" else ():
        os.chmod(folder, 0o555)
    message = processes.run(code, job, root, preexec_fn=_lose_roots_right_to_write_anywhere)
    for folder in filter(os.path.exists, folders):
        os.chmod(folder, 0o755)
    assert str(root / "work") in message
    assert any(remedy in message for remedy in ("space", "you may write to"))
    assert_old_or_new(job, root)
    processes.run(f"{JOBS}write(job, root, 1)", job, root)
    assert leftovers(root) == []
