"""One suite for all formats: the same arrays give the same dataset in every container.

Each is written by the library that its users would write it with.
"""

import gzip
import json
import pickle
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.io
import zarr

import mnist_store
from mnist_store import MnistStoreError
from tests.support.files import assert_same, put
from tests.support.layouts import X, Y, pictures

WRITERS = np.arange(60) % 7
SPLITS = {"train": slice(0, 40), "test": slice(40, 60)}
ARRAYS = {
    f"{split}_{name}": array[rows]
    for split, rows in SPLITS.items()
    for name, array in {"images": X, "labels": Y, "writer": WRITERS.astype("u1")}.items()
}


def frame(rows):
    pixels = pd.DataFrame(X[rows].reshape(-1, 784)).add_prefix("pixel")
    return pd.concat([pd.DataFrame({"label": Y[rows], "writer": WRITERS[rows]}), pixels], axis=1)


def each_array(save):
    return lambda folder: [save(folder / name, array) for name, array in ARRAYS.items()]


def each_table(suffix, save):
    return lambda folder: [save(frame(r), folder / f"{s}{suffix}") for s, r in SPLITS.items()]


def hdf5(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for name, array in ARRAYS.items():
            file[name.replace("_", "/")] = array


def foreign_zarr(folder):
    group = zarr.open_group(folder / "a.zarr", mode="w")
    for name, array in ARRAYS.items():
        group.create_array(name, shape=array.shape, dtype=array.dtype)[:] = array


def arff(table, path):
    header = "".join(f"@attribute {name} numeric\n" for name in table)
    path.write_text(f"@relation a\n{header}@data\n" + table.to_csv(header=False, index=False))


def tensors(**options):
    def save(folder):
        torch = pytest.importorskip("torch")
        torch.save({k: torch.tensor(v) for k, v in ARRAYS.items()}, folder / "a.pt", **options)

    return save


def hugging_face(folder):
    datasets = pytest.importorskip("datasets")
    from PIL import Image

    def split(rows):
        images = [*map(Image.fromarray, X[rows])]
        columns = {"image": images, "label": Y[rows], "writer": WRITERS[rows]}
        return datasets.Dataset.from_dict(columns)

    whole = datasets.DatasetDict({name: split(rows) for name, rows in SPLITS.items()})
    whole.save_to_disk(folder / "saved", num_shards={"train": 2, "test": 1})


def shards(folder):
    webdataset = pytest.importorskip("webdataset")
    for name, rows in {"train-0000": range(25), "train-0001": range(25, 40)}.items() | {
        ("test-0000", range(40, 60))
    }:
        with (folder / f"{name}.tar").open("wb") as file, webdataset.TarWriter(file) as shard:
            for n in rows:
                facts = {"writer": int(WRITERS[n])}
                shard.write({"__key__": f"s{n}", "png": X[n], "cls": int(Y[n]), "json": facts})


def pictures_and_jsonl(folder):
    paths = [f"{'train' if n < 40 else 'test'}/{n:02}.png" for n in range(60)]
    pictures(folder, paths)
    for split, rows in SPLITS.items():
        records = (
            {"file_name": f"{n:02}.png", "label": int(Y[n]), "writer": int(WRITERS[n])}
            for n in reversed(range(60)[rows])
        )
        (folder / split / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))


CONTAINERS = {
    "idx": each_array(put),
    "npy": each_array(np.save),
    "npz": lambda folder: np.savez_compressed(folder / "a", **ARRAYS),
    "pickle": lambda folder: put(folder / "a.pkl", pickle.dumps(ARRAYS)),
    "hdf5": hdf5,
    "matlab": lambda folder: scipy.io.savemat(folder / "a.mat", ARRAYS),
    "zarr": foreign_zarr,
    "csv": each_table(".csv", lambda table, path: table.to_csv(path, index=False)),
    "arff": each_table(".arff", arff),
    "parquet": each_table(".parquet", pd.DataFrame.to_parquet),
    "feather": each_table(".arrow", pyarrow.feather.write_feather),
    "pt": tensors(),
    "legacy pt": tensors(_use_new_zipfile_serialization=False),
    "save_to_disk": hugging_face,
    "webdataset": shards,
    "pictures": pictures_and_jsonl,
}


@pytest.fixture(params=CONTAINERS)
def source(request, tmp_path):
    (folder := tmp_path / "source").mkdir()
    CONTAINERS[request.param](folder)
    return folder


def assert_is_the_dataset(store):
    assert list(store) == list(SPLITS)
    for split, rows in SPLITS.items():
        assert_same(store[split].images, X[rows])
        assert store[split].labels.tolist() == Y[rows].tolist()
        assert store[split].fields["writer"].tolist() == WRITERS[rows].tolist()


def test_it_opens_quietly_pickles_verifies_and_converts(source, tmp_path):
    store = mnist_store.open(source)
    assert_is_the_dataset(store)
    assert_is_the_dataset(pickle.loads(pickle.dumps(dict(store))))
    assert mnist_store.verify(source).ok
    assert_is_the_dataset(mnist_store.convert(source, tmp_path / "copy.zarr"))


@pytest.mark.parametrize("source", ["npz", "pt"], indirect=True)
@pytest.mark.parametrize("packing", ["zip", "gztar", "gzip"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_format_that_is_a_zip_opens_inside_another(source, tmp_path, web, packing, is_remote):
    if packing == "gzip":
        (file,) = source.iterdir()
        packed = tmp_path / f"{file.name}.gz"
        packed.write_bytes(gzip.compress(file.read_bytes()))
    else:
        packed = Path(shutil.make_archive(str(tmp_path / "packed"), packing, source))
    address = f"{web.url}/{packed.name}" if is_remote else packed
    store = mnist_store.open(address)
    assert_is_the_dataset(store)
    assert_is_the_dataset(pickle.loads(pickle.dumps(dict(store))))
    assert_is_the_dataset(mnist_store.open(address, spec=store.spec))
    assert mnist_store.verify(address).ok


def test_npz_files_in_one_zip_stay_apart_and_follow_its_changes(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for train, test in (SPLITS.values(), reversed(SPLITS.values())):
        np.savez(folder / "train.npz", x=X[train], y=Y[train])
        np.savez(folder / "test.npz", x=X[test], y=Y[test])
        store = mnist_store.open(shutil.make_archive(str(folder), "zip", folder))
        assert_same(store["train"].images, X[train])
        assert_same(store["test"].images, X[test])


def test_a_cut_npz_in_a_zip_is_called_by_its_own_name(tmp_path):
    (folder := tmp_path / "set").mkdir()
    np.savez(file := folder / "train.npz", x=X, y=Y)
    file.write_bytes(file.read_bytes()[:9999])
    with pytest.raises(MnistStoreError, match=r"set\.zip/train\.npz is a truncated or damaged"):
        mnist_store.open(shutil.make_archive(str(folder), "zip", folder))


def test_options_do_their_job(source):
    train = mnist_store.open(source, labels="writer")["train"]
    assert train.labels.tolist() == WRITERS[:40].tolist()
    assert mnist_store.open(source, labels=False)["test"].labels is None
    sideways = mnist_store.open(source, shape=(28, 28), order="columns")["train"]
    assert_same(sideways.images, X[:40].swapaxes(1, 2))
    with pytest.raises(MnistStoreError, match="nothing"):
        mnist_store.open(source, labels="nothing")


def test_half_a_file_is_never_read_in_silence(source, tmp_path):
    largest = max((f for f in source.rglob("*") if f.is_file()), key=lambda f: f.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: largest.stat().st_size // 2 + 1])
    cut = shutil.copytree(source, tmp_path / "cut")
    # A table that is cut at the end of a line is sound, and only leaves pictures without a row.
    is_sound = largest.suffix == ".jsonl"
    expected = mnist_store.DataWarning if is_sound else MnistStoreError
    with pytest.raises(expected, match=re.escape(largest.name)):
        [dataset[:] for dataset in mnist_store.open(cut).values()]
