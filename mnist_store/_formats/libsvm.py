"""libsvm's text: on each line a label, then `index:value` for each pixel that is not zero."""

import math
import re

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_COLUMNS
from mnist_store._formats import pixels
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import Contents, OpenOptions, usual_layout
from mnist_store._formats.csv import lines
from mnist_store._formats.csv.lines import Line
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS

_START = re.compile(rb"(#[^\n]*\n|[-+.\deE]*\s*?\n)*+[-+.\deE]+([ \t]+\d+:[-+.\deE]+(?=\s))")
_LINE = re.compile(r"\s*+[-+.\deE]++(?:\s++\d++:[-+.\deE]++)*+\s*", re.ASCII)
_MOST_HIDDEN_ROWS = 4


def _claim(file: File, options: OpenOptions) -> Contents:
    first_index = options.images if options.images in (0, 1) else None
    return imported(file.entry, _unpack, options.shape, first_index)


def _unpack(
    entry: Entry, spool: Spool, shape: tuple[int, ...] | None, first_index: int | None
) -> None:
    """The width is known only at the end, so the pairs wait in a file until then."""
    pairs = spool.new_file()
    lowest, highest = 1, 0
    are_bytes = True
    blocks = 0
    with lines.read(entry) as found:
        for block in lines.blocks(line for line in found if not line.text.startswith("#")):
            labels, counts, indices, values = _parse(block, str(entry))
            lowest, highest = indices.min(initial=lowest), indices.max(initial=highest)
            is_bytes = bool(((values == np.floor(values)) & (values >= 0) & (values <= 255)).all())
            for array in (counts, indices, values.astype(np.uint8 if is_bytes else np.float32)):
                np.save(pairs, array)
            spool.append(LABELS, labels)
            are_bytes = are_bytes and is_bytes
            blocks += 1
    if first_index is not None:
        if lowest < first_index:
            raise ChoiceError(f"{entry} has an index 0.", advice("To count from there", images=0))
        lowest = first_index
        spool.contents.answers = [IMAGES]
    pairs.seek(0)
    first_block = [np.load(pairs) for _ in range(3)] if blocks else []
    width = _width(int(highest - lowest + 1), shape, first_block, spool)
    if first_index is None and lowest and highest < width:
        guess = (
            f"{entry} uses neither the first nor the last pixel, so it does not show where its "
            "indices start. They are read from 1, as libsvm counts."
        )
        remedies = advice("To confirm that", images=1), advice("If scikit-learn wrote it", images=0)
        spool.contents.add_notice(notice(guess, *remedies))
    pairs.seek(0)
    for _ in range(blocks):
        counts, indices, values = (np.load(pairs) for _ in range(3))
        edges, step = np.append(0, np.cumsum(counts)), max(1, PIECE_BYTES // width)
        spool.check_room(len(counts) * width)
        for first in range(0, len(counts), step):
            last = min(first + step, len(counts))
            chosen = slice(edges[first], edges[last])
            row_of_pair = np.repeat(np.arange(last - first), counts[first:last])
            rows = np.zeros((last - first, width), np.uint8 if are_bytes else np.float32)
            rows[row_of_pair, indices[chosen] - lowest] = values[chosen]
            spool.append(IMAGES, rows)
    spool.narrow(LABELS)
    spool.contents.roles = {IMAGES: IMAGES, LABELS: LABELS}
    spool.contents.layouts[IMAGES] = usual_layout((width,))


def _parse(block: list[Line], where: str) -> tuple[Array, Array, Array, Array]:
    """Each line's label and its number of pairs, and the indices and values of all the pairs."""
    texts = [line.text.partition("#")[0] for line in block]
    counts = np.array([text.count(":") for text in texts])
    try:
        if not all(map(_LINE.fullmatch, texts)):
            raise ValueError
        numbers = np.loadtxt([" ".join(texts).replace(":", " ").replace("\n", " ")], ndmin=1)
        starts = np.cumsum(1 + 2 * counts) - 1 - 2 * counts
        indices, values = np.delete(numbers, starts).reshape(-1, 2).T
        places = np.repeat(np.arange(len(block)), counts) * (MAX_COLUMNS + 1) + indices
        are_in_range = (abs(numbers) < 2**127).all() and (indices <= MAX_COLUMNS).all()
        if not are_in_range or (np.diff(places) <= 0).any():
            raise ValueError
    except ValueError:
        if len(block) > 1:
            for line in block:  # the first bad line raises, with its own number
                _parse([line], where)
        raise FormatError(
            f"{where}, line {block[0].number}: a label and then index:value pairs are due, with "
            f"indices that rise, up to {MAX_COLUMNS:,}. The file may be cut off; else mend that "
            "line."
        ) from None
    return numbers[starts], counts, indices.astype(np.int32), values


def _width(used: int, shape: tuple[int, ...] | None, first_block: list[Array], spool: Spool) -> int:
    """Pixels at the end that are always zero leave no trace, as MNIST's last four do."""
    if shape is not None and used <= math.prod(shape):
        return math.prod(shape)
    side = math.isqrt(max(1, used) - 1) + 1
    if used in (side * side, 3 * math.isqrt(used // 3) ** 2):
        return max(1, used)
    side = _smoothest_side(side, *first_block)
    guess = f"{spool.source} uses {used:,} pixels, and is read as {side}x{side}."
    spool.contents.add_notice(notice(guess, advice("To confirm that", shape=(side, side))))
    return side * side


def _smoothest_side(least: int, counts: Array, indices: Array, values: Array) -> int:
    """Blank rows at the bottom hide a picture's size, and too small a side would shear it."""
    counts = counts[: min(pixels.SAMPLE_ROWS, max(1, PIECE_BYTES // least**2))]
    sides, end = range(least, least + _MOST_HIDDEN_ROWS + 1), counts.sum()
    sample = np.zeros((len(counts), sides[-1] ** 2), np.float32)
    sample[np.repeat(np.arange(len(counts)), counts), indices[:end]] = values[:end]
    # The sum of the differences between each pixel and the one below it.
    costs = {side: np.abs(sample[:, side:] - sample[:, :-side]).sum(dtype=float) for side in sides}
    best = min(sides, key=costs.__getitem__)
    return best if costs[best] < 0.95 * costs[least] else least


FORMAT = Format(
    "libsvm",
    _claim,
    lambda head, entry: _START.match(head) is not None,
    suffixes=(".libsvm",),
    glance=lambda file: Kind.TABLE,
)
