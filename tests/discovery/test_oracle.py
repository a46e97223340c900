"""A known dataset lies in a random layout. `open` gives its values, or a call that gives them."""

import json
import re
import shutil
import warnings
from ast import literal_eval
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import mnist_store
from mnist_store import DataWarning, MnistStoreError, Store

for library in ("h5py", "pyarrow", "scipy"):
    pytest.importorskip(library)

from tests.support.random_layouts import random_case  # noqa: E402

pytestmark = pytest.mark.many_cases

QUICK_SEEDS, LONG_SEEDS = 45, 2000
OPTION = re.compile(
    r"""(\w+)=('[^']*'|"[^"]*"|\{.*?\}|\[.*?\]|\([^)]*\)|-?\d+|True|False)"""
    r" \(--(?:'[^']*'|[^)])*\)( and )?"
)


class Answer(NamedTuple):
    store: Store | None
    """`None` if it was refused."""
    said: str
    """The refusal, or else the warnings."""


def calls_in(message):
    calls, options = [], {}
    for name, value, goes_on in OPTION.findall(message):
        options[name] = literal_eval(value)
        if not goes_on:
            calls.append(options)
            options = {}
    return calls


def holds(dataset, rows):
    if dataset.labels is None or not np.array_equal(dataset.images, rows.images):
        return False
    labels = np.asarray(dataset.labels)
    if rows.labels.dtype.kind == "U":
        labels = [(dataset.classes or {}).get(label) for label in labels.ravel().tolist()]
    return np.array_equal(labels, rows.labels)


def fingerprints(store):
    return {split: dataset.fingerprint() for split, dataset in store.items()}


class Judge:
    """Opens one case as a user would, and fails if any answer breaks the manual's promises."""

    def __init__(self, case):
        self.case = case
        self.transcript = []

    def open(self, **options):
        self.transcript.append(f"open({options or ''})")
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always", DataWarning)
            try:
                store = mnist_store.open(self.case.source, **options)
            except MnistStoreError as error:
                self.transcript.append(f"  refused: {error}")
                return Answer(None, str(error))
        said = " ".join(str(warning.message) for warning in heard)
        self.transcript.append(f"  gave {store}\n  warned: {said or 'nothing'}")
        return Answer(store, said)

    def is_right(self, store):
        """Whether it has the known splits. Any other split must be clutter, kept apart."""
        known = self.case.splits
        if not all(split in store and holds(store[split], known[split]) for split in known):
            return False
        return all(
            any(np.array_equal(store[split].images, found.values) for found in self.case.clutter)
            for split in store.keys() - known.keys()
        )

    def follow(self, message, options=None):
        """Whether a call in the message gives the values, at once or by its own refusal's calls."""
        for call in calls_in(message):
            call = {**(options or {}), **call}
            store, said = self.open(**call)
            if store is None:
                if options is None and self.follow(said, call):
                    return True
                continue
            self.check_spec(store, said)
            if self.is_right(store):
                return True
        return False

    def check_spec(self, store, first_said):
        """It goes on warning of lost rows and squashed pictures, until a key allows them."""
        for spec in (store.spec, json.loads(json.dumps(store.spec))):
            again, said = self.open(spec=spec)
            assert again is not None, "its own spec is refused"
            assert fingerprints(again) == fingerprints(store), "its own spec gives other values"
            is_lasting = said.startswith(("Left out", "Resizing")) and said in first_said
            assert not said or is_lasting, "its own spec brings a warning"
            del self.transcript[-2:]

    def check_clutter(self, store, said):
        used = [a for dataset in store.values() for a in (dataset.images, *dataset.fields.values())]
        # A warning may cut a long list short, and leave the rest to `ignored`.
        named = " ".join([said, *store.ignored]) if re.search(r"\d more", said) else said
        for found in self.case.clutter:
            is_used = any(np.array_equal(array, found.values) for array in used)
            assert is_used or found.name in named, (
                f"clutter is passed over in silence: {found.name}"
            )

    def outcome(self):
        store, said = self.open()
        if store is None:
            assert self.follow(said), "no call of the refusal gives the values"
            return "refused"
        self.check_spec(store, said)
        if self.is_right(store):
            self.check_clutter(store, said)
            return "warned" if said else "quiet"
        others = [found.values for found in self.case.clutter if found.is_dataset]
        is_other = others and "train" in store and np.array_equal(store["train"].images, others[0])
        assert is_other, "wrong values"
        assert self.follow(said), "the second dataset opens, and no call gives the first"
        return "second dataset"


def listing(files):
    """A line for each folder, with only the ends of a long one."""
    folders = defaultdict(list)
    for path in files:
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
    for folder, names in folders.items():
        pictures = [name for name in names if name.endswith((".png", ".bmp"))]
        shown = [name for name in names if name not in pictures[2:-1]]
        yield f"  {folder or '.'}/ ({len(names)}): {' '.join(shown)}"


def outcomes(config, folder, *, cluttered):
    """The share of the seeds that ended in each way."""
    seeds = range(LONG_SEEDS if config.getoption("--long") else QUICK_SEEDS)
    counts, failures = Counter(), []
    for seed in seeds:
        case = random_case(folder / str(seed), seed, cluttered=cluttered)
        judge = Judge(case)
        try:
            counts[judge.outcome()] += 1
        except Exception as error:
            reason = str(error).partition("\n")[0]
            heading = f"Seed {seed}, {case.layout}: {type(error).__name__}: {reason}"
            failures.append(
                "\n".join([heading, str(case.source), *listing(case.files), *judge.transcript])
            )
        else:
            shutil.rmtree(folder / str(seed), ignore_errors=True)
    print(dict(counts))  # shown if it fails
    if failures:
        pytest.fail("\n\n".join([f"{len(failures)} of {len(seeds)} failed.", *failures]), False)
    return Counter({outcome: count / len(seeds) for outcome, count in counts.items()})


def test_clean_layouts_give_their_values_and_nearly_all_quietly(pytestconfig, tmp_path):
    shares = outcomes(pytestconfig, tmp_path, cluttered=False)
    assert shares["quiet"] >= 0.95


def test_clutter_never_changes_the_values_and_seldom_stops_them(pytestconfig, tmp_path):
    shares = outcomes(pytestconfig, tmp_path, cluttered=True)
    assert shares["quiet"] + shares["warned"] >= 0.7
