"""The audit against faults that people have published, and cleanlab on the same embeddings.

    python -m benchmarks.published_faults cifar CIFAR.npz [--model NAME]
    python -m benchmarks.published_faults mnist MNIST_FOLDER mnist_mturk.json

docs/benchmarks.md says what the files hold, and where they come from. Times are CPU seconds.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mnist_store
from mnist_store import Dataset

_FIRST = 1000


def cifar(path: str, model: str | None) -> None:
    data = np.load(path)
    train, test = Dataset.from_arrays(data["x_train"]), Dataset.from_arrays(data["x_test"])
    labels = data["crowd"]
    is_wrong = labels != data["y_train"]
    if model:
        start = time.process_time()
        embeddings, _ = np.asarray(train.embed(model)), test.embed(model)
        print(f"Embedding, or reading the cache: {time.process_time() - start:.0f} s")

    start = time.process_time()
    found = mnist_store.audit(
        {"train": train.with_labels(labels), "test": test}, deep=True, model=model, progress=True
    )
    print(f"The audit: {time.process_time() - start:.0f} s, agreement {found.agreement:.3f}")
    leaks = set(map(tuple, data["leaks"].tolist()))
    pairs = [(second[1], first[1]) for first, second, _ in found.similar[:_FIRST]]
    by_row = {row for row, _ in leaks} & {row for row, _ in pairs}
    print(
        f"Of {len(leaks)} leaks, the first {_FIRST} similar pairs hold {len(by_row)} test rows, "
        f"{len(leaks.intersection(pairs))} with the published partner. "
        f"Near leaks: {len(found.near_leaks)}"
    )
    doubted = np.array([row for _, row, *_ in found.doubtful])
    print(f"mnist-store: {_quality(doubted, is_wrong)}; {_share(doubted, is_wrong)}")
    if model:
        for line in _cleanlab(embeddings, labels, is_wrong):
            print(line, flush=True)


def _quality(ranked: np.ndarray, is_wrong: np.ndarray) -> str:
    hits = is_wrong[ranked].cumsum()
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + is_wrong.sum())
    first = is_wrong[ranked[:_FIRST]]
    return f"{first.mean():.3f} of the first {len(first)} are wrong, best F1 {f1.max():.3f}"


def _share(doubted: np.ndarray, is_wrong: np.ndarray) -> str:
    return f"{is_wrong[doubted].mean():.3f} of all {len(doubted)} doubts are wrong"


def _cleanlab(embeddings: np.ndarray, labels: np.ndarray, is_wrong: np.ndarray) -> Iterator[str]:
    """Each of its rankings on each of several models. The best figure of any counts."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import normalize

    features = normalize(embeddings - embeddings.mean(0))
    models = [LogisticRegression(C=strength, max_iter=300) for strength in (0.3, 1, 5)]
    for model in [*models, KNeighborsClassifier(50, weights="distance")]:
        start = time.process_time()
        chances = cross_val_predict(model, features, labels, cv=5, method="predict_proba")
        doubted = np.flatnonzero(find_label_issues(labels, chances, n_jobs=1))
        seconds = time.process_time() - start
        yield f"cleanlab on {model}: {seconds:.0f} s; {_share(doubted, is_wrong)}"
        for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
            ranked = np.argsort(get_label_quality_scores(labels, chances, method=method))
            yield f"    {method}: {_quality(ranked, is_wrong)}"


def mnist(folder: str, votes: str) -> None:
    """A label is confirmed as wrong if fewer than three of five people chose it."""
    reviewed = json.loads(Path(votes).read_bytes())
    wrong = {entry["id"] for entry in reviewed if entry["mturk"]["given"] < 3}
    store = mnist_store.open(folder)
    for title, source in ("both splits", store), ("the test split alone", {"test": store["test"]}):
        found = mnist_store.audit(source, deep=True, progress=True)
        rows = [row for split, row, *_ in found.doubtful if split == "test"][:100]
        print(
            f"Auditing {title}: {len(wrong.intersection(rows))} of {len(wrong)} confirmed errors "
            f"are among the first {len(rows)} doubts in test. Agreement {found.agreement:.4f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("cifar")
    command.add_argument("path")
    command.add_argument("--model")
    command.set_defaults(run=cifar)
    command = commands.add_parser("mnist")
    command.add_argument("folder")
    command.add_argument("votes")
    command.set_defaults(run=mnist)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
