"""Draws docs/images/drawings.png. Usage: python -m scripts.draw_handwriting (it needs PyTorch)"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import mnist_store
from benchmarks.drawings import KINDS, encoded

TILE, GAP = 112, 4

digits, labels = mnist_store.fetch("sample")["test"][:]
rng = np.random.default_rng(0)
step = TILE + GAP
picture = Image.new("RGB", (len(KINDS) * step + GAP, 2 * step + GAP), "lightgrey")
with tempfile.TemporaryDirectory() as folder:
    for number, (suffix, draw) in enumerate(KINDS.values()):
        path = Path(folder, f"{number}.{suffix}")
        path.write_bytes(encoded(draw(digits[labels == number][0], rng), suffix))
        with Image.open(path) as page:
            before = ImageOps.pad(page.convert("RGBA"), (TILE, TILE))
        picture.paste(before, (GAP + number * step, GAP), before)
    prepared = mnist_store.open(folder, size=(28, 28), fit="mnist", labels=False)["train"]
    for number, image in enumerate(prepared.images):
        after = Image.fromarray(image).resize((TILE, TILE), Image.Resampling.NEAREST)
        picture.paste(after, (GAP + number * step, GAP + step))
picture.save(Path(__file__).parents[1] / "docs/images/drawings.png", optimize=True)
