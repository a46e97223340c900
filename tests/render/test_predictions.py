import numpy as np
import pytest

from mnist_store import Dataset
from mnist_store._api.dataset import table_of
from mnist_store._table.classes import Classes

ROWS = np.arange(52)
LETTERS, TWO, TEN = ROWS % 26 + 1, ROWS % 2, ROWS % 10
NAMES = np.array(list("abcdefghij"))


def mistakes(labels, prediction, names=None):
    fields = {"prediction": prediction}
    table = table_of(Dataset.from_arrays(np.zeros((52, 2)), labels, classes=names, fields=fields))
    classes = Classes(table)
    said = classes.predicted(table.field("prediction")).take(ROWS)
    return np.flatnonzero(classes.mistakes(np.asarray(labels), said)).tolist()


@pytest.mark.parametrize(
    ("labels", "spelled"),
    [
        (LETTERS, lambda y: np.eye(26)[y - 1]),
        (LETTERS, lambda y: np.eye(27)[y]),
        (ROWS % 20 + 1, lambda y: np.eye(26)[y - 1]),  # the last letters are absent
        (TEN * 10, lambda y: np.eye(10)[y // 10]),
        (TWO * 2 + 3, lambda y: np.eye(10)[y]),
        (TWO * 2 + 3, lambda y: np.c_[y, y + 1, y + 4]),  # with classes that no row has
        (TEN, lambda y: (y[:, None] + np.arange(10)) % 10),
        (TEN, lambda y: np.c_[y, 0 * y - 1, 0 * y - 1]),
        (TEN, lambda y: np.c_[y, y + 1].astype(float)),
        (TWO, lambda y: np.c_[y, 1 - y]),
        (TWO, lambda y: np.eye(2, dtype=int)[y]),
        (TWO, lambda y: y * 9.5 - 4),
        (TWO, lambda y: np.where(ROWS == 30, np.nan, y * 0.8 + 0.1)),
        (TEN, lambda y: np.where(ROWS == 30, np.nan, y)),
        (TEN, lambda y: np.where(ROWS == 30, -1, y)),
        (TEN, lambda y: np.where(ROWS[:, None] == 31, np.nan, np.eye(10)[y])),
    ],
)
def test_only_the_wrong_rows_are_mistakes(labels, spelled):
    said = labels.copy()
    said[[0, 1]] = labels[[1, 0]]
    assert mistakes(labels, spelled(said)) == [0, 1]


def test_names_and_rows_with_no_label_or_no_answer():
    said = np.where(ROWS == 3, "", NAMES[np.where(ROWS < 2, 9, TEN)])
    assert mistakes(np.where(ROWS == 0, -1, TEN), said, list(NAMES)) == [1]


def test_scores_that_fit_no_classes_are_refused():
    with pytest.raises(ValueError, match="3 scores a row do not fit 10 classes"):
        mistakes(TEN, np.full((52, 3), 0.3))
