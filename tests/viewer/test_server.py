import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import requests

import mnist_store
from mnist_store import Dataset
from mnist_store._viewer import mark_store
from tests.support import processes
from tests.support.files import digits

pytest.importorskip("uvicorn")


X, Y = digits(8)
PLAIN = Dataset.from_arrays(X, np.arange(8) % 4)


@pytest.fixture
def viewer(serve):
    return serve(PLAIN)


def ask(viewer, question):
    return requests.get(f"{viewer.url}api/{question}").json()


def change(viewer, name, opening=None, **body):
    headers = {"X-Opening": opening or ask(viewer, "state")["opening"]}
    return requests.post(f"{viewer.url}api/{name}", headers=headers, **body).json()


def mark(viewer, row, action, label=None, opening=None):
    return change(viewer, "mark", opening, json=[["train", row, action, label]])


def test_it_serves_only_its_own_paths_to_its_own_names(viewer):
    assert "default-src 'self'" in requests.get(viewer.url).headers["Content-Security-Policy"]
    assert requests.get(viewer.url, headers={"Host": "example.org"}).status_code == 400
    assert requests.post(f"{viewer.url}api/source").status_code == 405
    for path in ("app.py", "..%2fapp.py", "page/main.js"):
        assert requests.get(viewer.url + path).status_code == 404


@pytest.mark.parametrize(
    "query",
    [
        "row?split=nope",
        "row?split=train&row=300",
        "sheet?split=train&number=x",
        "count?split=train&field=nope&value=1",
        f"pixel?split=train&y={10**30}",
    ],
)
def test_a_bad_request_gets_a_message(viewer, query):
    reply = requests.get(f"{viewer.url}api/{query}")
    assert reply.status_code == 400 and reply.json()["problem"]


def test_a_busy_port_is_named_and_a_closed_one_is_free(folder):
    viewer = mnist_store.browse(folder)
    port = int(viewer.url.split("/")[2].partition(":")[2])
    assert viewer.url in viewer._repr_html_()
    said = processes.command("browse", folder, "--port", port, exit_code=1).stderr
    assert f"port {port} is in use" in said
    viewer.close()
    socket.create_server(("127.0.0.1", port)).close()


@processes.needs_linux
def test_ctrl_c_ends_the_command_cleanly(folder):
    with subprocess.Popen(
        [sys.executable, "-m", "mnist_store", "browse", folder],
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert requests.get(child.stdout.readline().split()[-1]).ok
        child.send_signal(signal.SIGINT)
        processes.finish(child)


def test_nothing_is_served_without_the_secret(viewer, serve, folder):
    bare = viewer.url.rsplit("/", 2)[0]
    for path in ("/", "/api/source", "/main.js", f"/{'0' * 32}/api/source", "/%C3%A9/api/source"):
        reply = requests.get(bare + path)
        assert reply.status_code == 403 and "train" not in reply.text
    assert serve(folder).url.split("/")[3] != viewer.url.split("/")[3]


def test_only_the_page_itself_can_mark_and_only_with_edit_can_it_save(viewer):
    url = f"{viewer.url}api/mark"
    assert (requests.get(url).status_code, requests.post(url).status_code) == (405, 403)
    assert "Access-Control-Allow-Origin" not in requests.options(url).headers
    assert mark(viewer, 0, "drop")["marks"] == [["train", 0, "drop", ""]]
    assert "only reads" in change(viewer, "save")["problem"]


def test_clearing_is_one_step_that_can_be_undone(viewer):
    mark(viewer, 0, "drop"), mark(viewer, 1, "keep")
    assert change(viewer, "clear")["marks"] == []
    assert len(change(viewer, "undo")["marks"]) == 2


def test_a_one_hot_row_cannot_be_given_a_class_that_has_no_column(serve):
    viewer = serve(Dataset.from_arrays([[0], [1]], [[1, 0], [0, 1]], classes=["a", "b", "c"]))
    assert "not a class" in mark(viewer, 0, "relabel", 2)["problem"]
    assert mark(viewer, 0, "relabel", 1)["marks"] == [["train", 0, "relabel", "1 b"]]


@processes.needs_linux
def test_marks_are_private_and_belong_to_one_source(viewer, serve, marks_folder):
    mark(viewer, 0, "drop")
    modes = [path.stat().st_mode & 0o777 for path in (marks_folder, *marks_folder.iterdir())]
    assert modes == [0o700, 0o600]
    assert len(ask(serve(PLAIN.select(slice(None))), "state")["marks"]) == 1
    other = ask(serve(PLAIN.select(slice(1, None))), "state")
    assert (other["marks"], other["setAside"]) == ([], None)


def test_two_pages_on_one_source_see_each_others_changes(viewer, serve):
    other = serve(PLAIN.select(slice(None)))
    for writer, reader, action in (viewer, other, "drop"), (other, viewer, "keep"):
        mark(writer, 0, action)
        assert ask(reader, "state")["marks"] == [["train", 0, action, ""]]
    mark(other, 0, None)
    assert ask(viewer, "state")["marks"] == []


def test_marks_that_the_disk_refuses_stay_in_memory_with_a_warning(serve, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(mark_store, "folder", lambda: tmp_path / "file" / "marks")
    state = mark(serve(PLAIN.select([0])), 0, "drop")
    assert len(state["marks"]) == 1 and "cannot be kept" in state["warnings"][0]


@pytest.mark.parametrize(
    ("rows", "names", "objection"),
    [
        ([0, 1, 1, 2, 3], "abcd", None),
        ([0, 1, 2], "abcd", "had 4 rows, and now has 3"),
        ([1, 0, 1, 2], "abcd", "as in row 1"),
        ([0, 1, 2, 3], "abcd", "as in row 3"),  # its copy has taken the marked row's place
        ([0, 1, 1, 2], "abdc", "class 2 is no longer 'c'"),
    ],
)
def test_a_mark_goes_only_on_the_image_and_class_that_were_meant(
    serve, tmp_path, rows, names, objection
):
    def dataset(rows, names):
        return Dataset.from_arrays(X[rows], np.uint8(rows), classes=list(names))

    mnist_store.convert(dataset([0, 1, 1, 2], "abcd"), path := tmp_path / "a.zarr")
    mark(viewer := serve(path), 1, "relabel", 2)
    with mnist_store.edit(path) as splits:
        splits["train"] = dataset(rows, names)
    state = change(viewer, "refresh")
    assert len(state["marks"]) == (objection is None)
    assert objection in state["setAside"] if objection else state["setAside"] is None


def test_a_page_that_has_not_heard_of_a_save_marks_the_image_that_it_shows(serve, tmp_path):
    mnist_store.convert(PLAIN, path := tmp_path / "a.zarr")
    old = mark(viewer := serve(path, edit=True), 1, "drop")["opening"]
    change(viewer, "save")
    assert requests.get(f"{viewer.url}api/row?split=train&opening={old}").status_code == 409
    assert "dropped" in mark(viewer, 1, "keep", opening=old)["problem"]
    assert mark(viewer, 5, "drop", opening=old)["marks"] == [["train", 4, "drop", ""]]


@pytest.mark.parametrize(
    ("decision", "labels", "ids", "objection"),
    [
        (("relabel", 2), [0, 3, 1, 2, 2, 2], "abcdef", "changed from 1 to 3"),
        (("drop",), [0, 3, 1, 2, 2, 2], "abcdef", "changed from 1 to 3"),
        (("drop",), [0, 1, 1, 2, 2, 2], "acbdef", "may be another copy"),
        (("relabel", 2), [2, 1, 1, 0, 0, 0], "abcdef", "renumbered"),
        (("relabel", 2), [0, 1, 1, 0, 2, 2], [*"abcde", "longer"], None),
    ],
)
def test_a_save_overwrites_nothing_that_has_changed_meanwhile(
    serve, tmp_path, decision, labels, ids, objection
):
    def dataset(labels, ids, score):
        fields = {"id": list(ids), "loss": [score / 2] * 6, "prediction": [score] * 6}
        return Dataset.from_arrays(X[[0, 1, 1, 2, 3, 4]], labels, fields=fields)

    mnist_store.convert(dataset([0, 1, 1, 2, 2, 2], "abcdef", 0), path := tmp_path / "a.zarr")
    mark(viewer := serve(path, edit=True), 1, *decision)
    with mnist_store.edit(path) as splits:
        splits["train"] = dataset(labels, ids, 1)
    answer = change(viewer, "save")
    assert objection in answer["problem"] if objection else "Saved" in answer["message"]
    saved = mnist_store.open(path)["train"].labels[:].tolist()
    assert saved == (labels if objection else [0, 2, 1, 0, 2, 2])


def test_a_save_onto_a_later_version_carries_no_mark_to_a_changed_row(serve, tmp_path):
    mnist_store.convert(PLAIN, path := tmp_path / "a.zarr")
    mark(viewer := serve(path, edit=True), 0, "relabel", 1)
    old = mark(viewer, 4, "keep")["opening"]
    with mnist_store.edit(path) as splits:
        swapped = splits["train"].select([0, 1, 3, 2, 4, 5, 6, 7])
        splits["train"] = swapped.with_labels([0, 1, 3, 2, 3, 1, 2, 3])
    assert "row 4 of train has changed from 0 to 3" in change(viewer, "save")["setAside"]
    assert "nothing was done" in mark(viewer, 2, "drop", opening=old)["problem"]


def test_the_matrix_spells_float_classes_as_the_labels_do(serve):
    fields = {"prediction": [2, 3, 3]}
    viewer = serve(Dataset.from_arrays(X[:3], np.float32([1, 2, 3]), fields=fields))
    classes = ask(viewer, "confusion?split=train")["classes"]
    assert [own["value"] for own in classes] == ["1.0", "2.0", "3.0"]


def test_a_new_class_widens_the_labels(serve, tmp_path):
    mnist_store.convert(Dataset.from_arrays(X[:2], np.int8([-1, -1])), path := tmp_path / "a.zarr")
    mark(viewer := serve(path, edit=True), 0, "relabel", 300)
    change(viewer, "save")
    assert mnist_store.open(path)["train"].labels[:].tolist() == [300, -1]


@pytest.mark.parametrize(
    ("content", "key", "expected"),
    [
        (b"split,row,action,label,class\ntrain,1,relabel,3,\n", "message", "names no image for 1"),
        (b"split;row;action\r\ntrain;1;drop\r\n;;\r\n", "message", "Loaded 1 mark"),
        (b"split,row,action\ntrain,1,drop\ntrain,8,drop\n", "problem", "line 3, train has no row"),
        (b"split,row,action\ntrain,1,burn\n", "problem", "drop, relabel or keep"),
        (b"a,b\n1,2\n", "problem", "must name the columns"),
        (b"\xff\xfe", "problem", "not UTF-8"),
    ],
)
def test_a_csv_is_loaded_whole_or_not_at_all(viewer, content, key, expected):
    assert expected in change(viewer, "load", data=content)[key]
    assert len(ask(viewer, "state")["marks"]) == (key == "message")


def test_a_csv_loads_after_a_spreadsheet_has_taken_the_zeros_off_names(serve):
    viewer = serve(Dataset.from_arrays(X[:2], [0, 1], classes=["007", "008"]))
    mark(viewer, 0, "relabel", 1)
    content = requests.get(f"{viewer.url}marks.csv").content
    assert b",008,0,007," in content
    change(viewer, "clear")
    state = change(viewer, "load", data=content.replace(b",008,0,007,", b",8,0,7,"))
    assert (len(state["marks"]), state["setAside"]) == (1, None)


def test_a_csv_of_other_images_is_set_aside(viewer, serve):
    mark(viewer, 1, "drop")
    content = requests.get(f"{viewer.url}marks.csv").content
    state = change(serve(PLAIN.select(slice(None, None, -1))), "load", data=content)
    assert state["marks"] == [] and "order have changed" in state["setAside"]


@processes.needs_linux
@pytest.mark.parametrize("kind", ["idx", "png", "csv", "url", "object"])
def test_a_change_to_any_source_is_noticed(serve, tmp_path, web, kind):
    to = kind if kind in ("idx", "png", "csv") else "zarr"
    mnist_store.convert(PLAIN, path := tmp_path / "data", to=to)
    source = {"url": f"{web.url}/data", "object": mnist_store.open(path)}.get(kind, path)
    viewer = serve(source)
    assert not ask(viewer, "state?urgent=1")["isStale"]
    mnist_store.convert(PLAIN.select(slice(4)), path, to=to, overwrite=True)
    assert ask(viewer, "state?urgent=1")["isStale"]


def test_a_past_version_never_changes(serve, tmp_path):
    mnist_store.convert(PLAIN, path := tmp_path / "a.zarr")
    with mnist_store.edit(path) as splits:
        splits["train"] = splits["train"].select(slice(6))
    viewer = serve(f"{path}@2")
    with mnist_store.edit(path) as splits:
        splits["train"] = splits["train"].select(slice(4))
    assert not ask(viewer, "state?urgent=1")["isStale"]
    assert ask(viewer, "source")["version"] == "2"
