"""Plans are shared by steps with equal settings, and never pile up."""

import gc

import pytest

torchvision = pytest.importorskip("torchvision")

from PIL import Image  # noqa: E402
from torchvision import transforms as v1  # noqa: E402

from mnist_store._torch.plans import Plan  # noqa: E402
from mnist_store._torch.segments import Segment  # noqa: E402
from mnist_store._torch.steps.nodes import Node  # noqa: E402
from mnist_store.torch.transforms import Compose  # noqa: E402
from tests.support.vision import assert_identical, needs_kernel, picture  # noqa: E402

pytestmark = needs_kernel


def living(*kinds):
    gc.collect()
    return sum(type(value) in kinds for value in gc.get_objects())


def test_a_compose_for_each_sample_is_planned_once():
    transforms = [Compose([v1.Pad(pad), v1.ToTensor()]) for pad in (3, 3, 4)]
    assert [transform(picture()).shape[1] for transform in transforms] == [26, 26, 28]
    first, second, third = (transform._runner.plan for transform in transforms)
    assert first is second is not third


def test_ever_new_settings_take_no_more_memory():
    def count_after(angles):
        for angle in angles:
            step = v1.RandomRotation((angle / 7, angle / 7))
            assert_identical(Compose([step])(picture()), step(picture()))
        return living(Plan, Segment, Node)

    assert 0 < count_after(range(700)) == count_after(range(700, 1400))


def test_ever_new_sizes_take_no_more_memory(monkeypatch):
    monkeypatch.setattr("mnist_store._torch.plans._MOST_NODES", 100)
    step = v1.Pad(1, fill=7)
    transform = Compose([step])

    def count_after(widths):
        for image in (Image.new("L", (width, 3), 99) for width in widths):
            assert_identical(transform(image), step(image))
        return living(Plan, Segment, Node)

    assert 0 < count_after(range(1, 200)) == count_after(range(200, 400))
