"""Known digits in a random layout, with or without clutter, written by other libraries only."""

import gzip
import io
import json
import pickle
import random
import struct
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
from PIL import Image

from tests.support.files import idx_bytes, npy_bytes, put, sample, tar_bytes

DIGIT_NAMES = ("zero", "one", "two", "three")
SPLIT_WORDS = {
    "train": ("train", "train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "test", "testing", "t10k"),
}
SPLITS = (("train",), ("train", "test"), ("train", "test"), ("train", "validation", "test"))
ROLE_WORDS = (("images", "labels"), ("x", "y"), ("img", "label"), ("data", "targets"))
# No word excuses a file, so a dataset may be called what a model or a plot might be.
TITLES = ("", "", "", "", "digits", "mnist", "resnet", "model")
NESTINGS = ("", "", "data", "data/raw", "project/input/mnist")


class Rows(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    """Numbers, class names or masks."""

    def take(self, rows):
        return Rows(self.images[rows], self.labels[rows])


class Clutter(NamedTuple):
    """Something beside the dataset that could be data."""

    name: str
    values: np.ndarray | None = None
    is_dataset: bool = False


class Case(NamedTuple):
    source: Path
    layout: str
    splits: dict[str, Rows]
    clutter: list[Clutter]
    files: list[str]


@cache
def _digits_by_class():
    images, labels = sample()
    return [images[labels == digit] for digit in range(len(DIGIT_NAMES))]


def _encoded(image, suffix=".png"):
    Image.fromarray(image).save(file := io.BytesIO(), suffix[1:].upper())
    return file.getvalue()


def _csv(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, **options).encode()


def _pixel_columns(images):
    return pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")


def _save_arrays(path, arrays):
    """Several arrays in one file, whose suffix gives the format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix:
        case ".npz":
            np.savez(path, **arrays)
        case ".pkl":
            put(path, pickle.dumps(arrays))
        case ".mat":
            # MATLAB's users keep the samples along the last axis.
            scipy.io.savemat(path, {key: np.moveaxis(a, 0, -1) for key, a in arrays.items()})
        case ".h5":
            with h5py.File(path, "w") as file:
                file.update(arrays)


class Author:
    """Someone with habits of naming, who saves a dataset and then works beside it."""

    def __init__(self, top, seed):
        self.random = random.Random(seed)
        pick = self.pick = self.random.choice
        self.top = top
        self.home = top / pick(NESTINGS)
        self.letter_case = pick((str.lower, str.lower, str.lower, str.title, str.upper))
        self.separator = pick("__-")
        self.title = pick(TITLES)
        self.images_word, self.labels_word = pick(ROLE_WORDS)
        self.role_comes_first = pick((True, False))
        self.split_words = {split: pick(SPLIT_WORDS[split]) for split in pick(SPLITS)}
        if len(self.split_words) == 1 and pick((True, False)):
            self.split_words["train"] = ""
        self.part_count = pick((1, 1, 1, 2, 3))
        self.part_style = pick(("part_{n}", "batch_{n}", "{k:05}-of-{count:05}"))
        self.class_count = pick((3, 4))
        self.step = pick((1, 2, 2))
        self.is_colour = False
        self.unused = [self.random.sample(list(same), len(same)) for same in _digits_by_class()]
        self.picture_names = []

    def rows(self, count):
        """Digits that were not given before, with every class among them."""
        labels = [row % self.class_count for row in range(count)]
        self.random.shuffle(labels)
        images = np.stack([self.unused[label].pop() for label in labels])
        images = np.ascontiguousarray(images[:, :: self.step, :: self.step])
        if self.is_colour:
            images = np.stack([images, images // 2, 255 - images], -1)
        return Rows(images, np.array(labels, np.uint8))

    def dataset(self, colour=False, names=False):
        """`colour` and `names` say whether the format has room for colour and for text labels."""
        self.is_colour = colour and self.random.random() < 0.25
        has_names = names and self.random.random() < 0.4
        self.splits = {}
        for split in self.split_words:
            rows = self.rows(self.pick((18, 24, 30) if split == "train" else (8, 10, 12)))
            labels = np.array(DIGIT_NAMES)[rows.labels] if has_names else rows.labels
            self.splits[split] = Rows(rows.images, labels)
        return self.splits

    def name(self, *words, separator=None):
        return (separator or self.separator).join(self.letter_case(word) for word in words if word)

    def with_role(self, split_word, role):
        return (role, split_word) if self.role_comes_first else (split_word, role)

    def parts(self, split):
        """The rows of each numbered part, by the words that number it."""
        rows, count = self.splits[split], self.part_count if split == "train" else 1
        if count == 1:
            return {"": rows}
        return {
            self.part_style.format(n=k + 1, k=k, count=count): rows.take(indices)
            for k, indices in enumerate(np.array_split(np.arange(len(rows.images)), count))
        }

    def split_files(self, suffix):
        """The path and rows of each file, where one file has both images and labels."""
        for split, word in self.split_words.items():
            title = self.title if word else self.title or "digits"
            for part, rows in self.parts(split).items():
                yield self.home / f"{self.name(title, word, part)}{suffix}", rows

    def split_folder(self, split):
        return self.home / self.name(self.split_words[split] or "digits")

    def save_pictures(self, folder, images, names):
        for image, name in zip(images, names, strict=True):
            put(folder / name, _encoded(image, Path(name).suffix))

    def name_pictures(self):
        """Each split's file names, in the order of its rows."""
        style = self.pick(("{}", "{:04}", "img_{}")) + self.pick((".png", ".png", ".bmp"))
        names, start = {}, self.pick((0, 1))
        for split, rows in self.splits.items():
            names[split] = [style.format(start + row) for row in range(len(rows.images))]
            start += len(rows.images)
        self.picture_names = names["train"]
        return names

    # Layouts

    def a_file_for_each_array(self):
        suffix = self.pick((".npy", ".npy", ".idx", ".idx.gz", ".pkl", ".csv"))
        self.dataset(colour=suffix in (".npy", ".pkl"), names="idx" not in suffix)
        in_folders = self.random.random() < 0.3
        encode = {
            ".npy": npy_bytes,
            ".idx": idx_bytes,
            ".idx.gz": lambda array: gzip.compress(idx_bytes(array)),
            ".pkl": pickle.dumps,
            ".csv": lambda a: _csv(_pixel_columns(a) if a.ndim > 1 else {"label": a}),
        }[suffix]
        for split, word in self.split_words.items():
            folder = self.home / self.name(word) if in_folders else self.home
            for part, rows in self.parts(split).items():
                for role, array in zip((self.images_word, self.labels_word), rows, strict=True):
                    words = self.with_role("" if in_folders else word, role)
                    put(folder / f"{self.name(self.title, *words, part)}{suffix}", encode(array))

    def one_file_of_arrays(self):
        suffix = self.pick((".npz", ".pkl", ".h5", ".mat"))
        in_groups = suffix == ".h5" and self.pick((True, False))
        arrays = {}
        for split, rows in self.dataset(colour=True, names=suffix in (".npz", ".pkl")).items():
            word = self.split_words[split]
            for role, array in zip((self.images_word, self.labels_word), rows, strict=True):
                words = (word, role) if in_groups else self.with_role(word, role)
                arrays[self.name(*words, separator="/" if in_groups else "_")] = array
        _save_arrays(self.home / f"{self.name(self.title or 'digits')}{suffix}", arrays)

    def a_file_of_arrays_for_each_split(self):
        suffix = self.pick((".npz", ".pkl", ".h5", ".mat"))
        self.dataset(colour=True, names=suffix in (".npz", ".pkl"))
        as_pair = suffix == ".pkl" and self.pick((True, False))
        for path, rows in self.split_files(suffix):
            if as_pair:
                put(path, pickle.dumps(tuple(rows)))
            else:
                _save_arrays(path, {self.images_word: rows.images, self.labels_word: rows.labels})

    def csv_tables(self):
        self.dataset(names=True)
        column = self.letter_case(self.pick(("label", "class", "target")))
        label_comes_first, separator = self.pick((True, False)), self.pick(",,;\t")
        for path, rows in self.split_files(".csv"):
            table = _pixel_columns(rows.images)
            table.insert(0 if label_comes_first else table.shape[1], column, rows.labels)
            put(path, _csv(table, sep=separator))

    def parquet_tables(self):
        self.dataset(colour=True, names=True)
        column = self.pick(("image", "img"))
        for path, rows in self.split_files(".parquet"):
            pictures = [{"bytes": _encoded(image), "path": None} for image in rows.images]
            kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
            table = pa.table({column: pa.array(pictures, kind), "label": rows.labels.tolist()})
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, path)

    def webdataset_shards(self):
        self.dataset(colour=True)
        for path, rows in self.split_files(".tar"):
            members = []
            for key, (image, label) in enumerate(zip(*rows, strict=True)):
                members += [(f"{key:06}.png", _encoded(image)), (f"{key:06}.cls", b"%d" % label)]
            put(path, tar_bytes(members))

    def class_folders(self):
        self.dataset(colour=True, names=True)
        for split, names in self.name_pictures().items():
            rows = self.splits[split]
            paths = [f"{label}/{name}" for label, name in zip(rows.labels, names, strict=True)]
            self.save_pictures(self.split_folder(split), rows.images, paths)
            self.splits[split] = rows.take(np.argsort(rows.labels, kind="stable"))

    def pictures_and_tables(self):
        self.dataset(colour=True, names=True)
        place = self.pick(("metadata.csv", "metadata.jsonl", "beside", "beside"))
        by_id = place == "beside" and self.pick((True, False))
        for split, names in self.name_pictures().items():
            rows, folder = self.splits[split], self.split_folder(split)
            self.save_pictures(folder, rows.images, names)
            keys = {"id": [Path(name).stem for name in names]} if by_id else {"file_name": names}
            table = pd.DataFrame({**keys, "label": rows.labels})
            table = table.iloc[self.random.sample(range(len(names)), len(names))]
            if place == "metadata.jsonl":
                lines = [json.dumps(row) + "\n" for row in table.to_dict("records")]
                put(folder / place, "".join(lines).encode())
            elif place == "metadata.csv":
                put(folder / place, _csv(table))
            else:
                put(self.home / f"{self.name(self.split_words[split], 'labels')}.csv", _csv(table))

    def pictures_and_masks(self):
        self.dataset(colour=True)
        masks_word, ink = self.pick(("masks", "masks", "labels")), self.pick((1, 255))
        for split, names in self.name_pictures().items():
            images, folder = self.splits[split].images, self.split_folder(split)
            masks = ((images[..., 0] if self.is_colour else images) > 127).astype(np.uint8) * ink
            self.save_pictures(folder / self.name("images"), images, names)
            self.save_pictures(folder / self.name(masks_word), masks, names)
            self.splits[split] = Rows(images, masks)

    # Clutter. Each returns a `Clutter` if what it wrote could be data.

    def somewhere(self):
        return self.pick((self.top, self.home))

    def logs(self):
        folder, losses = self.somewhere(), [round(1 / epoch, 4) for epoch in range(1, 6)]
        match self.pick(("text", "table", "events")):
            case "text":
                lines = [f"Epoch {n}/5 - loss: {loss}\n" for n, loss in enumerate(losses, 1)]
                put(folder / "train.log", "".join(lines).encode())
            case "table":
                put(folder / "logs/history.csv", _csv({"epoch": range(5), "loss": losses}))
            case "events":
                record = struct.pack("<Q", 24) + b"\xa3\x7fK\x22" + bytes(9)
                record += b"\x1a\x0dbrain.Event:2" + bytes(4)
                put(folder / "logs/train/events.out.tfevents.1600000000.host", record)

    def plots(self):
        plot = np.full((120, 160, 3), 255, np.uint8)
        plot[np.arange(10, 110), np.arange(30, 130)] = (30, 120, 180)
        names = self.pick((["loss.png"], ["plots/loss.png", "plots/accuracy.png"]))
        self.save_pictures(self.somewhere(), [plot] * len(names), names)

    def model_weights(self):
        noise = np.random.default_rng(self.random.getrandbits(32))
        shapes = {"conv1.weight": (8, 1, 3, 3), "conv1.bias": 8, "fc.weight": (10, 72)}
        weights = {key: noise.standard_normal(shape, np.float32) for key, shape in shapes.items()}
        name = self.pick(("weights.h5", "checkpoints/epoch_3.npz", "best.pkl"))
        _save_arrays(self.somewhere() / name, weights)

    def features(self):
        images = self.splits["train"].images
        pixels = images.reshape(len(images), -1)
        measures = np.stack([pixels.mean(1), pixels.std(1), (pixels > 0).mean(1)], 1)
        stem = self.name(self.split_words["train"], self.pick(("features", "embeddings", "pca")))
        put(self.somewhere() / f"{stem}.npy", npy_bytes(measures))
        return Clutter(f"{stem}.npy", measures)

    def stale_list(self):
        """It has a few of today's pictures, under other labels, and more that are gone."""
        names = [*self.picture_names[:3], *(f"{number}.png" for number in range(900, 904))]
        name = self.pick(("labels_old.csv", "backup/list.csv", "to_check.csv"))
        labels = [self.random.randrange(5, 10) for _ in names]
        labels[-2:] = 5, 6  # with one label for all, it would be a blank answer sheet
        put(self.home / name, _csv({"file_name": names, "label": labels}))
        return Clutter(Path(name).name)

    def second_dataset(self):
        rows, folder = self.rows(self.pick((16, 20))), self.somewhere()
        match self.pick(("file", "pair", "folder")):
            case "file":
                _save_arrays(folder / "usps.npz", {"x_train": rows.images, "y_train": rows.labels})
            case "pair":
                put(folder / "usps_train_images.npy", npy_bytes(rows.images))
                put(folder / "usps_train_labels.npy", npy_bytes(rows.labels))
            case "folder":
                rows = rows.take(np.argsort(rows.labels, kind="stable"))
                names = [f"{label}/u{row}.png" for row, label in enumerate(rows.labels)]
                self.save_pictures(folder / "usps/train", rows.images, names)
        return Clutter("usps", rows.images, is_dataset=True)

    def stray_folder(self):
        name, images = self.pick(("my_drawings", "misclassified")), self.rows(5).images
        self.save_pictures(self.somewhere() / name, images, [f"try_{n}.png" for n in range(5)])
        return Clutter(name, images)

    def misleading_name(self):
        """Real digits, in a file that is called what a model, a plot or a log might be."""
        name = self.pick(("x_test_cnn.npy", "weights_demo.npy", "plot_samples.npy", "log_x.npy"))
        images = self.rows(7).images
        put(self.somewhere() / name, npy_bytes(images))
        return Clutter(name, images)


LAYOUTS = (
    Author.a_file_for_each_array,
    Author.class_folders,
    Author.one_file_of_arrays,
    Author.pictures_and_tables,
    Author.a_file_of_arrays_for_each_split,
    Author.csv_tables,
    Author.pictures_and_masks,
    Author.parquet_tables,
    Author.webdataset_shards,
)
CLUTTER = (
    Author.logs,
    Author.plots,
    Author.model_weights,
    Author.features,
    Author.stale_list,
    Author.second_dataset,
    Author.stray_folder,
    Author.misleading_name,
)


def random_case(folder, seed, *, cluttered):
    """Writes the case of this seed under `folder`. Clutter is added to the same clean layout."""
    source = folder / "download"
    author = Author(source, seed)
    layout = LAYOUTS[seed % len(LAYOUTS)]  # in turn, so that a short run has them all
    layout(author)
    likes_zip = author.random.random() < 0.15
    kinds = author.random.sample(CLUTTER, author.pick((1, 1, 2, 3))) if cluttered else []
    clutter = [found for add in kinds if (found := add(author))]
    files = sorted(p.relative_to(source).as_posix() for p in source.rglob("*") if p.is_file())
    # An archive inside a zip is not read, and the remedy, to unpack it, is not a call.
    if likes_zip and not any(name.endswith((".gz", ".tar", ".npz")) for name in files):
        with zipfile.ZipFile(folder / "download.zip", "w") as archive:
            for name in files:
                archive.write(source / name, name)
        source = folder / "download.zip"
    return Case(source, layout.__name__, author.splits, clutter, files)
