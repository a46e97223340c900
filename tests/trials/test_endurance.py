"""Long runs leak nothing, and large data takes no more memory than small."""

import pytest

import mnist_store
from mnist_store import Dataset
from tests.support import processes
from tests.support.files import digits, idx_header, put, put_classic

pytestmark = processes.needs_linux

STATUS = """
def status(field):
    return int(open("/proc/self/status").read().split(f"{field}:")[1].split()[0])
"""


def test_opens_epochs_and_abandoned_iterators(
    tmp_path, folder, archive, train, rounds, monkeypatch
):
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "2")
    code = f"""{STATUS}
import gc, os
from mnist_store._loader import epoch
from mnist_store._rows import mapped
epoch._STAGE_BYTES = mapped.SMALL_FILE_BYTES = 50_000
gc.disable()  # nothing may wait for the collector

def use(count):
    for n in range(count):
        for source in sys.argv[2:]:
            dataset = mnist_store.open(source)["train"].normalize()
            loader = dataset.batches(32, shuffle=[False, True, "block"][n % 3])
            list(loader), next(iter(loader)), next(iter(dataset))
    del dataset, loader
    maps = open("/proc/self/maps").read().count(os.path.dirname(sys.argv[2]))
    return np.array([len(os.listdir("/proc/self/fd")), maps, status("Threads"), status("RssAnon")])

before = use(30)
print(*(use(int(sys.argv[1])) - before))
"""
    packed = put_classic(tmp_path / "packed", train, suffix=".gz")
    growth = processes.run(code, len(rounds(150, 3000)), folder, packed, archive)
    descriptors, mappings, threads, kilobytes = map(int, growth.split())
    assert (descriptors, mappings) == (0, 0)
    assert threads <= 1  # the last one may still be on its way out
    assert kilobytes < 8000


def test_thousands_of_shards_under_a_low_limit_on_descriptors(tmp_path, rounds, monkeypatch):
    monkeypatch.setattr("mnist_store._archive.sharding._SHARD_BYTES", 1)
    images = digits(len(rounds(600, 5000)), (4, 4))[0]
    mnist_store.convert(Dataset.from_arrays(images), tmp_path / "a.zarr", chunk_rows=1)
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        batches = mnist_store.open(sys.argv[1])["train"].batches(999, shuffle=True)
        print(sum(batch.images.sum() for batch in batches), mnist_store.verify(sys.argv[1]).ok)
    """
    assert processes.run(code, tmp_path / "a.zarr") == f"{images.sum()} True"
    assert len(list((tmp_path / "a.zarr/train/images/c").iterdir())) == len(images)


@pytest.mark.parametrize(
    "job",
    [
        "all(dataset.batches(256))",
        "all(dataset.batches(256, shuffle='block'))",
        "mnist_store.verify(source)",
        "all(mnist_store.convert(source, f'{source}.zarr')['train'].batches(256, shuffle='block'))",
    ],
)
def test_a_pass_over_a_large_file_stays_small(tmp_path, rounds, job):
    count = len(rounds(1_000_000, 8_100_000))
    with put(tmp_path / "images", idx_header(8, (count, 28, 28))).open("r+b") as file:
        file.truncate(16 + count * 784)
    code = f"""{STATUS}
source = sys.argv[1]
dataset = mnist_store.open(source)["train"]
assert {job}
print(status("VmHWM"))
"""
    assert int(processes.run(code, tmp_path / "images")) < 512_000
