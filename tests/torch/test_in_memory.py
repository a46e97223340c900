"""A drop-in's items follow its attributes, and the user's code runs as under torchvision."""

import copy

import numpy as np
import pytest

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision import transforms as v1  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import COLOUR, GREY, assert_alike, in_memory, seeded  # noqa: E402

THEIRS = torchvision.datasets, data.DataLoader


@pytest.fixture(params=[ours.DataLoader, data.DataLoader], ids=["our loader", "PyTorch's"])
def own(request):
    return ours.datasets, request.param


def steps():
    return v1.Compose([v1.RandomCrop(16), v1.ToTensor()])


CHANGES = {
    "pixels in place": lambda own: own.data.__setitem__(slice(3, 9), 255),
    "labels in place": lambda own: own.targets.__setitem__(3, 77),
    "fewer rows": lambda own: vars(own).update(data=own.data[4:], targets=own.targets[4:]),
    "every other row": lambda own: vars(own).update(data=own.data[::2], targets=own.targets[::2]),
    "another size": lambda own: setattr(own, "data", own.data[:, 2:, 3:]),
    "swapped axes": lambda own: setattr(own, "data", own.data.swapaxes(1, 2)),
    "labels as a list": lambda own: setattr(own, "targets", list(range(50, 62))),
    "labels as an array": lambda own: setattr(own, "targets", np.arange(50, 62, dtype="i4")),
    "labels as floats": lambda own: setattr(own, "targets", torch.arange(12) * 1.5),
    "another transform": lambda own: setattr(own, "transform", v1.PILToTensor()),
    "an added step": lambda own: own.transform.transforms.append(v1.Pad(1)),
    "a step's setting": lambda own: setattr(own.transform.transforms[0], "size", (5, 6)),
    "a target_transform": lambda own: setattr(own, "target_transform", lambda label: -label),
}
TENSOR_CHANGES = {
    "transposed in place": lambda own: own.data.transpose_(1, 2),
    "other memory": lambda own: own.data.set_(255 - own.data),
    "labels in other memory": lambda own: own.targets.set_(own.targets + 9),
}


@pytest.mark.parametrize(
    ("images", "change"),
    [
        *(pytest.param(GREY, own, id=name) for name, own in (CHANGES | TENSOR_CHANGES).items()),
        *(pytest.param(COLOUR, own, id=f"colour, {name}") for name, own in CHANGES.items()),
    ],
)
def test_a_change_between_epochs_is_obeyed(own, images, change):
    def script(modules):
        dataset = in_memory(modules[0], images, steps())
        loader = modules[1](dataset, 5, shuffle=True)
        before = seeded(list, loader)[0]
        change(dataset)
        after = seeded(list, loader)[0]
        with pytest.raises((AssertionError, ValueError)):
            vision.assert_identical(before, after)
        return before, after, dataset[3], dataset[-1]

    assert_alike(script, own, THEIRS)


@vision.needs_kernel  # torchvision's own grey picture is a view
@pytest.mark.parametrize("transform", [None, v1.ToTensor()])
def test_an_item_is_not_a_view_of_the_data(transform):
    dataset = in_memory(ours.datasets, GREY, transform)
    image, _ = dataset[0]
    before = np.asarray(image).copy()
    dataset.data.zero_()
    assert np.array_equal(image, before)


def subclassed(dataset, getitem):
    dataset.__class__ = type("Subclass", (type(dataset),), {"__getitem__": getitem})
    return dataset


def test_a_subclass_that_draws_is_called_once_a_row(own):
    def script(modules):
        def getitem(self, index):
            seen.append(index)
            turn = int(torch.randint(4, ()))
            return modules[0].MNIST.__getitem__(self, index)[0].rot90(turn, (1, 2)), turn

        seen = []
        batches = list(modules[1](subclassed(in_memory(modules[0], GREY, steps()), getitem), 5))
        assert seen == list(range(12))
        return batches

    assert_alike(script, own, THEIRS)


def turning(self, image, index):
    self.extra[0].degrees = [180.0 * (index % 2)] * 2
    return self.extra(image)


@pytest.mark.parametrize(
    "use",
    [
        turning,
        lambda self, image, index: copy.deepcopy(self.extra)(image),
        lambda self, image, index: self.extra[1](image),
        lambda self, image, index: image * len(self.extra) * isinstance(self.transform, v1.Compose),
        lambda self, image, index: [step(image) for step in self.extra],
    ],
)
def test_a_subclass_may_do_anything_with_its_transforms(own, use):
    def getitem(self, index):
        return use(self, self.transform(Image.fromarray(self.data[index].numpy())), index)

    def script(modules):
        dataset = subclassed(in_memory(modules[0], GREY, steps()), getitem)
        dataset.extra = torch.nn.Sequential(v1.RandomRotation(0), v1.Pad(2))
        return list(modules[1](dataset, 5))

    assert_alike(script, own, THEIRS)


def test_one_sample_is_finished_before_the_next_is_begun(own):
    state = {}

    def turn(image):
        state["quarters"] = int(torch.randint(4, ()))
        return image.rot90(state["quarters"], (1, 2))

    transform = v1.Compose([v1.PILToTensor(), turn, v1.Pad(1), lambda x: x + state["quarters"]])

    def script(modules):
        dataset = in_memory(modules[0], GREY[:, :, :20], transform)
        dataset.target_transform = lambda label: state["quarters"]
        return list(modules[1](dataset, 12))

    assert_alike(script, own, THEIRS)


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_users_two_views_differ_unless_the_user_pairs_them(own, is_paired):
    view = ours.transforms.Compose(steps().transforms)

    def twice(image):
        state, first = torch.get_rng_state(), view(image)
        if is_paired:
            torch.set_rng_state(state)
        return first, view(image)

    (first, second), _ = next(iter(own[1](in_memory(own[0], GREY, twice), 12)))
    assert torch.equal(first, second) == is_paired


@vision.needs_kernel
def test_steps_run_in_c_behind_a_wrapper(monkeypatch):
    def script(datasets):
        dataset = in_memory(datasets, GREY, steps())
        return list(data.DataLoader(data.StackDataset(dataset + dataset, range(24)), 5))

    expected = seeded(script, torchvision.datasets)
    script(ours.datasets)  # the first use of a step calls torchvision's
    monkeypatch.setattr(v1.functional, "crop", None)
    monkeypatch.setattr(v1.functional, "to_tensor", None)
    vision.assert_identical(seeded(script, ours.datasets), expected)
