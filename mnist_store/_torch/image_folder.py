"""torchvision's `ImageFolder`, decoding small pictures only once."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torchvision
from PIL import Image
from torchvision import datasets
from torchvision.datasets import folder

from mnist_store._rows.base import Indices
from mnist_store._torch import picture_cache
from mnist_store._torch.aliases import DropIn
from mnist_store._torch.explanation import summary
from mnist_store._torch.picture_cache import Decoded, PictureCache
from mnist_store._torch.runner import Runner, current_runner
from mnist_store._torch.steps.settings import home_of
from mnist_store._torch.whole_batches import Batchable, Selection

_SAMPLED_FILES = 8
_DEFAULT_LOADER, _PIL_LOADER = folder.default_loader, folder.pil_loader


class ImageFolder(Batchable, DropIn, datasets.ImageFolder):
    """torchvision's `ImageFolder`, with its arguments, attributes, order and pixels.

    Pictures of up to 128x128 pixels are decoded once, into the cache, and again if their files
    change. Larger ones, or all with a `loader=` of your own, are read as torchvision reads them.

    >>> from mnist_store.torch import datasets
    >>> _ = mnist_store.convert({"train": digits}, "pictures", to="png")
    >>> datasets.ImageFolder("pictures/train")[0]
    (<PIL.Image.Image image mode=RGB size=28x28 at ...>, 0)
    """

    _runner: Runner | None = None

    @cached_property
    def _sampled_sizes(self) -> list[tuple[int, int]]:
        """The sizes of those among a few sampled pictures that are small enough to cache."""
        sizes = []
        for path, _ in self.samples[:: 1 + len(self.samples) // _SAMPLED_FILES]:
            with suppress(Exception), Image.open(path) as picture:  # it fails when it is asked for
                sizes.append(picture.size)
        return [size for size in sizes if size[0] * size[1] <= picture_cache.MOST_AREA]

    @cached_property
    def _pictures(self) -> PictureCache | None:
        if not self._sampled_sizes:
            return None
        paths = [path for path, _ in self.samples if type(path) is str]
        usual_bytes = 3 * max(width * height for width, height in self._sampled_sizes)
        return PictureCache(self.root, paths, usual_bytes)

    def _has_stock_loader(self) -> bool:
        if self.loader is _DEFAULT_LOADER:
            return folder.pil_loader is _PIL_LOADER and torchvision.get_image_backend() == "PIL"
        return self.loader is _PIL_LOADER

    def _load(self, path: Any) -> Any:
        """A `Decoded` picture, or else whatever the loader gives."""
        pictures = self._pictures if self._has_stock_loader() and type(path) is str else None
        if pictures is None:
            return self.loader(path)
        if (found := pictures.get(path)) is not None:
            return found
        status = os.stat(path)
        picture = self.loader(path)
        return pictures.put(path, status, picture) or picture

    def _current_runner(self) -> Runner:
        self._runner = current_runner(self._runner, self.transform)
        return self._runner

    def _stands_for_torchvisions(self) -> bool:
        return home_of(super().__getitem__) == "torchvision"

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        if not self._stands_for_torchvisions():
            item: tuple[Any, Any] = super().__getitem__(index)
            return item
        path, target = self.samples[index]
        image = self._load(path)
        runner, start = self._current_runner(), 0
        if type(image) is Decoded:
            segment = runner.first_segment(_form(image.width, image.height))
            if segment is not None and segment.makes_tensor:
                image, start = segment.run(image.pixels), segment.stop
            else:
                image = image.as_picture()
        image = runner.run(image, start)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return image, target

    def _has_stock_items(self) -> bool:
        return type(self).__getitem__ is _STOCK_GETITEM and self._stands_for_torchvisions()

    def _prepare(self) -> bool:
        if not (self._has_stock_items() and self._has_stock_loader() and self._pictures):
            return False
        runner = self._current_runner()
        segments = [runner.whole_segment(_form(*size)) for size in self._sampled_sizes]
        return all(segments) and self.target_transform is None

    def _select(self, rows: Indices) -> Selection | None:
        """Only pictures that are in the cache, so that none is ever decoded twice."""
        pictures = self._pictures if self._has_stock_loader() else None
        if pictures is None or self.target_transform is not None:
            return None
        runner, samples = self._current_runner(), [self.samples[row] for row in rows.tolist()]
        found = [pictures.get(path) for path, _ in samples]
        decoded = [own for own in found if own is not None]
        sizes = {(own.width, own.height) for own in decoded}
        segments: dict[Any, Any] = {size: runner.whole_segment(_form(*size)) for size in sizes}
        forms = {segment and segment.made for segment in segments.values()}
        if len(decoded) < len(rows) or len(forms) > 1 or None in forms:
            return None
        parts = [(segments[width, height], pixels) for pixels, width, height, _ in decoded]
        labels = [target for _, target in samples]
        return Selection(parts, np.arange(len(rows)), np.zeros_like(rows), labels)

    def __repr__(self) -> str:
        text: str = super().__repr__()
        if self.transform is None or not self._has_stock_items():
            return text
        return f"{text}\n    Steps: {summary(self._current_runner())}"


_STOCK_GETITEM = ImageFolder.__getitem__


def _form(width: int, height: int) -> tuple[Any, ...]:
    return "picture", False, 3, height, width
