"""Keeps the ranks of a `torch.distributed` group in one epoch.

They talk through the group's key-value store, not through collective calls, so a rank that looks
at a batch by itself waits for nobody. PyTorch is used only if the program has imported it.
"""

import os
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

_SEED_WAIT_SECONDS = 10
_counts = Counter[str]()


def next_number(name: str) -> int:
    """0, 1, 2, ... for each name. Ranks that run the same code count alike."""
    _counts[name] += 1
    return _counts[name] - 1


class Group:
    """This process's view of the default group."""

    def __init__(self, distributed: Any) -> None:
        self._distributed = distributed
        self.rank: int = distributed.get_rank()
        self.size: int = distributed.get_world_size()
        # The store can outlive a group that torchrun starts again.
        prefix = f"mnist-store/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
        store = distributed.distributed_c10d._get_default_store()
        self._store = distributed.PrefixStore(prefix, store)

    def shared_seed(self, loader: str, own: int, *, prefer_first_rank: bool) -> int:
        """The seed of the rank that asks first. The others give rank 0 a while to be that one."""
        key, deadline = f"seed/{loader}", time.monotonic() + _SEED_WAIT_SECONDS
        while prefer_first_rank and self.rank != 0 and time.monotonic() < deadline:
            if self._store.check([key]):
                break
            time.sleep(0.005)
        return int(self._first_value(key, str(own)))

    def check_in_step(self, moment: str, place: str) -> None:
        """Raise if another rank was at another place when it reached this moment."""
        moment = f"{moment}/{self._collective_calls()}"
        key = f"place/{moment}/{next_number(moment)}"
        first = place
        with suppress(RuntimeError):  # the rank that holds the store has finished, and left
            first = self._first_value(key, place)
        if first != place:
            raise RuntimeError(
                f"rank {self.rank} is in {place}, and another rank in {first}, so some rows would "
                "come twice and others never. Probably one rank used the loader by itself, or "
                "loaded a state alone. Call loader.set_epoch(epoch) on every rank before each "
                "loop, and give a rank that works alone its own batches(world_size=1)."
            )

    def _first_value(self, key: str, own: str) -> str:
        first: bytes = self._store.compare_set(key, "", own)
        return first.decode()

    def _collective_calls(self) -> int:
        """A clock that all ranks share, and that stands still while one works alone."""
        try:
            return int(self._distributed.group.WORLD._get_sequence_number_for_group())
        except (AttributeError, RuntimeError):  # not every backend counts
            return 0


def current_group() -> Group | None:
    """Looked up at each use, because trainers start the group after the loader is made."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    is_worker = sys.modules["torch.utils.data"].get_worker_info() is not None
    return None if is_worker or distributed.get_world_size() == 1 else Group(distributed)
