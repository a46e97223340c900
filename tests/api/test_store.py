import base64
import hashlib
import io
import re

import numpy as np
import pytest
from PIL import Image

import mnist_store
from tests.support.files import assert_same, digits, idx_bytes, put_classic


def test_it_is_a_read_only_mapping(folder):
    store = mnist_store.open(folder)
    assert list(store) == ["train", "test"]
    assert "validation" not in store
    with pytest.raises(KeyError, match="only 'train', 'test'"):
        store["validation"]
    with pytest.raises(TypeError):
        store["other"] = store["test"]


def test_closing_leaves_what_was_handed_out_valid(folder, train):
    with mnist_store.open(folder) as store:
        image = store["train"][5][0]
    assert_same(image, train[0][5])
    with pytest.raises(ValueError, match="closed"):
        store["train"]


def test_a_notebook_shows_the_first_images_and_reads_no_others(folder, train):
    counts = []
    store = mnist_store.open(folder)
    watched = store["train"].map(lambda batch: counts.append(len(batch)) or batch)
    watched[0]
    counts.clear()
    page = watched._repr_html_()
    pictures = [io.BytesIO(base64.b64decode(text)) for text in re.findall('base64,(.*?)"', page)]
    assert_same([np.asarray(Image.open(picture)) for picture in pictures], train[0][:10])
    assert counts == [10]
    assert "300 images, 28x28 uint8" in page
    assert store._repr_html_().count("<img") == 20


def test_class_names_are_given_only_if_all_labels_are_of_one_official_dataset(
    tmp_path, monkeypatch
):
    def official(labels):
        return hashlib.sha256(idx_bytes(labels)).hexdigest()

    train, held_out = (digits(10_000, (2, 2), seed) for seed in (0, 1))
    put_classic(tmp_path, train, held_out)
    known = {official(train[1]): "Fashion-MNIST train labels"}
    monkeypatch.setattr("mnist_store._catalog.catalog.official_files", lambda: known)
    assert mnist_store.open(tmp_path)["test"].classes is None
    known[official(held_out[1])] = "KMNIST test labels"
    assert mnist_store.open(tmp_path)["test"].classes is None
    known[official(held_out[1])] = "Fashion-MNIST test labels"
    assert mnist_store.open(tmp_path)["test"].classes[9] == "Ankle boot"
