"""What the terminal, its JSON and a notebook say of the findings."""

import json

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import Dataset, audit
from tests.support.processes import command


def test_findings_in_a_folder_of_pictures_name_their_files(tmp_path, train):
    for number in range(6):
        (folder := tmp_path / ("cat", "dog")[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(train[0][number % 5]).save(folder / f"shot&{number}.png")
    text = command("audit", tmp_path, exit_code=1).stdout
    assert "train 0 (cat/shot&0.png) and train 5 (dog/shot&5.png)" in text
    report = json.loads(command("audit", tmp_path, "--json", exit_code=1).stdout)
    assert report["files"] == {"train": {"0": "cat/shot&0.png", "5": "dog/shot&5.png"}}
    html = audit(tmp_path)._repr_html_()
    assert "dog/shot&amp;5.png" in html and html.count("<img") == 4


def test_a_weak_judge_doubts_few_labels_and_says_that_it_is_weak(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(1000) % 10
    images, noise = rng.integers(0, 256, (1000, 8, 8), np.uint8), rng.normal(size=(1000, 32))
    fields = {
        "weak": np.eye(10, 32)[labels] * 1.6 + noise,
        "good": np.eye(10, 32)[labels] * 6 + noise,
    }
    dataset = Dataset.from_arrays(images, labels, fields=fields)
    found = audit(dataset, features="weak")
    assert 0.25 < found.agreement < 0.55 and len(found.doubtful) < 10
    good = audit(dataset, features="good")
    assert "weak judge" in str(found) and "weak judge" not in str(good) + good._repr_html_()
    mnist_store.convert(dataset, tmp_path / "a")
    text = command("audit", tmp_path / "a", "--features", "weak").stdout
    assert f"agrees with {found.agreement:.1%}" in text
    assert "weak judge" in text and "--model, or --deep alone" in text


def test_bad_features_are_refused_before_any_work(dataset):
    dataset = dataset.with_fields(embedding=np.ones((len(dataset), 2)), text=["a"] * len(dataset))
    with pytest.raises(ValueError, match=r"no field 'embeding'.*nearest is 'embedding'"):
        audit(dataset, features="embeding")
    with pytest.raises(ValueError, match="must hold numbers"):
        audit(dataset, features="text")
    with pytest.raises(ValueError, match="only one of them"):
        audit(dataset, features="embedding", model="a/b")
    errors = command("audit", "catalog:sample", "--features", "e", exit_code=1).stderr
    assert errors.startswith("Error: train has no field 'e'")
