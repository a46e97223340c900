import itertools
import json
import multiprocessing
import pickle
import warnings

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, augment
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
    assert sizes[-3:] == [128, 128, 44]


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
    """
    meeting = (tmp_path / "meet").as_uri()
    ranks = [processes.start_rank(code, archive, meeting, rank) for rank in (0, 1)]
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


def torch_noise(images, rng):
    return torch.rand(len(images)).numpy()


def test_ranks_with_workers_draw_different_torch_numbers(train):
    def draws(rank):
        loader = Dataset.from_arrays(*train).batches(
            75, seed=0, rank=rank, world_size=2, augment=torch_noise
        )
        return {images[0].item() for images, _ in TorchLoader(loader, num_workers=2)}

    assert len(draws(0) | draws(1)) == 4


def test_our_steps_and_fields_are_the_same_with_workers(train):
    def loader():
        dataset = Dataset.from_arrays(*train, fields={"name": list(map(str, range(300)))})
        return dataset.batches(
            64, shuffle=True, seed=0, augment=augment.RandomAffine(30), fields=["name"]
        )

    for found, expected in zip(TorchLoader(loader(), num_workers=2), loader(), strict=True):
        assert_same(found.images, expected.images)
        assert list(found.fields["name"]) == expected.fields["name"].tolist()


def test_a_lambda_that_cannot_reach_spawned_workers_is_explained(train):
    dataset = TorchDataset(Dataset.from_arrays(*train).map(lambda x: x // 2))
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(pickle.PicklingError, match="defined with def"),
    ):
        iter(DataLoader(dataset, num_workers=1, multiprocessing_context="spawn"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saved_by", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}])
def test_lightning_resumes_from_any_checkpoint_to_the_same_rows(tmp_path, saved_by):
    lightning = pytest.importorskip("lightning")

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

        def training_step(self, batch, number):
            self.seen.append((self.current_epoch, batch.labels.tolist()))
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(callbacks=(), **options):
        quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
        trainer = lightning.Trainer(
            max_epochs=3,
            accelerator="cpu",
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        loader = Dataset.from_arrays(np.zeros((11, 1)), np.arange(11)).batches(
            4, shuffle=True, seed=0
        )
        trainer.fit(model := Recorder(), TorchLoader(loader), **options)
        return model.seen

    unbroken = fit(
        [lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saved_by)]
    )
    assert len({str(rows) for _, rows in unbroken}) == 9
    resumed = {int(path.stem[5:]): fit(ckpt_path=path) for path in tmp_path.glob("*.ckpt")}
    assert len(resumed) >= 3
    assert resumed == {step: unbroken[step:] for step in resumed}


@pytest.mark.parametrize("indices", [[299, 0], [-1, 0], np.array([299, 0]), torch.tensor([299, 0])])
def test_a_batch_sampler_may_give_rows_in_any_form(dataset, train, indices):
    images, _ = gathered(DataLoader(TorchDataset(dataset), batch_sampler=[indices]))
    assert_same(images, train[0][[299, 0]])


def test_a_batch_sampler_may_give_a_mask_but_no_row_out_of_range(dataset, train):
    mask = (np.arange(300) % 100 == 7).tolist()
    images, _ = gathered(DataLoader(TorchDataset(dataset), batch_sampler=[mask]))
    assert_same(images, train[0][7::100])
    with pytest.raises(IndexError, match="300"):
        gathered(DataLoader(TorchDataset(dataset), batch_sampler=[[0, 300]]))
