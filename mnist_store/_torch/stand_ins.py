"""Speed inside a user's own code, such as a two-view callable or a subclass's `__getitem__`.

That code runs as ever, one image at a time. But for the length of a batch, each torchvision
transform that it holds is replaced by a stand-in, which has transformed the whole batch ahead. It
answers only if it is given exactly the expected picture, and if nobody else has touched PyTorch's
generator, as code does that reseeds it to transform a mask alike.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image

from mnist_store._ops.matching import name_of
from mnist_store._rows.base import Rows
from mnist_store._torch.matching import Matcher, random_key


class Batch:
    def __init__(self, matcher: Matcher, rows: Rows, axis: int | None) -> None:
        self.matcher, self.rows, self.axis = matcher, rows, axis
        self.pixels, self.thread = rows.span(0, len(rows)), threading.get_ident()
        self.number, self.is_touched = -1, False
        self.note_generator()

    def note_generator(self) -> None:
        self._state = torch.get_rng_state().numpy().tobytes()

    def check_generator(self) -> None:
        self.is_touched |= self._state != torch.get_rng_state().numpy().tobytes()

    def is_current(self, image: Any) -> bool:
        if (
            self.number < 0
            or self.thread != threading.get_ident()
            or type(image) is not Image.Image
        ):
            return False
        pixels = self.pixels[self.number]
        form = "L" if self.axis is None else "RGB", pixels.shape[1::-1]
        return (image.mode, image.size) == form and image.tobytes() == pixels.tobytes()


class _StandIn:
    def __init__(self, transform: Any, batch: Batch) -> None:
        self._transform, self._batch = transform, batch
        self._views: list[Any] = []
        self._calls = [0] * len(batch.rows)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_transform"], name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        batch = self._batch
        batch.check_generator()
        if options or len(arguments) != 1 or not batch.is_current(arguments[0]):
            batch.is_touched = True
        if batch.is_touched:
            return self._transform(*arguments, **options)
        turn = self._calls[batch.number]
        if turn == len(self._views):
            self._views.append(
                list(batch.matcher.run(self._transform, "picture", batch.rows, batch.axis))
            )
        self._calls[batch.number] += 1
        random_key()  # so that a generator which is set back shows
        batch.note_generator()
        return self._views[turn][batch.number]


def places(holder: Any, is_matched: Callable[[Any], bool], depth: int = 2) -> list[tuple[Any, Any]]:
    """The dicts and lists in an object that hold a matched transform, each with its key."""
    held: Any = holder if type(holder) is list else getattr(holder, "__dict__", {})
    keys: Any = range(min(16, len(held))) if held is holder else held if type(held) is dict else ()
    items, found = [(key, held[key]) for key in keys], []
    for key, value in items:
        if name_of(value) == "Compose" and is_matched(value):
            found.append((held, key))
        elif depth and (type(value) is list or callable(value)) and key != "transforms":
            found += places(value, is_matched, depth - 1)
    return found


@contextmanager
def _replaced(found: list[tuple[Any, Any]], batch: Batch) -> Iterator[None]:
    swaps = [(held, key, held[key], _StandIn(held[key], batch)) for held, key in found]
    try:
        for held, key, _, stand_in in swaps:
            held[key] = stand_in
        yield
    finally:
        batch.number = -1
        for held, key, original, stand_in in swaps:
            if held[key] is stand_in:
                held[key] = original


def items(found: list[tuple[Any, Any]], batch: Batch, item: Callable[[int], Any]) -> list[Any]:
    """`item` of each place in the batch. Afterwards, `batch.is_touched` says that it was no use."""
    made = []
    with _replaced(found, batch):
        for batch.number in range(len(batch.rows)):  # noqa: B020
            made.append(item(batch.number))
            if batch.is_touched:  # this item may be half ours and half torchvision's
                made.pop()
                break
    return made + [item(number) for number in range(len(made), len(batch.rows))]
