"""`fit="mnist"`: how many test digits a model still reads once they have been put on paper."""

import io
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import nn

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result

_COUNT = 500
_PAGE = (320, 240)
_PENS = [(20, 40, 170), (200, 30, 30), (20, 140, 60), (250, 150, 20), (245, 225, 40)]
_ORIGINALS, _STRETCHED = "the originals", "stretched and inverted"

Random = np.random.Generator


def trained(images: np.ndarray, labels: np.ndarray) -> nn.Module:
    """One epoch, without augmentation, so that it knows only MNIST's preparation."""
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, 10)),
    )
    batches = torch.randperm(len(images)).split(64)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(batches))
    for rows in batches:
        optimizer.zero_grad()
        targets = torch.tensor(labels[rows.numpy()]).long()
        nn.functional.cross_entropy(model(_inputs(images[rows.numpy()])), targets).backward()
        optimizer.step()
        schedule.step()
    return model


def _inputs(images: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.array(images))[:, None] / 255


def accuracy(model: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    with torch.no_grad():
        return 100 * float((model(_inputs(images)).argmax(1).numpy() == labels).mean())


def _placed(digit: np.ndarray, rng: Random, page: tuple[int, int] = _PAGE) -> np.ndarray:
    """The share of each pixel that ink covers, with the digit enlarged and moved."""
    side = int(rng.uniform(0.35, 0.95) * min(page))
    sheet = Image.new("L", page)
    corner = tuple(int(rng.integers(length - side + 1)) for length in page)
    sheet.paste(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC), corner)
    return np.clip((np.asarray(sheet, np.float32) - 96) / 64, 0, 1)


def _inked(cover: np.ndarray, pen: object = 20, paper: object = 245) -> np.ndarray:
    cover = cover[..., np.newaxis]
    return cover * np.full(3, pen, np.float32) + (1 - cover) * np.asarray(paper, np.float32)


def _shaded(page: np.ndarray, rng: Random) -> np.ndarray:
    """Light that falls off across the page, the edge of one shadow, and a round one."""
    y, x = np.indices(page.shape[:2], np.float32) / max(page.shape)
    slope, edge = (np.cos(a) * (x - 0.5) + np.sin(a) * (y - 0.4) for a in rng.uniform(0, 7, 2))
    shadow = np.clip((edge - rng.uniform(-0.3, 0.3)) / rng.uniform(0.02, 0.1), 0, 1)
    spot = np.exp(-((x - rng.random()) ** 2 + (y - rng.random()) ** 2) / 0.03)
    return page * ((0.8 + 0.35 * slope) * (1 - 0.45 * shadow) * (1 - 0.35 * spot))[..., np.newaxis]


def _ruled(rng: Random, page: tuple[int, int] = _PAGE) -> np.ndarray:
    """Lined or squared paper, a little askew, with specks."""
    y, x = np.indices(page[::-1], np.float32)
    tilt, gap, width = rng.uniform(-0.06, 0.06), rng.uniform(0.08, 0.2) * page[1], page[0] / 320
    cover = np.clip(1.2 - abs((y + tilt * x) % gap - gap / 2) / width, 0, 1)
    if rng.random() < 0.5:
        cover = np.maximum(cover, np.clip(1.2 - abs((x - tilt * y) % gap - gap / 2) / width, 0, 1))
    paper = Image.fromarray(_inked(cover, (120, 150, 200)).astype("u1"))
    for _ in range(12):
        ImageDraw.Draw(paper).circle(tuple(rng.random(2) * page), rng.uniform(0.5, 2) * width, 0)
    return np.asarray(paper)


def _skeleton(ink: np.ndarray) -> np.ndarray:
    """Zhang and Suen's thinning."""
    ink = np.pad(ink, 1)
    steps = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    for turn in range(20):
        ring = np.stack([np.roll(ink, step, (0, 1)) for step in steps])
        north, east, south, west = np.roll(ring[::2], 2 * (turn % 2), 0)
        count, rises = ring.sum(0), (~ring & np.roll(ring, -1, 0)).sum(0)
        is_outer = ~(east & south & (north | west))
        ink = ink & ~((count >= 2) & (count <= 6) & (rises == 1) & is_outer)
    return ink[1:-1, 1:-1]


def _thin(digit: np.ndarray, rng: Random) -> np.ndarray:
    """A line about a fortieth of the digit's height wide."""
    large = np.asarray(Image.fromarray(digit).resize((112, 112), Image.Resampling.BICUBIC))
    line = Image.fromarray(_skeleton(large > 110).astype("u1") * 255)
    side = int(rng.integers(150, 500))
    line = line.resize((side, side), Image.Resampling.BILINEAR).filter(ImageFilter.MaxFilter(3))
    sheet = Image.new("L", (1200, 900))
    sheet.paste(line, (int(rng.integers(1200 - side)), int(rng.integers(900 - side))))
    return 255 - np.asarray(sheet)


def _broken(digit: np.ndarray, rng: Random) -> np.ndarray:
    """Cut across in three places, each a twenty-fifth of its height."""
    cover = _placed(digit, rng)
    rows = np.flatnonzero(cover.any(1))
    for share in rng.uniform(-0.08, 0.08, 3) + np.array([0.25, 0.5, 0.75]):
        start = rows[int(share * len(rows))]
        cover[start : start + len(rows) // 25] = 0
    return _inked(cover)


def _transparent(digit: np.ndarray, rng: Random) -> np.ndarray:
    alpha = 255 * _placed(digit, rng)
    return np.dstack([np.full((*alpha.shape, 3), rng.choice([0, 255])), alpha])


def _noisy(page: np.ndarray, rng: Random) -> np.ndarray:
    return page + 8 * rng.standard_normal(page.shape, np.float32)


def photograph(digit: np.ndarray, rng: Random, page: tuple[int, int] = _PAGE) -> np.ndarray:
    inked = _inked(_placed(digit, rng, page), _PENS[rng.integers(3)], _ruled(rng, page))
    return _noisy(_shaded(inked, rng), rng)


KINDS: dict[str, tuple[str, Callable[[np.ndarray, Random], np.ndarray]]] = {
    "dark ink": ("png", lambda d, rng: _inked(_placed(d, rng))),
    "chalk": ("png", lambda d, rng: _inked(_placed(d, rng), 230, (40, 70, 55))),
    "coloured pens": ("png", lambda d, rng: _inked(_placed(d, rng), _PENS[rng.integers(5)])),
    "transparency": ("png", _transparent),
    "shadows": ("png", lambda d, rng: _shaded(_inked(_placed(d, rng), 70), rng)),
    "ruled paper, specks": ("png", lambda d, rng: _inked(_placed(d, rng), 40, _ruled(rng))),
    "pencil, noisy JPEG": ("jpg", lambda d, rng: _noisy(_inked(_placed(d, rng), 150, 220), rng)),
    "thin strokes, large page": ("png", _thin),
    "broken strokes": ("png", _broken),
    "pen, ruling, shadows, JPEG": ("jpg", photograph),
}


def encoded(page: np.ndarray, suffix: str) -> bytes:
    picture, file = Image.fromarray(page.clip(0, 255).astype("u1")), io.BytesIO()
    picture.save(file, "JPEG" if suffix == "jpg" else "PNG", quality=40, compress_level=1)
    return file.getvalue()


def write_pages(kind: str, digits: np.ndarray, folder: Path) -> None:
    suffix, draw = KINDS[kind]
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for row, digit in enumerate(digits):
        (folder / f"{row:04}.{suffix}").write_bytes(encoded(draw(digit, rng), suffix))


def _opened(folder: Path, fit: str) -> np.ndarray:
    store = mnist_store.open(folder, size=(28, 28), channels=1, fit=fit, labels=False)
    return store["train"].images[:]


def results(data: Data) -> Iterator[Result]:
    yield from measured(trained(*data.arrays()), mnist_store.open(data.folder)["test"], data.root)


def measured(model: nn.Module, test: mnist_store.Dataset, scratch: Path) -> Iterator[Result]:
    digits, labels = test[:_COUNT]
    originals = accuracy(model, digits, labels)
    for number, kind in enumerate(KINDS):
        write_pages(kind, digits, folder := scratch / f"drawings-{number}")
        stretched = _opened(folder, "stretch")
        is_light = np.median(stretched, (1, 2), keepdims=True) > 100
        figures = {
            US: accuracy(model, _opened(folder, "mnist"), labels),
            _ORIGINALS: originals,
            _STRETCHED: accuracy(model, np.where(is_light, 255 - stretched, stretched), labels),
        }
        yield Result(f"Drawings read, {kind}", "%", figures, {_ORIGINALS: (0.97, None)})

    is_same = (test.resize(28, fit="mnist").images[:] == test.images[:]).all((1, 2))
    figures = {US: 100 * is_same.mean(), _ORIGINALS: 100}
    yield Result('MNIST\'s images that `fit="mnist"` leaves as they are', "%", figures, {})

    (folder := scratch / "phone").mkdir()
    page = photograph(digits[0], np.random.default_rng(0), (4000, 3000))
    (folder / "seven.jpg").write_bytes(encoded(page, "jpg"))
    seconds = {}
    for name, fit in ((US, "mnist"), ("only stretching it", "stretch")):
        start = time.perf_counter()
        _opened(folder, fit)
        seconds[name] = time.perf_counter() - start
    yield Result("Preparing a 12-megapixel photograph", "s", seconds, {})
