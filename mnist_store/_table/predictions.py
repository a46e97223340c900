"""A model's answers as one class a row, with a sentence that says how they were read."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.text import counted
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.views import transformed
from mnist_store._transforms.views import Reshape

NO_PREDICTION = np.iinfo(np.int64).min
"""The class of a row that holds NaN, an empty text, or a -1 that is no class."""

_SAMPLE_ROWS = 512
_FEWEST_TO_DECIDE = 20


class Predictions(NamedTuple):
    classes: Rows
    read_as: str


class _Reading(NamedTuple):
    read_as: str
    classes_of: Callable[[Array], Array]


def read_predictions(
    given: Rows,
    known: list[Any],
    names: dict[int, str],
    labels_at: Callable[[Indices], Array] | None,
) -> Predictions:
    """`known` are the classes, in order. The labels decide where several readings fit."""
    width = math.prod(given.shape[1:])
    flat = transformed(given, Reshape((width,)))
    rows = np.linspace(0, len(flat) - 1, min(len(flat), _SAMPLE_ROWS)).astype(np.int64)
    if given.is_text:
        reading = _names(names, width)
    elif width == 1:
        reading = _one_number(flat, known)
    else:
        sample = flat.gather(rows)
        readings = list(_several_numbers(sample, known))
        if not readings:
            raise ValueError(
                f"{width:,} scores a row do not fit {len(known):,} classes, whose labels run from "
                f"{known[0]} to {known[-1]}. Give a score for each class, or the best classes."
            )
        reading = readings[0]
        if len(readings) > 1 and labels_at and len(rows) >= _FEWEST_TO_DECIDE:
            reading = _best_of(readings, sample, labels_at(rows))
    return Predictions(transformed(flat, reading.classes_of), reading.read_as)


def _names(names: dict[int, str], width: int) -> _Reading:
    numbers = {"": NO_PREDICTION} | {name: number for number, name in names.items()}

    def classes_of(texts: Array) -> Array:
        best = texts[:, 0].tolist()
        if unknown := sorted(set(best) - numbers.keys()):
            raise ValueError(
                f"the prediction {unknown[0]!r} is not among the "
                f"{counted(len(names), 'class name')}. Give numbers, or name the classes with "
                "with_labels()."
            )
        return np.array([numbers[name] for name in best], np.int64)

    return _Reading("a class's name" if width == 1 else _ranking(width), classes_of)


def _ranking(width: int) -> str:
    return f"the best {width:,} classes, of which the first counts"


def _first_column(known: list[Any]) -> Callable[[Array], Array]:
    def classes_of(values: Array) -> Array:
        best = values[:, 0]
        is_given = np.isfinite(best) & ((best != -1) | (-1 in known))
        return np.where(is_given, np.where(is_given, best, 0).astype(np.int64), NO_PREDICTION)

    return classes_of


def _one_number(flat: Rows, known: list[Any]) -> _Reading:
    are_whole = are_probabilities = True
    for piece in flat.pieces() if flat.dtype.kind == "f" else ():
        values = piece[np.isfinite(piece)]
        are_whole &= bool((values % 1 == 0).all())
        are_probabilities &= bool(((values >= 0) & (values <= 1)).all())
    if are_whole:
        return _Reading("a class's number", _first_column(known))
    if len(known) > 2:
        raise ValueError(f"one score a row cannot choose among {len(known):,} classes.")
    middle = 0.5 if are_probabilities else 0
    low, high = map(int, known) if len(known) == 2 else (0, 1)

    def classes_of(scores: Array) -> Array:
        classes = np.where(scores[:, 0] > middle, high, low).astype(np.int64)
        return np.where(np.isnan(scores[:, 0]), NO_PREDICTION, classes)

    return _Reading(f"one score: class {high} above {middle}, and else class {low}", classes_of)


def _several_numbers(sample: Array, known: list[Any]) -> Iterator[_Reading]:
    """Those that fit, the most usual first."""
    width = sample.shape[1]
    ranking = _Reading(_ranking(width), _first_column(known))
    values = np.nan_to_num(sample.astype(np.float64), nan=-1, posinf=0.5, neginf=0.5)
    ordered = np.sort(values, axis=1)
    is_new = (np.diff(ordered, axis=1) > 0) | (ordered[:, :-1] == -1)  # -1 pads a short list
    may_be_ranking = bool((values % 1 == 0).all() and (values >= -1).all() and is_new.all())
    is_one_hot = width == 2 and len(known) <= 2 and bool((values.sum(axis=1) == 1).all())
    are_classes = width < len(known) or bool(np.isin(values, [-1, *known]).all())
    is_likely_ranking = (are_classes or sample.dtype.kind in "iu") and not is_one_hot
    if may_be_ranking and is_likely_ranking:
        yield ranking
    lowest, highest = (known[0], known[-1]) if known else (0, 0)
    if lowest >= 0 and highest < width:
        yield _scores(np.arange(width))
    elif width == len(known):
        yield _scores(np.array(known, np.int64))
    if lowest >= 1 and highest <= width != len(known):
        yield _scores(np.arange(1, width + 1))
    if may_be_ranking and not is_likely_ranking:
        yield ranking


def _scores(classes: Array) -> _Reading:
    def classes_of(scores: Array) -> Array:
        is_missing = np.isnan(scores)
        best = np.where(is_missing, -np.inf, scores).argmax(axis=1)
        return np.where(is_missing.all(axis=1), NO_PREDICTION, classes.astype(np.int64)[best])

    return _Reading(f"a score for each class, from {classes[0]} to {classes[-1]}", classes_of)


def _best_of(readings: list[_Reading], sample: Array, labels: Array) -> _Reading:
    """The most usual one, unless another agrees with most labels, and with twice as many."""
    shares = [float((reading.classes_of(sample) == labels).mean()) for reading in readings]
    best = int(np.argmax(shares))
    return readings[best if shares[best] > max(0.5, 2 * shares[0]) else 0]
