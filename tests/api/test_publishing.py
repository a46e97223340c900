"""What a published dataset needs: its attributes, its licence, its fingerprint, other readers."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import Dataset, DataWarning, convert
from tests.support.files import flip_bit

ATTRIBUTES = {"license": "CC BY 4.0", "authors": ["Zoë", {"id": 7}]}
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
LABELS = np.uint8([0, 0, 1, 1, 2, 2])
PLAIN = Dataset.from_arrays(PIXELS, LABELS)
FOLDERS = ["zarr", "idx", "csv", "png", "parquet"]


@pytest.fixture
def release(tmp_path):
    path = tmp_path / "release.zarr"
    convert(PLAIN, path, attributes=ATTRIBUTES)
    (path / "README.md").write_bytes(b"# Digits\n")
    (path / "LICENSE").write_bytes(b"1,2,3\n4,5,6\n")  # which reads as a table too
    return path


@pytest.mark.parametrize("to", [*FOLDERS, "zarr.zip"])
def test_attributes_and_files_go_there_and_back(release, tmp_path, to):
    assert convert(release, tmp_path / "out", to=to).attributes == ATTRIBUTES
    view = mnist_store.open(tmp_path / "out")["train"].select([0, 1]).transpose()
    joined = mnist_store.concat([view, view]).with_fields(path=None)
    back = convert({"few": pickle.loads(pickle.dumps(joined))}, tmp_path / "back.zarr")
    assert back.attributes == ATTRIBUTES
    assert ATTRIBUTES.items() <= dict(zarr.open_group(tmp_path / "back.zarr").attrs).items()
    for name in ("README.md", "LICENSE"):
        assert (tmp_path / "back.zarr" / name).read_bytes() == (release / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "kept"), [("a.npz", ATTRIBUTES), ("a.parquet", ATTRIBUTES), ("a.csv", {})]
)
def test_a_single_file_names_what_it_has_no_room_for(release, tmp_path, name, kept):
    with pytest.warns(DataWarning, match="'LICENSE', 'README.md' are left out") as warned:
        assert convert(release, tmp_path / name).attributes == kept
    assert ("attributes 'authors', 'license'" in str(warned[0].message)) == (not kept)


def test_the_readme_beside_a_single_file_is_not_taken(tmp_path):
    convert(PLAIN, tmp_path / "a.npz")
    (tmp_path / "README.md").write_text("Of the project")
    convert(tmp_path / "a.npz", tmp_path / "b.zarr")
    assert not (tmp_path / "b.zarr/README.md").exists()


@pytest.mark.parametrize("source", ["project", "project.zip"])
def test_the_files_nearest_to_the_data_are_taken_first(release, tmp_path, source):
    convert(release, tmp_path / "project/data", to="idx")
    (tmp_path / "project/LICENSE").write_text("Of the code")
    (tmp_path / "project/NOTICE").write_text("Of both")
    shutil.make_archive(tmp_path / "project", "zip", tmp_path, "project")
    with pytest.warns(DataWarning, match="project/LICENSE is left out"):
        assert convert(tmp_path / source, tmp_path / "b.zarr").attributes == ATTRIBUTES
    assert (tmp_path / "b.zarr/LICENSE").read_bytes() == (release / "LICENSE").read_bytes()
    assert (tmp_path / "b.zarr/NOTICE").read_text() == "Of both"


def test_attributes_are_changed_removed_and_checked(release, tmp_path):
    changes = {"license": "CC0", "authors": None, "mean": np.float32(0.5)}
    changed = convert(release, tmp_path / "b.zarr", attributes=changes)
    assert changed.attributes == {"license": "CC0", "mean": 0.5}
    for wrong in (["a"], {1: "a"}, {"a": {1}}, {"mnist_store": 1}):
        with pytest.raises((TypeError, ValueError), match="attribute"):
            convert(PLAIN, tmp_path / "c.zarr", attributes=wrong)


@pytest.mark.parametrize("to", FOLDERS)
def test_overwriting_keeps_the_files_that_are_there(release, tmp_path, to):
    (out := tmp_path / "out").mkdir()
    (out / "README.md").write_text("Mine")
    convert({"few": PLAIN}, out, to=to)
    with pytest.warns(DataWarning, match="README.md is left out"):
        convert({"few": mnist_store.open(release)["train"]}, out, to=to, overwrite=True)
    convert({"few": PLAIN}, out, to=to, overwrite=True)
    readme = (out / "README.md").read_text()
    assert readme.endswith("Mine")
    assert readme.count("configs:") == (to == "parquet")
    assert (out / "LICENSE").read_bytes() == (release / "LICENSE").read_bytes()


def test_overwriting_a_zip_or_a_url_keeps_them_too(release, tmp_path):
    for place in (tmp_path / "a.zip", "memory://publishing/a.zarr"):
        convert(release, place)
        convert(convert(PLAIN, place, overwrite=True), tmp_path / "b.zip")
        with zipfile.ZipFile(tmp_path / "b.zip") as copy:
            assert copy.read("README.md") == b"# Digits\n"
        (tmp_path / "b.zip").unlink()


def test_an_edit_keeps_the_archives_own_and_adds_what_it_lacks(release, tmp_path):
    more = convert(PLAIN, tmp_path / "more", to="idx", attributes={"license": "CC0", "by": "Bo"})
    (tmp_path / "more/CITATION.cff").write_text("title: More")
    with pytest.warns(DataWarning, match="'license'"), mnist_store.edit(release) as splits:
        splits["train"] = more["train"].select([0])
    assert mnist_store.open(release).attributes == ATTRIBUTES | {"by": "Bo"}
    assert mnist_store.open(f"{release}@1").attributes == ATTRIBUTES
    assert (release / "CITATION.cff").read_text() == "title: More"
    assert (release / "README.md").read_bytes() == b"# Digits\n"


@pytest.mark.parametrize("to", ["zarr.zip", "npz", "parquet", "idx"])
def test_the_fingerprint_survives(tmp_path, to):
    fields = {"label": np.float16(LABELS), "box": np.int16(PIXELS[:, 0]), "by": [*"aabbcc"]}
    splits = {
        "train": Dataset.from_arrays(PIXELS, LABELS, classes=["0", "1", "2"]),
        "validation": Dataset.from_arrays(PIXELS, np.full(6, -1, "i2"), classes=["0", "1"]),
        "test": Dataset.from_arrays(PIXELS),
    }
    if to != "idx":
        splits = {name: split.with_fields(**fields) for name, split in splits.items()}
    store = convert(splits, tmp_path / "out", to=to)
    assert [*map(Dataset.fingerprint, store.values())] == [
        *map(Dataset.fingerprint, splits.values())
    ]


def summary(archive):
    return json.loads((archive / "zarr.json").read_bytes()).get("consolidated_metadata")


def test_other_readers_see_every_version_from_a_server_that_lists_nothing(release, web, tmp_path):
    def shapes():
        root = zarr.open_group(f"{web.url}/release.zarr", mode="r", use_consolidated=True)
        members = root.members(max_depth=None)
        return {key: node.shape[0] for key, node in members if isinstance(node, zarr.Array)}

    assert shapes() == {"train/images": 6, "train/labels": 6}
    root = zarr.open_group(release, mode="a")
    root.create_array("train/weight", data=np.arange(6.0))
    root.create_array("runs/losses", data=np.arange(4.0))
    with pytest.warns(DataWarning, match="losses"):
        assert "added or removed 'runs', 'train/weight'" in str(mnist_store.verify(release).notes)
    with mnist_store.edit(release) as splits:
        splits["test"] = splits.pop("train").select([0, 1])
    assert shapes() == {"test/images": 2, "test/labels": 2, "test/weight": 2, "runs/losses": 4}
    mnist_store.history(release).restore(1)
    assert shapes() == {"train/images": 6, "train/labels": 6, "train/weight": 6, "runs/losses": 4}
    with pytest.warns(DataWarning, match="losses"):
        served = mnist_store.open(f"{web.url}/release.zarr")
    assert list(served["train"].fields) == ["weight"]
    convert(served, tmp_path / "copy.zarr")
    assert (tmp_path / "copy.zarr/README.md").read_bytes() == b"# Digits\n"


def test_an_array_that_zarr_python_cannot_open_does_not_spoil_the_root(release):
    zarr.open_group(release, mode="a").create_array("odd", data=np.arange(4))
    metadata = json.loads((release / "odd/zarr.json").read_bytes())
    (release / "odd/zarr.json").write_text(json.dumps(metadata | {"data_type": "int3"}))
    with mnist_store.edit(release) as splits:
        splits["test"] = PLAIN
    assert zarr.open_group(release, mode="r")["test/images"].shape == (6, 8, 8)
    shutil.rmtree(release / "odd")
    with mnist_store.edit(release) as splits:
        del splits["test"]
    assert list(summary(release)["metadata"]) == ["train", "train/images", "train/labels"]


def test_verify_finds_consolidated_metadata_that_would_mislead_others(release):
    root = json.loads((release / "zarr.json").read_bytes())
    root["consolidated_metadata"]["metadata"]["train/labels"]["shape"] = [5]
    (release / "zarr.json").write_text(json.dumps(root))
    (problem,) = mnist_store.verify(release).problems
    assert "consolidated metadata for 'train/labels'" in problem.message


@pytest.mark.parametrize("to", ["idx", "npz"])
def test_attributes_of_groups_and_arrays_are_named_when_left_out(tmp_path, to):
    convert(PLAIN, tmp_path / "a.zarr")
    zarr.open_group(tmp_path / "a.zarr/train").attrs["site"] = "Oslo"
    zarr.open_array(tmp_path / "a.zarr/train/labels").attrs["source"] = "a model"
    with pytest.warns(DataWarning, match="attributes of Zarr's 'train', 'train/labels' are left"):
        convert(tmp_path / "a.zarr", tmp_path / "out", to=to)


def test_converting_gives_an_added_array_our_checksums(release, tmp_path):
    zarr.open_group(release / "train").create_array("loss", data=np.arange(6.0), compressors=None)
    convert(release, tmp_path / "b.zarr", codec="none")
    flip_bit(tmp_path / "b.zarr/train/loss/c/0", 14)
    with pytest.raises(mnist_store.CorruptDataError):
        mnist_store.open(tmp_path / "b.zarr")["train"].fields["loss"][1]
