"""The deep audit on planted faults: what it finds, what it flags besides, and how long it takes."""

import io
import time
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result

_PLANTED = 200
_CLEANLAB = "cleanlab on logistic regression"


def _recompressed(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(file))


def _shifted(image: np.ndarray) -> np.ndarray:
    return np.concatenate([0 * image[:, :1], image[:, :-1]], 1)


def _rescaled(image: np.ndarray) -> np.ndarray:
    smaller = Image.fromarray(image).resize((20, 20), Image.Resampling.BILINEAR)
    return np.asarray(smaller.resize(image.shape[1::-1], Image.Resampling.BILINEAR))


COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG at quality 60": _recompressed,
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
    found = mnist_store.audit(
        {k: mnist_store.Dataset.from_arrays(v) for k, v in splits.items()}, deep=True
    )
    groups = found.near_leaks + found.leaks
    is_found = np.zeros(len(test), bool)
    for group in groups:
        for row in (row for split, row in group if split == "test"):
            is_found[row] = row >= len(planted) or ("train", len(train) + row) in group
    for name in COPIES:
        share = is_found[: len(planted)][changes == name].mean()
        yield Result(f"Planted copies found, {name}", "%", {US: 100 * share}, {})
    yield Result("Other test rows flagged", "%", {US: 100 * is_found[len(planted) :].mean()}, {})


def wrong_labels(images: np.ndarray, labels: np.ndarray, race: bool = True) -> Iterator[Result]:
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

    shares, seconds = {}, {}
    for name, rank in {US: ours, **({_CLEANLAB: by_cleanlab} if race else {})}.items():
        start = time.perf_counter()
        shares[name] = 100 * np.isin(rank()[:count], wrong).sum() / count
        seconds[name] = time.perf_counter() - start
    yield Result("Planted wrong labels in the top 2%", "%", shares, {})
    yield Result("Finding wrong labels", "s", seconds, {_CLEANLAB: (1, None)})
