"""Our `DataLoader` makes a batch whole just where nothing else would touch its samples."""

import copy
import functools

import pytest

from mnist_store import Dataset

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torch.utils import data  # noqa: E402
from torch.utils.data._utils.collate import default_collate_fn_map  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from mnist_store._torch import segments  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import COLOUR, GREY, assert_alike, in_memory  # noqa: E402

pytestmark = vision.with_workers
OURS, THEIRS = (ours.datasets, ours.DataLoader), (torchvision.datasets, data.DataLoader)
STEPS = v1.Compose([v1.RandomCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])


@pytest.fixture
def forbid(monkeypatch):
    """After `forbid("samples")`, only whole batches can be made, in forked workers too."""

    def fail(*arguments):
        raise AssertionError("this path was not to be taken")

    def forbidden(path):
        if path == "samples":
            monkeypatch.setattr(segments.Segment, "run", fail)
            monkeypatch.setattr(segments.Segment, "samples", fail)
            monkeypatch.setattr(v1.functional, "to_tensor", fail)
        else:
            monkeypatch.setattr("mnist_store._torch.whole_batches.Selection.collated", fail)

    return forbidden


HOLDERS = {
    "plain": lambda dataset: dataset,
    "subset": lambda dataset: data.Subset(dataset, [7, 1, 1, 4, 9, 0]),
    "subset by a tensor": lambda dataset: data.Subset(dataset, torch.arange(11, 2, -1)),
    "split twice": lambda own: data.random_split(data.random_split(own, [9, 3])[0], [7, 2])[0],
    "joined": lambda dataset: dataset + data.Subset(dataset, [3, 2]),
    "joined, then split": lambda dataset: data.random_split(dataset + dataset, [0.8, 0.2])[0],
    "joined twice": lambda dataset: dataset + dataset + dataset,
}


@vision.needs_kernel
@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(("images", "workers"), [(GREY, 0), (COLOUR, 0), (GREY, 2)])
def test_no_sample_is_made_where_the_batch_may_be_whole(forbid, holder, images, workers):
    def script(modules):
        dataset = holder(in_memory(modules[0], images, STEPS))
        return list(modules[1](dataset, 5, shuffle=True, num_workers=workers))

    expected = vision.seeded(script, THEIRS)
    script(OURS)  # the first use of a step compares single images
    forbid("samples")
    vision.assert_identical(vision.seeded(script, OURS), expected)


@vision.needs_kernel
def test_a_torch_dataset_gives_whole_batches_too(forbid):
    expected = vision.seeded(list, data.DataLoader(in_memory(THEIRS[0], GREY, STEPS), 5))
    dataset = ours.TorchDataset(Dataset.from_arrays(GREY, range(12)), STEPS, pil=True)
    dataset[0]
    forbid("samples")
    vision.assert_identical(vision.seeded(list, ours.DataLoader(dataset, 5)), expected)


class Inverted(data.Subset):
    def __getitem__(self, index):
        return v2.RandomInvert(1)(super().__getitem__(index))

    def __getitems__(self, indices):
        return [v2.RandomInvert(1)(sample) for sample in super().__getitems__(indices)]


class Shifted(data.ConcatDataset):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image, label + 100


def changed(dataset, **attributes):
    vars(dataset).update(attributes)
    return dataset


def with_wrapped_getitem(dataset):
    class Subclass(type(dataset)):
        @functools.wraps(type(dataset).__getitem__)
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, label + 100

    dataset.__class__ = Subclass
    return dataset


def inverting_collate(samples):
    return data.default_collate([v2.RandomInvert(1)(sample) for sample in samples])


TOUCHED = {
    "a wrapper": (vision.Forwarding, {}),
    "a wrapper in a subset": (lambda own: data.Subset(vision.Forwarding(own), range(9)), {}),
    "a wrapper among ours": (lambda own: data.ConcatDataset([own, vision.Forwarding(own)]), {}),
    "a subclass": (with_wrapped_getitem, {}),
    "a subclass of Subset": (lambda own: Inverted(own, range(9)), {}),
    "a subclass of ConcatDataset": (lambda own: Shifted([own, own]), {}),
    "a user's step": (lambda own: changed(own, transform=v1.Compose([STEPS, torch.neg])), {}),
    "a target_transform": (lambda own: changed(own, target_transform=lambda _: torch.rand(1)), {}),
    "a collate_fn": (lambda own: own, {"collate_fn": inverting_collate}),
    "a collate_fn that keeps the list": (lambda own: own, {"collate_fn": copy.deepcopy}),
    "no batches": (lambda own: own, {"batch_size": None}),
}


@pytest.mark.parametrize("loader", [ours.DataLoader, data.DataLoader])
@pytest.mark.parametrize(("holder", "options"), TOUCHED.values(), ids=TOUCHED)
def test_whatever_touches_samples_gets_them(forbid, loader, holder, options):
    def script(modules):
        dataset = holder(in_memory(modules[0], GREY, STEPS))
        return list(modules[1](dataset, **{"batch_size": 5, "shuffle": True} | options))

    forbid("batches")
    assert_alike(script, (ours.datasets, loader), THEIRS)


@pytest.mark.parametrize("loader", [ours.DataLoader, data.DataLoader])
@pytest.mark.parametrize(
    ("kind", "handler"),
    [
        (torch.Tensor, lambda batch, collate_fn_map: torch.stack(batch).half()),
        (int, lambda batch, collate_fn_map: torch.tensor(batch, dtype=torch.int32)),
    ],
)
def test_an_entry_in_the_collate_map_is_called(monkeypatch, loader, kind, handler):
    def script(modules):
        batches = iter(modules[1](in_memory(modules[0], GREY, STEPS), 5))
        first = next(batches)
        with monkeypatch.context() as patch:
            patch.setitem(default_collate_fn_map, kind, handler)
            return first, next(batches)

    assert_alike(script, (ours.datasets, loader), THEIRS)


@pytest.mark.parametrize("name", ["transform", "target_transform"])
def test_a_function_that_is_assigned_in_the_middle_of_an_epoch_is_called(name):
    def script(modules):
        dataset = in_memory(modules[0], GREY, STEPS)
        batches = iter(modules[1](dataset, 5))
        first = next(batches)
        setattr(dataset, name, lambda value: torch.rand(1))
        return [first, *batches]

    assert_alike(script, OURS, THEIRS)


@pytest.mark.parametrize("rows", [[11, 0], [-1, 0], torch.tensor([11, 0])])
def test_a_batch_sampler_may_give_rows_in_any_form(rows):
    def script(modules):
        return list(modules[1](in_memory(modules[0], GREY, STEPS), batch_sampler=[rows]))

    assert_alike(script, OURS, THEIRS)
    with pytest.raises(IndexError, match="12"):
        list(ours.DataLoader(in_memory(OURS[0], GREY, STEPS), batch_sampler=[[0, 12]]))


def test_the_loader_and_its_workers_show_the_users_own_objects():
    def relabel(worker):
        data.get_worker_info().dataset.targets.fill_(worker + 50)

    dataset = in_memory(ours.datasets, GREY, STEPS)
    loader = ours.DataLoader(dataset, 6, num_workers=2, worker_init_fn=relabel)
    assert [labels.tolist() for _, labels in loader] == [[50] * 6, [51] * 6]
    assert loader.dataset is dataset
    assert (loader.collate_fn, loader.worker_init_fn) == (data.default_collate, relabel)


@pytest.mark.parametrize("loader", [ours.DataLoader, data.DataLoader])
def test_a_batch_owns_its_memory(loader):
    images, labels = next(iter(loader(in_memory(ours.datasets, GREY, STEPS), 5)))
    assert (len(images.resize_(64, 784)), len(labels.resize_(64))) == (64, 64)
