import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mnist_store
from mnist_store import Dataset, concat
from tests.support.files import assert_holds, assert_same, digits, put_classic


def _step(data, view, images, labels):
    """One view, drawn at random, and the same step in NumPy."""
    count = len(images)
    kinds = ["slice", "mask", "split", "concat", "normalize", "flatten", "negate"]
    kinds += ["pick"] * bool(count) + ["transpose"] * (images.ndim == 3)
    match data.draw(st.sampled_from(kinds + ["one_hot"] * (labels.ndim == 1))):
        case "slice":
            key = data.draw(st.slices(count + 2))
        case "pick":
            key = data.draw(st.lists(st.integers(-count, count - 1), max_size=80))
        case "mask":
            key = np.random.default_rng(data.draw(st.integers(0, 9))).random(count) < 0.7
        case "split":
            at = data.draw(st.integers(0, count))
            return view.split(at)[1], images[at:], labels[at:]
        case "concat":
            both = concat([view, view.select(np.s_[::-1])])
            return both, *(np.concatenate([array, array[::-1]]) for array in (images, labels))
        case "normalize":
            scaled = images.astype(np.float32) / (255 if images.dtype == np.uint8 else 1)
            return view.normalize(0.25, 0.5), (scaled - 0.25) / 0.5, labels
        case "flatten":
            return view.flatten(), images.reshape(count, 784), labels
        case "transpose":
            return view.transpose(), images.swapaxes(1, 2), labels
        case "negate":
            return view.map(np.negative), -images, labels
        case "one_hot":
            return view.one_hot(10), images, np.eye(10, dtype=np.float32)[labels]
    return view.select(key), images[key], labels[key]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_chain_of_views_equals_the_same_steps_in_numpy(dataset, train, data):
    view, (images, labels) = dataset, train
    for _ in range(data.draw(st.integers(1, 5))):
        view, images, labels = _step(data, view, images, labels)
    assert_holds(view, images, labels)
    assert_holds(pickle.loads(pickle.dumps(view)), images, labels)
    shuffle = data.draw(st.sampled_from([False, True, "block"]))
    seen = []
    for batch in view.batches(50, shuffle=shuffle, seed=0, with_indices=True):
        assert_same(batch.images, images[batch.indices])
        assert (batch.labels == labels[batch.indices]).all()
        assert_same(view[batch.indices[0]][0], batch.images[0])
        seen += batch.indices.tolist()
    assert sorted(seen) == list(range(len(images)))


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535 / 255), ("float32", 65535)])
def test_normalize_takes_the_white_of_dark_pictures(dtype, white):
    dark = np.arange(1000, dtype=dtype).reshape(10, 10, 10)
    dataset, expected = Dataset.from_arrays(dark), dark / 65535
    np.testing.assert_allclose(dataset.normalize(0, white).images[:], expected, 1e-5)
    centred = dataset.normalize(white / 2, white / 2)
    np.testing.assert_allclose(centred.images[:], 2 * expected - 1, 1e-5)
    with pytest.raises(ValueError, match="too large"):
        dataset.normalize(0, white * 255)


def test_normalize_takes_its_own_stats_when_the_first_rows_are_bright():
    images = np.tile(np.array([0, 30], np.uint16), (500, 1))
    images[:2] *= 17
    dataset = Dataset.from_arrays(images)
    stats = dataset.stats()
    assert dataset.normalize(stats.mean, stats.std).images[:].std() == pytest.approx(1, 1e-4)


def test_normalize_divides_bit_for_bit():
    every_byte = np.arange(256, dtype=np.uint8).reshape(1, 256)
    normalized = Dataset.from_arrays(every_byte).normalize()
    assert_same(normalized.images, every_byte.astype(np.float32) / 255)
    assert_same(normalized.normalize().images, every_byte.astype(np.float32) / 255)
    assert_same(normalized.to_uint8().images, every_byte)


@pytest.mark.parametrize("shape", [(5, 6, 3), (3, 3, 3)])
def test_normalize_by_channel_follows_the_channel_axis(shape):
    images, _ = digits(4, shape)
    mean, std = np.float32([0.1, 0.2, 0.3]), np.float32([1, 2, 4])
    expected = (images.astype(np.float32) / 255 - mean) / std
    dataset = Dataset.from_arrays(images)
    assert_same(dataset.normalize(mean, std).images, expected)
    assert_same(dataset.channels_first().normalize(mean, std).images, np.moveaxis(expected, 3, 1))
    assert_same(dataset.channels_first().transpose().images, images.transpose(0, 3, 2, 1))


def test_channels_first_gives_grey_images_a_channel_once(train):
    view = Dataset.from_arrays(*train).channels_first().channels_first()
    assert_same(view.images, train[0][:, np.newaxis])


@pytest.mark.parametrize("value", [-0.01, 1.01, np.nan])
def test_to_uint8_refuses_other_ranges(value):
    with pytest.raises(ValueError, match="from 0 to 1"):
        Dataset.from_arrays([[0.5, value]]).to_uint8()[0]


def test_one_hot_is_as_wide_as_the_whole_store_needs(tmp_path):
    images = digits(2)[0]
    put_classic(tmp_path, (images, np.uint8([1, 26])), (images, np.uint8([1, 2])))
    store = mnist_store.open(tmp_path)
    assert store["test"].select([0]).one_hot().labels.shape == (1, 27)
    assert store["test"].map(labels=lambda y: y - 1).one_hot().labels.shape == (2, 26)
    assert Dataset.from_arrays(images, [0, 1], classes=list("abc")).one_hot()[1][1].size == 3
    with pytest.raises(ValueError, match="label 26 has no place among 10"):
        store["train"].one_hot(10)[:]


def test_label_column_picks_from_2d_labels():
    labels = np.arange(12, dtype=np.int32).reshape(4, 3)
    dataset = Dataset.from_arrays(np.zeros((4, 2)), labels)
    assert_same(dataset.label_column(1).labels, labels[:, 1])
    assert_same(dataset[2][1], np.int64([6, 7, 8]))
    with pytest.raises(IndexError, match="no label column 3"):
        dataset.label_column(3)
    with pytest.raises(ValueError, match="label_column"):
        dataset.one_hot()


def test_a_mapped_function_may_work_in_place_and_change_the_shape(dataset, train):
    def crop(batch):
        batch //= 2
        return batch[:, :5].astype(">f4")

    assert_same(dataset.map(crop).images, (train[0][:, :5] // 2).astype(np.float32))
    assert_holds(dataset, *train)


@pytest.mark.parametrize("function", [partial(np.sum, axis=0), lambda batch: batch[:2]])
def test_a_function_that_loses_rows_is_refused(train, function):
    with pytest.raises(ValueError, match="one row for each"):
        Dataset.from_arrays(*train).map(function)[:9]


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"stratify": True}])
@pytest.mark.parametrize(("at", "count"), [(0, 0), (70, 70), (0.25, 25), (1.0, 100)])
def test_split_parts_the_rows(at, count, options):
    rows = np.arange(100)
    first, second = Dataset.from_arrays(rows[:, None], rows % 7).split(at, **options)
    assert len(first) == count
    assert sorted([*first.images[:, 0], *second.images[:, 0]]) == rows.tolist()


def test_a_stratified_split_keeps_each_class_in_proportion():
    labels = np.repeat([0, 1, 5], [600, 390, 10])
    dataset = Dataset.from_arrays(np.arange(1000)[:, None], labels)
    halves = [dataset.split(0.8, stratify=True, shuffle=True, seed=seed)[0] for seed in (1, 1, 2)]
    assert np.bincount(halves[0].labels).tolist() == [480, 312, 0, 0, 0, 8]
    assert_same(halves[0].images, halves[1].images[:])
    assert (halves[0].images != halves[2].images).any()


def test_concat_widens_labels_and_keeps_names_that_agree():
    images = np.zeros((1, 2))
    a = Dataset.from_arrays(images, np.uint8([1]), classes={1: "a"})
    b = Dataset.from_arrays(images, np.int32([300]), classes={300: "b"})
    assert_same(concat([a, b]).labels, np.int32([1, 300]))
    assert concat([a, b]).classes == {1: "a", 300: "b"}


def test_concat_refuses_a_label_with_two_names_and_both_remedies_work():
    images = np.zeros((2, 2))
    a = Dataset.from_arrays(images, [0, 1], classes=["zero", "one"])
    b = Dataset.from_arrays(images, [0, 1], classes=["shirt", "bag"])
    with pytest.raises(ValueError, match=r"label 0 means 'shirt', 'zero'.*by_name.*with_labels"):
        concat([a, b])
    assert concat([a, b], by_name=True).labels.tolist() == [0, 1, 2, 3]
    same = concat([a, b.with_labels(b.labels, classes=a.classes)])
    assert (same.labels.tolist(), same.classes) == ([0, 1, 0, 1], {0: "zero", 1: "one"})


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ds: ds.normalize(std=0), "must not be zero"),
        (lambda ds: ds.normalize([0.1, 0.2, 0.3]), "one for each channel"),
        (lambda ds: ds.flatten().transpose(), "before flatten"),
        (lambda ds: ds.split(301), "has 300 rows"),
        (lambda ds: ds.split(1.5), "between 0 and 1"),
        (lambda ds: concat([ds, ds.normalize()]), "cannot join"),
        (lambda ds: concat([]), "at least one"),
    ],
)
def test_misuse_is_explained(train, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(Dataset.from_arrays(*train))


def test_thousands_of_selections_do_not_pile_up(train):
    view = Dataset.from_arrays(*train)
    for _ in range(1000):
        view = view.select(np.s_[::-1]).select(np.arange(299, -1, -1))
    assert_holds(pickle.loads(pickle.dumps(view)), *train)


def test_a_label_function_meets_only_the_subsets_labels(folder, train):
    dataset = mnist_store.open(folder)["train"]
    swapped = dataset.select(dataset.labels < 2).map(labels=np.array([1, 0]).take)
    assert swapped.labels.tolist() == (1 - train[1][train[1] < 2]).tolist()


@pytest.mark.parametrize("label", [3, 77])
def test_a_mask_of_numbers_is_refused(train, label):
    dataset = Dataset.from_arrays(*train)
    with pytest.raises(ValueError, match="pass mask == 1"):
        dataset.select((train[1] == label).astype(np.uint8))
    assert len(dataset.select([0, 1]).select((train[1] == label).astype(int))) == 300


@pytest.mark.parametrize(
    ("convert", "refused", "remedy"),
    [
        (lambda x: x.astype("f4"), (0.1307, 0.3081), (0, 255)),
        (lambda x: np.concatenate([x[:2] * 0, x[2:]]).astype("f8"), (), (0, 255)),
        (lambda x: x.astype("u2") * 257, (), (0, 65535 / 255)),
        (lambda x: x.astype("u2") * 257, (0.5, 0.5), (0, 65535 / 255)),
        (lambda x: x.astype("i8"), (33, 78), ()),
        (lambda x: x, (33, 78), ()),
        (lambda x: x, (0, 255), ()),
        (lambda x: x / 255, (33, 78), ()),
        (lambda x: x > 127, (33, 78), ()),
    ],
)
def test_normalize_refuses_another_scale_and_else_makes_white_one(train, convert, refused, remedy):
    dataset = Dataset.from_arrays(convert(train[0]))
    with pytest.raises(ValueError, match="mean and std"):
        dataset.normalize(*refused)
    assert dataset.normalize(*remedy).images.max() == pytest.approx(1)
    stats = dataset.stats()
    assert dataset.normalize(stats.mean, stats.std).images.std() == pytest.approx(1, abs=1e-3)


def test_white_booleans_are_white_bytes():
    assert Dataset.from_arrays([[True, False]]).to_uint8()[0][0].tolist() == [255, 0]
