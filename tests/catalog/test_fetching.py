import gzip
import lzma
import pickle
import re
import shutil
import zipfile

import numpy as np
import pytest

from mnist_store import DatasetNotFoundError, fetch
from mnist_store._catalog import catalog
from tests.support import processes
from tests.support.catalog import redirect
from tests.support.files import assert_holds, flip_bit, idx_bytes, put, put_classic, sample, tree
from tests.support.s3 import free_ports


@pytest.fixture
def offer(tmp_path, web, monkeypatch, train, held_out):
    put_classic(tmp_path / "good", train, held_out, ".gz")

    def offer(name, *others):
        mirrors = [*others, f"{web.url}/good"]
        monkeypatch.setitem(catalog.items(), name, redirect(name, tmp_path / "good", mirrors))

    return offer


def test_the_sample_needs_no_download_and_no_cache(cache):
    store = fetch("sample")
    assert_holds(store["train"], *sample())
    assert store["train"].labels[:10].tolist() == [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]
    assert (len(store["train"]), len(store["test"]), tree(cache)) == (1000, 200, {})


def test_files_are_downloaded_once_and_classes_are_named(offer, web, train):
    offer("fashion-mnist")
    for name in ("fashion-mnist", "FashionMNIST"):
        assert_holds(fetch(name)["train"], *train)
    assert fetch("fashion-mnist")["test"].classes[9] == "Ankle boot"
    assert len(web.log) == 4


def test_failing_mirrors_are_tried_in_turn_and_only_once(offer, tmp_path, web, train, monkeypatch):
    monkeypatch.setattr("mnist_store._storage.connection.TIMEOUT_SECONDS", 1)
    put(tmp_path / "html/train-images-idx3-ubyte.gz", b"<html>Log in</html>")
    shutil.copytree(tmp_path / "good", tmp_path / "cut")

    def fault(path):
        web.delay = 8 * path.startswith("/cut")  # for the request after this one
        return {"/403": 403, "/cut": "cut"}.get(path[:4])

    web.fault = fault
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    offer("mnist", closed, *(f"{web.url}/{name}" for name in ("403", "html", "cut")))
    with pytest.raises(DatasetNotFoundError, match=r"Cannot connect.*403.*SHA-256.*cut.*no answer"):
        fetch("mnist")
    web.delay, web.fault = 0, lambda path: None
    offer("mnist", f"{web.url}/gone")
    assert_holds(fetch("mnist")["train"], *train)
    assert sum(served.path.startswith("/gone") for served in web.log) == 1


def test_offline_it_says_where_to_put_the_files(offer, tmp_path, web, cache, train):
    offer("mnist")
    web.fault = lambda path: 503
    advice = f"put them in {cache / 'downloads/mnist'}"
    with pytest.raises(DatasetNotFoundError, match=re.escape(advice)):
        fetch("mnist")
    assert not any(tree(cache).values())
    shutil.copytree(tmp_path / "good", cache / "downloads/mnist", dirs_exist_ok=True)
    assert_holds(fetch("mnist")["train"], *train)


def test_a_download_that_was_damaged_later_is_fetched_again(offer, web, cache, train):
    offer("mnist")
    fetch("mnist")
    flip_bit(cache / "downloads/mnist/train-labels-idx1-ubyte.gz", 30)
    assert_holds(fetch("mnist")["train"], *train)
    assert len(web.log) == 5


def test_several_processes_share_one_download(offer, tmp_path, web, train):
    offer("mnist")
    put(tmp_path / "item", pickle.dumps(catalog.item("mnist")))
    code = """
        import pathlib, pickle
        from mnist_store._catalog import catalog
        catalog.items()["mnist"] = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        print(np.sum(mnist_store.fetch("mnist")["train"].images))
    """
    web.delay = 0.3
    children = [processes.start(code, tmp_path / "item") for _ in range(4)]
    assert set(map(processes.finish, children)) == {str(train[0].sum())}
    assert len(web.log) == 4


def test_emnist_comes_upright_and_its_sets_share_a_download(offer, tmp_path, web, held_out):
    images, labels = held_out
    names = [name for name in catalog.items() if name.startswith("emnist")]
    with zipfile.ZipFile(tmp_path / "good/gzip.zip", "w") as archive:
        for stem in (f"gzip/{name}-{split}" for name in names for split in ("train", "test")):
            for role, array in (("images-idx3", images.swapaxes(1, 2)), ("labels-idx1", labels)):
                archive.writestr(f"{stem}-{role}-ubyte.gz", gzip.compress(idx_bytes(array)))
    for name in names:
        offer(name)
        assert_holds(fetch(name)["test"], images, labels)
    assert (len(names), len(web.log)) == (6, 1)
    assert "".join(fetch("emnist-letters")["test"].classes[n] for n in (1, 26)) == "AZ"


@pytest.mark.parametrize("name", ["qmnist", "qmnist-nist"])
def test_qmnist_gives_its_class_column(offer, tmp_path, held_out, name):
    wide = np.arange(560, dtype=np.int32).reshape(70, 8)
    for download in catalog.item(name).downloads:
        pack = lzma.compress if download.name.endswith(".xz") else gzip.compress
        array = held_out[0] if "images" in download.name else wide
        put(tmp_path / "good" / download.name, pack(idx_bytes(array)))
    offer(name)
    for split in fetch(name).values():
        assert_holds(split, held_out[0], wide[:, 0])


def test_an_unknown_name_lists_the_catalogue():
    with pytest.raises(DatasetNotFoundError, match="It has sample, mnist, fashion-mnist"):
        fetch("cifar")
