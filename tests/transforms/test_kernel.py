"""The compiled path against its NumPy twin. CI also runs this under the sanitizers."""

import os
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_store import Dataset, _kernel, augment, concat
from mnist_store._api.lookup import PlainIndexed, lookups
from mnist_store._transforms import resample
from mnist_store._transforms.permutation import Permutation, uniform
from mnist_store._transforms.primitives import Kind, Primitive
from tests.support.files import assert_same

native = _kernel.native
needs_kernel = pytest.mark.skipif(native is None, reason="the compiled path was not built")
SIDES = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 28, 32, 33, 50])
EXTREMES = [0, 1, -1, 2**14, 2**24, -(2**31), 2**32, 2**47, -(2**55), 2**62, -(2**63), 2**63 - 1]


def test_the_expected_path_is_in_use():
    if "MNIST_STORE_TEST_PATH" not in os.environ:
        pytest.skip("set MNIST_STORE_TEST_PATH to compiled or NumPy")
    assert _kernel.description().startswith(os.environ["MNIST_STORE_TEST_PATH"])


def by_numpy(function):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_kernel, "native", None)
        return function()


@st.composite
def primitives(draw, size, channels, count):
    """With any draws at all, not only those that a step would make."""
    kind, rng = draw(st.sampled_from(Kind)), np.random.default_rng(draw(st.integers(0, 2**32)))
    area, one = size[0] * size[1], 2**32
    lows, highs = {
        Kind.WINDOW: ([-40, -40, -1, -1], [40, 40, 1, 1]),
        Kind.WARP: ([-2 * one, -2 * one, -9 * one] * 2, [2 * one, 2 * one, 40 * one] * 2),
        Kind.ERASE: ([-3] * 4, [40] * 4),
        Kind.TONE: ([-1, -(2**16)] + [0, 0] * 2, [12, 2**16, 12, 2**18, 12, 300]),
        Kind.RESAMPLE: ([-9, -9, -1, -1], [40, 40, 3, 3]),
        Kind.CHANNELS: ([0], [1]),
    }[kind]
    draws = rng.integers(lows, highs, (count, len(lows)))
    if kind in (Kind.WARP, Kind.ERASE) and draw(st.booleans()):
        width = area * (2 if kind is Kind.WARP else channels)
        draws = np.hstack([draws, rng.integers(-(2**16), 2**16, (count, width))])
    is_extreme = rng.random(draws.shape) < draw(st.sampled_from([0, 0, 0.3]))
    draws[is_extreme] = rng.choice(EXTREMES, is_extreme.sum())
    result = draw(st.tuples(SIDES, SIDES)) if kind in (Kind.WINDOW, Kind.RESAMPLE) else size
    mode = draw(st.integers(0, {Kind.WINDOW: 3, Kind.WARP: 4}.get(kind, 2)))
    on = rng.random(len(draws)) < 0.5 if result == size and draw(st.booleans()) else None
    table = None
    if kind is Kind.RESAMPLE:
        lengths = tuple(zip(size, result, strict=True))
        table = resample.resizing(lengths, draw(st.sampled_from(resample.FILTERS)), True)
        mode = table.shape[2]
    return Primitive(kind, mode, result, draws, rng.integers(0, 256, channels, np.uint8), on, table)


@needs_kernel
@settings(max_examples=500)
@given(st.data(), st.tuples(SIDES, SIDES), st.sampled_from([1, 2, 3]), st.integers(1, 4))
def test_any_steps_give_the_twins_bytes(data, size, channels, count):
    images = np.random.default_rng(count).integers(0, 256, (count, channels, *size), np.uint8)
    steps, expected = [], images[::-1]
    for _ in range(data.draw(st.integers(0, 4))):
        steps.append(data.draw(primitives(expected.shape[2:], channels, count)))
        expected = steps[-1](expected)
    planes, scaling = data.draw(st.tuples(st.booleans(), st.booleans())), [b"", b""]
    if data.draw(st.booleans()):
        scaling = np.float32([[0.1, 0.2, 0.3], [0.3, 1, 7]])[:, :channels].copy()
        expected = (expected / np.float32(255) - scaling[0, :, None, None]) / scaling[
            1, :, None, None
        ]
    stored, expected = (
        own if is_planar else np.moveaxis(own, 1, 3)
        for own, is_planar in zip((images, expected), planes, strict=True)
    )
    sources = native.sources(
        tuple(np.array_split(np.ascontiguousarray(stored), 3)), images[0].nbytes
    )
    for threads, most_vector_bits in ((1, 512), (2, 256), (3, 128)):
        batch, rows = np.empty(expected.shape, expected.dtype), np.arange(count)[::-1].copy()
        native.run(
            sources,
            rows,
            (batch[:1], batch[1:]),
            (*size, channels),
            planes,
            tuple(step.compiled() for step in steps),
            *scaling,
            threads,
            most_vector_bits,
        )
        assert_same(batch, expected)


@needs_kernel
@pytest.mark.parametrize(
    "change",
    [
        {"rows": np.array([0, 2])},
        {"rows": np.array([-1, 0])},
        {"rows": np.int32([0, 0, 0])},
        {"batches": (np.empty(17, np.uint8),)},
        {"batches": (np.empty(27, np.uint8),)},
        {"batches": (bytes(18),)},
        {"shape": (3, 4, 1)},
        {"shape": (-3, -3, 1)},
        {"steps": ((0, 0, (3, 3), np.zeros(4, int), b"a", b"", b""),)},
        {"steps": ((1, 0, (9, 1), np.zeros(12, int), b"a", b"", b""),)},
        {"steps": ((7, 0, (3, 3), np.zeros(12, int), b"a", b"", b""),)},
        {"steps": ((0, 0, (3, 3), np.zeros(8, int), b"", b"", b""),)},
        {"steps": ((0, 0, (3, 3), np.zeros(8, int), b"a", b"\1", b""),)},
        {"steps": ((4, 2, (3, 3), np.zeros(8, int), b"a", b"", bytes(40)),)},
        {"mean": np.float32([0, 0])},
    ],
)
def test_the_border_refuses_what_does_not_fit(change):
    call = {
        "sources": native.sources((bytes(18),), 9),
        "rows": np.arange(2),
        "batches": (np.empty(18, np.uint8),),
    }
    call |= {"shape": (3, 3, 1), "planes": (False, False), "steps": (), "mean": b"", "std": b""}
    native.run(*call.values())
    with pytest.raises((ValueError, IndexError, BufferError)):
        native.run(*(call | change).values())


@needs_kernel
@pytest.mark.parametrize("shape", [(1, 1), (9, 13), (9, 13, 3), (3, 9, 13)])
def test_whole_recipes_are_the_same_on_both_paths(shape):
    images = np.random.default_rng(0).integers(0, 256, (300, *shape), np.uint8)
    recipe = [
        augment.RandomCrop(11, 7, padding_mode="reflect"),
        augment.RandomAffine(1e12, (1, 1), (1e-9, 40), (-90, 90, -90, 90), "bilinear", 9),
        augment.CutMix(),
        augment.ElasticTransform(900, 2),
        augment.ColorJitter(2, 2, 2),
        augment.RandomErasing(value="random"),
    ]

    def epoch():
        parts = [Dataset.from_arrays(own, np.arange(100)) for own in np.split(images, 3)]
        view = concat(parts).normalize(0.4, 0.3).channels_first()
        batches = [*view.batches(64, shuffle=True, seed=0, augment=recipe), view[:0], view[[]]]
        return np.concatenate([batch.images.ravel() for batch in batches])

    assert_same(epoch(), by_numpy(epoch))


@needs_kernel
@pytest.mark.parametrize("rows", [slice(None), [4, 0, 2]])
def test_lookups_are_the_twins(rows):
    def outcome(dataset, key):
        try:
            return repr(dataset[key])
        except (IndexError, TypeError) as error:
            return repr(error)

    ours = Dataset.from_arrays(np.arange(20).reshape(5, 2, 2), np.arange(5) * 3).select(rows)
    twin = PlainIndexed()
    twin._read, (twin._row_at, twin._image_at, twin._label_at) = ours._read, lookups(ours._table)
    assert isinstance(ours, native.Indexed)
    for key in (*range(-7, 7), 2**70, np.uint8(2), np.array(1), True, 1.0, (1, 2), [1], slice(2)):
        assert outcome(ours, key) == outcome(twin, key)


def test_lookups_keep_nothing_alive():
    images = np.zeros((300, 2, 2))
    dataset, watched = Dataset.from_arrays(images), weakref.ref(images)
    key = int("299")
    references = sys.getrefcount(key)
    assert dataset[key][1] is None
    assert sys.getrefcount(key) == references
    del dataset, images
    assert watched() is None


def test_a_dataset_is_a_sequence_whose_lookup_a_subclass_may_change():
    class Negated(Dataset):
        def __getitem__(self, key):
            return -super().__getitem__(key)[1]

    arrays = np.zeros((3, 2)), [4, 5, 6]
    assert [label for _, label in reversed(Dataset.from_arrays(*arrays))] == [6, 5, 4]
    assert list(reversed(Negated(Dataset.from_arrays(*arrays)._table))) == [-6, -5, -4]


@needs_kernel
def test_every_byte_is_divided_exactly():
    every = np.arange(256, dtype=np.uint8)[np.newaxis]
    assert_same(
        next(iter(Dataset.from_arrays(every).normalize().batches(1))).images,
        every / np.float32(255),
    )


@needs_kernel
@pytest.mark.parametrize("length", [0, 1, 1000, 2**17, 2**17 + 1, 10**12])
def test_the_shuffle_is_the_twins(length):
    positions = np.arange(min(length, 5000))
    assert_same(
        Permutation(length, 7).rows(positions),
        by_numpy(lambda: Permutation(length, 7).rows(positions)),
    )


@needs_kernel
@pytest.mark.parametrize("count", [0, 1, 7])
@pytest.mark.parametrize("positions", [[], [0], [5, 2**62, 3, 5]])
def test_uniform_numbers_are_the_twins(positions, count):
    backwards, key = np.array(positions, np.int64)[::-1], 2**64 - 3
    assert_same(uniform(backwards, count, key), by_numpy(lambda: uniform(backwards, count, key)))


NUMBERS = st.integers(0, 255).map(str)
CELLS = NUMBERS | NUMBERS | st.sampled_from(["256", "007", "", " 1", "-1", "1.0", "é", "9" * 30])


@needs_kernel
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), max_size=3), st.sampled_from(",;\t "))
def test_lines_of_bytes_are_parsed_and_all_others_left_alone(rows, separator):
    for width in (1, 2, 3):
        parsed = np.zeros((len(rows), width), np.uint8)
        lines = tuple(separator.join(row) for row in rows)
        cells = [line.split(separator) for line in lines]
        are_bytes = all(cell.isdecimal() and int(cell) < 256 for row in cells for cell in row)
        is_plain = are_bytes and all(len(row) == width for row in cells)
        assert native.parse(lines, separator, parsed) == is_plain
        assert not is_plain or parsed.tolist() == [list(map(int, row)) for row in cells]


@needs_kernel
@pytest.mark.parametrize(
    ("steps", "spread_cost", "is_spread"),
    [([augment.Cutout(2)], 2, True), (None, 0.5, True), (None, 2, False)],
)
def test_threads_follow_the_setting_and_the_clock(monkeypatch, steps, spread_cost, is_spread):
    class Watched:
        now = 0

        def __getattr__(self, name):
            return getattr(native, name)

        def perf_counter(self):
            return self.now

        def run(self, *arguments):
            threads.add(arguments[8])
            self.now += len(arguments[1]) * (spread_cost if arguments[8] > 1 else 1)
            native.run(*arguments)

    monkeypatch.setattr(_kernel, "native", watched := Watched())
    monkeypatch.setattr("mnist_store._transforms.pipeline.time", watched)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(3), raising=False)
    monkeypatch.setattr("mnist_store._base.threads._container_cpus", lambda: 99)
    dataset = Dataset.from_arrays(np.zeros((8192, 28, 28), np.uint8)).normalize()
    for setting, most in (("", 3), ("2", 2), ("1", 1)):
        monkeypatch.setenv("MNIST_STORE_THREADS", setting)
        loader = dataset.batches(256, augment=steps)
        for _ in range(21):
            threads = set()
            assert len(list(loader)) == 32
            assert max(threads) <= most
        assert max(threads) == (most if is_spread else 1)


@needs_kernel
def test_images_shared_among_threads_get_the_twins_bytes(monkeypatch):
    monkeypatch.setattr("mnist_store._transforms.pipeline.cores", lambda: 3)
    images = np.random.default_rng(0).integers(0, 256, (3001, 28, 28), np.uint8)
    steps = [augment.RandomAffine(15, interpolation="bilinear"), augment.Cutout(5)]

    def epoch():
        loader = Dataset.from_arrays(images).normalize().batches(1000, seed=0, augment=steps)
        return np.concatenate([batch.images for batch in loader])

    compiled = epoch()
    monkeypatch.setattr(_kernel, "native", None)
    assert_same(compiled, epoch())


def test_a_batchs_memory_is_reused_only_when_no_view_of_it_is_left():
    images = np.random.default_rng(0).integers(0, 256, (8192, 28, 28), np.uint8)
    loader = Dataset.from_arrays(images).normalize().batches(64)
    kept = [batch.images[3, 5:].T for batch in loader]
    assert sum(1 for _ in loader) == 128
    assert_same(np.stack(kept), images[3::64, 5:].swapaxes(1, 2) / np.float32(255))
