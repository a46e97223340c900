"""Draws docs/images/augmentation.png. Usage: python scripts/draw_steps.py FASHION_MNIST_FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import mnist_store
from mnist_store import augment

STEPS = [
    augment.RandomCrop(28, 4),
    augment.RandomResizedCrop(28),
    augment.RandomHorizontalFlip(),
    augment.RandomRotation(30, "bilinear"),
    augment.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 15),
    augment.RandomPerspective(p=1),
    augment.ElasticTransform(68, 4),
    augment.RandomErasing(1),
    augment.Cutout(8),
    augment.GaussianBlur(5),
    augment.ColorJitter(0.4, 0.4, 0.4, 0.3),
    augment.RandomGrayscale(0.5),
    augment.RandomInvert(),
    augment.RandomSolarize(128),
    augment.RandomPosterize(2),
    augment.RandomEqualize(),
    augment.RandomAdjustSharpness(4),
    augment.TrivialAugmentWide(),
    augment.RandAugment(2, 14),
    augment.AutoAugment("cifar10"),
]
COUNT, TILE, TITLE = 6, 58, 165

grey = mnist_store.open(sys.argv[1])["train"].images[5]
tinted = (grey[..., np.newaxis] * [1, 0.7, 0.4]).astype("u1")
copies = mnist_store.Dataset.from_arrays(np.stack([tinted] * COUNT))
lines, width = len(STEPS) // 2, TITLE + COUNT * TILE
picture = Image.new("RGB", (2 * width, lines * TILE), "white")
for number, step in enumerate(STEPS):
    x, y = number // lines * width, number % lines * TILE
    title = type(step).__name__
    ImageDraw.Draw(picture).text((x + 8, y + 20), title, "black", ImageFont.load_default(13))
    for place, image in enumerate(next(iter(copies.batches(COUNT, seed=number, augment=step)))[0]):
        picture.paste(
            Image.fromarray(image.repeat(2, 0).repeat(2, 1)), (x + TITLE + place * TILE, y)
        )
picture.save(Path(__file__).parents[1] / "docs/images/augmentation.png", optimize=True)
