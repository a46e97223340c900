"""The loader: epochs of batches, and a position that can be saved."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.errors import warn
from mnist_store._loader import order, ranks
from mnist_store._loader.epoch import Epoch
from mnist_store._loader.marks import are_same_images, marks_of
from mnist_store._loader.recipe import recipes
from mnist_store._loader.schedule import Schedule
from mnist_store._loader.state import SAMPLER, Settings, read_state, write_state
from mnist_store._loader.weights import digest, running_totals
from mnist_store._rows.base import stored
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._table.indexing import row_numbers
from mnist_store._table.table import IMAGES, Table
from mnist_store._transforms.augment.multi_view import Views
from mnist_store._transforms.permutation import derive
from mnist_store._transforms.steps import Augment
from mnist_store._transforms.user import recheck_functions

T = TypeVar("T")


class _Default(int):
    """A number that the caller did not pass."""


FIRST_RANK, ONE_PROCESS = _Default(0), _Default(1)


class Epochs:
    """All that a `Loader` does, but for what needs the layers above."""

    _positions: int | None
    """How many rows the sampler gave for the current or last epoch, if it has been asked."""

    def __init__(
        self,
        table: Table,
        batch_size: int,
        *,
        shuffle: bool | Literal["block"],
        seed: int | None,
        epoch: int,
        drop_last: bool,
        rank: int,
        world_size: int,
        augment: "Augment | None",
        with_indices: bool,
        block_rows: int | None,
        window_blocks: int | None,
        fields: Sequence[str] | None,
        weights: Any,
        epoch_size: int | None,
        sampler: Callable[[int], Any] | None,
    ) -> None:
        if sampler is not None:
            _check_sampler(sampler, shuffle)
        self._sampler = sampler
        self._fields = None if fields is None else field_names(table, fields)
        self._source = table
        self._given = table.only(self._fields or ())
        self._has_views = isinstance(augment, Views)
        self._recipes = recipes(self._given, augment)
        self._table = self._given.with_columns({IMAGES: self._recipes[0].pictures})
        self._batch_size = integer("batch_size", batch_size, 1)
        self._world_size = integer("world_size", world_size, 1)
        self._rank = integer("rank", rank, 0)
        self._takes_any_world = world_size is ONE_PROCESS
        is_shared = bool(shuffle or sampler) or not self._takes_any_world
        self._takes_any_rank = rank is FIRST_RANK and is_shared
        self._drop_last, self._with_indices = drop_last, with_indices
        if self._rank >= self._world_size:
            raise ValueError(f"rank must be below world_size ({world_size}), not {rank}.")
        if shuffle not in (False, True, "block"):
            raise ValueError(f'shuffle must be False, True or "block", not {shuffle!r}.')
        if shuffle and seed is None and self._world_size > 1:
            raise ValueError("ranks must shuffle alike: pass the same seed= to every one.")

        if shuffle == "block":
            row_size = max(
                math.prod(rows.shape[1:]) for rows in stored(*table.only(()).columns.values())
            )
            if block_rows is None:
                block_rows = order.rows_per_block(row_size)
                _check_chunks(table, block_rows)
            block_rows = integer("block_rows", block_rows, 1)
            if window_blocks is None:
                window_blocks = order.blocks_per_window(row_size, block_rows)
            window_blocks = integer("window_blocks", window_blocks, 1)
        elif block_rows is not None or window_blocks is not None:
            raise ValueError('block_rows and window_blocks apply only to shuffle="block".')

        self._takes_any_seed = seed is None
        # 48 bits survive JSON readers that hold every number as a float.
        seed = int.from_bytes(os.urandom(6)) if seed is None else integer("seed", seed)
        kind = _kind_of_shuffle(shuffle, has_sampler=bool(sampler))
        self._settings = Settings(len(table), kind, seed, block_rows, window_blocks)
        self._totals = None
        if weights is not None or epoch_size is not None:
            if kind is not True:
                raise ValueError("weights and epoch_size draw rows at random. Pass shuffle=True.")
            self._totals = running_totals(table, weights)
            draws = len(table) if epoch_size is None else integer("epoch_size", epoch_size, 1)
            self._settings = self._settings._replace(weights=digest(self._totals), epoch_size=draws)
        self._move_to(integer("epoch", epoch, 0), 0)
        self._has_shared_seed = self._follows_peek = False
        self._may_slice_steps = True
        if not sampler:
            len(self)  # says now if the ranks cannot be evened out

    @property
    def seed(self) -> int:
        """The seed that was given, or the one that was drawn."""
        return self._settings.seed

    def __len__(self) -> int:
        """A sampler is not asked ahead for this: between epochs, it is the last one's length."""
        if not self._sampler:
            return self._schedule(self._settings.positions, 0).steps
        if self._positions is None:
            self._positions = self._positions_in(self._order(self._reached[0]))
        return self._schedule(self._positions, 0).steps

    def __iter__(self) -> Iterator[Any]:
        epoch = self._begin()
        yield from self._counted(epoch, epoch.batches())

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on from where `state_dict` says."""
        return vars(self) | {"_next": self._reached, "_running": None}

    def __repr__(self) -> str:
        return (
            f"<Loader: {len(self):,} batches of {self._batch_size}, "
            f"shuffle={self._settings.shuffle!r}, next epoch {self._next[0]}>"
        )

    def repeat(self) -> Iterator[Any]:
        """The batches of epoch after epoch, without end.

        >>> batches = mnist_store.fetch("sample")["train"].batches(600).repeat()
        >>> [len(next(batches).labels) for _ in range(3)]
        [600, 400, 600]
        """
        if not len(self):
            raise ValueError("this loader has no batches to repeat. Use a smaller batch_size.")
        while True:
            yield from self

    def set_epoch(self, epoch: int) -> None:
        """Pick the epoch of the next pass. A position just loaded in that epoch is kept.

        Args:
            epoch: Counted from 0.

        >>> loader = mnist_store.fetch("sample")["train"].batches(256, shuffle=True)
        >>> loader.set_epoch(7)
        >>> loader.state_dict()["epoch"]
        7
        """
        epoch = integer("epoch", epoch, 0)
        number, start = self._peeked_at or self._next
        self._move_to(epoch, start if epoch == number else 0)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, as a few JSON values.

        >>> loader = mnist_store.fetch("sample")["train"].batches(256, shuffle=True)
        >>> batch = next(iter(loader))
        >>> loader.state_dict()["position"]
        256
        """
        state = write_state(self._settings, *self._reached) | self._marks
        return state | {"sliced_steps": True} if self._slices_steps else state

    @property
    def _slices_steps(self) -> bool:
        """Whether ranks take slices of a step, and not every n-th position, to stay well mixed."""
        length, block_rows = self._settings.length, self._settings.block_rows
        return self._may_slice_steps and order.has_few_runs(length, block_rows)

    @cached_property
    def _marks(self) -> dict[str, str]:
        return marks_of(self._table.images)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass continue from `state`, with any batch size or number of ranks.

        Args:
            state: What `state_dict` returned.

        Raises:
            FormatError: It is from a loader with another order.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> first, second = train.batches(900), train.batches(900)
        >>> batch = next(iter(first))
        >>> second.load_state_dict(first.state_dict())
        >>> [len(labels) for images, labels in second]
        [100]
        """
        is_random = self._settings.shuffle or any(recipe.is_random for recipe in self._recipes)
        seed_matters = bool(is_random) and not self._takes_any_seed
        self._settings, epoch, position = read_state(state, self._settings, seed_matters)
        self._may_slice_steps = state.get("sliced_steps") is True
        self._has_shared_seed = True
        if not are_same_images(state, self._marks):
            warn(
                "This state was saved on other images, or on another version of them, so the rest "
                "of the epoch is not what that run would have seen. Open the data that it used."
            )
        self._move_to(epoch, position)

    def _join(self, group: ranks.Group, name: str) -> None:
        """Become one of a group of processes, unless the caller has said otherwise."""
        size_fits = self._takes_any_world or group.size == self._world_size
        if not (self._takes_any_rank and size_fits):
            return
        self._rank, self._world_size = group.rank, group.size
        if not self._has_shared_seed:
            seed = group.shared_seed(name, self.seed, prefer_first_rank=not self._takes_any_seed)
            self._settings = self._settings._replace(seed=seed)
            self._has_shared_seed = True
        self._takes_any_seed = True

    def _sharing_group(self) -> ranks.Group | None:
        """The processes with which this loader shares its shuffled epochs, if they can be asked."""
        if self._world_size == 1 or not self._settings.shuffle:
            return None
        group = ranks.current_group()
        is_ours = group is not None and (group.rank, group.size) == (self._rank, self._world_size)
        return group if is_ours else None

    @property
    def _kind(self) -> str:
        """The loader's settings but for its seed, as a key that is the same on every rank."""
        return f"{self._settings._replace(seed=0)[:]}x{self._batch_size}"

    def _move_to(self, epoch: int, position: int) -> None:
        self._next = (epoch, position)
        self._running: Epoch | None = None
        self._step = 0
        self._positions = None

    @property
    def _reached(self) -> tuple[int, int]:
        """The epoch, and the position after the last batch that was handed out."""
        if (epoch := self._running) is None:
            return self._next
        position = epoch.schedule.edge(self._step) if self._step else epoch.schedule.start
        return epoch.number, position

    @property
    def _peeked_at(self) -> tuple[int, int] | None:
        """The epoch and the start of the last pass, if it has given no more than one batch."""
        if (epoch := self._running) is None or self._step > 1:
            return None
        return epoch.number, epoch.schedule.start

    def _positions_in(self, chosen: order.Order) -> int:
        return len(chosen.chosen) if isinstance(chosen, order.Sampled) else self._settings.positions

    def _schedule(self, positions: int, start: int) -> Schedule:
        parts_lanes = math.gcd(self._world_size, order.LANES) > 1
        return Schedule(
            positions,
            min(start, positions),
            self._batch_size,
            self._rank,
            self._world_size,
            self._drop_last,
            interleaved=bool(self._settings.shuffle) and not (parts_lanes and self._slices_steps),
        )

    def _order(self, epoch: int) -> order.Order:
        length, shuffle, seed, block_rows, window_blocks, *_ = self._settings
        key = derive(seed, epoch)
        if self._sampler:
            rows = self._sampler(epoch)
            given = np.asarray(rows if hasattr(rows, "__array__") else list(rows))
            return order.Sampled(row_numbers(given, len(self._table)))
        if self._totals is not None:
            return order.WeightedDraws(self._totals, key)
        if block_rows and window_blocks:
            return order.BlockOrder(length, key, block_rows, window_blocks)
        return order.FullShuffle(length, key) if shuffle else order.FileOrder()

    def _begin(self) -> Epoch:
        number, start = self._next
        peeked = self._peeked_at
        if peeked and not self._follows_peek and self._sharing_group():
            # One rank often looks at a batch alone, and must not get ahead of the others by it.
            number, start = peeked
        self._follows_peek = peeked is not None
        recheck_functions()
        self._running = self._epoch(number, start)
        self._step = 0
        self._next = (number + 1, 0)
        self._positions = self._running.schedule.length
        return self._running

    def _epoch(self, number: int, start: int) -> Epoch:
        chosen = self._order(number)
        return Epoch(
            self._table,
            self._recipes,
            self._has_views,
            chosen,
            self._schedule(self._positions_in(chosen), start),
            self.seed,
            number,
            self._with_indices,
            self._fields,
        )

    def _counted(self, epoch: Epoch, batches: Iterable[T]) -> Iterator[T]:
        """Note the position of each batch as it is handed out, unless a later pass has begun."""
        group = self._sharing_group()
        place = f"epoch {epoch.number} of seed {epoch.seed}, from position {epoch.schedule.start}"
        for step, batch in enumerate(batches, 1):
            if step == 2 and group:
                group.check_in_step(f"start/{self._kind}", place)
            if self._running is epoch:
                self._step = step
            yield batch
        if group:
            group.check_in_step(f"end/{self._kind}", place)
        if self._running is epoch:
            self._running, self._step = None, 0


def _kind_of_shuffle(shuffle: bool | str, has_sampler: bool) -> bool | str:
    """As a saved state spells it."""
    if has_sampler:
        return SAMPLER
    return shuffle if shuffle == "block" else bool(shuffle)


def field_names(table: Table, fields: Sequence[str]) -> tuple[str, ...]:
    if isinstance(fields, str):
        raise TypeError(f"fields is a list of names, such as [{fields!r}].")
    names = tuple(fields)
    for name in names:
        table.field(name)  # raises if there is no such field
    return names


def _check_chunks(table: Table, block_rows: int) -> None:
    """The order cannot follow the chunks by itself, as it must be the same from every source."""
    for rows in (rows for rows in stored(table.images) if isinstance(rows, ChunkedRows)):
        if rows.chunk_rows > 2 * block_rows and not rows.fits_cache:
            warn(
                f'shuffle="block" takes runs of {block_rows:,} rows, but the data has '
                f"chunks of {rows.chunk_rows:,}, so each is decoded many times an epoch. Pass "
                f"block_rows={rows.chunk_rows}."
            )
            return


def _check_sampler(sampler: object, shuffle: object) -> None:
    if not callable(sampler):
        raise ValueError(
            "sampler is a function from the epoch to its rows. For a list or a sampler of "
            "PyTorch's, pass sampler=lambda epoch: list(rows)."
        )
    if shuffle:
        raise ValueError("a sampler gives the order itself. Leave out shuffle=.")
