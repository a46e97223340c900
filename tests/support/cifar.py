"""Small CIFAR folders, laid out as the dataset's own page describes them."""

import pickle

import numpy as np

from tests.support.files import put

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), np.uint8)
LABELS = [n * 7 % 10 for n in range(60)]
NAMES = [f"kind {letter}" for letter in "jihgfedcba"]


def write(root, classes, is_binary=False):
    folder = root / ("cifar-10-batches-py" if classes == 10 else "cifar-100-python")
    tens = {
        **{f"data_batch_{n + 1}": slice(10 * n, 10 * n + 10) for n in range(5)},
        "test_batch": slice(50, 60),
    }
    for name, rows in (
        tens if classes == 10 else {"train": slice(50), "test": slice(50, 60)}
    ).items():
        planes, fine = IMAGES[rows].transpose(0, 3, 1, 2).reshape(-1, 3072), LABELS[rows]
        labels = (
            {"labels": fine}
            if classes == 10
            else {"coarse_labels": [n // 5 for n in fine], "fine_labels": fine}
        )
        if is_binary:
            put(
                folder / f"{name}.bin",
                np.column_stack([*labels.values(), planes]).astype("u1").tobytes(),
            )
        else:
            put(folder / name, pickle.dumps({"data": planes, **labels, "batch_label": name}, 2))
    lists = (
        {"label_names": NAMES}
        if classes == 10
        else {"fine_label_names": NAMES, "coarse_label_names": ["low", "high"]}
    )
    if not is_binary:
        put(folder / ("batches.meta" if classes == 10 else "meta"), pickle.dumps(lists, 2))
    for key, names in lists.items() if is_binary else ():
        put(
            folder / ("batches.meta.txt" if classes == 10 else f"{key}.txt"),
            "\n".join(names).encode(),
        )
    return folder
