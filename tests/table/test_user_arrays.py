"""What a dataset keeps of the arrays that it is given."""

import pickle

import numpy as np
import pandas as pd
import pytest

from mnist_store import CorruptDataError, Dataset
from tests.support import processes
from tests.support.files import assert_holds, assert_same


def test_later_writes_do_not_reach_a_dataset(train):
    images, labels, loss = train[0].copy(), train[1].copy(), np.zeros(300)
    frame = pd.DataFrame({"score": np.ones(300)})
    dataset = Dataset.from_arrays(images, labels).with_fields(loss=loss, score=frame.score.values)
    images[:], labels[:], loss[:], frame.loc[:, "score"] = 1, 1, 1, 5
    assert_holds(dataset, *train)
    assert (dataset.fields["loss"].max(), dataset.fields["score"].max()) == (0, 1)


def test_a_large_array_is_not_copied_but_made_read_only(train, monkeypatch):
    monkeypatch.setattr("mnist_store._table.user_arrays.MOST_COPIED_BYTES", 1000)
    whole = train[0].copy()
    dataset = Dataset.from_arrays(whole[:100])
    assert np.shares_memory(dataset[0][0], whole)
    with pytest.raises(ValueError, match="read-only"):
        whole[0] = 0


def test_a_column_of_arrow_gives_its_values(train):
    arrow = pytest.importorskip("pyarrow")
    labels = arrow.chunked_array([train[1][:100], train[1][100:]])
    dataset = Dataset.from_arrays(
        train[0], labels, fields={"a": arrow.chunked_array([["x"] * 300])}
    )
    assert_holds(dataset, *train)
    assert dataset.fields["a"][299] == "x"


@pytest.mark.parametrize("view", [np.s_[:], np.s_[7::3], np.s_[::-1, 2:, ::2]])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("wrap", [np.asarray, np.asanyarray])
def test_a_memmap_pickles_as_its_place_in_the_file(tmp_path, train, view, order, wrap):
    np.save(tmp_path / "a.npy", np.array(train[0], order=order))
    sent = pickle.dumps(Dataset.from_arrays(wrap(np.load(tmp_path / "a.npy", "r")[view])))
    assert len(sent) < 2000
    assert_same(pickle.loads(sent).images, train[0][view])


@processes.needs_posix
def test_a_memmap_pickles_as_its_values_if_the_file_does_not_hold_them(tmp_path, train):
    np.save(path := tmp_path / "a.npy", train[0])
    private, mapped = np.load(path, "c"), Dataset.from_arrays(np.load(path, "r"))
    private[150] = 9
    assert pickle.loads(pickle.dumps(Dataset.from_arrays(private)))[150][0].min() == 9
    as_path = pickle.dumps(mapped)
    path.unlink()
    np.save(path, 255 - train[0])
    assert_same(pickle.loads(pickle.dumps(mapped)).images, train[0])
    with pytest.raises(CorruptDataError, match="has changed"):
        pickle.loads(as_path)
