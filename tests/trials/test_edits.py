"""Random edits of an archive, against the same edits of plain arrays."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import mnist_store
from mnist_store import Dataset, concat
from tests.support.files import assert_holds, digits

SPLITS = st.sampled_from(["train", "test", "extra"])
SEEDS = st.integers(0, 2**16)


def rows(count, seed):
    images, labels = digits(count, (2, 3), seed)
    return images, labels, np.array([f"{seed}.{n}" for n in range(count)], object)


def as_dataset(images, labels, notes):
    return Dataset.from_arrays(images, labels, fields={"note": notes})


class Archive(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.path, self.model = Path(tempfile.mkdtemp()) / "a", {"train": rows(30, 0)}
        mnist_store.convert(as_dataset(*self.model["train"]), self.path, chunk_rows=4)

    def teardown(self):
        shutil.rmtree(self.path.parent)

    def existing(self, split):
        return split if split in self.model else next(iter(self.model))

    @rule(
        split=SPLITS,
        count=st.integers(1, 40),
        place=st.floats(0, 1.5),
        cut=st.booleans(),
        seed=SEEDS,
    )
    def insert(self, split, count, place, cut, seed):
        split, new = self.existing(split), rows(count, seed)
        start = int(place * len(self.model[split][0]))
        head, tail = slice(start), slice(start + count * cut, None)
        with mnist_store.edit(self.path) as splits:
            old = splits[split]
            splits[split] = concat([old.select(head), as_dataset(*new), old.select(tail)])
        pairs = zip(self.model[split], new, strict=True)
        self.model[split] = [np.concatenate([a[head], b, a[tail]]) for a, b in pairs]

    @rule(
        source=SPLITS,
        split=SPLITS,
        seed=SEEDS,
        how=st.sampled_from(["all", "drop", "mix", "chunks"]),
    )
    def select(self, source, split, seed, how):
        source, rng = self.existing(source), np.random.default_rng(seed)
        chosen = np.arange(len(self.model[source][0]))
        if how == "drop":
            chosen = chosen[rng.random(len(chosen)) < 0.95]
        elif how != "all":
            groups = chosen if how == "mix" else chosen // 4
            chosen = chosen[np.argsort(rng.permutation(len(chosen))[groups], kind="stable")]
        with mnist_store.edit(self.path) as splits:
            splits[split] = splits[source].select(chosen)
        self.model[split] = [column[chosen] for column in self.model[source]]

    @rule(split=SPLITS)
    def relabel(self, split):
        split = self.existing(split)
        images, labels, notes = self.model[split]
        with mnist_store.edit(self.path) as splits:
            splits[split] = splits[split].with_labels(9 - labels)
        self.model[split] = images, 9 - labels, notes

    @rule(split=SPLITS)
    def delete(self, split):
        if split in self.model and len(self.model) > 1:
            with mnist_store.edit(self.path) as splits:
                del splits[split], self.model[split]

    @invariant()
    def agrees(self):
        store = mnist_store.open(self.path)
        assert set(store) == set(self.model) and mnist_store.verify(self.path).ok
        for split, (images, labels, notes) in self.model.items():
            assert_holds(store[split], images, labels)
            assert store[split].fields["note"].tolist() == notes.tolist()


@pytest.mark.many_cases
def test_random_edits_agree_with_a_plain_model(rounds, monkeypatch):
    monkeypatch.setattr("mnist_store._archive.sharding._SHARD_BYTES", 3 * 4 * 6)
    options = settings(max_examples=len(rounds(8, 300)), stateful_step_count=10)
    run_state_machine_as_test(Archive, settings=options)
