"""Random things happen to an archive, and a model of plain arrays says what must come of them."""

import os
import pickle
import random
import shutil
import tarfile
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, DatasetNotFoundError, DataWarning, MnistStoreError, history
from mnist_store._disk import atomic
from tests.support.editing import killed_at, refuse_links
from tests.support.files import assert_holds, digits

IMAGES = digits(64, shape=(4, 4))[0]
NOTES = "NOTES.txt"


class State(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    notes: str | None = None

    def dataset(self):
        return Dataset.from_arrays(self.images, self.labels)


class World:
    """One archive, and all that is known of it."""

    def __init__(self, top, seed, monkeypatch):
        self.top, self.random, self.monkeypatch = top, random.Random(seed), monkeypatch
        self.path = top / "start/a.zarr"
        self.present = State(IMAGES[:20], np.arange(20, dtype=np.uint8))
        mnist_store.convert(self.present.dataset(), self.path, chunk_rows=4)
        self.number, self.versions = 1, {1: self.present}
        self.tags, self.deleted_tags = {}, set()
        self.pruned, self.at_risk = set(), set()
        """Numbers that must not open, and those that another program may have spoilt."""
        self.readers, self.copies, self.steps = [], [], []
        self.moment = None
        self.unrecorded = set()
        """Numbers that the past has not yet heard of. They are lost with the present."""

    def fresh_name(self, kind):
        return f"{kind}{len(self.steps)}"

    def do(self, action):
        """Whether it surely ran to its end."""
        if self.moment is None:
            action()
            return True
        return not killed_at(self.moment, action)

    def write(self, state, action):
        """A move that makes a version, whose message is its own."""
        before = history(self.path)[-1] if self.present else None
        is_done = self.do(action)
        if not is_done and not self._has_another_present_than(before):
            return
        if self.present:
            self.versions[self.number] = self.present
        self.unrecorded.clear()
        highest, self.present = max(self.versions, default=0), state
        self.number = history(self.path)[-1].number
        assert self.number > highest
        assert self.number == highest + 1 or {"kill", "put_back_older", "put_back_newer"} & {
            *self.steps
        }
        self.versions[self.number] = state

    def _has_another_present_than(self, before):
        if before is not None:
            return history(self.path)[-1].time != before.time
        with suppress(MnistStoreError):
            return bool(mnist_store.open(self.path))
        return False

    def _edit(self, state, change):
        def action():
            with mnist_store.edit(self.path) as splits:
                splits["train"] = change(splits["train"])

        self.write(state, action)

    def relabel(self):
        labels = self.present.labels.copy()
        labels[self.random.randrange(len(labels))] ^= 1  # so that old content comes again
        self._edit(self.present._replace(labels=labels), lambda old: old.with_labels(labels))

    def drop(self):
        images, labels, notes = self.present
        if len(labels) > 1:
            kept = np.delete(np.arange(len(labels)), self.random.randrange(len(labels)))
            self._edit(State(images[kept], labels[kept], notes), lambda old: old.select(kept))

    def append(self):
        rows = self.random.sample(range(len(IMAGES)), self.random.randint(1, 9))
        added, (images, labels, notes) = State(IMAGES[rows], np.uint8(rows)), self.present
        state = State(np.r_[images, added.images], np.r_[labels, added.labels], notes)
        self._edit(state, lambda old: mnist_store.concat([old, added.dataset()]))

    def overwrite(self):
        has_past = len(history(self.path)) > 1 or history(self.path)[0].tags
        is_only_ours = not any(step.startswith("put_back") for step in self.steps)
        if has_past and is_only_ours and self.present.notes is None:
            state = State(IMAGES[: (rows := self.random.randint(1, 30))], np.ones(rows, np.uint8))
            options = {"overwrite": True, "chunk_rows": 4}
            self.write(state, lambda: mnist_store.convert(state.dataset(), self.path, **options))

    def _sound_numbers(self):
        return sorted(self.versions.keys() - self.pruned - self.at_risk)

    def restore(self):
        choices = {n: self.versions[n] for n in self._sound_numbers()}
        choices |= {name: state for name, (_, state) in self.tags.items()}
        if choices:
            version = self.random.choice(list(choices))
            self.write(choices[version], lambda: history(self.path).restore(version))

    def tag(self):
        number, name = self.random.choice(self._sound_numbers()), self.fresh_name("Tag")
        is_done = self.do(lambda: history(self.path).tag(number, name))
        if is_done or any(name in version.tags for version in history(self.path)):
            self.tags[name] = number, self.versions[number]
            self.unrecorded -= {number}

    def untag(self):
        if self.tags:
            name = self.random.choice(list(self.tags))
            is_done = self.do(lambda: history(self.path).untag(name))
            if is_done or not any(name in version.tags for version in history(self.path)):
                del self.tags[name]
                self.deleted_tags.add(name)

    def prune(self):
        keep, tagged = self.random.randrange(4), {number for number, _ in self.tags.values()}
        listed = [version.number for version in history(self.path)[:-1]]
        going = set([number for number in listed if number not in tagged][::-1][keep:])
        if not self.do(lambda: history(self.path).prune(keep)):
            going -= {version.number for version in history(self.path)}
        self.pruned |= going

    def kill(self):
        self.moment = self.random.randrange(self.random.choice([30, 90]))
        moves = [self.relabel, self.drop, self.append, self.overwrite, self.tag, self.untag]
        self.random.choice([*moves, self.restore, self.prune])()
        self.moment = None
        self._note_number()

    def _note_number(self):
        """A present that may have been put back gets the next free number."""
        if (number := history(self.path)[-1].number) != self.number:
            if number in self.versions:
                assert_same_rows(self.versions[number], self.present)
            else:
                assert number > max(self.versions, default=0)
                self.unrecorded.add(number)
            self.number = number
        self.versions[number] = self.present
        self.at_risk.discard(number)

    def open_reader(self):
        number = self.random.choice(self._sound_numbers())
        names = [f"@{number}", *([""] if number == self.number else [])]
        names += [f"@{name}" for name, (tagged, _) in self.tags.items() if tagged == number]
        dataset = mnist_store.open(f"{self.path}{self.random.choice(names)}")["train"]
        self.readers = [*self.readers[-3:], (number, dataset, pickle.dumps(dataset))]

    def add_file(self):
        self.settle()
        self.present = self.present._replace(notes=self.fresh_name("note"))
        (self.path / NOTES).write_text(self.present.notes)
        self.versions[self.number] = self.present

    def settle(self):
        """Put back a folder that a kill left between two renames, as any writer first does."""
        with atomic.locked(self.path):
            pass

    def move_both(self):
        self.settle()
        there = self.top / self.fresh_name("moved")
        if self.random.random() < 0.5:
            shutil.copytree(self.path.parent, there)
        else:
            with tarfile.open(f"{there}.tar", "w") as tar:
                tar.add(self.path.parent, ".")
            shutil.unpack_archive(f"{there}.tar", there, filter="data")
        self.path, self.readers = there / self.path.name, []
        self._note_number()

    def back_up(self):
        self.settle()
        there = self.top / self.fresh_name("copy") / self.path.name
        self.copies.append((shutil.copytree(self.path, there), self.present))

    def put_back_older(self):
        if self.copies:
            self._copy_over(*self.random.choice(self.copies))

    def put_back_newer(self):
        self.back_up()
        there, state = self.copies.pop()
        with mnist_store.edit(there) as splits:
            splits["train"] = mnist_store.concat([splits["train"]] * 2).select(slice(1, 40))
        rows = np.tile(np.arange(len(state.labels)), 2)[1:40]
        self._copy_over(there, State(state.images[rows], state.labels[rows], state.notes))

    def _copy_over(self, there, state):
        """As `cp -r` does it, into the files that are there."""
        self.settle()
        self._spoil()
        (self.path / NOTES).unlink(missing_ok=True)
        shutil.copytree(there, self.path, dirs_exist_ok=True)
        self.present, self.number = state, None
        self._note_number()

    def _spoil(self):
        for number in self.unrecorded:
            del self.versions[number]
        self.readers = [reader for reader in self.readers if reader[0] in self.versions]
        self.at_risk |= self.versions.keys()
        self.unrecorded.clear()

    def destroy(self):
        """And then come back, by a tag."""
        if not self.tags:
            return
        self.settle()
        self._spoil()
        self.present = None
        if self.random.random() < 0.5:
            shutil.rmtree(self.path)
        else:
            for file in filter(os.path.isfile, self.path.rglob("*")):
                os.truncate(file, file.stat().st_size // 2)
        self.check()
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            self.restore()

    def take_links_away(self):
        self.monkeypatch.setattr(os, "link", refuse_links)
        self.monkeypatch.setattr(atomic, "_exchange", lambda first, second: False)

    def check(self):
        def opened(version):
            return mnist_store.open(f"{self.path}@{version}")["train"]

        for name, (_, state) in self.tags.items():
            assert_holds(opened(name), state.images, state.labels)
        for gone in (*self.pruned, *self.deleted_tags):
            with pytest.raises(DatasetNotFoundError):
                opened(gone)
        for number in self.versions.keys() - self.pruned:
            self._check_rows(number, opened, number)
        for number, dataset, pickled in self.readers:
            self._check_rows(number, unread, dataset)
            self._check_rows(number, pickle.loads, pickled)
        if self.present:
            assert_holds(mnist_store.open(self.path)["train"], *self.present[:2])
            notes = atomic.current_path(str(self.path)) + f"/{NOTES}"
            assert (read(notes) if os.path.exists(notes) else None) == self.present.notes
        assert not inodes(self.path) & inodes(self.path.with_name("a.zarr.versions"))

    def _check_rows(self, number, get, argument):
        may_fail = number in self.at_risk | self.pruned
        with suppress(*[MnistStoreError] * may_fail):
            assert_holds(get(argument), *self.versions[number][:2])


def unread(dataset):
    """A reader that has kept no chunks, so that it has to go to the files."""
    for rows in dataset._table.columns.values():
        rows.forget()
    return dataset


def read(path):
    with open(path) as file:
        return file.read()


def inodes(folder):
    return {path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def assert_same_rows(state, other):
    assert_holds(state.dataset(), other.images, other.labels)


WEIGHTS = {
    "relabel": 4,
    "drop": 3,
    "append": 3,
    "overwrite": 2,
    "restore": 3,
    "tag": 3,
    "untag": 1,
    "prune": 2,
    "open_reader": 4,
    "add_file": 1,
    "move_both": 1,
    "back_up": 2,
    "destroy": 1,
    "put_back_older": 1,
    "put_back_newer": 0.5,
    "take_links_away": 0.5,
    "kill": 8 if hasattr(os, "fork") else 0,
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(400 if metafunc.config.getoption("--long") else 6))


def test_every_version_and_reader_gives_its_rows_whatever_happens(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("mnist_store._archive.sharding._SHARD_BYTES", 8 * IMAGES[0].nbytes)
    monkeypatch.setenv("MNIST_STORE_CHUNK_CACHE_MB", "0")
    world = World(tmp_path, seed, monkeypatch)
    for step in world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=25):
        world.steps.append(step)
        print(step)  # shown if it fails
        getattr(world, step)()
        world.check()
