"""From encoded pictures to an array of one shape, on all cores."""

import io
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, doubt
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_PICTURE_PIXELS
from mnist_store._base.text import counted, dimensions
from mnist_store._base.threads import each
from mnist_store._formats.pictures import plain_png
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._storage.containers import LINK

if TYPE_CHECKING:
    from PIL import Image

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".pnm", ".ppm"),
)
_DECODERS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
_BITS_PER_SAMPLE, _PHOTOMETRIC = 258, 262
_PNG_DEPTH, _PNG_COLOUR = 24, 25
"""Where these bytes of a PNG's header lie."""
_IS_ROUNDED = "rounded by mnist-store"
_MOST_AT_ONCE = 2048
_MOST_LISTED = 20
_LARGE = 128 * 128
_SMALL_AT_ONCE = 128


class Encoded(NamedTuple):
    where: str
    data: bytes


class Decoder:
    """Spools pictures under several keys. All get one size, and are grey unless one is colour."""

    def __init__(self, spool: Spool, channels: int | None, size: tuple[int, int] | None) -> None:
        if channels not in (None, 1, 3):
            raise ValueError(f"pictures are read with channels=1 or channels=3, not {channels}.")
        self._spool, self._channels, self._size = spool, channels, size
        self._keys: set[str] = set()
        self._first: tuple[str, tuple[int, ...]] | None = None
        self._is_colour = channels == 3
        self._unreadable: list[str] = []
        self._rounded: set[str] = set()

    def add(self, key: str, pictures: Iterable[Encoded]) -> None:
        for group in self._groups(pictures):
            decoded = self._decode_all(group)
            if self._unreadable:
                continue  # only to find the others that cannot be read
            if not self._is_colour and any(pixels.ndim == 3 for pixels in decoded):
                self._turn_to_colour()
            if self._is_colour:
                decoded = [_as_colour(pixels) if pixels.ndim == 2 else pixels for pixels in decoded]
            self._keys.add(key)
            self._spool.append(key, np.stack(decoded))

    def finish(self) -> None:
        if self._unreadable:
            shown = self._unreadable[:_MOST_LISTED]
            rest = len(self._unreadable) - len(shown)
            raise FormatError(
                f"{'; '.join(shown)}{f'; and {rest:,} more' * bool(rest)}. Replace or remove "
                f"{'it' if len(shown) == 1 else 'them'}."
            )
        if self._rounded:
            loss = (
                f"Scaling to 8 bits loses detail in {counted(len(self._rounded), 'picture')}, such "
                f"as {min(self._rounded)}. To keep all bits, use Dataset.from_iterable()."
            )
            self._spool.contents.doubt(doubt(loss))

    def _groups(self, pictures: Iterable[Encoded]) -> Iterator[list[Encoded]]:
        """A few megabytes at a time, encoded or decoded. The first picture shows their size."""
        group: list[Encoded] = []
        nbytes = 0
        for picture in pictures:
            group.append(picture)
            nbytes += max(len(picture.data), math.prod(self._first[1]) if self._first else 2**31)
            if nbytes >= 2 * PIECE_BYTES or len(group) == _MOST_AT_ONCE:
                yield group
                group, nbytes = [], 0
        if group:
            yield group

    def _decode_all(self, group: list[Encoded]) -> list[Array]:
        results: dict[int, Array | str] = {}

        def decode(places: range) -> None:
            plain = None if self._size else plain_png.decode_all([group[n].data for n in places])
            if plain is not None and (plain.ndim == 3 or self._channels != 1):
                results.update(zip(places, plain, strict=True))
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
            if isinstance(pixels := results[place], str):
                self._unreadable.append(f"{where} cannot be read as a picture: {pixels}")
                continue
            self._first = self._first or (where, pixels.shape[:2])
            if pixels.shape[:2] != self._first[1] and not self._unreadable:
                raise ChoiceError(
                    f"{where} is {dimensions(pixels.shape[:2])}, but {self._first[0]} is "
                    f"{dimensions(self._first[1])}.",
                    advice("To resize them all as they are read", size=self._first[1]),
                )
            decoded.append(pixels)
        return decoded

    def _decode(self, encoded: Encoded) -> Array | str:
        """The pixels, or why there are none."""
        from PIL import Image, UnidentifiedImageError

        if encoded.data in (b"", LINK):
            return "it is a link, and links are not followed" if encoded.data else "it is empty"
        try:
            plain = plain_png.decode_all([encoded.data])
            picture = _any_picture(encoded.data) if plain is None else Image.fromarray(plain[0])
        except UnidentifiedImageError:
            return "its format is unknown"
        except Exception as error:
            return str(error)
        if picture.info.get(_IS_ROUNDED):
            self._rounded.add(encoded.where)
        if self._channels == 1 and picture.mode != "L":
            picture = picture.convert("L")
        if self._size is not None:
            picture = picture.resize(self._size[::-1], Image.Resampling.LANCZOS)
        return np.asarray(picture)

    def _turn_to_colour(self) -> None:
        self._is_colour = True
        for key in self._keys:
            for piece in self._spool.take_back(key):
                self._spool.append(key, _as_colour(piece))


def _as_colour(grey: Array) -> Array:
    return grey[..., np.newaxis].repeat(3, -1)


def _any_picture(data: bytes) -> "Image.Image":
    """The picture upright, on white where it is transparent, in mode L or RGB."""
    from PIL import Image, ImageOps

    picture: Image.Image = Image.open(io.BytesIO(data), formats=_DECODERS)
    if picture.width * picture.height > MAX_PICTURE_PIXELS:
        raise ValueError(f"it has more than {MAX_PICTURE_PIXELS:,} pixels")
    if picture.format == "PNG":  # Pillow decodes without looking at the pixels' checksums
        Image.open(io.BytesIO(data), formats=["PNG"]).verify()
    if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":  # a JPEG with previews
        raise ValueError("it has several frames")
    if picture.mode in ("I", "F") and picture.format != "PPM":
        raise ValueError("its 32-bit values have no fixed range")
    if picture.format == "PNG" and data[_PNG_DEPTH] == 16:
        picture = _from_deep(_deep_png(data), 16, picture.info.get("transparency"), picture)
    elif picture.mode.startswith("I"):
        tags, values = getattr(picture, "tag_v2", {}), np.asarray(picture)
        bits = int(np.ravel(tags.get(_BITS_PER_SAMPLE, 16))[0])
        is_negative = tags.get(_PHOTOMETRIC) == 0  # white is zero
        picture = _from_deep(2**bits - 1 - values if is_negative else values, bits, None, picture)
    elif picture.format == "PNG" and picture.mode == "L" and "transparency" in picture.info:
        top = 2 ** data[_PNG_DEPTH] - 1  # Pillow scales the pixels up, but not always this
        stored = data[data.index(b"tRNS") + 5]
        picture.info["transparency"] = stored * 255 // top
    elif max(np.ravel(getattr(picture, "tag_v2", {}).get(_BITS_PER_SAMPLE, 8))) > 8:
        picture.info[_IS_ROUNDED] = True  # Pillow keeps only the high bytes of a colour TIFF
    ImageOps.exif_transpose(picture, in_place=True)
    flat = _without_transparency(picture)
    flat.info[_IS_ROUNDED] = picture.info.get(_IS_ROUNDED)
    return flat


def _without_transparency(picture: "Image.Image") -> "Image.Image":
    from PIL import Image

    is_grey = picture.mode in ("1", "L", "LA")
    if picture.mode == "P":
        colours = np.asarray(picture.convert("RGBA"))
        is_grey = bool((colours[..., :2] == colours[..., 1:3]).all())
    if picture.has_transparency_data:
        ink = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", ink.size, "white"), ink)
        if np.asarray(picture).min() == 255 and np.ptp(np.asarray(ink)[..., 3]):
            return ink.getchannel("A")  # white ink would vanish, so it goes on black
    return picture.convert("L" if is_grey else "RGB")


def _deep_png(data: bytes) -> Array:
    """All 16 bits. Of colours Pillow keeps the high byte, so it is told to decode the low ones."""
    from PIL import Image

    def decoded(raw_mode: str | None) -> Array:
        picture: Any = Image.open(io.BytesIO(data), formats=["PNG"])
        if raw_mode is not None:
            picture.tile = [picture.tile[0]._replace(args=raw_mode)]
        return np.asarray(picture)

    match data[_PNG_COLOUR]:
        case 0:
            return decoded(None)
        case 4:  # grey and alpha, which Pillow would make four channels of
            return np.ascontiguousarray(decoded("RGBA")).view(">u2")
        case colour:
            low = decoded("RGB;16L" if colour == 2 else "RGBA;16L")
            return np.asarray(decoded(None).astype(np.uint16) << 8 | low)


def _from_deep(values: Array, bits: int, clear: Any, original: "Image.Image") -> "Image.Image":
    """Scaled to 8 bits. `clear` is the value that stands for transparent."""
    from PIL import Image

    scaled = values * (255 / (2**bits - 1))
    if clear is not None:
        scaled[(values == clear).reshape(*values.shape[:2], -1).all(axis=2)] = 255
    result = Image.fromarray(np.rint(scaled).astype(np.uint8))
    result.getexif().update(original.getexif())
    result.info[_IS_ROUNDED] = not np.allclose(scaled, np.rint(scaled))
    return result
