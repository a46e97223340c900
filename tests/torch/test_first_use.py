"""Where the installed torchvision is not what the C was written for, torchvision does the work."""

import random
import warnings

import pytest

from mnist_store import DataWarning

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from mnist_store._torch import first_use, plans  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import assert_alike, generator_states, picture, seeded  # noqa: E402

pytestmark = [vision.needs_kernel, vision.with_workers]


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(first_use, "_verdicts", {})
    monkeypatch.setattr(first_use, "_warned_of", set())
    plans.plan_for.cache_clear()
    yield
    plans.plan_for.cache_clear()


def drawing_first(draw):
    """Changes a function so that it gives what it gave, after one more draw."""

    def change(function):
        def changed(*arguments, **options):
            draw()
            return function(*arguments, **options)

        return changed

    return change


def mirrored(function):
    return lambda *arguments, **options: v1.functional.vflip(function(*arguments, **options))


def one_pixel_brighter(function):
    def changed(*arguments):
        image = function(*arguments)
        red, green, blue = image.getpixel((3, 3))
        image.putpixel((3, 3), (red + 1, green, blue))
        return image

    return changed


BY_TORCH, BY_PYTHON = drawing_first(lambda: torch.rand(1)), drawing_first(random.random)
CHANGES = {
    "a method": (v1.RandomCrop(9), v1.RandomCrop, "forward", BY_TORCH),
    "a static method": (
        v1.RandomCrop(9),
        v1.RandomCrop,
        "get_params",
        lambda function: staticmethod(BY_TORCH(function)),
    ),
    "a method of v2": (v2.RandomCrop(9), v2.RandomCrop, "make_params", BY_TORCH),
    # These leave the classes alone, so only the comparison can see them.
    "a function's draws": (v1.RandomCrop(9), v1.functional, "crop", BY_TORCH),
    "Python's generator alone": (v1.RandomCrop(9), v1.functional, "crop", BY_PYTHON),
    "a function's pixels": (v1.RandomRotation(30), v1.functional, "rotate", mirrored),
    "one grey level": (v1.Resize(9), v1.functional, "resize", one_pixel_brighter),
    "a function of v2": (v2.RandomCrop(9), v2._geometry, "query_size", BY_TORCH),
}


@pytest.mark.parametrize(("step", "owner", "name", "change"), CHANGES.values(), ids=CHANGES)
def test_a_changed_step_is_left_to_torchvision_with_one_warning(
    monkeypatch, step, owner, name, change
):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # the test runner's draw nothing
    monkeypatch.setattr(owner, name, change(getattr(owner, name)))
    steps = [v1.RandomHorizontalFlip(), step, v1.ToTensor()]

    def script(module):
        transforms = [module.Compose(steps), module.Compose(steps[1:])]
        return [transform(picture(row)) for row in range(6) for transform in transforms]

    with pytest.warns(DataWarning, match=f"torchvision's {type(step).__name__} is not") as caught:
        assert_alike(script, ours.transforms, v1)
    assert len(caught) == 1
    lines = repr(ours.transforms.Compose(steps)).splitlines()[1:-1]
    assert [line.endswith("# in C") for line in lines] == [True, False, True]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_warns_once_and_gives_the_changed_batches(monkeypatch, workers):
    monkeypatch.setattr(v1.functional, "crop", BY_TORCH(v1.functional.crop))
    steps = v1.Compose([v1.RandomCrop(9), v1.ToTensor()])

    def script(modules):
        dataset = vision.in_memory(modules[0], vision.GREY, steps)
        return list(modules[1].DataLoader(dataset, 5, shuffle=True, num_workers=workers))

    with pytest.warns(DataWarning) as caught:
        assert_alike(script, (ours.datasets, ours), (torchvision.datasets, torch.utils.data))
    assert [own.category for own in caught].count(DataWarning) == 1


def test_a_class_that_is_changed_after_its_first_use_is_seen(monkeypatch):
    transform = ours.transforms.Compose([v1.RandomCrop(9)])
    transform(picture())
    monkeypatch.setattr(v1.RandomCrop, "get_params", staticmethod(lambda *_: (1, 2, 3, 4)))
    with pytest.warns(DataWarning, match="RandomCrop"):
        assert transform(picture()) == picture().crop((2, 1, 6, 4))


@pytest.mark.parametrize("fails", [False, True])
def test_the_check_leaves_the_generators_alone(monkeypatch, fails):
    if fails:
        monkeypatch.setattr(v1.functional, "crop", None)
    steps = [v1.RandomOrder([v1.RandomHorizontalFlip(), v1.RandomInvert()]), v1.RandomCrop(9)]
    torch.manual_seed(5)
    torch.randn(1)  # which keeps a second number in the state
    random.gauss()
    before = generator_states()
    with warnings.catch_warnings(record=True, action="always") as caught:
        text = repr(ours.transforms.Compose(steps))
    assert (generator_states(), torch.initial_seed()) == (before, 5)
    assert (len(caught), first_use.DIFFERS in text) == (fails, fails)
    assert sum(first_use._verdicts.values()) >= 3


def test_a_kind_of_step_is_compared_once(monkeypatch):
    calls = []
    counting = drawing_first(lambda: calls.append(1))
    monkeypatch.setattr(v1.functional, "crop", counting(v1.functional.crop))
    seeded(ours.transforms.Compose([v1.RandomCrop(9)]), picture())
    count = len(calls)
    ours.transforms.Compose([v1.RandomCrop(12, padding=1), v1.ToTensor()])(picture())
    assert len(calls) == count > 0
