"""Our steps against torchvision's: the pixels for given parameters, and whole distributions."""

import copy

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

import mnist_store
from mnist_store import Dataset, augment
from mnist_store._ops.augment import policies
from mnist_store._ops.steps import PictureForm, Uniform
from tests.support.files import assert_same, put_classic, sample

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("torchvision.datasets")
from torch.utils.data import DataLoader  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision import tv_tensors  # noqa: E402
from torchvision.transforms import autoaugment, v2  # noqa: E402
from torchvision.transforms import functional as F  # noqa: E402

import mnist_store.torch as ours  # noqa: E402

NOISE = np.random.default_rng(0).normal(size=(6, 24, 34, 3))
COLOUR = (ndimage.gaussian_filter(NOISE, (0, 1, 1, 0)) * 220 + 120).clip(0, 255).astype("u1")
IMAGES = pytest.mark.parametrize("images", [COLOUR, COLOUR[..., 0]], ids=["colour", "grey"])
NEAREST, BILINEAR, BICUBIC = map(v1.InterpolationMode, ("nearest", "bilinear", "bicubic"))
FIXED = [
    lambda T: T.Resize(40),
    lambda T: T.Resize((13, 9)),
    lambda T: T.Resize(17, NEAREST, max_size=20),
    lambda T: T.CenterCrop((11, 41)),
    lambda T: T.Pad((1, 2, 3, 4), padding_mode="reflect"),
    lambda T: T.Grayscale(3),
    lambda T: T.Grayscale(),
    lambda T: T.RandomGrayscale(1),
    lambda T: T.GaussianBlur((5, 3), (1.3, 1.3)),
    lambda T: T.RandomInvert(1),
    lambda T: T.RandomAutocontrast(1),
    lambda T: T.RandomAdjustSharpness(1.7, 1),
    lambda T: T.ColorJitter(brightness=(1.3, 1.3)),
    lambda T: T.ColorJitter(contrast=(1.9, 1.9)),
    lambda T: T.ColorJitter(saturation=(1.9, 1.9)),
    lambda T: T.ColorJitter(hue=(0.13, 0.13)),
    lambda T: T.ColorJitter(hue=(-0.31, -0.31)),
    lambda T: T.RandomRotation((17, 17)),
    lambda T: T.RandomRotation((-33, -33), BILINEAR, center=(5, 9)),
    lambda T: T.RandomAffine((9, 9), None, (0.8, 0.8), (5, 5, 7, 7), BILINEAR, fill=1),
    lambda T: T.RandomApply([T.RandomChoice([T.RandomVerticalFlip(1)])], 1),
]
FOR_BYTES = [
    lambda T: T.RandomSolarize(99.5, 1),
    lambda T: T.RandomPosterize(3, 1),
    lambda T: T.RandomEqualize(1),
]
FOR_PICTURES = [
    lambda T: T.Resize((31, 15), BICUBIC),
    lambda T: T.Resize((36, 51), NEAREST),
    lambda T: T.ColorJitter(hue=(0.2, 0.2)),
    lambda T: T.RandomRotation((21, 21), BICUBIC, fill=99),
]


def assert_close(found, expected, ties=0.003):
    """Within one grey level, but for a few ties at borders."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    assert (abs(found - expected) > 1.001).mean() < ties


def through(transform, images):
    dataset = ours.TorchDataset(Dataset.from_arrays(images), transform, pil=True)
    assert "one by one" not in repr(dataset)
    return next(iter(DataLoader(dataset, len(images))))


@IMAGES
@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("form", ["picture", "bytes", "floats"])
def test_each_step_gives_torchvisions_pixels(T, form, images):
    more = {"picture": FOR_BYTES + FOR_PICTURES, "bytes": FOR_BYTES, "floats": []}[form]
    for make in FIXED + more:
        before = {"picture": [], "bytes": [v1.PILToTensor()], "floats": [v1.ToTensor()]}[form]
        transform = T.Compose([*before, make(T), *([] if before else [v1.PILToTensor()])])
        expected = torch.stack([transform(Image.fromarray(image)) for image in images])
        top = 255 if form == "floats" else 1
        print(transform)
        assert_close(through(transform, images) * top, expected * top)


@IMAGES
@pytest.mark.parametrize("policy", [v1.TrivialAugmentWide(), v1.RandAugment(), v1.AutoAugment()])
def test_every_change_of_a_policy_gives_torchvisions_pixels(policy, images):
    is_wide, bins = isinstance(policy, v1.TrivialAugmentWide), 10 if "Auto" in str(policy) else 31
    theirs = policy._augmentation_space(*((bins,) if is_wide else (bins, (24, 34))))
    planes = np.moveaxis(images[:1].reshape(1, 24, 34, -1), 3, 1)
    given = PictureForm(24, 34, planes.shape[1], planes.dtype, "picture")
    space, policy.interpolation = policies._space((24, 34), bins, is_wide), BILINEAR
    for name, (amounts, is_signed) in theirs.items():
        for strength, sign in np.ndindex(bins if amounts.ndim else 1, 1 + is_signed):
            amount = float(amounts[strength]) * (1 - 2 * sign) if amounts.ndim else 0
            change, found = np.array([policies._CHANGES.index(name)]), planes
            for primitive in policies._changes(
                policy, given, space, change, strength, np.array([sign / 2])
            ):
                found = primitive(found)
            picture = autoaugment._apply_op(
                Image.fromarray(images[0]), name, amount, BILINEAR, None
            )
            print(name, amount)
            assert_close(found[0], F.pil_to_tensor(picture), ties=0.03)  # a shear has one a line


def test_a_resized_crop_and_a_perspective_give_torchvisions_pixels():
    planes, uniform = np.moveaxis(COLOUR, 3, 1), Uniform(np.arange(6), 1)
    given, picture = PictureForm(24, 34, 3, planes.dtype, "picture"), Image.fromarray(COLOUR[0])
    crop = augment.RandomResizedCrop((20, 28))._draw(uniform, given)
    top, left, height, width = (crop.draws[0] + [0, 0, 1, 1 - 24]).tolist()
    expected = F.resized_crop(picture, top, left, height, width, [20, 28])
    assert_close(crop(planes)[0], F.pil_to_tensor(expected))
    corners = [[3, 2], [30, 5], [28, 20], [1, 22]]
    warp = given.warp(mnist_store._ops.geometry.perspective((24, 34), np.array([corners])), 2, 0)
    expected = F.perspective(picture, [[0, 0], [33, 0], [33, 23], [0, 23]], corners)
    assert_close(warp(planes[:1])[0], F.pil_to_tensor(expected))


@pytest.mark.parametrize(
    "steps",
    [
        [v1.RandomResizedCrop(20), v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)],
        [v2.TrivialAugmentWide()],
        [v1.RandAugment(2, 14)],
        [v1.AutoAugment(v1.AutoAugmentPolicy.SVHN)],
        [v2.RandomCrop(30, (1, 2), pad_if_needed=True), v2.RandomPerspective()],
        [v1.RandomChoice([v1.GaussianBlur(5), v1.RandomRotation(40)], [1, 3])],
    ],
)
def test_whole_pipelines_have_torchvisions_distribution(steps):
    ending = [v1.ToTensor(), v1.Normalize(0.5, 0.3), v1.RandomErasing(value="random")]
    transform, picture = v1.Compose(steps + ending), Image.fromarray(COLOUR[0])
    torch.manual_seed(0)
    expected = torch.stack([transform(picture) for _ in range(1000)])
    found = through(transform, COLOUR[[0] * 4000])
    for measure in (
        lambda x: x.mean((1, 2, 3)),
        lambda x: x.std((1, 2, 3)),
        lambda x: x[:, 0, :8, :8].mean((1, 2)),
    ):
        blur = np.random.default_rng(0).normal(0, 0.03, 5000)  # over a grey level's difference
        assert (
            stats.ks_2samp(
                measure(found).numpy() + blur[:4000], measure(expected).numpy() + blur[4000:]
            ).pvalue
            > 1e-3
        )


@pytest.fixture
def root(tmp_path):
    put_classic(tmp_path / "MNIST/raw", sample(), sample())
    return tmp_path


def test_an_unknown_step_runs_between_compiled_ones(root):
    steps = [
        v1.Pad(1),
        lambda image: image.convert("RGB"),
        v1.Resize(9),
        v1.ToTensor(),
        torch.flatten,
    ]
    dataset, theirs = (
        kind(root, transform=v1.Compose(steps)) for kind in (ours.MNIST, datasets.MNIST)
    )
    assert isinstance(dataset, datasets.MNIST)
    assert "Pad (compiled); <lambda> (one by one); Resize, ToTensor (compiled); flat" in repr(
        dataset
    )
    for found, expected in zip(
        *(next(iter(DataLoader(d, 9))) for d in (dataset, theirs)), strict=True
    ):
        assert torch.equal(found, expected)
    assert ours.ImageFolder is datasets.ImageFolder


class Twice:
    def __init__(self, is_paired):
        self.steps, self.is_paired = v1.Compose([v1.RandomCrop(28, 6), v1.ToTensor()]), is_paired

    def __call__(self, image):
        state, first = torch.get_rng_state(), self.steps(image)
        if self.is_paired:
            torch.set_rng_state(state)
        return first, self.steps(image)


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_users_two_views_differ_unless_the_user_pairs_them(root, is_paired):
    twice = Twice(is_paired)
    for (first, second), _ in DataLoader(ours.MNIST(root, transform=twice), 500):
        assert torch.equal(first, second) == is_paired
    assert type(twice.steps) is v1.Compose


def test_a_subclass_that_gives_its_index_or_changes_the_picture(root):
    class Indexed(ours.MNIST):
        def __getitem__(self, index):
            picture = Image.fromarray(self.data[index].numpy() // (1 + index // 5))
            return self.transform(picture), index

    dataset = Indexed(root, transform=v1.Compose([v1.PILToTensor()]))
    images, rows = next(iter(DataLoader(dataset, 9)))
    assert_same(images[:, 0], sample()[0][:9] // np.uint8([1] * 5 + [2] * 4)[:, None, None])
    assert rows.tolist() == list(range(9))


def changing(dataset, picture, index):
    dataset.rotation.degrees = [180.0 * (index % 2)] * 2
    return dataset.transform(picture)


@pytest.mark.parametrize(
    "use",
    [
        changing,
        lambda self, picture, index: copy.deepcopy(self.transform)(picture),
        lambda self, picture, index: (
            self.transform(picture) * isinstance(self.transform, v1.Compose)
        ),
        lambda self, picture, index: self.transform(picture),
    ],
)
def test_a_subclass_may_do_anything_with_its_transform(root, use):
    class Own(ours.MNIST):
        def __getitem__(self, index):
            return use(self, Image.fromarray(self.data[index].numpy()), index)

    rotation = v1.RandomRotation(0)
    dataset = Own(root, transform=v1.Compose([rotation, v1.ToTensor(), torch.neg]))
    dataset.__class__.rotation = rotation
    assert torch.equal(
        next(iter(DataLoader(dataset, 9))), torch.stack([dataset[n] for n in range(9)])
    )


def test_later_steps_see_the_type_that_to_image_gives(root):
    by_type = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    dataset = ours.MNIST(root, transform=v2.Compose([v2.ToImage(), v2.Pad(1), by_type, v2.Pad(1)]))
    assert torch.equal(next(iter(DataLoader(dataset, 9)))[0][3], dataset[3][0])


def test_batches_take_torchvisions_own_objects():
    steps = v2.Compose([v2.Resize(12), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    images = next(iter(Dataset.from_arrays(COLOUR).batches(6, augment=steps))).images
    assert_close(images * 255, torch.stack([steps(Image.fromarray(i)) for i in COLOUR]) * 255)
    with pytest.raises(TypeError, match="RandomZoomOut"):
        Dataset.from_arrays(COLOUR).batches(6, augment=[v2.RandomZoomOut()])


def test_torch_dataset_has_targets_classes_and_fields():
    named = Dataset.from_arrays(COLOUR, list("abcabc"), fields={"mask": COLOUR[..., 0]})
    dataset = ours.TorchDataset(named, augment=augment.RandomCrop(9), fields=["mask"])
    assert (dataset.targets.tolist(), dataset.classes) == ([0, 1, 2] * 2, list("abc"))
    images, _, fields = next(iter(DataLoader(dataset, 6)))
    assert torch.equal(images[..., 0], fields["mask"])
