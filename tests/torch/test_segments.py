"""The C that runs torchvision's steps, called directly. CI also runs this under the sanitizers."""

import math
from collections import Counter

import numpy as np
import pytest

from mnist_store import _kernel

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

from mnist_store._torch.runner import Runner  # noqa: E402
from mnist_store._torch.segments import channels_last  # noqa: E402
from mnist_store._torch.steps.nodes import Form, Kind  # noqa: E402
from mnist_store.torch.transforms import Compose  # noqa: E402
from tests.support import pipelines, vision  # noqa: E402
from tests.support.vision import COLOUR, assert_identical, generator_states, seeded  # noqa: E402

pytestmark = vision.needs_kernel
native, GENERATOR = _kernel.native, torch.default_generator
BYTES, FLOATS, GREY_BYTES = (3, 20, 24, False), (3, 20, 24, True), (1, 20, 24, False)


def whole(transform, images):
    """The segment that does all of a transform for these pictures, if there is one."""
    _, height, width, channels = images.shape
    return Runner([transform]).whole_segment(Form("picture", False, channels, height, width))


def many(segment, images, rows, threads=1, vector_bits=512):
    batch = segment.empty(len(rows), *segment.shape)
    parts = ((segment.handle, images),)
    native.transform_many(parts, b"", rows, GENERATOR, batch, threads, vector_bits)
    return batch


def test_every_vector_width_and_number_of_threads_gives_the_same_bytes():
    """A width that the CPU lacks falls back on the widest that it has."""
    compared, rows = 0, np.arange(150) % 12
    for seed in range(60):
        rng = np.random.default_rng(seed)
        size, channels = tuple(rng.integers(9, 70, 2).tolist()), rng.choice([1, 3]).item()
        images = channels_last(pipelines.images_of(rng, 12, *size, channels))
        transform = pipelines.Recipe(seed, size, channels, users_share=0).build((v1, v2))
        if segment := whole(transform, images):
            compared += 1
            expected = seeded(many, segment, images, rows, 1, 128)
            for threads, bits in [(1, 256), (1, 512), (2, 128), (3, 256), (7, 512)]:
                batch, states = seeded(many, segment, images, rows, threads, bits)
                assert batch.numpy().tobytes() == expected[0].numpy().tobytes(), (seed, bits)
                assert states == expected[1]
    assert compared >= 40


@pytest.mark.parametrize(
    "images",
    [COLOUR[::-1, ::-1, ::-1, ::-1], np.asfortranarray(COLOUR), COLOUR[:, ::2, 1::3]],
    ids=["backwards", "by columns", "with gaps"],
)
def test_an_array_may_have_any_strides(images):
    batch = many(whole(v1.PILToTensor(), images), images, np.array([11, 0]))
    assert np.array_equal(batch, images[[11, 0]].transpose(0, 3, 1, 2))


def node(kind, given=BYTES, made=None, *, mode=0, numbers=(), fill=(0, 0, 0), **more):
    children, callbacks = more.get("children", ()), more.get("callbacks", ())
    flags = more.get("flags", 0)
    return native.node(kind, mode, flags, given, made or given, numbers, fill, children, callbacks)


def nested(depth):
    return node(Kind.SEQUENCE, children=(nested(depth - 1),) if depth else ())


BAD_NODES = {
    "an unknown kind": lambda: node(16),
    "a negative kind": lambda: node(-1, children=(nested(0),)),
    "a negative mode": lambda: node(Kind.TONE, mode=-1),
    "an unknown padding": lambda: node(Kind.WINDOW, mode=4),
    "an unknown filter": lambda: node(Kind.RESIZE, mode=5),
    "no rows": lambda: node(Kind.WINDOW, made=(3, 0, 9, False)),
    "a negative side": lambda: node(Kind.WINDOW, (3, 9, -9, False), BYTES),
    "a huge side": lambda: node(Kind.RESIZE, made=(3, 9, 4097, False)),
    "two channels": lambda: node(Kind.SEQUENCE, (2, 9, 9, False)),
    "a warp to another size": lambda: node(Kind.AFFINE, made=(3, 20, 25, False)),
    "a crop to other channels": lambda: node(Kind.WINDOW, made=GREY_BYTES),
    "a crop to another type": lambda: node(Kind.WINDOW, made=FLOATS),
    "floats from floats": lambda: node(Kind.FLOATS, FLOATS),
    "normalized bytes": lambda: node(Kind.NORMALIZE),
    "floats for Pillow": lambda: node(Kind.ROTATE, FLOATS, flags=1),
    "an even kernel": lambda: node(Kind.BLUR, numbers=(1, 1, 4, 3)),
    "a kernel beyond the image": lambda: node(Kind.BLUR, numbers=(1, 1, 3, 41)),
    "not a number": lambda: node(Kind.WINDOW, numbers=(math.nan,)),
    "a huge number": lambda: node(Kind.WINDOW, numbers=(2**25,)),
    "too many numbers": lambda: node(Kind.WINDOW, numbers=(0,) * 17),
    "a fill that is no byte": lambda: node(Kind.WINDOW, fill=(0, 256, 0)),
    "a chance with one branch": lambda: node(Kind.CHANCE, children=(nested(0),)),
    "nothing to pick": lambda: node(Kind.PICK),
    "a child for other images": lambda: node(Kind.SEQUENCE, FLOATS, BYTES, children=(nested(0),)),
    "a child that makes others": lambda: node(Kind.PICK, made=FLOATS, children=(nested(0),)),
    "an empty sequence that converts": lambda: node(Kind.SEQUENCE, made=FLOATS),
    "a child that is no node": lambda: node(Kind.SEQUENCE, children=("flip",)),
    "too deep": lambda: nested(65),
}


@pytest.mark.parametrize("make", BAD_NODES.values(), ids=BAD_NODES)
def test_a_node_that_does_not_fit_its_images_is_refused(make):
    with pytest.raises(ValueError, match=r"does not fit|too many numbers|invalid PyCapsule"):
        make()


def empty(*shape):
    return torch.zeros(shape, dtype=torch.uint8)


def call_many(rows=(0, 11), owners=(), source=COLOUR, target=None, parts=None):
    parts = ((nested(1), source),) if parts is None else parts
    target = empty(len(rows), 3, 20, 24) if target is None else target
    rows = rows if isinstance(rows, bytes) else np.array(rows, np.int64)
    native.transform_many(parts, np.array(owners, np.int64), rows, GENERATOR, target, 1)
    return target


def call_one(source=COLOUR, row=0, target=None, handle=None, generator=GENERATOR):
    return native.transform_one(handle or nested(1), source, row, generator, target)


def asking(answer, made=BYTES):
    child = node(Kind.WINDOW, made=made)
    return node(Kind.ASK, made=made, children=(child,), callbacks=(lambda: answer,))


def test_the_calls_that_the_next_test_spoils_are_good():
    assert np.array_equal(call_many(owners=(0, 0)), COLOUR[[0, 11]].transpose(0, 3, 1, 2))
    assert call_one() == call_one(COLOUR[0].tobytes()) == COLOUR[0].tobytes()
    assert call_one(handle=asking([])) == COLOUR[0].tobytes()


BAD_CALLS = {
    "a row past the end": (lambda: call_many((0, 12)), "out of range"),
    "a negative row": (lambda: call_many((-1,)), "out of range"),
    "a huge row": (lambda: call_many((2**63 - 1,)), "out of range"),
    "no rows": (lambda: call_many(()), "needs parts"),
    "rows that are not int64": (lambda: call_many(bytes(12)), "needs parts"),
    "no parts": (lambda: call_many(parts=()), "needs parts"),
    "too few owners": (lambda: call_many(owners=(0,)), "an owner each"),
    "an owner past the end": (lambda: call_many(owners=(0, 1)), "no such part"),
    "a negative owner": (lambda: call_many(owners=(0, -1)), "no such part"),
    "parts that differ": (
        lambda: call_many(parts=((nested(0), COLOUR), (node(Kind.FLOATS, made=FLOATS), COLOUR))),
        "come out alike",
    ),
    "a part without a node": (lambda: call_many(parts=((None, COLOUR),)), "PyCapsule"),
    "a small batch": (lambda: call_many(target=empty(1, 3, 20, 24)), "size that is due"),
    "a large batch": (lambda: call_many(target=empty(3, 3, 20, 24)), "size that is due"),
    "too few lines": (lambda: call_many(source=COLOUR[:, 1:]), "does not hold"),
    "too few columns": (lambda: call_many(source=COLOUR[:, :, 1:]), "does not hold"),
    "too few channels": (lambda: call_many(source=COLOUR[..., :1]), "does not hold"),
    "too few axes": (lambda: call_many(source=COLOUR[0]), "does not hold"),
    "wide values": (lambda: call_many(source=COLOUR.astype("u2")), "does not hold"),
    "bytes for floats": (lambda: call_one(handle=node(Kind.SEQUENCE, FLOATS)), "does not hold"),
    "one row past the end": (lambda: call_one(row=12), "out of range"),
    "a second row of bytes": (lambda: call_one(bytes(1440), 1), "out of range"),
    "too few bytes": (lambda: call_one(bytes(1439)), "bytes are not"),
    "a small tensor": (lambda: call_one(empty(3, 20, 23)), "size that is due"),
    "a small target": (lambda: call_one(target=empty(3, 20, 23)), "size that is due"),
    "a target without memory": (lambda: call_one(target=empty(1440).to("meta")), "size that is"),
    "floats for Pillow": (lambda: call_one(handle=node(Kind.FLOATS, made=FLOATS)), "laid out"),
    "a capsule of no picture": (lambda: call_one(nested(0)), "Arrow array"),
    "an unknown child": (lambda: call_one(handle=asking([1])), "no such step"),
    "a crop left out": (lambda: call_one(handle=asking([], (3, 9, 9, False))), "left out"),
}


@pytest.mark.parametrize(("call", "message"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_wrong_size_or_row_is_refused(call, message):
    with pytest.raises((IndexError, ValueError), match=message):
        call()


def test_a_picture_of_another_size_is_refused():
    if not hasattr(Image.Image, "__arrow_c_array__"):
        pytest.skip("this Pillow does not export to Arrow")
    with pytest.raises(ValueError, match="Arrow array"):
        call_one(Image.new("RGB", (24, 19)).__arrow_c_array__()[1])


def test_a_refused_batch_draws_nothing():
    segment, before = whole(Compose([v1.RandomCrop(9), v1.ToTensor()]), COLOUR), generator_states()
    with pytest.raises(IndexError):
        many(segment, COLOUR, np.array([0, 1, 12]))
    assert generator_states() == before


def test_a_generator_with_another_state_is_refused():
    class Other:
        def get_state(self):
            return empty(16)

    with pytest.raises(ValueError, match="size that is due"):
        call_one(handle=node(Kind.PICK, children=(nested(0),)), generator=Other())


def test_any_node_that_is_accepted_stays_inside_its_images():
    """The sanitizers judge the reads. Here, the bytes around the target must stay as they are."""
    rng, ran = np.random.default_rng(0), Counter()
    values = [0, 0, 1, 1, -1, 3, 0.5, -0.5, 1e-30, 15, 63, 255, 2**24, -(2**24)]
    for _ in range(6000):
        kind, sides = Kind(rng.integers(4, 16)), rng.choice([1, 2, 3, 17, 33], 4).tolist()
        given = rng.choice([1, 3]).item(), *sides[:2], bool(rng.integers(2))
        made = (
            rng.choice([1, 3]).item() if kind is Kind.GREY else given[0],
            *(sides[2:] if kind in (Kind.WINDOW, Kind.RESIZE) else sides[:2]),
            given[3] or kind is Kind.FLOATS,
        )
        numbers, matrix = rng.choice(values, 16).tolist(), tuple(rng.choice(values, 8).tolist())
        if kind is Kind.BLUR:
            numbers[2:4] = rng.choice([1, 3, 33], 2).tolist()
        first = (lambda *_, matrix=matrix: matrix) if kind is Kind.PERSPECTIVE else math.exp
        callbacks = first, torch.ones
        options = {
            "mode": int(rng.integers(12 if kind is Kind.TONE else 5)),
            "callbacks": callbacks,
        }
        if kind in (Kind.RESIZE, Kind.ERASE):
            numbers[2:4] = np.clip(numbers[2:4], -20, 20).tolist()
        try:
            flags = int(rng.integers(256))
            handle = node(kind, given, made, numbers=tuple(numbers), flags=flags, **options)
        except ValueError:
            continue
        source = torch.tensor(rng.integers(0, 256, given[:3], np.uint8))
        padded = empty(128 + math.prod(made[:3]) * (4 if made[3] else 1))
        call_one(source / 255 if given[3] else source, 0, padded[64:-64], handle)
        assert not padded[:64].any() and not padded[-64:].any(), (kind, given, made, numbers)
        ran[kind] += 1
    assert len(ran) == 12 and min(ran.values()) >= 50


@pytest.mark.parametrize(
    ("stride", "turns"),
    [(61, [0.13, -0.5]), pytest.param(1, [0, 0.004, 0.13, -0.31, 0.5], marks=pytest.mark.long)],
)
def test_pillows_hue_on_every_colour(stride, turns):
    numbers = np.arange(0, 2**24, stride, dtype="<u4")
    colours = np.resize(numbers, (math.ceil(len(numbers) / 2**16), 256, 256, 1)).view("u1")[..., :3]
    for turn in turns:
        step = v1.ColorJitter()
        step.hue = turn, turn  # the constructor would drop a turn of 0, which still rounds
        segment = whole(Compose([step, v1.PILToTensor()]), colours)
        expected = np.stack([step(Image.fromarray(image)) for image in colours])
        for bits in (128, 256, 512):
            found = many(segment, colours, np.arange(len(colours)), 2, bits)
            assert np.array_equal(found.permute(0, 2, 3, 1), expected)


def on_an_edge(rng, area):
    """A scale and a ratio that put one side of the box within a rounding error of a half."""
    ratio = float(np.float32(rng.uniform(0.6, 1.6)))
    side = rng.integers(5, 13) + 0.5
    return side**2 * ratio ** rng.choice([1, -1]) / area, ratio


@pytest.mark.parametrize("T", [v1, v2])
@pytest.mark.parametrize("name", ["RandomResizedCrop", "RandomErasing"])
def test_a_box_whose_side_hangs_on_the_last_bit_of_exp(monkeypatch, T, name):
    """`torch.exp` is also moved by one bit each way, as it may be on another CPU."""
    rng, image, exp = np.random.default_rng(0), torch.tensor(COLOUR[0]).permute(2, 0, 1), torch.exp
    options = {"p": 1} if name == "RandomErasing" else {"size": 20, "interpolation": 0}
    decided = 0
    for _ in range(100):
        scale, ratio = on_an_edge(rng, 20 * 24)
        step = getattr(T, name)(scale=(scale, scale), ratio=(ratio, ratio), **options)
        transform, results = Compose([step]), set()
        assert_identical(seeded(transform, image), seeded(step, image))
        assert repr(transform).endswith("# in C\n)")
        for limit in (torch.tensor(0.0), torch.tensor(9.0)):
            with monkeypatch.context() as patch:
                patch.setattr(torch, "exp", lambda x, limit=limit: exp(x).nextafter(limit))
                expected = seeded(step, image)
                assert_identical(seeded(transform, image), expected)
            results.add(expected[0].numpy().tobytes())
        decided += len(results) == 2
    assert decided >= 50
