"""No join changes a value."""

from itertools import product

import numpy as np
import pytest

from mnist_store import Dataset, concat

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def labelled(labels, classes=None):
    return Dataset.from_arrays(np.zeros((len(labels), 2, 2), "u1"), labels, classes=classes)


def extremes(code):
    if code == "?":
        return np.array([False, True])
    limits = np.finfo(code) if code.startswith("f") else np.iinfo(code)
    return np.array([limits.min, limits.max], code)


def meanings(dataset):
    return [dataset.classes[label] for label in dataset.labels.tolist()]


@pytest.mark.parametrize(("first", "second"), list(product(TYPES, TYPES)))
def test_every_pair_of_types_keeps_its_extremes_or_is_refused(first, second):
    columns = [extremes(first), extremes(second)]
    parts = [labelled([0, 0]).with_fields(value=column) for column in columns]
    kinds = {first, second}
    has_floats, has_signs = (any(code[0] == kind for code in kinds) for kind in "fi")
    if ("u8" in kinds and (has_floats or has_signs)) or ("i8" in kinds and has_floats):
        with pytest.raises(ValueError, match=r"cannot join 'value': no (integer )?type holds"):
            concat(parts)
    else:
        assert concat(parts).fields["value"].tolist() == columns[0].tolist() + columns[1].tolist()


@pytest.mark.parametrize(
    ("unsigned", "signed"), [([2**63 - 1], [-(2**63)]), ([2**64 - 1], [2**53 + 1])]
)
def test_the_widest_integers_join_when_one_type_holds_their_values(unsigned, signed):
    joined = concat([labelled(np.uint64(unsigned)), labelled(np.int64(signed))])
    assert joined.labels.tolist() == unsigned + signed
    assert concat([joined.select([1, 0]), joined]).labels.tolist()[:2] == signed + unsigned


def test_streamed_labels_are_not_rounded_either():
    image = np.zeros((2, 2), "u1")
    pairs = [(image, np.uint64(2**63 - 1)), (image, -1)]
    assert Dataset.from_iterable(pairs).labels.tolist() == [2**63 - 1, -1]


def test_text_digits_beside_plain_numbers_are_those_numbers():
    numbers, texts = labelled([0, 1, 7]), labelled(["7", "3"])
    assert concat([numbers, texts]).labels.tolist() == [0, 1, 7, 7, 3]
    assert concat([texts, numbers]).labels.tolist() == [7, 3, 0, 1, 7]


def test_words_beside_plain_numbers_are_refused():
    with pytest.raises(ValueError, match="text labels 'cat' and labels that are only numbers"):
        concat([labelled([0, 1]), labelled(["cat"])])


def test_texts_keep_their_meaning_beside_texts_and_names():
    parts = [labelled(["dog"]), labelled([0, 1], ["emu", "cat"]), labelled(["cat", "ant"])]
    assert meanings(concat(parts)) == ["dog", "emu", "cat", "cat", "ant"]
    assert meanings(concat(parts[::2])) == ["dog", "cat", "ant"]


def test_plain_numbers_take_the_names_unless_a_name_spells_one_of_them():
    assert meanings(concat([labelled([0], ["cat", "dog"]), labelled([1])])) == ["cat", "dog"]
    with pytest.raises(ValueError, match="plain label 1 could mean"):
        concat([labelled([0], ["1", "7"]), labelled([1])])
