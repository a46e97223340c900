"""`TorchLoader` and the datasets inside other people's training code."""

import json
import logging
import random

import numpy as np
import pytest

import mnist_store
from tests.support import processes

torch = pytest.importorskip("torch")

from mnist_store.torch import MNIST, TorchDataset, TorchLoader  # noqa: E402
from tests.support.vision import Forwarding  # noqa: E402

IN_A_GROUP = """
    import json, os, socket, torch.distributed as distributed
    from mnist_store.torch import TorchLoader
    os.environ["GLOO_SOCKET_IFNAME"] = next(n for _, n in socket.if_nameindex() if n[:2] == "lo")
    rank = int(sys.argv[2])
    rows = mnist_store.Dataset.from_arrays(np.zeros((100, 2, 2), "u1"), np.arange(100))
    settings = {
        "drawn": {"shuffle": True},
        "differing": {"shuffle": "block", "seed": rank},
        "sized": {"world_size": 2},
        "alone": {"shuffle": True, "world_size": 1},
        "in order": {},
    }
    loaders = {name: TorchLoader(rows.batches(10, **own)) for name, own in settings.items()}
    distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    seen = {name: [n for _, y in own for n in y.tolist()] for name, own in loaders.items()}
    seen["steps"] = len(loaders["drawn"])
    print(json.dumps(seen))
"""


@processes.needs_linux
def test_ranks_of_a_group_share_the_rows_unless_told_otherwise(tmp_path):
    children = [processes.start_rank(IN_A_GROUP, tmp_path / "meeting", rank) for rank in (0, 1)]
    first, second = (json.loads(processes.finish(child)) for child in children)
    for name in ("drawn", "differing", "sized"):
        assert sorted(first[name] + second[name]) == list(range(100)), name
    for name in ("alone", "in order"):
        assert sorted(first[name]) == sorted(second[name]) == list(range(100)), name
    assert first["steps"] == second["steps"] == 5


OUT_OF_STEP = """
    import itertools, json, os, socket, torch, torch.distributed as distributed
    from mnist_store.torch import TorchLoader
    os.environ["GLOO_SOCKET_IFNAME"] = next(n for _, n in socket.if_nameindex() if n[:2] == "lo")
    rank = int(sys.argv[2])
    distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    rows = mnist_store.Dataset.from_arrays(np.zeros((100, 2, 2), "u1"), np.arange(100))

    def train(loader, steps=None):
        seen, failed = [], 0
        batches = itertools.islice(loader, steps)
        for _ in range(steps or 6):
            try:
                seen += next(batches).labels.tolist()
            except StopIteration:
                pass
            except RuntimeError as error:
                failed = int("set_epoch" in str(error))
            distributed.all_reduce(verdict := torch.tensor(failed))
            if verdict:
                return "stopped"
        return seen

    def after(lone_rank, lone_batches, loader, epoch=None):
        if rank == lone_rank:
            list(itertools.islice(loader, lone_batches))
        distributed.barrier()
        if epoch is not None:
            loader.set_epoch(epoch)
        return train(loader)

    def fresh():
        return TorchLoader(rows.batches(10, shuffle=True))

    broken_off = fresh()
    print(json.dumps({
        "peek": after(0, 1, fresh()),
        "peek by the second": after(1, 1, fresh()),
        "peek at a plain loader": after(
            0, 1, rows.batches(10, shuffle=True, seed=0, rank=rank, world_size=2)
        ),
        "brought together": after(0, 3, fresh(), epoch=5),
        "three batches": after(0, 3, fresh()),
        "a whole pass": after(0, None, fresh()),
        "breaks": [train(broken_off, 3), train(broken_off, 3)],
    }))
"""


@processes.needs_linux
def test_ranks_stay_in_one_epoch_or_are_stopped(tmp_path):
    children = [processes.start_rank(OUT_OF_STEP, tmp_path / "meeting", rank) for rank in (0, 1)]
    first, second = (json.loads(processes.finish(child)) for child in children)
    for name in ("peek", "peek by the second", "peek at a plain loader", "brought together"):
        assert sorted(first[name] + second[name]) == list(range(100)), name
    for name in ("three batches", "a whole pass"):
        assert first[name] == second[name] == "stopped", name
    assert first["breaks"][0] != first["breaks"][1]
    assert len({*first["breaks"][1], *second["breaks"][1]}) == 60


def global_draws(images, rng):
    return images + torch.rand(1).item() + random.random() + np.random.random()


@processes.needs_fork
def test_a_resumed_worker_draws_from_global_generators_as_the_unbroken_run():
    def loader():
        zeros = mnist_store.Dataset.from_arrays(np.zeros((12, 1)))
        return TorchLoader(zeros.batches(2, seed=0, augment=global_draws), num_workers=1)

    unbroken, resumed, draws = loader(), loader(), []
    for batch in unbroken:
        draws.append(batch.images.max().item())
        if len(draws) == 2:
            resumed.load_state_dict(unbroken.state_dict())
    assert [batch.images.max().item() for batch in resumed] == draws[2:]
    assert len(set(draws)) == 6
    assert (len(resumed.dataset), resumed.batch_size) == (12, 2)


@pytest.mark.parametrize("in_a_subset", [False, True])
def test_a_wrapper_that_forwards_attributes_is_not_bypassed(tmp_path, folder, train, in_a_subset):
    to_tensor = pytest.importorskip("torchvision").transforms.ToTensor()
    mnist_store.convert(folder, tmp_path / "MNIST/raw", to="idx")
    for inner in (
        MNIST(tmp_path, transform=to_tensor),
        TorchDataset(mnist_store.open(folder)["train"]),
    ):
        wrapped = Forwarding(inner)
        wrapped = torch.utils.data.Subset(wrapped, range(9)) if in_a_subset else wrapped
        _, labels = next(iter(torch.utils.data.DataLoader(wrapped, 4)))
        assert labels.tolist() == (train[1][:4] + 100).tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loop", ["validate", "test", "predict"])
def test_lightnings_other_loops_see_every_row(train, tmp_path, loop, caplog):
    lightning, seen = pytest.importorskip("lightning"), []
    caplog.set_level(logging.ERROR)

    class Model(lightning.LightningModule):
        def validation_step(self, batch, number):
            seen.extend(batch.labels.tolist())

        test_step = predict_step = validation_step

    trainer = lightning.Trainer(
        accelerator="cpu", logger=False, enable_progress_bar=False, default_root_dir=tmp_path
    )
    getattr(trainer, loop)(
        Model(), TorchLoader(mnist_store.Dataset.from_arrays(*train).batches(64))
    )
    assert seen == train[1].tolist()
