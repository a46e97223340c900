import itertools
import json
import multiprocessing
import pickle

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from tests.support import processes
from tests.support.files import assert_same

torch = pytest.importorskip("torch")

from torch.utils.data import ConcatDataset, DataLoader, StackDataset, random_split  # noqa: E402

from mnist_store.torch import TorchDataset, TorchLoader  # noqa: E402

# PyTorch's advice on the machine's size, and Python's on forking the test runner's own threads.
pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:This process .* is multi-threaded"
)


def gathered(loader):
    return [torch.cat(tensors).numpy() for tensors in zip(*loader, strict=True)]


def test_a_stock_loader_reads_whole_batches(dataset, train):
    sizes = []
    watched = TorchDataset(dataset.map(lambda batch: sizes.append(len(batch)) or batch))
    sizes.clear()
    images, labels = gathered(DataLoader(watched, 128))
    assert_same(images, train[0])
    assert_same(labels, train[1].astype(np.int64))
    assert sizes == [128, 128, 44]


@pytest.mark.parametrize("label_type", ["u1", ">i4", "f4"])
def test_batches_equal_what_single_items_collate_to(train, label_type):
    whole = TorchDataset(Dataset.from_arrays(train[0], train[1].astype(label_type)))
    batched, by_item = (gathered(DataLoader(d, 64)) for d in (whole, ConcatDataset([whole])))
    for a, b in zip(batched, by_item, strict=True):
        assert_same(a, b)


def test_wrappers_and_own_collate_functions_work(train):
    whole = TorchDataset(Dataset.from_arrays(*train))
    part, _ = random_split(whole, [100, 200])
    assert_same(gathered(DataLoader(part, 32))[0], train[0][part.indices])
    (images, _), _ = next(iter(DataLoader(StackDataset(whole, whole), 5)))
    assert_same(images, train[0][:5])
    loader = DataLoader(whole, 5, collate_fn=lambda samples: [int(y) for _, y in samples])
    assert next(iter(loader)) == train[1][:5].tolist()


def test_a_transform_or_a_subclass_sees_each_sample(folder, train):
    class Flipped(TorchDataset):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image.flip(0), label

    dataset = mnist_store.open(folder)["train"]
    for flipped in (Flipped(dataset), TorchDataset(dataset, lambda x: x.copy_(x.flip(0)))):
        assert_same(gathered(DataLoader(flipped, 64))[0], train[0][:, ::-1])


def test_without_labels_an_item_is_the_image(train):
    unlabelled = TorchDataset(Dataset.from_arrays(train[0]))
    assert_same(unlabelled[3], train[0][3])
    assert_same(next(iter(DataLoader(unlabelled, 9))), train[0][:9])


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize("source", ["folder", "archive"])
def test_workers_of_every_kind_after_the_parent_has_read(request, train, capfd, source, method):
    dataset = TorchDataset(mnist_store.open(request.getfixturevalue(source))["train"])
    dataset[0]
    loader = DataLoader(dataset, 64, num_workers=2, multiprocessing_context=method)
    assert_same(gathered(loader)[0], train[0])
    assert len(pickle.dumps(dataset)) < 2000
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize("shuffle", [True, "block"])
def test_torch_loader_keeps_the_order_and_resumes(archive, shuffle, workers):
    def make():
        dataset = mnist_store.open(archive)["train"]
        return dataset.batches(32, shuffle=shuffle, seed=1, augment=jitter, with_indices=True)

    first, second = (TorchLoader(make(), num_workers=workers) for _ in range(2))
    batches = list(itertools.islice(first, 4))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    batches += [*second, *second]
    assert len(batches) == 2 * len(first)
    for found, expected in zip(batches, make().repeat(), strict=False):
        assert_same(found.images, expected.images)
        assert_same(found.indices, expected.indices)


def jitter(images, rng):
    return images + rng.random(images.shape)


@processes.needs_linux
def test_two_ddp_processes_finish_on_a_length_that_does_not_divide(tmp_path, archive, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    code = """
        import json, torch
        from mnist_store.torch import TorchLoader
        rank = int(sys.argv[3])
        torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(784, 10))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        data = mnist_store.open(sys.argv[1])["train"].select(slice(257)).normalize().flatten()
        options = dict(shuffle="block", seed=0, rank=rank, world_size=2, with_indices=True)
        seen = []
        for images, labels, rows in TorchLoader(data.batches(32, **options)):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            seen += rows.tolist()
        print(json.dumps([seen, model.module.bias.tolist()]))
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    """
    ranks = [processes.start(code, archive, (tmp_path / "meet").as_uri(), rank) for rank in (0, 1)]
    (rows_0, bias_0), (rows_1, bias_1) = (json.loads(processes.finish(rank)) for rank in ranks)
    assert sorted(rows_0 + rows_1) == list(range(257))
    assert bias_0 == bias_1


def test_a_collate_function_may_change_its_list(train):
    def collate(samples):
        samples.sort(key=lambda sample: int(sample[1]))
        return torch.utils.data.default_collate(samples + samples[:1])[1].tolist()

    dataset = Dataset.from_arrays(*train)
    ordered = sorted(train[1][:9].tolist())
    assert (
        next(iter(DataLoader(TorchDataset(dataset), 9, collate_fn=collate)))
        == ordered + ordered[:1]
    )
    assert dataset[torch.tensor(3)][1] == dataset.labels[torch.tensor(3)] == train[1][3]
