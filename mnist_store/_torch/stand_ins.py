"""Speed inside a user's own code, such as a two-view callable or a subclass's `__getitem__`.

That code runs as ever, one image at a time. But for the length of a batch, each torchvision
transform that it holds is replaced by a stand-in, which has transformed the whole batch ahead. It
answers only if it is given exactly the expected picture, if the transform is as it was, and if
nobody has touched PyTorch's generator, as code does that reseeds it to transform a mask alike.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image

from mnist_store._ops.matching import flattened, name_of
from mnist_store._rows.base import Rows
from mnist_store._torch.matching import Matcher, as_after, random_key


class Batch:
    def __init__(self, matcher: Matcher, rows: Rows, axis: int | None) -> None:
        self.matcher, self.rows, self.axis = matcher, rows, axis
        self.pixels, self.thread = rows.span(0, len(rows)), threading.get_ident()
        self.number, self.is_touched = -1, False
        self.unused = 0
        """How many more images were transformed ahead than were asked for."""
        self.note_generator()

    def note_generator(self) -> None:
        self._state = torch.get_rng_state().numpy().tobytes()

    def check_generator(self) -> None:
        self.is_touched |= self._state != torch.get_rng_state().numpy().tobytes()

    def is_current(self, image: Any) -> bool:
        is_in_batch = self.number >= 0 and self.thread == threading.get_ident()
        if not is_in_batch or type(image) is not Image.Image:
            return False
        pixels = self.pixels[self.number]
        form = "L" if self.axis is None else "RGB", pixels.shape[1::-1]
        return (image.mode, image.size) == form and image.tobytes() == pixels.tobytes()


def _parts(transform: Any) -> list[dict[str, Any]]:
    """The attributes of a transform and of those inside it."""
    inner = getattr(transform, "transforms", ())
    return [vars(transform), *(part for step in inner if name_of(step) for part in _parts(step))]


def _stand_in(transform: Any, batch: Batch) -> Any:
    steps, views, calls = flattened(transform), list[Any](), [0] * len(batch.rows)
    count, parts = batch.matcher.matched(steps, batch.rows.shape[1:], batch.axis), _parts(transform)
    settings = [{k: v[:] if type(v) is list else v for k, v in part.items()} for part in parts]

    def is_unchanged() -> bool:
        try:
            return parts == settings
        except (RuntimeError, ValueError):  # a tensor has been replaced
            return False

    def call(*arguments: Any, **options: Any) -> Any:
        batch.check_generator()
        is_one_image = not options and len(arguments) == 1
        if not (is_one_image and batch.is_current(arguments[0]) and is_unchanged()):
            batch.is_touched = True
        if batch.is_touched:
            return transform(*arguments, **options)
        if (turn := calls[batch.number]) == len(views):
            made = batch.matcher.run_steps(steps[:count], "picture", batch.rows, batch.axis)
            views.append(list(as_after(steps[:count], made)))
            batch.unused += len(calls)
        image = views[turn][batch.number]
        calls[batch.number] += 1
        batch.unused -= 1
        for step in steps[count:]:
            image = step(image)
        random_key()  # so that a generator which is set back shows
        batch.note_generator()
        return image

    return _StandIn(transform, call)


class _StandIn:
    """It is the transform in all but being called."""

    def __init__(self, transform: Any, call: Callable[..., Any]) -> None:
        object.__setattr__(self, "_held", (transform, call))

    def __getattribute__(self, name: str) -> Any:
        transform, call = object.__getattribute__(self, "_held")
        return call if name == "__call__" else getattr(transform, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "_held")[0], name, value)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return object.__getattribute__(self, "_held")[1](*arguments, **options)

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "_held")[0])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__getattribute__(self, "_held")[0].__reduce_ex__(protocol)


def places(holder: Any, is_matched: Callable[[Any], bool], depth: int = 2) -> list[tuple[Any, Any]]:
    """The dicts and lists in an object that hold a matched transform, each with its key."""
    held: Any = holder if type(holder) is list else getattr(holder, "__dict__", {})
    keys: Any = range(min(16, len(held))) if held is holder else held if type(held) is dict else ()
    items, found = [(key, held[key]) for key in keys], []
    for key, value in items:
        if name_of(value) and is_matched(value):
            found.append((held, key))
        elif depth and (type(value) is list or callable(value)) and key != "transforms":
            found += places(value, is_matched, depth - 1)
    return found


@contextmanager
def _replaced(found: list[tuple[Any, Any]], batch: Batch) -> Iterator[None]:
    swaps = [(held, key, held[key], _stand_in(held[key], batch)) for held, key in found]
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
