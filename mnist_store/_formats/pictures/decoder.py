"""From encoded pictures to an array of one shape, on all cores."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from mnist_store._base.advice import ChoiceError, Notice, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, dimensions
from mnist_store._base.threads import each
from mnist_store._formats.pictures import high_depth, masks, picture, plain_png
from mnist_store._formats.pictures.picture import Decoded
from mnist_store._formats.spool import Spool
from mnist_store._formats.unsupported import LFS_POINTER, WEB_PAGE
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._storage.containers import LINK
from mnist_store._transforms import fits, handwriting
from mnist_store._transforms.fits import Fit

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".pnm", ".ppm"),
    *(".jpe", ".dib", ".tga", ".jp2", ".j2k", ".j2c", ".jpx", ".pcx", ".qoi", ".ras", ".sgi"),
)
_PULL_THEM = "(run `git lfs pull` in that repository)"
_WHITE_16 = 65535
_MOST_AT_ONCE = 2048
_MOST_LISTED = 20
_LARGE = 128 * 128
_SMALL_AT_ONCE = 128


class Encoded(NamedTuple):
    where: str
    data: bytes


class PictureForm(NamedTuple):
    """What a `Decoder` makes of its pictures."""

    channels: int | None = None
    size: tuple[int, int] | None = None
    fit: Fit | None = None
    skip_bad: bool | None = None
    """`None` where the caller cannot leave pictures out, and so is not advised to."""
    are_masks: bool = False

    def for_column(self, name: str, otherwise: "PictureForm") -> "PictureForm":
        """The form of a table's further pictures, which must stay in line with the images."""
        if self.size is None:
            return otherwise
        if masks.is_mask_name(name):
            return self._replace(channels=None, are_masks=True)
        return otherwise._replace(size=self.size, fit=self.fit)


class Decoder:
    """Spools pictures under several keys. All get one size, and are grey unless one is colour.

    They keep their values if all have one depth. Otherwise all get the range of 16 bits.
    """

    def __init__(self, spool: Spool, form: PictureForm) -> None:
        channels, size, self._fit, skip_bad, are_masks = form
        if channels not in (None, 1, 3):
            raise FormatError(
                f"{spool.source} holds pictures, which are read with channels=1 or channels=3, "
                f"not {channels}."
            )
        self._spool, self._channels, self._size = spool, channels, size
        self._skip_bad, self._are_masks = skip_bad, are_masks
        self._keys: set[str] = set()
        self._first: tuple[str, tuple[int, ...]] | None = None
        self._is_colour = channels == 3
        self.unreadable: dict[str, str] = {}
        """Why, by where each is."""
        self._all_have_remedies = True
        """Whether each of those reasons names its own remedy."""
        self._whites: dict[int, str] = {}
        """The first picture of each depth."""
        self._white: int | None = None
        """Of those in the spool."""
        self._distorted: dict[str, tuple[int, ...]] = {}
        """The size of each picture that is stretched far, unasked."""
        self._blank: list[str] = []
        self._crowded: list[str] = []
        """Those with more than one character."""

    def add(self, key: str, pictures: Iterable[Encoded]) -> None:
        for group in self._groups(pictures):
            decoded = self._decode_all(group)
            if self._has_failed or not decoded:
                continue  # only to find the others that cannot be read
            arrays = self._of_one_depth(decoded)
            if not self._is_colour and any(pixels.ndim == 3 for pixels in arrays):
                self._is_colour = True
                self._rewrite(_as_colour)
            if self._is_colour:
                arrays = [_as_colour(pixels) if pixels.ndim == 2 else pixels for pixels in arrays]
            self._keys.add(key)
            self._spool.append(key, np.stack(arrays))

    @property
    def _has_failed(self) -> bool:
        return bool(self.unreadable) and not self._skip_bad

    def finish(self) -> None:
        if self._has_failed:
            raise self._unreadable_error()
        if self._white is not None:
            self._spool.contents.whites |= dict.fromkeys(self._keys, self._white)
        if len(self._whites) > 1:
            low, high = min(self._whites), max(self._whites)
            mixed = (
                f"White is {low:,} in {self._whites[low]} and {high:,} in {self._whites[high]}, so "
                f"pictures of fewer than 16 bits are scaled up until it is {_WHITE_16:,} in all. "
                "To keep every value as it is, save them all with one depth."
            )
            self._spool.contents.add_notice(notice(mixed))
        if self._distorted and self._size:
            first, rest = min(self._distorted), len(self._distorted) - 1
            what = f"{counted(rest + 1, 'picture')}, such as {first}" if rest else first
            stretched = fits.distortion_notice(what, self._distorted[first], self._size)
            self._spool.contents.add_notice(stretched)
        if self._blank:
            self._spool.contents.add_notice(_blank_notice(self._blank))
        if self._crowded:
            self._spool.contents.add_notice(_crowded_notice(self._crowded))

    def _unreadable_error(self) -> FormatError:
        faults = [
            f"{where} cannot be read as a picture: {why}"
            for where, why in islice(self.unreadable.items(), _MOST_LISTED)
        ]
        if rest := len(self.unreadable) - len(faults):
            faults.append(f"and {rest:,} more")
        them = "it" if len(faults) == 1 else "them"
        text = f"{'; '.join(faults)}."
        if not self._all_have_remedies:
            text += f" Replace or remove {them}."
        if self._skip_bad is None or self._first is None:
            return FormatError(text)
        return ChoiceError(text, advice(f"To leave {them} out", skip_bad=True))

    def _of_one_depth(self, decoded: list[Decoded]) -> list[Array]:
        if len(self._whites) == 1:
            self._white = decoded[0].white
            return [pixels for pixels, _ in decoded]
        if self._white is not None and self._white != _WHITE_16:
            self._rewrite(partial(_as_16_bits, white=self._white))
        self._white = _WHITE_16
        return [_as_16_bits(pixels, white) for pixels, white in decoded]

    def _groups(self, pictures: Iterable[Encoded]) -> Iterator[list[Encoded]]:
        """A few megabytes at a time, encoded or decoded. The first picture shows their size."""
        group: list[Encoded] = []
        nbytes = 0
        for encoded in pictures:
            group.append(encoded)
            nbytes += max(len(encoded.data), math.prod(self._first[1]) if self._first else 2**31)
            if nbytes >= 2 * PIECE_BYTES or len(group) == _MOST_AT_ONCE:
                yield group
                group, nbytes = [], 0
        if group:
            yield group

    def _decode_all(self, group: list[Encoded]) -> list[Decoded]:
        results: dict[int, Decoded | str] = {}

        def decode(places: range) -> None:
            plain = None if self._size else plain_png.decode_all([group[n].data for n in places])
            if plain is not None and (plain.ndim == 3 or self._channels != 1):
                results.update(zip(places, map(Decoded, plain), strict=True))
            else:
                results.update((place, self._decode(group[place])) for place in places)

        pixels_each = math.prod(self._first[1]) if self._first and not self._size else _LARGE
        # Threads would only fight over the interpreter for small pictures.
        is_small = pixels_each < _LARGE
        step = _SMALL_AT_ONCE if is_small else 1
        places = range(len(group))
        each(decode, [places[n : n + step] for n in places[::step]], 1 if is_small else None)
        decoded = []
        for place, (where, _) in enumerate(group):
            if isinstance(result := results[place], str):
                self.unreadable[where] = result
                self._all_have_remedies &= result.endswith(
                    (high_depth.LOAD_THEM_YOURSELF, _PULL_THEM)
                )
                continue
            pixels = result.pixels
            self._whites.setdefault(result.white, where)
            self._first = self._first or (where, pixels.shape[:2])
            if pixels.shape[:2] != self._first[1] and not self._has_failed:
                raise ChoiceError(
                    f"{where} is {dimensions(pixels.shape[:2])}, but {self._first[0]} is "
                    f"{dimensions(self._first[1])}.",
                    advice("To resize them all as they are read", size=self._first[1]),
                )
            decoded.append(result)
        return decoded

    def _decode(self, encoded: Encoded) -> Decoded | str:
        """The pixels, or why there are none."""
        from PIL import UnidentifiedImageError

        if encoded.data in (b"", LINK):
            return "it is a link, and links are not followed" if encoded.data else "it is empty"
        try:
            if self._are_masks:
                decoded = masks.decode(encoded.data)
            else:  # a pen's colour helps to find its ink
                channels = None if self._fit == "mnist" else self._channels
                decoded = picture.decode(encoded.data, channels)
        except UnidentifiedImageError:
            return _why_unidentified(encoded.data)
        except Exception as error:
            return str(error)
        return self._fitted(decoded, self._size, encoded.where) if self._size else decoded

    def _fitted(self, decoded: Decoded, size: tuple[int, int], where: str) -> Decoded:
        if self._are_masks:
            return masks.fitted(decoded, size, self._fit)
        if self._fit is None and fits.is_distorted(decoded.pixels.shape, size):
            self._distorted[where] = decoded.pixels.shape[:2]
        if self._fit != "mnist":
            return picture.fitted(decoded, size, self._fit)
        character = handwriting.prepared(decoded.pixels, size, decoded.white)
        if not character.pixels.any():
            self._blank.append(where)
        if not character.is_alone:
            self._crowded.append(where)
        return Decoded(character.pixels)

    def _rewrite(self, change: Callable[[Array], Array]) -> None:
        for key in self._keys:
            for piece in self._spool.take_back(key):
                self._spool.append(key, change(piece))


def _named(pictures: list[str]) -> str:
    rest = len(pictures) - _MOST_LISTED
    return ", ".join(sorted(pictures)[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _crowded_notice(pictures: list[str]) -> Notice:
    return notice(
        f"fit='mnist' found more than one character in {_named(pictures)}, but makes one "
        "image of each picture. Crop each character into a picture of its own."
    )


def _blank_notice(pictures: list[str]) -> Notice:
    images = "its image is" if len(pictures) == 1 else "their images are"
    return notice(
        f"fit='mnist' found no ink in {_named(pictures)}, so {images} blank. Remove a page that "
        "is empty, and crop one on which the writing is tiny or faint."
    )


def _why_unidentified(data: bytes) -> str:
    """A download or a clone can leave another file under a picture's name."""
    if re.match(LFS_POINTER, data):
        return f"it is a Git LFS pointer {_PULL_THEM}"
    if re.match(WEB_PAGE, data):
        return "it is an HTML or XML page, such as a server's error page"
    return "its format is unknown"


def _as_colour(grey: Array) -> Array:
    return grey[..., np.newaxis].repeat(3, -1)


def _as_16_bits(pixels: Array, white: int) -> Array:
    return np.asarray(np.rint(pixels * (_WHITE_16 / white)), np.uint16)
