"""Random changes to pictures, for `Dataset.batches(augment=[...])`.

Names, arguments, defaults and distributions are torchvision's, but every image gets its own draw.
It depends only on the seed, the epoch, the image's position in it and the step's place in the
list. Steps act on the pictures, before any closing `normalize`, `channels_first` or `flatten`.

>>> from mnist_store import augment
>>> digits = mnist_store.fetch("sample")["train"]
>>> recipe = [augment.RandomCrop(28, padding=2), augment.Cutout(8)]
>>> next(iter(digits.normalize().batches(64, augment=recipe))).images.dtype
dtype('float32')
"""

from mnist_store._transforms.augment.colours import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from mnist_store._transforms.augment.crops import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from mnist_store._transforms.augment.erasing import Cutout, RandomErasing
from mnist_store._transforms.augment.mixers import CutMix, MixUp
from mnist_store._transforms.augment.multi_view import Views
from mnist_store._transforms.augment.policies import (
    AutoAugment,
    RandAugment,
    RandomApply,
    RandomChoice,
    TrivialAugmentWide,
)
from mnist_store._transforms.augment.warps import (
    ElasticTransform,
    RandomAffine,
    RandomPerspective,
    RandomRotation,
)

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "CutMix",
    "Cutout",
    "ElasticTransform",
    "GaussianBlur",
    "Grayscale",
    "MixUp",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "TrivialAugmentWide",
    "Views",
]
