import itertools

import numpy as np
import pytest

from mnist_store import Dataset, DataWarning, augment
from tests.support import processes
from tests.support.files import assert_same, sample

X, Y = (array[:120] for array in sample())
COLOUR = np.stack([X, X // 2, ~X], -1)[:, 2:, 5:]
RECIPE = [
    augment.RandomCrop(26, 3),
    augment.RandomHorizontalFlip(),
    augment.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, "bilinear"),
    augment.ElasticTransform(30, 3),
    augment.ColorJitter(0.3, 0.3),
    augment.RandomErasing(),
    augment.Cutout(4),
]


def changed(images, step, **options):
    batches = Dataset.from_arrays(images).batches(50, seed=0, augment=step, **options)
    return np.concatenate([batch.images for batch in batches])


@pytest.fixture
def theirs():
    """Calls one of torchvision's functions on our layout."""
    functional = pytest.importorskip("torchvision.transforms.v2.functional")
    import torch

    def call(name, images, *arguments, **options):
        planes = torch.tensor(images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1))
        result = getattr(functional, name)(planes, *arguments, **options).numpy().astype(float)
        return result[:, 0] if images.ndim == 3 else np.moveaxis(result, 1, 3)

    call.modes = {mode.value: mode for mode in functional._geometry.InterpolationMode}
    return call


@pytest.mark.parametrize("shuffle", [False, True, "block"])
def test_each_image_is_the_same_for_any_batch_size_rank_and_resume(dataset, shuffle, monkeypatch):
    def by_row(loaders):
        batches = itertools.chain(*loaders)
        return {
            row: image.tobytes()
            for images, _, rows in batches
            for row, image in zip(rows.tolist(), images, strict=True)
        }

    def loader(size, **options):
        options |= {"block_rows": 8, "window_blocks": 9} if shuffle == "block" else {}
        return dataset.normalize().batches(
            size, shuffle=shuffle, seed=3, augment=RECIPE, with_indices=True, **options
        )

    expected = by_row([loader(300)])
    first, resumed = loader(50), loader(37)
    start = [next(iter(first))]
    resumed.load_state_dict(first.state_dict())
    assert by_row([start, resumed]) == expected
    monkeypatch.setenv("MNIST_STORE_THREADS", "1")
    assert by_row(loader(7, rank=rank, world_size=3) for rank in range(3)) == expected
    assert not set(by_row([loader(300, epoch=1)]).values()) & set(expected.values())


def test_steps_come_before_the_closing_views_and_a_function_after_them():
    view = Dataset.from_arrays(COLOUR).normalize((0.1, 0.2, 0.3), 0.5).channels_first().flatten()
    (batch,) = view.select(range(50)).batches(
        50, seed=0, augment=[*RECIPE, lambda images, rng: images + 1]
    )
    expected = Dataset.from_arrays(changed(COLOUR[:50], RECIPE)).normalize((0.1, 0.2, 0.3), 0.5)
    assert_same(batch.images, expected.channels_first().flatten().images[:] + 1)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_other_types_get_the_same_geometry(dtype):
    found = changed(X.astype(dtype), RECIPE[:3] + RECIPE[5:])
    assert found.dtype == dtype
    assert np.abs(found - changed(X, RECIPE[:3] + RECIPE[5:])).max() <= 0.5


@pytest.mark.parametrize("images", [X, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("angle", "scale", "shear"), [(0, 1, (0, 0)), (17, 1.3, (0, 0)), (-200, 0.7, (21, -9))]
)
def test_affine_is_torchvisions(theirs, images, interpolation, angle, scale, shear):
    step = augment.RandomAffine(
        (angle, angle), None, (scale, scale), np.repeat(shear, 2), interpolation
    )
    expected = theirs(
        "affine", images, angle, [0, 0], scale, list(shear), theirs.modes[interpolation]
    )
    is_off = np.abs(changed(images, step) - expected) > 1
    # A place within rounding of halfway between two pixels may go to either.
    assert is_off.mean() <= (0.001 if interpolation == "nearest" else 0)


def test_elastic_moves_pixels_as_far_and_as_smoothly_as_torchvisions(theirs):
    import torch
    from torchvision.transforms import v2

    torch.manual_seed(0)
    ramp = np.tile(np.arange(40, dtype=np.float32), (400, 30, 1))
    step = v2.ElasticTransform(40.0, 3.0)
    moved = np.stack([step(torch.tensor(image[None]))[0].numpy() for image in ramp])
    ours, expected = (
        (own - ramp)[:, 8:-8, 8:-8]
        for own in (changed(ramp, augment.ElasticTransform(40, 3)), moved)
    )
    assert ours.std() == pytest.approx(expected.std(), rel=0.08)
    assert np.diff(ours).std() == pytest.approx(np.diff(expected).std(), rel=0.08)


@pytest.mark.parametrize("images", [X, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("factor", [0.0, 0.37, 1.8])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_colour_changes_are_torchvisions(theirs, images, name, factor):
    found = changed(images, augment.ColorJitter(**{name: (factor, factor)}))
    assert np.abs(found - theirs(f"adjust_{name}", images, factor)).max() <= 1


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_every_crop_of_the_padded_picture_is_as_likely(mode):
    picture = np.arange(1, 121, dtype=np.uint8).reshape(10, 12)
    padded = np.pad(picture, ((2, 4), (1, 3)), mode)
    places = {padded[y : y + 10, x : x + 12].tobytes() for y in range(7) for x in range(5)}
    crops = changed(
        np.tile(picture, (7000, 1, 1)),
        augment.RandomCrop((10, 12), (1, 2, 3, 4), padding_mode=mode),
    )
    found, counts = np.unique(crops, axis=0, return_counts=True)
    assert {crop.tobytes() for crop in found} == places
    assert 140 < counts.min() <= counts.max() < 260


def test_flips_and_shifts_have_their_distributions():
    dot = np.zeros((6000, 21, 41), np.uint8)
    dot[:, 8, 15] = 1
    steps = [augment.RandomHorizontalFlip(0.3), augment.RandomVerticalFlip()]
    _, ys, xs = np.nonzero(changed(dot, steps))
    shares = [(xs == 25).mean(), (ys == 12).mean(), ((xs == 25) & (ys == 12)).mean()]
    assert shares == pytest.approx([0.3, 0.5, 0.15], abs=0.025)
    _, ys, xs = np.nonzero(changed(dot, augment.RandomAffine(0, (2 / 41, 1 / 21))))
    assert np.bincount(xs - 13) / 6000 == pytest.approx(
        [1 / 8, 1 / 4, 1 / 4, 1 / 4, 1 / 8], abs=0.025
    )
    assert np.bincount(ys - 7) / 6000 == pytest.approx([1 / 4, 1 / 2, 1 / 4], abs=0.025)


def test_erased_boxes_are_distributed_as_torchvisions(theirs):
    import torch
    from torchvision.transforms import v2

    torch.manual_seed(0)
    ones, step = np.ones((4000, 20, 30), np.uint8), v2.RandomErasing(0.7, (0.1, 0.8))
    expected = np.stack([step(torch.tensor(image[None]))[0].numpy() for image in ones])
    assert changed(ones, augment.RandomErasing(0.7, (0.1, 0.8))).mean(0) == pytest.approx(
        expected.mean(0), abs=0.05
    )


def test_a_cutout_lies_wholly_inside():
    holes = changed(np.ones((2000, 9, 12), np.uint8), augment.Cutout(4)) == 0
    assert (holes.sum((1, 2)) == 16).all()
    assert holes.any(0).all()


@pytest.mark.parametrize("mixer", [augment.MixUp(1.0), augment.CutMix(1.0)])
def test_soft_labels_are_each_images_share(mixer):
    labels = np.arange(3000) % 2
    dataset = Dataset.from_arrays(
        np.repeat(labels * 255, 400).reshape(-1, 20, 20).astype("u1"), labels
    )
    kept = []
    for images, soft in dataset.normalize().batches(4, seed=0, augment=mixer):
        assert (soft.dtype, soft.sum(1)) == (np.float32, pytest.approx(1))
        assert images.mean((1, 2)) == pytest.approx(soft[:, 1], abs=0.5001 / 255)
        kept.append(soft[0, 0])
    assert np.std(kept) > 0.15
    assert not isinstance(mixer, augment.MixUp) or np.quantile(kept, [0.25, 0.75]) == pytest.approx(
        [0.25, 0.75], abs=0.06
    )


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (augment.RandomCrop(40, 2), "larger than pictures"),
        (augment.RandomCrop(28, -1), "at least 0"),
        (augment.RandomCrop(28, 2, padding_mode="wrap"), "one of constant"),
        (augment.RandomCrop(28, 2, fill=-0.4), "before normalize"),
        (augment.RandomHorizontalFlip(1.5), "from 0 to 1"),
        (augment.RandomAffine((9, 3)), "other way round"),
        (augment.RandomAffine(float("nan")), "finite"),
        (augment.RandomAffine(0, scale=(0, 1)), "scale"),
        ([augment.RandomCrop(8), augment.Cutout(9)], "does not fit"),
        (augment.MixUp(0), "alpha"),
        ([lambda images, rng: images, augment.Cutout(2)], "is not last"),
    ],
)
def test_what_cannot_work_is_refused_when_the_loader_is_made(recipe, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Dataset.from_arrays(X, Y).normalize().batches(8, augment=recipe)


def test_colours_are_not_jittered_on_another_scale():
    late = Dataset.from_arrays(X).normalize(0.1307, 0.3081).to_rgb()
    with pytest.raises(ValueError, match=r"from 0 to 1, and these run from -0.42"):
        next(iter(late.batches(8, augment=augment.ColorJitter(0.1))))


def test_masks_that_would_not_move_with_their_images_are_warned_of():
    masked = Dataset.from_arrays(X, X[:, ::2] > 0)
    masked.batches(8, augment=augment.Cutout(4))
    with pytest.warns(DataWarning, match="moves only the images"):
        masked.batches(8, augment=augment.RandomHorizontalFlip())


def test_mixing_takes_one_label_a_row_in_any_shape():
    loader = Dataset.from_arrays(X, Y.reshape(-1, 1, 1, 1)).batches(8, augment=augment.MixUp())
    assert next(iter(loader)).labels.shape == (8, 10)


def test_every_perspective_gives_a_picture():
    white = Dataset.from_arrays(np.full((3000, 4, 4), 255, np.uint8))
    images, _ = next(iter(white.batches(3000, seed=0, augment=augment.RandomPerspective(1, 1))))
    assert images.shape == (3000, 4, 4)
    assert 0 < images.mean() < 255


def test_a_users_step_may_live_in_a_module_whose_name_begins_with_torch():
    flip = type("Flip", (), {"__call__": lambda _, x, rng: x[:, ::-1], "__module__": "torch_utils"})
    batch = next(iter(Dataset.from_arrays([[1, 2]]).batches(1, augment=flip())))
    assert batch.images.tolist() == [[2, 1]]


def test_the_submodules_are_attributes_of_the_package():
    code = "print(mnist_store.augment.Cutout.__name__, mnist_store.compat.__name__)"
    assert processes.run(code) == "Cutout mnist_store.compat"
