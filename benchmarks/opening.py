"""Opening a large folder of pictures again, once its pixels are in the cache."""

import io
import shutil
from collections.abc import Iterator

from PIL import Image
from torchvision.datasets import ImageFolder

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, scaled

_PICTURES = 500_000
_LISTING = "ImageFolder, which only lists them"


def results(data: Data) -> Iterator[Result]:
    images, labels = data.arrays()
    folder = data.folder.with_name("many-pictures")
    for label in range(10):
        (folder / str(label)).mkdir(parents=True)
        Image.fromarray(images[labels == label][0]).save(picture := io.BytesIO(), "PNG")
        for number in range(_PICTURES // 10):
            (folder / f"{label}/digit_{number}.png").write_bytes(picture.getvalue())

    def check(count: int) -> None:
        assert count == _PICTURES

    contestants = {
        US: lambda: len(mnist_store.open(folder)["train"]),
        _LISTING: lambda: len(ImageFolder(folder)),
    }
    seconds = race(contestants, check)
    shutil.rmtree(folder)
    job = f"Reopen a cached folder of {_PICTURES:,} pictures"
    yield Result(job, "ms", scaled(seconds, 1e3), {_LISTING: (0.5, 2)})
