import os
import signal

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, convert
from tests.support.files import assert_holds, assert_same, digits, put_classic
from tests.support.s3 import BUCKET

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    # Even without a dashboard Dask takes a port, by default the same one for every cluster.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def test_to_dask_is_lazy_and_cut_on_chunks(archive, train, monkeypatch):
    monkeypatch.setattr("mnist_store._table.dask_arrays._BLOCK_BYTES", 150 * 784)
    (archive / "train/images/c/2/0/0").unlink()
    images, labels = mnist_store.open(archive)["train"].to_dask()
    assert images.chunks[0] == labels.chunks[0] == (128, 128, 44)
    assert_same(images[:256].compute(scheduler="sync"), train[0][:256])


def test_a_cluster_computes_on_the_arrays(client, folder, train):
    images, labels = mnist_store.open(folder)["train"].transpose().to_dask()
    assert_same(images[labels == 3].sum(axis=0).compute(), train[0][train[1] == 3].sum(axis=0).T)
    assert_holds(Dataset.from_arrays(images, labels).transpose(), *train)


def test_a_cluster_converts_to_an_object_store(client, folder, train, s3_options, small_shards):
    url = f"s3://{BUCKET}/cluster.zarr"
    store = convert(folder, url, executor=client.get_executor(), storage_options=s3_options)
    assert_holds(store["train"], *train)


def test_a_conversion_survives_a_killed_worker(client, tmp_path, small_shards):
    images, labels = digits(2000)
    parent, marker, fatal = os.getpid(), tmp_path / "killed", images[700]

    def die_once(batch):
        if (
            os.getpid() != parent
            and (batch == fatal).all(axis=(1, 2)).any()
            and not marker.exists()
        ):
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return np.asarray(batch)

    source = mnist_store.open(put_classic(tmp_path / "idx", (images, labels)))["train"]
    store = convert(source.map(die_once), tmp_path / "a.zarr", executor=client.get_executor())
    assert marker.exists()
    assert_holds(store["train"], images, labels)
    assert not list((tmp_path / "a.zarr").rglob("*.unfinished"))
