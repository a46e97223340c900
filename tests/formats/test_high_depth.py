"""Pictures of more than 8 bits a sample, written from their specifications."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import DataWarning, FormatError
from tests.support.files import assert_same, put, tar_bytes

RGBA = np.random.default_rng(0).integers(0, 2**16, (4, 6, 4), dtype=np.uint16)
RGB, GREY = RGBA[..., :3], RGBA[..., 0]
BYTES = (GREY >> 8).astype(np.uint8)


def png(samples, *extra):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    colour = {1: 0, 2: 4, 3: 2, 4: 6}[np.atleast_3d(samples).shape[2]]
    header = struct.pack(">IIBB3x", *samples.shape[1::-1], 8 * samples.itemsize, colour)
    lines = b"".join(b"\0" + row.astype(f">u{samples.itemsize}").tobytes() for row in samples)
    chunks = [(b"IHDR", header), *extra, (b"IDAT", zlib.compress(lines)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*pair) for pair in chunks)


def tiff(samples, order="<", deflate=False, payload=None, tags=()):
    payload = payload or samples.astype(f"{order}u2").tobytes()
    payload = zlib.compress(payload) if deflate else payload
    fields = {256: 6, 257: 4, 258: 16, 259: 8 if deflate else 1, 262: samples.ndim - 1, 273: 8}
    fields |= {277: np.atleast_3d(samples).shape[2], 278: 4, 279: len(payload), **dict(tags)}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, fields[tag]) for tag in sorted(fields)]
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(payload))
    return start + payload + struct.pack(f"{order}H", len(fields)) + b"".join(entries) + bytes(4)


def netpbm(magic, samples, white):
    values = samples.astype(">u2").tobytes()
    if magic in (2, 3):
        values = b"# a comment\n" + b" ".join(b"%d" % n for n in samples.ravel())
    return b"P%d 6 4 %d\n" % (magic, white) + values


def images(folder, *files, **options):
    for number, content in enumerate(files):
        put(folder / f"images/{number}.png", content)
    return mnist_store.open(folder, **options)["train"].images[:]


TWELVE_BITS = np.unpackbits(GREY.astype(">u2").view("u1")).reshape(24, 16)[:, :12]
CASES = {
    "grey PNG": (png(GREY), GREY),
    "dark PNG": (png(BYTES.astype(np.uint16)), BYTES.astype(np.uint16)),
    "colour PNG": (png(RGB), RGB),
    "opaque grey PNG": (png(np.dstack([GREY, GREY | 65535])), GREY),
    "opaque colour PNG": (png(np.dstack([RGB, GREY | 65535])), RGB),
    "white ink": (png(np.dstack([GREY | 65535, GREY])), GREY),
    "black ink": (png(np.dstack([0 * GREY, GREY])), ~GREY),
    "a clear colour": (
        png(RGB, (b"tRNS", RGB[0, 0].astype(">u2").tobytes())),
        np.where(np.arange(24).reshape(4, 6, 1) == 0, np.uint16(65535), RGB),
    ),
    "grey TIFF": (tiff(GREY, ">"), GREY),
    "negative TIFF": (tiff(~GREY, tags={262: 0}), GREY),
    "12-bit TIFF": (
        tiff(GREY, payload=np.packbits(TWELVE_BITS).tobytes(), tags={258: 12}),
        GREY >> 4,
    ),
    **{
        f"colour TIFF {order} {deflate}": (tiff(RGB, order, deflate), RGB)
        for order in "<>"
        for deflate in (False, True)
    },
    "opaque TIFF": (tiff(np.dstack([RGB, GREY | 65535]), tags={338: 2}), RGB),
    "turned TIFF": (tiff(RGB, tags={274: 6}), np.rot90(RGB, -1)),
    "PGM": (netpbm(5, GREY, 65535), GREY),
    "10-bit PGM": (netpbm(5, GREY >> 6, 1023), GREY >> 6),
    "PPM": (netpbm(6, RGB, 65535), RGB),
    "plain PPM": (netpbm(3, RGB, 65535), RGB),
}


@pytest.mark.parametrize("case", CASES)
def test_values_are_kept(tmp_path, case):
    content, expected = CASES[case]
    assert_same(images(tmp_path, content)[0], expected)


@pytest.mark.parametrize("step", [1, -1])
def test_bytes_among_them_get_their_range(tmp_path, step):
    expected = np.stack([np.dstack([BYTES * np.uint16(257)] * 3), RGB, np.dstack([GREY] * 3)])
    with pytest.warns(DataWarning, match="White is 255 in .* and 65,535 in"):
        found = images(tmp_path, *[png(BYTES), png(RGB), png(GREY)][::step])
    assert_same(found, expected[::step])


def test_resizing_and_turning_grey_keep_all_bits(tmp_path):
    flat = png(np.full((9, 9, 3), (1001, 2002, 65535), np.uint16))
    assert_same(
        images(tmp_path, flat, size=(3, 3)), np.full((1, 3, 3, 3), (1001, 2002, 65535), "u2")
    )
    grey = round(0.299 * 1001 + 0.587 * 2002 + 0.114 * 65535)
    assert_same(images(tmp_path, flat, size=(3, 3), channels=1), np.full((1, 3, 3), grey, "u2"))


def test_a_resized_edge_does_not_wrap_around(tmp_path):
    edge = np.repeat(np.uint16([[0, 65535]]), 4, axis=1)
    row = images(tmp_path, png(edge), size=(1, 32), fit="stretch")[0, 0]
    assert row[:12].max() < 5000
    assert row[20:].min() > 60000


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (tiff(RGB, deflate=True, tags={284: 2}), "interleaved RGB"),
        (tiff(RGBA, tags={338: 1}), "plain alpha"),
        (tiff(GREY, tags={339: 2}), "signed"),
        (netpbm(6, RGB, 65535)[:-3], "truncated"),
        (netpbm(5, GREY, 1023), "from 0 to 1023"),
        (b"Pf 1 1 -1.0\n" + struct.pack("<f", 1.5), "no fixed range"),
    ],
    ids=["planes", "premultiplied", "signed", "cut", "too bright", "floats"],
)
def test_what_would_lose_its_values_is_refused(tmp_path, content, problem):
    with pytest.raises(FormatError, match=problem):
        images(tmp_path, content)


def test_exif_turns_them_too(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = png(RGB, (b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0")))
    assert_same(images(tmp_path, content)[0], np.rot90(RGB, -1))


def test_shards_of_two_depths_are_not_joined(tmp_path):
    def shard(number, samples):
        members = [("0.png", png(samples)), ("0.cls", b"1")]
        put(tmp_path / f"train-000{number}.tar", tar_bytes(members))

    shard(0, GREY)
    shard(1, ~GREY)
    assert_same(mnist_store.open(tmp_path)["train"].images, np.stack([GREY, ~GREY]))
    shard(2, BYTES)
    with pytest.raises(FormatError, match="differ in bit depth"):
        mnist_store.open(tmp_path)
