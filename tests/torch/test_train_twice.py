"""`scripts/train_twice.py` learns, and gets torchvision's very loss."""

import math
import re
import runpy
import sys

import numpy as np
import pytest

import mnist_store
from tests.support.files import REPOSITORY

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")


@pytest.fixture
def losses(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["train_twice.py", *map(str, arguments)])
        with torch.random.fork_rng([]):
            runpy.run_path(str(REPOSITORY / "scripts/train_twice.py"))
        found = re.findall(r"^(\S+): +[\d.]+ s, .* loss (\S+)$", capsys.readouterr().out, re.M)
        return {name: float(loss) for name, loss in found}

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def test_both_learn_the_sample_to_the_same_loss(losses):
    found = losses()
    assert found["mnist-store"] == found["torchvision"] < 0.9 * math.log(10)


def test_it_trains_on_the_folder_that_is_named(losses, tmp_path):
    # One class is learned at once, which the sample's ten are not.
    blank = mnist_store.Dataset.from_arrays(np.zeros((512, 28, 28), "u1"), np.full(512, 3))
    mnist_store.convert({"train": blank}, tmp_path / "blank", to="idx")
    found = losses(tmp_path / "blank")
    assert found["mnist-store"] == found["torchvision"] < 0.1


def test_it_fails_if_the_batches_differ(losses, monkeypatch):
    from mnist_store.torch import transforms

    compose = transforms.Compose
    monkeypatch.setattr(transforms, "Compose", lambda steps: compose(steps[1:]))
    with pytest.raises(SystemExit, match="losses differ"):
        losses("--epochs=1")
