"""What a script may do around its transforms, datasets and loaders works as with torchvision."""

import importlib
import pickle
import random
import threading
from abc import ABC

import numpy as np
import pytest

from mnist_store import _kernel

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision import transforms  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store  # noqa: E402
import mnist_store.torch as ours  # noqa: E402
from mnist_store._torch import first_use, plans  # noqa: E402

needs_c = pytest.mark.skipif(_kernel.native is None, reason="it is about the steps in C")
both_versions = pytest.mark.parametrize(
    ("theirs", "own"), [(transforms, ours.transforms), (v2, ours.transforms.v2)], ids=["v1", "v2"]
)


def pixels(height=20, width=24):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def picture(height=20, width=24):
    return Image.fromarray(pixels(height, width))


def seeded(function, *arguments):
    torch.manual_seed(0)
    return function(*arguments), torch.get_rng_state()


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.fixture
def unchecked(monkeypatch):
    """As in a process that has not used any step yet."""
    monkeypatch.setattr(first_use, "_verdicts", {})
    monkeypatch.setattr(first_use, "_warned_of", set())
    plans.plan_for.cache_clear()
    yield
    plans.plan_for.cache_clear()


def test_datasets_descend_from_each_other_as_torchvisions_do():
    names = "MNIST", "FashionMNIST", "EMNIST", "QMNIST", "CIFAR10", "CIFAR100", "ImageFolder"

    def descents(kinds, bases):
        return [issubclass(getattr(kinds, a), getattr(bases, b)) for a in names for b in names]

    expected = descents(torchvision.datasets, torchvision.datasets)
    assert descents(ours.datasets, ours.datasets) == expected
    assert descents(torchvision.datasets, ours.datasets) == expected


@both_versions
def test_a_librarys_compose_is_an_instance_of_ours_but_not_of_a_subclass(theirs, own):
    class Subclass(own.Compose, ABC):
        pass

    assert isinstance(theirs.Compose([abs]), own.Compose)
    assert not isinstance(theirs.CenterCrop(2), own.Compose)
    assert not isinstance(theirs.Compose([abs]), Subclass)
    assert not isinstance(own.Compose([abs]), Subclass)


def test_a_librarys_loader_is_an_instance_of_ours():
    assert isinstance(data.DataLoader([1]), ours.DataLoader)
    assert not isinstance([1], ours.DataLoader)


@pytest.mark.parametrize(
    "name",
    ["transforms.functional", "transforms.v2.functional", "datasets.samplers", "datasets.folder"],
)
def test_submodules_are_torchvisions_own_so_that_patches_reach_it(name):
    expected = importlib.import_module(f"torchvision.{name}")
    assert importlib.import_module(f"mnist_store.torch.{name}") is expected
    parent, _, last = f"mnist_store.torch.{name}".rpartition(".")
    assert vars(importlib.import_module(parent))[last] is expected


def test_the_inner_transforms_module_has_our_compose():
    from mnist_store.torch.transforms import transforms as inner

    assert inner.Compose is ours.transforms.Compose
    assert inner.RandomCrop is transforms.RandomCrop


def test_datasets_lists_torchvisions_names():
    assert ours.datasets.__all__ == torchvision.datasets.__all__


@pytest.mark.parametrize("loader", [data.DataLoader, ours.DataLoader])
@pytest.mark.parametrize("batch", [set, iter, dict.fromkeys])
def test_a_batch_sampler_may_yield_any_iterable(tmp_path, loader, batch):
    mnist_store.convert("catalog:sample", tmp_path / "MNIST/raw", to="idx")
    steps = transforms.Compose([transforms.RandomCrop(20), transforms.ToTensor()])

    def batches(kind, dataset):
        return seeded(list, kind(dataset, batch_sampler=[batch([1, 2, 3]), batch([5, 7])]))

    expected = batches(data.DataLoader, torchvision.datasets.MNIST(tmp_path, transform=steps))
    assert_equal(batches(loader, ours.MNIST(tmp_path, transform=steps)), expected)
    wrapped = ours.TorchDataset(mnist_store.fetch("sample")["train"], steps, pil=True)
    assert_equal(batches(loader, wrapped), expected)


@both_versions
def test_use_does_not_change_a_pickle(theirs, own):
    steps = own.Compose([theirs.CenterCrop(8)])
    before = pickle.dumps(steps)
    expected = steps(picture())
    assert pickle.dumps(steps) == before
    assert pickle.loads(before)(picture()) == expected


@both_versions
def test_tangents_pass_through(theirs, own):
    image = torch.ones(3, 8, 8)
    with forward_ad.dual_level(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTORCH_JIT", "0")  # or `make_dual` compiles a library of formulas
        made = own.Compose([theirs.Normalize([0], [0.5])])(forward_ad.make_dual(image, image))
        assert_equal(forward_ad.unpack_dual(made).tangent, 2 * image)


def test_a_learned_mean_gets_its_gradient():
    mean = torch.zeros(3)
    steps = ours.transforms.Compose([transforms.Normalize(mean, [0.5] * 3)])
    steps(torch.ones(3, 2, 2))
    mean.requires_grad_()
    steps(torch.ones(3, 2, 2)).sum().backward()
    assert mean.grad.tolist() == [-8, -8, -8]


def test_a_compiler_sees_torchvisions_steps(monkeypatch):
    steps = ours.transforms.Compose([transforms.CenterCrop(2)])
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    image = torch.ones(3, 4, 4)
    assert steps(image)._base is image  # C would have made a copy


def test_a_fill_of_numpys_is_read_as_torchvision_reads_it():
    step = transforms.Pad(2, fill=np.uint8(200))
    assert ours.transforms.Compose([step])(picture()) == step(picture())


@pytest.mark.parametrize(
    "layout", [lambda image: image, lambda image: image[:, ::2, 3:], lambda image: image[1:2]]
)
def test_bytes_may_have_any_strides(layout):
    image = layout(torch.tensor(pixels()).permute(2, 0, 1))
    steps = [v2.RandomCrop(8), v2.ToDtype(torch.float32, scale=True)]
    expected = seeded(v2.Compose(steps), image)
    assert_equal(seeded(ours.transforms.v2.Compose(steps), image), expected)
    assert image.untyped_storage().resizable()


@pytest.mark.parametrize("size", [(7, 50), (50, 7), (5, 5)])
def test_floats_are_resized_along_either_axis_first(size):
    image, step = transforms.ToTensor()(picture()), v2.RandomResizedCrop(size)
    found = seeded(ours.transforms.v2.Compose([step]), image)
    torch.testing.assert_close(found, seeded(step, image), rtol=0, atol=1e-5)


@needs_c
def test_pictures_of_hundreds_of_sizes_all_run_in_c(monkeypatch):
    steps = ours.transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
    pictures = [picture(height, width) for height in range(10, 30) for width in range(10, 30)]
    expected = [transforms.Compose(steps.transforms)(own) for own in pictures]
    steps(pictures[0])
    monkeypatch.delattr(Image.Image, "resize")
    assert_equal([steps(own) for own in pictures], expected)


@needs_c
def test_pillow_flips_a_large_picture():
    steps = ours.transforms.Compose([transforms.RandomHorizontalFlip(1)])
    assert np.array_equal(steps(picture(200, 200)), pixels(200, 200)[:, ::-1])
    assert "Pillow is quicker" in repr(steps)


@needs_c
def test_the_first_use_leaves_another_threads_draws_alone(unchecked, monkeypatch):
    steps = ours.transforms.Compose([transforms.RandomCrop(8), transforms.ToTensor()])
    found, crop = [], Image.Image.crop

    def draw():
        found.append((torch.rand(1).item(), random.random()))

    def crop_while_another_draws(*arguments):
        thread = threading.Thread(target=draw)
        thread.start()
        thread.join()
        return crop(*arguments)

    monkeypatch.setattr(Image.Image, "crop", crop_while_another_draws)
    torch.manual_seed(5)
    random.seed(5)
    done = threading.Event()
    bystander = threading.Thread(target=done.wait)
    bystander.start()
    try:
        assert "in Python" not in repr(steps)
    finally:
        done.set()
        bystander.join()
    draw()
    torch.manual_seed(5)
    random.seed(5)
    assert len(found) > 1
    assert found == [(torch.rand(1).item(), random.random()) for _ in found]


@needs_c
@pytest.mark.parametrize("draw", [lambda: torch.rand(1), lambda: torch.ones(1).exponential_()])
def test_the_first_use_notices_a_draw_that_changes_no_pixel(unchecked, monkeypatch, draw):
    flip = transforms.functional.hflip
    monkeypatch.setattr(transforms.functional, "hflip", lambda image: (draw(), flip(image))[1])
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    steps = [transforms.RandomHorizontalFlip(1), transforms.ToTensor()]
    with pytest.warns(mnist_store.DataWarning, match="RandomHorizontalFlip"):
        found = seeded(ours.transforms.Compose(steps), picture())
    assert_equal(found, seeded(transforms.Compose(steps), picture()))


def test_a_collate_handler_for_another_type_leaves_whole_batches_on(monkeypatch):
    """tensordict adds such handlers when it is imported."""
    from torch.utils.data._utils.collate import default_collate_fn_map

    from mnist_store.torch import DataLoader, TorchDataset

    monkeypatch.setitem(default_collate_fn_map, type("Other", (), {}), lambda *a, **k: None)
    dataset = TorchDataset(mnist_store.fetch("sample")["test"])
    expected = torch.stack([dataset[row][0] for row in range(8)])
    monkeypatch.setattr(torch, "stack", None)
    assert torch.equal(next(iter(DataLoader(dataset, 8)))[0], expected)
