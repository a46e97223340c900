"""`batches(augment=)` against torchvision: the pixels for given parameters, and distributions."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

import mnist_store
from mnist_store import Dataset, augment
from mnist_store._transforms.augment import policies
from mnist_store._transforms.steps import PictureForm, Uniform

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import autoaugment, v2  # noqa: E402
from torchvision.transforms import functional as F  # noqa: E402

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
    loader = Dataset.from_arrays(images).batches(len(images), augment=transform, seed=0)
    return torch.tensor(next(iter(loader)).images)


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
    warp = given.warp(
        mnist_store._transforms.geometry.perspective((24, 34), np.array([corners])), 2, 0
    )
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
    ending = [v1.ToTensor(), v1.RandomErasing(), v1.Normalize(0.5, 0.3)]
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


def test_batches_take_torchvisions_own_objects():
    steps = v2.Compose([v2.Resize(12), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    images = next(iter(Dataset.from_arrays(COLOUR).batches(6, augment=steps))).images
    assert_close(images * 255, torch.stack([steps(Image.fromarray(i)) for i in COLOUR]) * 255)
    with pytest.raises(TypeError, match="RandomZoomOut"):
        Dataset.from_arrays(COLOUR).batches(6, augment=[v2.RandomZoomOut()])
