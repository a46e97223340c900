"""Fields, text labels, and the views and warnings that came with them."""

import gc
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mnist_store
from mnist_store import Dataset, DataWarning, concat, convert
from tests.support import processes
from tests.support.files import assert_holds, assert_same, digits, sample

NOTES = [f"note {n} {'é' * (n % 40)}" for n in range(300)]


@pytest.mark.parametrize("stored_as", [None, "a.zarr", "a.npz", "a.parquet"])
def test_fields_follow_their_rows_and_masks_their_pixels(tmp_path, train, stored_as):
    masks = train[0] > 100
    whole = Dataset.from_arrays(*train, fields={"note": NOTES, "mask": masks})
    whole = convert(whole, tmp_path / stored_as)["train"] if stored_as else whole
    rows = [*range(299, 0, -7), 4, 4]
    view = concat([whole.select(np.s_[::-7]), whole.select([4, 4])]).normalize().pad(1).flatten()
    for own in (view, pickle.loads(pickle.dumps(view))):
        assert own.fields["note"].tolist() == [NOTES[row] for row in rows]
        assert own.fields["note"][1] == NOTES[292]
        assert_same(own.fields["mask"], np.pad(masks[rows], [(0, 0), (1, 1), (1, 1)]))
    options = {"shuffle": "block", "block_rows": 4, "window_blocks": 4, "with_indices": True}
    for _, _, indices, fields in view.batches(7, **options, fields=["note"]):
        assert {name: own.tolist() for name, own in fields.items()} == {
            "note": [NOTES[rows[index]] for index in indices]
        }
    assert len(next(iter(view.batches(7)))) == 2


def test_fields_are_replaced_removed_and_checked(train):
    dataset = Dataset.from_arrays(*train).with_fields(a=range(300), b=NOTES)
    assert list(dataset.with_fields(a=None, b=np.ones(300)).fields) == ["b"]
    with pytest.raises(TypeError):
        dataset.fields["c"] = 1
    with pytest.raises(ValueError, match="300 images but 2 'c' values"):
        dataset.with_fields(c=[1, 2])
    with pytest.raises(ValueError, match="cannot name a field"):
        dataset.with_fields(labels=train[1])
    with pytest.raises(KeyError, match="'a', 'b'"):
        dataset.batches(1, fields=["c"])
    with pytest.warns(DataWarning, match="leaves out the fields 'a'"):
        assert list(concat([dataset, dataset.with_fields(a=None)]).fields) == ["b"]


@pytest.mark.parametrize("name", ["a.zarr", "a.npz"])
def test_many_texts_cost_no_objects_at_open(tmp_path, name):
    texts = np.arange(200_000).astype("U6")
    convert(
        Dataset.from_arrays(np.zeros((200_000, 1), "u1"), fields={"id": texts}), tmp_path / name
    )
    tracemalloc.start()
    dataset = mnist_store.open(tmp_path / name, labels=False)["train"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000
    assert dataset.fields["id"][-1] == "199999"


def test_text_labels_share_their_numbers_within_a_store(tmp_path):
    images = np.zeros((2, 2, 2), np.uint8)
    np.savez(
        tmp_path / "a.npz",
        x_train=images,
        y_train=["fox", "cat"],
        x_test=images,
        y_test=[b"fox", b"dog"],
    )
    apart = {"train": ["fox", "cat"], "test": ["fox", "dog"]}
    written = convert({k: Dataset.from_arrays(images, v) for k, v in apart.items()}, tmp_path / "b")
    for store in (mnist_store.open(tmp_path / "a.npz"), written):
        assert [split.labels.tolist() for split in store.values()] == [[2, 0], [2, 1]]
        assert store["test"].classes == {0: "cat", 1: "dog", 2: "fox"}
    assert written["test"].with_labels(["fox", "fox"]).labels.tolist() == [2, 2]
    assert written["test"].with_labels([0, 1]).classes == written["test"].classes
    with pytest.raises(ValueError, match="'emu' are not among"):
        written["test"].with_labels(["emu", "cat"], classes=["cat"])


def test_concat_never_turns_dogs_into_cats():
    first = Dataset.from_arrays(np.zeros((3, 1)), ["cat", "dog", "fox"])
    second = Dataset.from_arrays(np.zeros((3, 1)), ["fox", "ant", "dog"]).select([0, 1, 2])
    named = Dataset.from_arrays(np.zeros((1, 1)), [2], classes=first.classes)
    with pytest.raises(ValueError, match=r"'fox' is 1 in one dataset and 2 in another.*by_name"):
        concat([Dataset.from_arrays(np.zeros((2, 1)), [0, 1], classes=["ant", "fox"]), named])
    joined = concat([first, second], by_name=True)
    assert joined.labels.tolist() == [0, 1, 2, 2, 3, 1]
    assert joined.classes == {0: "cat", 1: "dog", 2: "fox", 3: "ant"}


@pytest.mark.parametrize("keep", [None, np.s_[-40:], "shuffled"])
def test_a_dataset_grown_a_part_at_a_time_stays_shallow(keep):
    def part(n):
        return Dataset.from_arrays([[n]], [n]).normalize(0, 2)

    grown, model = part(0), np.array([0])
    for n in range(1, 1100):
        grown, model = concat([grown, part(n)]), np.append(model, n)
        rows = np.random.default_rng(n).permutation(len(model))[:40] if keep == "shuffled" else keep
        grown, model = (grown, model) if keep is None else (grown.select(rows), model[rows])
    assert pickle.loads(pickle.dumps(grown)).labels.tolist() == model.tolist()


@processes.needs_linux
def test_a_thousand_open_datasets_fit_in_256_descriptors(folder, train):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        whole = mnist_store.concat([mnist_store.open(sys.argv[1])["train"] for _ in range(1000)])
        print(sum(int(batch.labels.sum()) for batch in whole.batches(4096, shuffle="block")))
    """
    assert processes.run(code, folder) == str(1000 * int(train[1].sum()))


@settings(max_examples=60)
@given(st.tuples(*[st.integers(5, 70)] * 2), st.tuples(*[st.integers(1, 70)] * 2), st.booleans())
def test_resize_is_within_a_grey_level_of_pillow(shape, size, is_colour):
    images = digits(2, (*shape, 3) if is_colour else shape)[0]
    expected = [
        Image.fromarray(own).resize(size[::-1], Image.Resampling.BILINEAR) for own in images
    ]
    resized = Dataset.from_arrays(images).resize(size, fit="stretch").images[:]
    assert resized.dtype == np.uint8
    assert np.abs(resized - np.array(expected, int)).max() <= 1


def test_pad_to_rgb_and_resize_follow_the_channels(folder, train):
    grey = Dataset.from_arrays(*train)
    padded = np.pad(train[0], ((0, 0), (2, 2), (2, 2)))
    assert_same(grey.pad(2).to_rgb().images, np.stack([padded] * 3, -1))
    assert_same(grey.channels_first().to_rgb().pad(2).images, np.stack([padded] * 3, 1))
    assert_same(grey.channels_first().resize(3).images[:, 0], grey.resize(3).images[:])
    assert_same(
        mnist_store.open(folder, size=(9, 7), fit="stretch")["train"].images,
        grey.resize((9, 7), fit="stretch").images[:],
    )


@pytest.mark.parametrize(("shape", "first"), [((8, 8, 6), (6, 8, 8)), ((9, 9, 9), (1, 9, 9, 9))])
def test_normalize_and_channels_first_agree_on_what_is_a_channel(shape, first):
    dataset, mean = Dataset.from_arrays(digits(2, shape)[0]), np.linspace(0, 1, shape[-1])
    assert dataset.channels_first().images.shape[1:] == first
    expected = np.moveaxis(dataset.normalize(mean).images[:], -1, 1)
    assert_same(dataset.normalize(mean).channels_first().images, expected)
    if len(first) == 3:
        assert_same(dataset.channels_first().normalize(mean).images, expected)


def test_from_iterable_takes_generators_and_map_style_datasets(train, cache):
    class MapStyle:
        def __len__(self):
            return 300

        def __getitem__(self, index):
            return Image.fromarray(train[0][index % 300]), train[1][index % 300]

    def refilling():
        buffer = np.empty((28, 28), np.uint8)
        for image in train[0]:
            buffer[:] = image
            yield buffer

    dataset = Dataset.from_iterable(MapStyle())
    assert_holds(pickle.loads(pickle.dumps(dataset)), *train)
    assert_holds(Dataset.from_iterable(refilling()), train[0], None)
    assert Dataset.from_iterable(zip(train[0], "ba", strict=False)).labels.tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"item 1 is a uint8 image of shape \(2, 28\)"):
        Dataset.from_iterable([train[0][0], train[0][0, :2]])
    del dataset
    gc.collect()
    assert os.name == "nt" or list(cache.glob("unpacked-*/*")) == []


def test_a_later_run_clears_the_temporary_files_of_one_that_has_ended(train, cache):
    code = "import os; d = mnist_store.Dataset.from_iterable(np.ones((1, 2, 2))); os._exit(0)"
    own = Dataset.from_iterable(train[0])
    for _ in range(2):
        processes.run(code)
        assert len(list(cache.glob("unpacked-*/*"))) == 2
    assert_holds(own, train[0], None)


def test_one_hot_survives_a_function_that_knows_only_the_subsets_labels(train):
    pair = Dataset.from_arrays(*train).select(np.isin(train[1], [3, 8]))
    mapped = pair.map(labels=lambda y: np.array([{3: 0, 8: 1}[label] for label in y.tolist()]))
    assert mapped.one_hot().labels.shape[1] == 2


def test_a_column_of_labels_makes_a_mask(train):
    dataset = Dataset.from_arrays(train[0], train[1][:, np.newaxis])
    assert_same(dataset.select(dataset.labels == 1).images, train[0][train[1] == 1])


@pytest.mark.parametrize(
    ("trap", "message"),
    [
        (lambda ds: ds.split(0.5, seed=1), "ignores seed="),
        (lambda ds: ds.select(np.argsort(ds.labels)).split(0.8), "wholly on one side"),
    ],
)
def test_traps_that_give_bad_science_are_warned_of_at_the_callers_line(trap, message):
    with pytest.warns(DataWarning, match=message) as said:
        trap(Dataset.from_arrays(*sample()))
    assert [warning.filename for warning in said] == [__file__]
