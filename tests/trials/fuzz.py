"""Each parser that we wrote, as a function of bytes that may raise only our own errors.

`python -m tests.trials.fuzz NAME SECONDS` runs one under atheris.
"""

import io
import json
import os
import pickle
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["mnist_store"]):
        import mnist_store._archive.shard  # noqa: F401

import numpy as np
from google_crc32c import value as crc32c

from mnist_store import Dataset, DataWarning, MnistStoreError
from mnist_store._archive import codecs, shard
from mnist_store._formats import arff, jsonl, libsvm, pickled, pt, webdataset
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv import reader as csv_reader
from mnist_store._formats.idx import reader as idx
from mnist_store._formats.spool import Spool, read_spool
from mnist_store._storage.entry import Entry
from tests.support.files import digits, idx_bytes, npy_bytes, tar_bytes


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


def _state(data):
    try:
        state = json.loads(data)
    except (RecursionError, ValueError):
        raise MnistStoreError("not JSON, so no loader would be given it") from None
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        (loader := _loader()).load_state_dict(state)
    assert sum(len(batch.images) for batch in loader) == 20 - state["position"]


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
}


def accepts(name, data):
    try:
        TARGETS[name][0](data)
    except MnistStoreError:
        return False
    return True


if __name__ == "__main__":
    name, seconds = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(TARGETS[name][1]):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [f"-max_total_time={seconds}", "-timeout=10", "-seed=1", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], corpus, *flags], lambda data: accepts(name, data))
        atheris.Fuzz()
