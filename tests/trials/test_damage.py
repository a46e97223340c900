"""Damaged archives: `verify` finds every one, and no read is ever wrong."""

import os
import random
import shutil

import pytest

import mnist_store
from mnist_store import CorruptDataError, Dataset, FormatError
from tests.support.files import assert_holds, assert_same, digits, flip_bit

DATA = digits(600)


@pytest.fixture
def fresh(tmp_path, small_shards):
    """Gives a new copy of an archive with five shards of images and one of labels."""
    for codec in ("zstd", "lz4", "none"):
        mnist_store.convert(Dataset.from_arrays(*DATA), tmp_path / codec, codec=codec)

    def copy(rng):
        shutil.rmtree(tmp_path / "a.zarr", ignore_errors=True)
        return shutil.copytree(tmp_path / rng.choice(["zstd", "lz4", "none"]), tmp_path / "a.zarr")

    return copy


def damage(shards, rng):
    """Returns the shards that were harmed."""
    first, second = rng.sample(shards, 2)
    size = first.stat().st_size
    match rng.choice(["flip", "flip in the index", "cut", "delete", "swap"]):
        case "flip":
            flip_bit(first, rng.randrange(size), rng.randrange(8))
        case "flip in the index":
            flip_bit(first, -rng.randint(1, 44), rng.randrange(8))
        case "cut":
            os.truncate(first, rng.choice([0, size - 1, rng.randrange(size)]))
        case "delete":
            first.unlink()
        case "swap":
            contents = first.read_bytes(), second.read_bytes()
            second.write_bytes(contents[0])
            first.write_bytes(contents[1])
            return {first, second}
    return {first}


@pytest.mark.parametrize("is_remote", [False, True])
def test_damaged_shards(fresh, web, cache, rounds, monkeypatch, is_remote):
    for seed in rounds(40, 1000):
        rng = random.Random(seed)
        monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", rng.choice(["0", "0.3", "256"]))
        # A decoded copy from an earlier round would give the right rows without a read.
        monkeypatch.setenv("MNIST_STORE_CACHE", str(cache / str(seed)))
        path = fresh(rng)
        shards = {path / f"train/images/c/{n}/0/0": (0, n * 128, 128) for n in range(5)}
        shards[path / "train/labels/c/0"] = (1, 0, 600)
        harmed = damage(list(shards), rng)
        source = f"{web.url}/a.zarr" if is_remote else str(path)
        named = {problem.path for problem in mnist_store.verify(source).problems}
        assert named == {f"{source}/{shard.relative_to(path).as_posix()}" for shard in harmed}
        dataset = mnist_store.open(source)["train"]
        for shard, (role, start, count) in shards.items():
            for key in (start + rng.randrange(80), slice(start, start + count)):
                try:
                    assert_same((dataset.images, dataset.labels)[role][key], DATA[role][key])
                except CorruptDataError:
                    assert shard in harmed
        with pytest.raises(CorruptDataError):
            list(dataset.batches(100, shuffle=rng.choice([False, True, "block"])))


def test_damaged_metadata(fresh, rounds):
    refused = 0
    for seed in (seeds := rounds(60, 1000)):
        rng = random.Random(seed)
        path = fresh(rng)
        victim = rng.choice([path / "zarr.json", *sorted(path.rglob("zarr.json"))])
        flip_bit(victim, rng.randrange(victim.stat().st_size), rng.randrange(8))
        try:
            store = mnist_store.open(path)
        except FormatError as error:
            assert "a.zarr" in str(error)
            refused += 1
        else:  # the flip fell on a remark
            assert_holds(store["train"], *DATA)
    assert refused > 0.7 * len(seeds)
