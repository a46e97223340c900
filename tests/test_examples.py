import os
import subprocess
import sys

import pytest

from tests.support.files import REPOSITORY


def output_of(script, *arguments):
    command = [sys.executable, "-W", "error", REPOSITORY / "scripts" / script, *arguments]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # other tests use the other cores
    return subprocess.check_output(list(map(str, command)), text=True, env=one_thread)


def accuracy(output):
    return float(output.split()[-1].rstrip("%"))


def test_the_demo():
    said = output_of("demo.py")
    assert "1,000 images in 4 float32 batches" in said and said.endswith("browse catalog:sample\n")


def test_numpy_learns_the_sample():
    assert accuracy(output_of("train_numpy.py")) > 75


def test_torch_resumes_to_the_very_same_weights(tmp_path):
    torch = pytest.importorskip("torch")
    whole, parted = tmp_path / "whole.pt", tmp_path / "parted.pt"
    assert accuracy(output_of("train_torch.py", "--checkpoint", whole)) > 80
    output_of("train_torch.py", "--checkpoint", parted, "--checkpoint-every=5", "--stop-after=23")
    assert "resuming in epoch 1, at row 256" in output_of("train_torch.py", "--checkpoint", parted)
    torch.testing.assert_close(*(torch.load(p)["model"] for p in (whole, parted)), rtol=0, atol=0)


def test_numpy_reaches_91_percent_on_mnist(real_data):
    assert accuracy(output_of("train_numpy.py", real_data / "mnist")) >= 91


@pytest.mark.long
def test_torch_reaches_98_percent_on_mnist(real_data, tmp_path):
    pytest.importorskip("torch")
    options = ("--checkpoint", tmp_path / "model.pt")
    assert accuracy(output_of("train_torch.py", real_data / "mnist", *options)) >= 98
