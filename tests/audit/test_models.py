"""Embeddings by the smallest real model, which must be in Hugging Face's cache."""

import pickle
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mnist_store import Dataset, FormatError, audit
from mnist_store._audit import models
from tests.support.files import sample

MODEL = "timm/test_resnet.r160_in1k"
X, Y = (own[:100] for own in sample())
DIGITS = Dataset.from_arrays(X, Y)


@pytest.fixture
def hub():
    if models.find_spec("timm") is None:
        pytest.skip("needs the extra models")
    return pytest.importorskip("huggingface_hub")


@pytest.fixture
def model_folder(hub):
    weights = hub.try_to_load_from_cache(MODEL, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"run: hf download {MODEL} config.json model.safetensors")
    return Path(weights).parent


@pytest.fixture
def computed(model_folder, monkeypatch):
    """The size of each batch that went through the model."""
    sizes, call = [], models.Network.__call__

    def counting(network, pictures):
        sizes.append(len(pictures))
        return call(network, pictures)

    monkeypatch.setattr(models.Network, "__call__", counting)
    return sizes


# One test for all that loads the model, so that only one of pytest's workers imports timm.
def test_embeddings(model_folder, computed, cache, tmp_path):
    check_values(model_folder)
    check_the_cache(model_folder, computed, cache)
    check_the_audit(computed)
    shutil.copytree(model_folder, tmp_path / "cut")
    (tmp_path / "cut/model.safetensors").write_bytes(b"cut off")
    with pytest.raises(FormatError, match="cannot be loaded as a vision model"):
        DIGITS.embed(tmp_path / "cut")


def check_values(model_folder):
    import timm
    import torch
    from PIL import Image

    model = timm.create_model(f"local-dir:{model_folder}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(
        **timm.data.resolve_data_config({"crop_pct": 1}, model=model)
    )
    batch = torch.stack([prepare(Image.fromarray(image).convert("RGB")) for image in X[:8]])
    expected = model(batch).detach().numpy()
    state = torch.get_rng_state()
    found = DIGITS.select(range(8)).normalize(0.1, 0.3).embed(MODEL, size=160)
    assert torch.equal(state, torch.get_rng_state())
    assert (found.shape, found.dtype) == (expected.shape, np.float32)
    distances = np.linalg.norm(np.asarray(found)[:, np.newaxis] - expected, axis=2)
    assert distances.argmin(1).tolist() == list(range(8))
    assert distances.diagonal().mean() < 0.3 * distances.mean()
    assert DIGITS.select(slice(0)).embed(MODEL).shape == (0, expected.shape[1])


def check_the_cache(model_folder, computed, cache):
    computed.clear()
    half = np.asarray(DIGITS.select(slice(0, None, 2)).embed(MODEL))
    whole = DIGITS.embed(model_folder)
    assert sum(computed) == 100
    assert np.array_equal(whole[::2], half)
    copy = pickle.loads(pickle.dumps(DIGITS.with_fields(embedding=whole)))
    assert np.array_equal(copy.fields["embedding"], whole)
    for path in cache.rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE vectors SET vector = zeroblob(length(vector)) WHERE rowid = 1")
    assert np.asarray(DIGITS.embed(MODEL)).any(axis=1).all()
    assert sum(computed) == 101


def check_the_audit(computed):
    computed.clear()
    labels = (Y == 0).astype(int)
    test = Dataset.from_arrays(X[1:2] // 8 * 8, [1])
    found = audit({"train": DIGITS.with_labels(labels), "test": test}, model=MODEL)
    assert computed == [1]
    assert found.near_leaks == [[("train", 1), ("test", 0)]]
    assert found.similar[0][:2] == (("train", 1), ("test", 0))
    assert found.agreement > 0.9 and "model of the embeddings" in found._repr_html_()


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[models\]\""):
        audit(DIGITS, model=MODEL)


def test_without_a_network_the_error_says_where_to_put_the_files(hub, monkeypatch):
    def unreachable(*_, **__):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(hub, "hf_hub_download", unreachable)
    with pytest.raises(OSError, match=r"not known.*model\.safetensors.* into a folder"):
        DIGITS.embed("nobody/nothing")


def test_what_is_no_model_or_no_picture_is_refused(hub, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle, which could run code")
    with pytest.raises(FileNotFoundError, match=r"has no model\.safetensors"):
        DIGITS.embed(tmp_path)
    with pytest.raises(FileNotFoundError, match="neither a folder nor a name"):
        DIGITS.embed("resnet18")
    with pytest.raises(ValueError, match="needs pictures"):
        Dataset.from_arrays(np.zeros((3, 5))).embed(MODEL)
