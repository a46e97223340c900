"""Turns `augment=` into pipelines, which end in the table's closing views, such as `normalize`."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.images import mask_names
from mnist_store._table.labels import class_count
from mnist_store._table.table import LABELS, Table
from mnist_store._transforms.augment.multi_view import Views
from mnist_store._transforms.labels import OneHot
from mnist_store._transforms.permutation import derive
from mnist_store._transforms.pipeline import Pipeline, peeled, runs
from mnist_store._transforms.steps import Augment, Function, Mixer, Step

# Draws cost less for many images at once, but some steps draw for every pixel.
_DRAWS_AT_ONCE = 2**18
_IMAGES_AT_ONCE = 2**13


class Recipe:
    """A pipeline up to the first mixer, and one more after each."""

    def __init__(self, table: Table, augment: "Augment | None") -> None:
        self.pictures, axis, closing = peeled(table.images, table.channel_axis)
        items, torchvision_closing = _matched(_as_list(augment), self.pictures, axis)
        if torchvision_closing and closing:
            raise TypeError(
                "augment= ends in torchvision's ToTensor or the like, and the dataset in "
                "normalize(), channels_first() or flatten(). Leave out one or the other."
            )
        closing = closing or torchvision_closing
        self.is_random = bool(items)
        self.function: Function | None = None
        if items and _is_function(items[-1]):
            self.function = items.pop()
        for item in items:
            if isinstance(item, type) and issubclass(item, Step | Mixer):
                raise TypeError(f"augment takes steps, not classes: write {item.__name__}(...).")
            if not isinstance(item, Step | Mixer):
                raise TypeError(
                    f"augment takes steps from mnist_store.augment, and may end with one function "
                    f"(images, rng). {item!r} is neither, or is not last."
                )
        self._height_axis = 2 if axis == 0 else 1
        self._places: list[list[int]] = [[]]
        """For each pipeline, where its steps stand in `augment=`, which keys their draws."""
        self.mixers: list[tuple[int, Mixer]] = []
        for place, item in enumerate(items):
            if isinstance(item, Mixer):
                self.mixers.append((place, item))
                self._places.append([])
            else:
                self._places[-1].append(place)
        self._pipelines, shape = [], self.pictures.shape[1:]
        size = shape[self._height_axis - 1 :][:2]
        for places in self._places:
            steps: list[Any] = [items[place] for place in places]
            views = closing if places is self._places[-1] else []
            self._pipelines.append(Pipeline(shape, self.pictures.dtype, axis, steps, views))
            shape, axis = self._pipelines[-1].picture_shape, self._pipelines[-1].channel_axis
        self.picture_axis = axis
        moves = [pipeline.moves_pixels for pipeline in self._pipelines]
        self.masks = mask_names(table, size) if any(moves) else []
        if self.masks and any(moves[1:]):
            raise ValueError(f"{self.masks[0]!r} cannot follow steps after a mixer. Put that last.")
        if any(moves) and LABELS not in self.masks:
            _check_not_masks(table, size)
        self._one_hot = self._check_mixers(table, axis)

    def images(
        self, rows: Rows, positions: Indices, edges: Sequence[int], key: int
    ) -> Iterator[Array]:
        """The first pipeline's result for each batch between the edges."""
        pipeline = self._pipelines[0]
        most_rows = min(_IMAGES_AT_ONCE, _DRAWS_AT_ONCE // max(1, pipeline.draws_each))
        for span in runs(edges, most_rows):
            primitives = pipeline.draw(positions[span[0] : span[-1]], self._keys(0, key))
            yield from pipeline.batches(rows, span, primitives)

    def without_closing(self) -> "Recipe":
        """The same draws, with the pictures left as they are."""
        plain, last = copy.copy(self), self._pipelines[-1]
        plain._pipelines, plain.function = [*self._pipelines[:-1], last.without_closing()], None
        return plain

    def moved(self, name: str, values: Array, positions: Indices, key: int) -> Array:
        """A batch's labels or field, moved with the pictures if it has a value for each pixel."""
        if name not in self.masks:
            return values
        first = self._pipelines[0]
        return first.moved(values, first.draw(positions, self._keys(0, key)))

    def batch(self, rows: Rows, labels: Array | None, key: int) -> tuple[Array, Array | None]:
        """All of `rows` as one batch, outside any epoch."""
        positions, first = np.arange(len(rows)), self._pipelines[0]
        images = first.run(rows, first.draw(positions, self._keys(0, key)))
        labels = None if labels is None else self.moved(LABELS, labels, positions, key)
        images, labels = self.mixed(images, labels, positions, key)
        return self.finished(images, key), labels

    def finished(self, images: Array, key: int) -> Array:
        """After the user's own function, if there is one."""
        if self.function is None:
            return images
        result = self.function(images, np.random.default_rng(key))
        checked = np.asarray(result)
        if checked.shape[:1] != (len(images),):
            found = "None" if result is None else f"shape {checked.shape}"
            raise ValueError(
                f"augment must return the batch's {len(images)} images, but returned {found}."
            )
        # Anything but the batch itself may be a buffer that the function fills again.
        if checked is images:
            return images
        return checked.astype(checked.dtype.newbyteorder("="), order="C")

    def mixed(
        self, images: Array, labels: Array | None, positions: Indices, key: int
    ) -> tuple[Array, Array | None]:
        """The rest of the recipe's steps on one batch."""
        for number, (place, mixer) in enumerate(self.mixers, 1):
            rng = np.random.default_rng(derive(key, place, int(positions[0])))
            images, share = mixer._mix(images, self._height_axis, rng)
            if labels is not None:
                one_hot = self._one_hot if number == 1 else None
                soft = one_hot(labels) if one_hot else labels.astype(np.float32)
                labels = soft * np.float32(share) + np.roll(soft, 1, 0) * np.float32(1 - share)
            pipeline = self._pipelines[number]
            primitives = pipeline.draw(positions, self._keys(number, key))
            images = pipeline.run(ArrayRows(images), primitives)
        return images, labels

    def _keys(self, pipeline: int, key: int) -> list[int]:
        return [derive(key, place) for place in self._places[pipeline]]

    def _check_mixers(self, table: Table, axis: int | None) -> OneHot | None:
        """Raises early if a mixer cannot work. Returns the labels' encoder, if they need one."""
        if not self.mixers:
            return None
        for (_, mixer), pipeline in zip(self.mixers, self._pipelines, strict=False):
            if mixer._needs_pictures and len(pipeline.picture_shape) != (2 if axis is None else 3):
                raise ValueError(
                    f"{mixer} needs pictures with a height and a width. Open flat rows with shape=."
                )
            blank = np.zeros((1, *pipeline.picture_shape), np.uint8)
            mixer._mix(blank, self._height_axis, np.random.default_rng(0))
        if table.labels is None or math.prod(table.labels.shape[1:]) != 1:
            return None
        return OneHot(self.mixers[0][1].num_classes or class_count(table))


def recipes(table: Table, augment: "Augment | None") -> list[Recipe]:
    """One for each view."""
    if not isinstance(augment, Views):
        return [Recipe(table, augment)]
    found = [Recipe(table, recipe) for recipe in augment.recipes]
    if any(recipe.mixers for recipe in found):
        raise ValueError("the views of an image share its label, so they cannot be mixed.")
    return found


def _as_list(augment: "Augment | None") -> list[Any]:
    if augment is None:
        return []
    return list(augment) if isinstance(augment, Sequence) else [augment]


def _matched(items: list[Any], pictures: Rows, axis: int | None) -> tuple[list[Any], list[Any]]:
    """With torchvision's transforms as our steps, and the closing views that they ask for."""
    if not items:
        return [], []
    # Imported only now, as it brings in every step.
    from mnist_store._transforms import torchvision_steps as theirs

    found = []
    run = start = theirs.Run("picture" if pictures.dtype == np.uint8 else "stored")
    for item in (step for given in items for step in theirs.flattened(given)):
        if type(item).__module__.partition(".")[0] not in ("torch", "torchvision"):
            found.append(item)
            continue
        try:
            if theirs.name_of(item) == "RandomErasing" and run.form == "picture":
                found.append(theirs.as_step(item, "bytes"))
                continue
            run = run._replace(steps=()).extended(item)
            is_black = all(eraser.value in (0, [0]) for eraser in run.erasers)
            if run.erasers and not (is_black and run.form == "floats"):  # as we erase bytes
                raise theirs.NoMatchError
        except theirs.NoMatchError:
            raise TypeError(
                f"augment= cannot match torchvision's {item!r} there. Use a TorchDataset, which "
                "runs such steps one image at a time."
            ) from None
        found += (*run.steps, *run.erasers)
        run = run._replace(erasers=())
    return found, [] if run.form == start.form else theirs.closing_views(run, axis)


def _check_not_masks(table: Table, size: tuple[int, ...]) -> None:
    """Labels that are masks in all but their layout would be left behind by their pictures."""
    shape = () if table.labels is None else table.labels.shape[1:]
    if sum(length > 1 for length in shape) < 2:
        return
    height, width = size
    sides = (shape[:2], shape[-2:])
    if any(rows * width == columns * height and 16 * rows >= height for rows, columns in sides):
        raise ValueError(
            f"the labels have rows of shape {shape}, as masks do, but do not begin with the "
            f"pictures' {height}x{width}, so augment= cannot move them along. Give them that "
            "layout with map(labels=...). If they are no masks, flatten them."
        )
    warn(
        f"The labels have rows of shape {shape}, which are not masks of these pictures. So "
        "augment= moves only the images' pixels."
    )


def _is_function(item: object) -> bool:
    return callable(item) and not isinstance(item, type)
