"""The deep audit on planted faults: what it finds, what it flags besides, and how long it takes."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from PIL import Image

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race

_PLANTED = 200
_CLEANLAB = "cleanlab on logistic regression"
_CLEANVISION, _HASH = "CleanVision", "imagededup's PHash"

Leaks = list[tuple[int, set[int]]]


def _recompressed(image: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def _shifted(image: np.ndarray) -> np.ndarray:
    return np.concatenate([0 * image[:, :1], image[:, :-1]], 1)


def _rescaled(image: np.ndarray) -> np.ndarray:
    smaller = Image.fromarray(image).resize((20, 20), Image.Resampling.BILINEAR)
    return np.asarray(smaller.resize(image.shape[1::-1], Image.Resampling.BILINEAR))


COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG at quality 60": partial(_recompressed, quality=60),
    "JPEG at quality 30": partial(_recompressed, quality=30),
    "shifted a pixel": _shifted,
    "rescaled and back": _rescaled,
    "brightened by a fifth": lambda image: (image * 1.2).clip(0, 255).astype("u1"),
}


def results(data: Data) -> Iterator[Result]:
    store = mnist_store.open(data.folder)
    (images, labels), test = store["train"][:], store["test"]
    yield from copies(images, test.images)
    yield from wrong_labels(images, labels)


def copies(train: np.ndarray, test: np.ndarray) -> Iterator[Result]:
    changes = np.repeat(list(COPIES), _PLANTED)
    planted = [COPIES[name](image) for name, image in zip(changes, test, strict=False)]
    splits = {"train": np.concatenate([train, planted]), "test": test}
    finders = {US: _by_audit, _CLEANVISION: _by_cleanvision, _HASH: _by_hash}
    is_found, seconds = {}, {}
    for finder, find in finders.items():
        leaks, seconds[finder] = find(splits)
        is_found[finder] = np.zeros(len(test), bool)
        for test_row, train_rows in leaks:
            is_found[finder][test_row] |= test_row >= len(planted) or (
                len(train) + test_row in train_rows
            )
    for name in COPIES:
        shares = {k: 100 * v[: len(planted)][changes == name].mean() for k, v in is_found.items()}
        yield Result(f"Planted copies found, {name}", "%", shares, {})
    shares = {finder: 100 * (~found[len(planted) :]).mean() for finder, found in is_found.items()}
    yield Result("Other test rows left alone", "%", shares, {})
    yield Result("Finding copies", "s", seconds, {_CLEANVISION: (20, 100)})


def _leaks(groups: Iterable[Iterable[tuple[str, int]]]) -> Leaks:
    """Each test row of a group, with the group's training rows."""
    leaks = []
    for group in groups:
        if train_rows := {row for split, row in group if split == "train"}:
            leaks += ((row, train_rows) for split, row in group if split == "test")
    return leaks


def _by_audit(splits: dict[str, np.ndarray]) -> tuple[Leaks, float]:
    start = time.perf_counter()
    datasets = {name: mnist_store.Dataset.from_arrays(images) for name, images in splits.items()}
    found = mnist_store.audit(datasets, deep=True)
    return _leaks(found.near_leaks + found.leaks), time.perf_counter() - start


def _by_cleanvision(splits: dict[str, np.ndarray]) -> tuple[Leaks, float]:
    from cleanvision import Imagelab

    with tempfile.TemporaryDirectory() as folder:
        rows = {
            f"{folder}/{split}-{row}.png": (split, row)
            for split, images in splits.items()
            for row in range(len(images))
        }
        for path, (split, row) in rows.items():
            Image.fromarray(splits[split][row]).save(path)
        start, kinds = time.perf_counter(), ("exact_duplicates", "near_duplicates")
        lab = Imagelab(filepaths=list(rows), verbose=False)
        lab.find_issues({kind: {} for kind in kinds}, n_jobs=os.cpu_count(), verbose=False)
        seconds = time.perf_counter() - start
    sets = (paths for kind in kinds for paths in lab.info[kind]["sets"])
    return _leaks([rows[path] for path in paths] for paths in sets), seconds


def _by_hash(splits: dict[str, np.ndarray]) -> tuple[Leaks, float]:
    """At the widest distance that flags under 0.5% of the test rows that have no planted copy."""
    from imagededup.methods import PHash

    start, encode = time.perf_counter(), PHash(verbose=False).encode_image
    train, test = (
        np.array([int(encode(image_array=image), 16) for image in images], np.uint64)
        for images in splits.values()
    )
    nearest = np.array([np.bitwise_count(train ^ code).min() for code in test])
    others = np.sort(nearest[len(COPIES) * _PLANTED :])
    widest = max(0, int(others[len(others) // 200]) - 1)
    leaks = [
        (row, set(np.flatnonzero(np.bitwise_count(train ^ test[row]) <= widest).tolist()))
        for row in np.flatnonzero(nearest <= widest).tolist()
    ]
    return leaks, time.perf_counter() - start


def wrong_labels(images: np.ndarray, labels: np.ndarray) -> Iterator[Result]:
    rng, noisy, count = np.random.default_rng(0), labels.copy(), len(labels) // 50
    wrong = rng.choice(len(labels), count, replace=False)
    noisy[wrong] = (noisy[wrong] + rng.integers(1, 10, count)) % 10

    def ours() -> list[int]:
        found = mnist_store.audit(mnist_store.Dataset.from_arrays(images, noisy), deep=True)
        return [row for _, row, *_ in found.doubtful]

    def by_cleanlab() -> list[int]:
        from cleanlab.rank import get_label_quality_scores
        from sklearn.decomposition import PCA
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import cross_val_predict

        # On principal components it converges in seconds, and on raw pixels in minutes.
        features = PCA(80).fit_transform(images.reshape(len(images), -1) / np.float32(255))
        model = LogisticRegression(max_iter=200)
        chances = cross_val_predict(model, features, noisy, cv=5, method="predict_proba")
        return list(np.argsort(get_label_quality_scores(noisy, chances)))

    rankers, shares = {US: ours, _CLEANLAB: by_cleanlab}, []
    seconds = race(
        rankers,
        lambda ranked: shares.append(100 * np.isin(ranked[:count], wrong).sum() / count),
        seconds_each=10,
    )
    found = dict(zip(rankers, shares, strict=True))
    yield Result("Planted wrong labels in the top 2%", "%", found, {})
    yield Result("Finding wrong labels", "s", seconds, {_CLEANLAB: (1, None)})
