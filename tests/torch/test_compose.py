"""Our `Compose` obeys whatever a script does to its steps, and says where each one runs."""

import copy
import pickle

import pytest

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision import tv_tensors  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from mnist_store import _kernel  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import assert_alike, assert_identical, picture, seeded  # noqa: E402

BOTH_VERSIONS = pytest.mark.parametrize(
    ("own", "T"), [(ours.transforms, v1), (ours.transforms.v2, v2)], ids=["v1", "v2"]
)


def images_from(transform):
    return [transform(picture(row)) for row in range(8)]


CHANGES = {
    "a number": lambda steps: setattr(steps[1], "p", 1),
    "a size": lambda steps: setattr(steps[0], "size", (7, 8)),
    "a list inside a step": lambda steps: steps[-1].mean.__setitem__(1, 0.9),
    "an added step": lambda steps: steps.append(v1.Pad(1)),
    "a removed step": lambda steps: steps.pop(0),
    "a replaced step": lambda steps: steps.__setitem__(1, v1.RandomVerticalFlip()),
    "swapped steps": lambda steps: steps.insert(0, steps.pop(1)),
    "a nested step": lambda steps: setattr(steps[2].transforms[0], "p", 0),
    "a nested list": lambda steps: steps[2].transforms.append(v1.RandomVerticalFlip(1)),
    "a new nested list": lambda steps: setattr(steps[2], "transforms", [v1.RandomSolarize(9)]),
    "a nested Compose": lambda steps: steps[3].transforms.insert(0, v1.Pad(1)),
    "a method": lambda steps: setattr(steps[1], "forward", lambda image: image),
    "a hook": lambda steps: steps[-1].register_forward_hook(lambda step, given, made: -made),
    "a hook before": lambda steps: steps[-1].register_forward_pre_hook(lambda _, given: -given[0]),
}


@BOTH_VERSIONS
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_after_the_first_call_is_obeyed(own, T, change):
    def script(module):
        steps = [T.RandomCrop(16), T.RandomHorizontalFlip(), T.RandomApply([T.RandomInvert(1)])]
        steps += [module.Compose([v1.ToTensor()]), T.Normalize([0.1, 0.2, 0.3], [0.5] * 3)]
        transform = module.Compose(steps)
        before = seeded(images_from, transform)[0]
        change(transform.transforms)
        after = seeded(images_from, transform)[0]
        assert not all(map(torch.equal, before, after))
        return before, after

    assert_alike(script, own, T)


@BOTH_VERSIONS
def test_a_new_list_of_steps_is_obeyed(own, T):
    transform = own.Compose([T.Pad(1)])
    assert transform(picture()).size == (26, 22)
    transform.transforms = [T.Pad(2)]
    assert transform(picture()).size == (28, 24)


@pytest.mark.filterwarnings("ignore:.*copy construct")
def test_a_tensor_inside_a_step_may_change_in_place():
    def script(module):
        mean = torch.zeros(3)
        transform = module.Compose([v1.ToTensor(), v1.Normalize(mean, torch.ones(3))])
        before = transform(picture())
        mean += 0.25
        return before, transform(picture())

    assert_alike(script, ours.transforms, v1)


@BOTH_VERSIONS
def test_a_users_step_may_change_the_next_one(own, T):
    def script(module):
        turn = T.RandomRotation(0)

        def choose(image):
            turn.degrees = [90.0 * int(torch.randint(4, ()))] * 2
            return image

        return images_from(module.Compose([T.Pad(1), choose, turn, T.PILToTensor()]))

    assert_alike(script, own, T)


def test_a_step_that_was_changed_on_the_instance_is_not_taken_for_a_stock_one():
    gentle, wide, square = v2.RandAugment(), v1.TrivialAugmentWide(), v1.RandomRotation(30)
    gentle._AUGMENTATION_SPACE = {"Equalize": gentle._AUGMENTATION_SPACE["Equalize"]}
    wide._augmentation_space = lambda bins: {"Identity": (torch.tensor(0.0), False)}
    square.get_params = lambda degrees: 90.0
    for step in (gentle, wide, square):
        assert_alike(images_from, ours.transforms.Compose([step]), step)


def test_pytorchs_own_settings_are_obeyed():
    transform = ours.transforms.Compose([v1.ToTensor(), v1.Normalize(0.5, 0.5)])
    before = transform(picture())
    with torch.nn.modules.module.register_module_forward_hook(lambda step, given, made: -made):
        assert_identical(transform(picture()), -before)
    torch.set_default_dtype(torch.float64)
    try:
        assert transform(picture()).dtype is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomApply([v2.RandomErasing(1, value="random")], 1)],
        [v2.Normalize([0.5], [1]), v2.Pad(2, None)],
        [v2.ColorJitter((0.1, 0.1)), v2.RandomAutocontrast(1)],
    ],
)
def test_floats_are_never_rounded_to_bytes(steps):
    transforms = (module.Compose([v1.ToTensor(), *steps]) for module in (ours.transforms.v2, v2))
    assert_alike(images_from, *transforms)


def test_what_is_handed_on_owns_its_memory():
    def mark(image):
        image.load()[0, 0] = 255, 0, 0
        return image

    def script(module):
        steps = [v1.Resize(9), mark, v1.ToTensor(), lambda image: image.resize_(900)[:9]]
        return images_from(module.Compose(steps))

    assert_alike(script, ours.transforms, v1)


def test_later_steps_see_the_type_that_to_image_gives():
    by_type = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    steps = [v2.ToImage(), v2.Pad(1), by_type, v2.Pad(1)]
    assert_alike(images_from, ours.transforms.v2.Compose(steps), v2.Compose(steps))


def test_masks_and_batches_go_to_torchvision():
    def script(module):
        transform = module.Compose([v2.RandomCrop(9), v2.RandomInvert()])
        batch, mask = torch.tensor(vision.COLOUR).movedim(3, 1), tv_tensors.Mask(vision.GREY[0])
        return transform(picture(), mask), transform({"mask": mask}), transform(batch)

    assert_alike(script, ours.transforms.v2, v2)


@BOTH_VERSIONS
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_has_steps_of_its_own(own, T, copied):
    first = own.Compose([T.CenterCrop(4)])
    first(picture())
    second = copied(first)
    second.transforms[0].size = 5, 5
    assert isinstance(second, T.Compose)
    assert (first(picture()).size, second(picture()).size) == ((4, 4), (5, 5))


class OwnFlip(v1.RandomHorizontalFlip):
    pass


def notes_of(transform):
    return [line.partition("  # ")[2] for line in str(transform).splitlines()[1:-1]]


@vision.needs_kernel
def test_print_says_where_each_step_runs(capsys):
    inner = v1.Compose([v1.CenterCrop(9), v1.ToTensor()])
    print(ours.transforms.Compose([v1.RandomHorizontalFlip(), inner, torch.flatten]))
    assert capsys.readouterr().out == (
        "Compose(\n"
        "    RandomHorizontalFlip(p=0.5)  # in C\n"
        "    CenterCrop(size=(9, 9))  # in C\n"
        "    ToTensor()  # in C\n"
        "    flatten  # in Python: it is your own code\n"
        ")\n"
    )


@vision.needs_kernel
@pytest.mark.parametrize("own", [ours.transforms, ours.transforms.v2])
@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (OwnFlip(), "it is your own code"),
        (v1.Lambda(abs), "it is your own code"),
        (v1.ElasticTransform(), "it has no form in C"),
        (v1.RandomApply([abs]), "a step in it is not stock"),
        (v1.RandomApply([v1.Pad(1)]), "its branches give images of different sizes or types"),
        (v1.GaussianBlur(3), "it is within a grey level, and a later step could magnify that"),
    ],
)
def test_print_says_why_a_step_does_not_run_in_c(own, step, reason):
    transform = own.Compose([v1.Pad(1), step, v1.RandomEqualize()])
    assert notes_of(transform) == ["in C", f"in Python: {reason}", "in C"]


def test_without_the_c_print_says_so_and_torchvision_runs(monkeypatch):
    monkeypatch.setattr(_kernel, "native", None)
    transform = ours.transforms.Compose([v1.RandomCrop(9)])
    assert notes_of(transform) == ["in Python: mnist-store was installed without a C compiler"]
    assert_alike(images_from, transform, v1.RandomCrop(9))
