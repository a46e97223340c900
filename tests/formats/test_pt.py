"""What `torch.save` writes."""

import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, FormatError
from tests.support.files import assert_holds, assert_same, digits, put
from tests.support.layouts import X, Y

torch = pytest.importorskip("torch")
IMAGES, LABELS = torch.tensor(X), torch.tensor(Y)


@pytest.fixture(params=[True, False], ids=["zip", "old"])
def opened(request, tmp_path):
    def opened(content):
        torch.save(content, tmp_path / "data.pt", _use_new_zipfile_serialization=request.param)
        return mnist_store.open(tmp_path / "data.pt")["train"]

    return opened


@pytest.mark.parametrize("are_views", [True, False])
def test_a_list_of_examples(opened, are_views):
    images, labels = digits(1500, (28, 28))
    pairs = list(torch.utils.data.TensorDataset(torch.tensor(images), torch.tensor(labels)))
    pairs = pairs if are_views else [(image.clone(), label.clone()) for image, label in pairs]
    assert_holds(opened(pairs), images, labels)


def test_a_list_of_many_large_examples(opened):
    images, labels = digits(120, (150, 150, 3))
    pairs = [(torch.tensor(image), int(n)) for image, n in zip(images, labels, strict=True)]
    dataset = opened(pairs)
    assert_same(dataset.images, images)
    assert dataset.labels.tolist() == labels.tolist()


@pytest.mark.parametrize("rows", [60, 1500])
@pytest.mark.parametrize("name", ["bfloat16", "uint16", "uint32", "uint64"])
def test_newer_types(opened, name, rows):
    images, labels = digits(rows, (28, 28))
    tensor = (torch.tensor(images).int() * 257).to(getattr(torch, name))
    values = (tensor.float() if name == "bfloat16" else tensor).numpy()
    assert_holds(opened((tensor, torch.tensor(labels))), values, labels)
    assert_same(opened((tensor[3:].mT, torch.tensor(labels[3:]))).images, values[3:].swapaxes(1, 2))


def test_parameters_and_tensors_with_attributes(opened):
    images, labels = torch.nn.Parameter(IMAGES.float()), LABELS.clone()
    assert_holds(opened((images, labels)), X.astype(np.float32), Y)
    images.note = labels.note = "mine"
    assert_holds(opened((images, labels)), X.astype(np.float32), Y)


def test_what_describes_tensors_is_no_data(opened):
    notes = {"shape": IMAGES.shape, "dtype": IMAGES.dtype, "device": IMAGES.device}
    dataset = opened({"images": IMAGES, "labels": LABELS, "top": IMAGES.max(), **notes})
    assert_holds(dataset, X, Y)
    assert not dataset.fields


def test_a_lazily_negated_tensor_is_not_read_with_the_wrong_sign(opened):
    with pytest.raises(FormatError, match="negated"):
        opened((torch._neg_view(IMAGES.float()), LABELS))


def test_checksums_are_checked_unless_there_are_none(tmp_path):
    torch.save((IMAGES, LABELS), tmp_path / "a.pt")
    damaged = (tmp_path / "a.pt").read_bytes().replace(X[30].tobytes(), X[31].tobytes())
    with pytest.raises(CorruptDataError):
        mnist_store.open(put(tmp_path / "damaged/a.pt", damaged))
    torch.serialization.set_crc32_options(False)
    try:
        torch.save((IMAGES, LABELS), tmp_path / "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_holds(mnist_store.open(tmp_path / "a.pt")["train"], X, Y)
    assert mnist_store.verify(tmp_path / "a.pt").ok


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_key_named_weight_makes_no_model(tmp_path, is_zip):
    contents = {
        "train.pt": {"images": IMAGES, "labels": LABELS, "weight": torch.ones(len(Y))},
        "test.pt": torch.nn.Linear(784, 10).state_dict(),
    }
    for name, content in contents.items():
        torch.save(content, tmp_path / name, _use_new_zipfile_serialization=is_zip)
    store = mnist_store.open(tmp_path)
    assert list(store) == ["train"]
    assert_holds(store["train"], X, Y)
    assert list(store["train"].fields) == ["weight"]
