"""Arrow's streams, and the folders of Hugging Face's `save_to_disk`."""

import shutil
from functools import partial

import pyarrow as pa
import pytest

import mnist_store
from mnist_store import CorruptDataError, FormatError
from tests.support.files import assert_same, put
from tests.support.layouts import X, Y


def stream(**options):
    """Its bytes, and where its first batch ends."""
    table = pa.table({"image": pa.FixedSizeListArray.from_arrays(X.ravel(), 784), "label": Y})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table[:30])
        half = sink.tell()
        writer.write_table(table[30:])
    return sink.getvalue().to_pybytes(), half


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"use_legacy_format": True}])
def test_a_stream_opens_only_if_it_is_whole(tmp_path, options):
    whole, half = stream(**options)
    opened = partial(mnist_store.open, format="arrow")
    assert_same(opened(put(tmp_path / "a/train.arrow", whole))["train"].images, X)
    with pytest.raises(CorruptDataError, match="rows are probably missing"):
        opened(put(tmp_path / "b/train.arrow", whole[:half]))
    with pytest.raises(CorruptDataError, match="several streams"):
        opened(put(tmp_path / "c/train.arrow", whole + whole))


@pytest.mark.parametrize("beyond", [0, 5000])
def test_a_stream_that_ends_in_zeros_is_refused(tmp_path, beyond):
    whole, half = stream()
    path = put(tmp_path / "train.arrow", whole[: half + beyond].ljust(len(whole), b"\0"))
    with pytest.raises(CorruptDataError, match="rows are probably missing"):
        mnist_store.open(path)


@pytest.fixture
def save():
    datasets = pytest.importorskip("datasets")
    whole = datasets.Dataset.from_dict({"image": X.reshape(60, -1), "label": Y})

    def save(folder, rows, **options):
        if isinstance(rows, range):
            whole.select(rows).save_to_disk(folder, **options)
        else:
            splits = {name: whole.select(part) for name, part in rows.items()}
            datasets.DatasetDict(splits).save_to_disk(folder, **options)

    return save


def labels(source):
    return {name: split.labels.tolist() for name, split in mnist_store.open(source).items()}


def test_an_earlier_saves_splits_and_shards_are_left_out(tmp_path, save):
    folder = tmp_path / "outer/saved"
    save(folder, {"train": range(40), "validation": range(40, 50)}, num_shards={"train": 3})
    save(folder, {"train": range(50), "test": range(50, 60)})
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", folder)
    for source in (folder, folder.parent, zipped):
        assert labels(source) == {"train": Y[:50].tolist(), "test": Y[50:].tolist()}
    assert [*labels(folder / "train").values()] == [Y[:50].tolist()]
    assert [*labels(folder / "validation").values()] == [Y[40:50].tolist()]


def test_a_lone_dataset_follows_its_state(tmp_path, save):
    save(tmp_path, range(60), num_shards=1)
    save(tmp_path, range(20), num_shards=2)
    assert labels(tmp_path) == {"train": Y[:20].tolist()}
    assert labels(tmp_path / "data-00000-of-00001.arrow") == {"train": Y.tolist()}


def test_a_dataset_and_a_dict_in_one_folder_are_refused(tmp_path, save):
    save(tmp_path, range(60))
    save(tmp_path, {"train": range(50), "test": range(50, 60)})
    with pytest.raises(FormatError, match="which was saved last"):
        mnist_store.open(tmp_path)
