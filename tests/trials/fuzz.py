"""Each parser that we wrote, as a function of bytes that may raise only our own errors.

`python -m tests.trials.fuzz NAME SECONDS` runs one under atheris.
"""

import atexit
import importlib
import io
import json
import os
import pickle
import pkgutil
import random
import shutil
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

if __name__ == "__main__":
    import atheris

    # The package imports some modules lazily, and only those imported here guide the fuzzer.
    with atheris.instrument_imports(include=["mnist_store"]):
        for layer in ("_archive", "_discovery", "_formats", "_loader", "_versions"):
            package = importlib.import_module(f"mnist_store.{layer}")
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)

import numpy as np
from google_crc32c import value as crc32c
from PIL import Image

import mnist_store
from mnist_store import Dataset, DataWarning, MnistStoreError
from mnist_store._archive import codecs, shard
from mnist_store._formats import arff, jsonl, libsvm, pickled, pt, webdataset
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv import reader as csv_reader
from mnist_store._formats.idx import reader as idx
from mnist_store._formats.spool import Spool, read_spool
from mnist_store._storage.entry import Entry
from mnist_store._versions import records
from tests.support.files import assert_holds, digits, idx_bytes, npy_bytes, put, tar_bytes


def _importing(importer, *options):
    def target(data):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=os.name == "nt") as folder:
            entry, copy = Entry(os.path.join(folder, "input")), Path(folder, "copy")
            Path(entry.path).write_bytes(data)
            copy.mkdir()
            with Spool(entry.path, copy) as spool:
                importer(entry, spool, *options)
            for rows in read_spool(copy, entry.path)[0].values():
                rows.span(0, min(2, len(rows)))

    return target


def _shard(data):
    """With digest and checksums made to fit, so that the checks behind them are reached."""
    tail = data[-shard.tail_bytes(3) :]
    index = shard.parse_tail(tail, 3, 2, shard.ShardInfo(len(data), shard.digest(tail)))
    for start, stop in zip(index.edges, index.edges[1:], strict=False):
        body = data[start : stop - 4]
        for codec in map(codecs.codec, codecs.NAMES):
            with suppress(shard.Damage):
                stored = body + crc32c(body).to_bytes(4, "little")
                assert len(shard.decode(stored, crc32c(body), range(64, 65), codec)) == 64
            if shard.decode_into([body, body], twice := np.empty(128, np.uint8), codec):
                assert twice[:64].tobytes() == twice[64:].tobytes()


def _shard_seed(codec):
    shard.write(file := io.BytesIO(), [codecs.codec(codec).compress([*digits(2, (64,))[0]], 1)], 3)
    return file.getvalue()


def _pt(data):
    """In a sound zip, so that the pickle is reached."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", data)
        archive.writestr("a/data/0", bytes(range(12)))
    _importing(pt._unpack)(file.getvalue())


def _pt_seed():
    """A tensor of 3x2x2 bytes, as `torch.save` describes it."""
    storage = b"(Vstorage\nctorch\nByteStorage\nV0\nVcpu\nK\x0ctQ"
    view = b"K\0K\3K\2K\2\x87K\4K\1K\2\x87\x89ccollections\nOrderedDict\n)R"
    return b"\x80\2ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"tR."


def _webdataset(data):
    """As the members of a sound tar."""
    members = zip(("a.npy", "a.cls", "a.json"), data.split(b"|"), strict=False)
    _importing(webdataset._unpack, OpenOptions())(tar_bytes(members))


def _webdataset_seed():
    return npy_bytes(np.float32([[0, 1], [2, 3]])) + b'|7|{"writer": 3, "note": "a"}'


def _loader():
    dataset = Dataset.from_arrays(*digits(20, (2,)))
    return dataset.batches(3, shuffle="block", augment=lambda images, rng: images)


def _json(data):
    try:
        return json.loads(data)
    except (RecursionError, ValueError):
        raise MnistStoreError("not JSON, so the product would not be given it") from None


def _state(data):
    state = _json(data)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        (loader := _loader()).load_state_dict(state)
    assert sum(len(batch.images) for batch in loader) == 20 - state["position"]


def _lasting_folder():
    """It is removed when the process ends."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def _described_folder():
    folder = _lasting_folder()
    put(folder / "x.npy", npy_bytes(_PAIR[0].reshape(3, 4)))
    put(folder / "y.npy", npy_bytes(_PAIR[1]))
    put(folder / "t.csv", b"id,label,use\na_0,1,x\nb_1,0,x\nb_2,1,y\n")
    put(folder / "classes.txt", b"a\nb\n")
    for name, image in zip(("a/a_0", "b/b_1", "b/b_2"), _PAIR[0], strict=True):
        Image.fromarray(image).save(put(folder / f"p/{name}.png", b""))
    return folder


def _spec(data):
    """As `spec=`, and as the folder's own `mnist-store.json`."""
    folder = _described_folder()
    sidecar = folder / "mnist-store.json"
    sidecar.unlink(missing_ok=True)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        with suppress(MnistStoreError):
            content = _json(data)
            if isinstance(content, dict):  # a text would be taken for the spec's path
                _read_all(mnist_store.open(folder, spec=content))
        sidecar.write_bytes(data)
        _read_all(mnist_store.open(folder))


def _read_all(store):
    for split in store.values():
        split[:]
        for field in split.fields.values():
            field[:]


_SPECS = [
    {
        "format": 2,
        "splits": {"train": {"images": ["x.npy"], "labels": "y.npy", "fields": {"f": "y.npy"}}},
        "shape": [2, 2],
        "order": "columns",
        "classes": {"0": "a", "1": "b"},
        "ignored": ["p", "t.csv"],
        "attributes": {"license": "MIT"},
    },
    {
        "splits": {
            "train": {
                "images": "p",
                "labels": "t.csv:label",
                "join": {"t.csv": {"key": "t.csv:id", "to": "path"}},
                "only": {"column": "t.csv:use", "values": ["x"]},
                "classes": "classes.txt",
            },
        },
        "channels": 3,
        "channel_axis": "last",
        "skip_bad": True,
    },
    {"splits": {"a": {"images": "p", "labels": "name:^(.)_"}}, "size": [2, 3]},
    {"splits": {"a": {"images": "x.npy"}}, "read_as": "npy"},
]


@cache
def _edited_archive():
    """Version 1 is tagged, 2 borrows from the present, and 3 is the present. With its records."""
    archive = _lasting_folder() / "a.zarr"
    mnist_store.convert(Dataset.from_arrays(*_PAIR), archive)
    mnist_store.history(archive).tag(1, "first")
    for added in (1, 2):
        with mnist_store.edit(archive) as splits:
            splits["train"] = splits["train"].with_labels(_PAIR[1] + added)
    past = Path(f"{archive}.versions")
    (lineage,) = (past / "versions").iterdir()
    paths = {
        "version": [lineage / "2.json"],
        "tag": [past / "tags/first.json"],
        "latest": [lineage / "latest.json"],
        "shards": list((lineage / "shards").iterdir()),
    }
    sound = [
        (kind, path, records.decoded(path.read_bytes(), str(path)))
        for kind, of_kind in paths.items()
        for path in of_kind
    ]
    return archive, sound


def _versions(data):
    """Changes to each kind of record, with checksums made to fit."""
    archive, sound = _edited_archive()
    changes = _json(data)
    if not isinstance(changes, dict):
        raise MnistStoreError("no changes to records")
    for kind, path, content in sound:
        changed = _merged(content, changes.get(kind, {}))
        path.write_bytes(records.encoded(changed) if isinstance(changed, dict) else data)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        with suppress(MnistStoreError):
            repr(mnist_store.history(archive))
        with suppress(MnistStoreError):
            assert_holds(mnist_store.open(f"{archive}@first")["train"], *_PAIR)
        assert_holds(mnist_store.open(f"{archive}@2")["train"], _PAIR[0], _PAIR[1] + 1)


def _merged(content, changes):
    if not (isinstance(content, dict) and isinstance(changes, dict)):
        return changes
    return content | {key: _merged(content.get(key), value) for key, value in changes.items()}


_SNAPSHOT = {
    "parent": None,
    "time": 1.5,
    "message": "m",
    "documents": {"a": "b"},
    "objects": {"c": ["00", 1, ""]},
    "links": {"d": "e"},
    "empty_folders": ["f/"],
}
_RECORD_CHANGES = [
    {"version": {"number": 2, **_SNAPSHOT}},
    {"tag": {"name": "first", "time": 2.5, "version": {"number": 1, **_SNAPSHOT}}},
    {"latest": {"number": 3, "parent": "p", "parents_stamp": "s"}},
    {"version": {"write_id": "w"}, "tag": {"version": {"lineage": "l", "write_id": "w"}}},
    {"version": {"objects": {}}, "shards": {}},
]

_PAIR = digits(3, (2, 2))
TARGETS = {
    "idx": (_importing(idx._unpack), [idx_bytes(_PAIR[0]), idx_bytes(np.float64([1, 2]))]),
    "shard": (_shard, list(map(_shard_seed, codecs.NAMES))),
    "csv": (
        _importing(csv_reader._unpack, OpenOptions()),
        [
            b"label,pixel0,pixel1,pixel2,pixel3\n1,0,2,3,255\n7,9,0,0,1\n",
            b'Title\n;"1x1";"1x2";class\n0;0,5;1e-1;3\n1;0,25;1;4\n',
            b'id,class,pixel0,pixel1,note\n007,cat,1,2,"a,b"\n8,dog,3,4,\n',
            b"5 0 1 2 3\r\n\r\n3 9 9 0 4\r\n",
        ],
    ),
    "libsvm": (_importing(libsvm._unpack, None, None), [b"1 1:0.5 4:2\n-3 2:255 # note\n"]),
    "arff": (
        _importing(arff._unpack, OpenOptions()),
        [b"@relation r\n@attribute pixel1 real\n@attribute 'c' {a,b}\n@data\n1,'a'\n2,b\n"],
    ),
    "pickle": (
        _importing(pickled._unpack),
        [
            *(
                pickle.dumps([(_PAIR[0] / 256, _PAIR[1])] * 2, protocol)
                for protocol in (0, 2, 4, 5)
            ),
            pickle.dumps({"x_train": _PAIR[0], "y_train": [1, 2, 3]}),
        ],
    ),
    "pt": (_pt, [_pt_seed()]),
    "jsonl": (
        _importing(jsonl._unpack, OpenOptions()),
        [b'{"file_name": "a.png", "label": 1, "box": [1, 2]}\n{"label": 2.5, "box": null}\n'],
    ),
    "webdataset": (_webdataset, [_webdataset_seed()]),
    "state": (_state, [json.dumps(_loader().state_dict() | {"seed": 1, "position": 6}).encode()]),
    "spec": (_spec, [json.dumps(spec).encode() for spec in _SPECS]),
    "versions": (_versions, [json.dumps(changes).encode() for changes in _RECORD_CHANGES]),
}


def accepts(name, data):
    try:
        TARGETS[name][0](data)
    except MnistStoreError:
        return False
    return True


_JSON_TARGETS = ("state", "spec", "versions")
_JSON_VALUES = [
    *(None, True, 0, -1, 1, 2, 3, 2**70, 0.5, 1e300, float("nan"), "", ".", "a", "\0", "\ud800"),
    *([], {}, [1], [[]], [[2, "00"]], [[2]], ["a", "a"], {"a": 1}, {"a": "b"}, {"a": []}),
    *(
        "x.npy",
        "y.npy",
        "t.csv",
        "t.csv:0",
        "p",
        "p/a",
        "path",
        "folder",
        "folder:1",
        "classes.txt",
    ),
]
_JSON_KEYS = [
    *("", "a", "\0", "\ud800", "format", "labels", "except", "shape", "order", "classes", "size"),
    *("channels", "channel_axis", "read_as", "lineage", "number", "departures", "zarr.json"),
]


def _mutated_json(data, max_size, seed):
    """Mostly sets one value, because few changes of bytes leave JSON whole."""
    rng = random.Random(seed)
    try:
        content = _json(data)
    except MnistStoreError:
        content = None
    containers = list(_containers(content))
    if not containers or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    container, value = rng.choice(containers), rng.choice(_JSON_VALUES)
    if isinstance(container, dict):
        keys = [*container] if container and rng.random() < 0.7 else _JSON_KEYS
        container[rng.choice(keys)] = value
    else:
        place = rng.randrange(len(container) + 1)
        container[place : place + 1] = [value]
    return json.dumps(content).encode()[:max_size]


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers(inner)


if __name__ == "__main__":
    name, seconds = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(TARGETS[name][1]):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [f"-max_total_time={seconds}", "-timeout=10", "-seed=1", "-print_final_stats=1"]
        mutator = {"custom_mutator": _mutated_json} if name in _JSON_TARGETS else {}
        atheris.Setup([sys.argv[0], corpus, *flags], lambda data: accepts(name, data), **mutator)
        atheris.Fuzz()
