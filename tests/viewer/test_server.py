import signal
import socket
import subprocess
import sys

import pytest
import requests

import mnist_store
from tests.support import processes

pytest.importorskip("uvicorn")


@pytest.fixture
def viewer(folder):
    with mnist_store.browse(folder) as viewer:
        yield viewer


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


def test_a_busy_port_is_named_and_a_closed_one_is_free(viewer, folder):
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


def test_nothing_is_served_without_the_secret(viewer, folder):
    bare = viewer.url.rsplit("/", 2)[0]
    for path in ("/", "/api/source", "/main.js", f"/{'0' * 32}/api/source", "/%C3%A9/api/source"):
        reply = requests.get(bare + path)
        assert reply.status_code == 403 and "train" not in reply.text
    with mnist_store.browse(folder) as other:
        assert other.url.split("/")[3] != viewer.url.split("/")[3]


def test_only_the_page_itself_can_mark_and_only_with_edit_can_it_save(viewer):
    mark = f"{viewer.url}api/mark?split=train&row=0&mark=drop"
    assert (requests.get(mark).status_code, requests.post(mark).status_code) == (405, 403)
    assert "Access-Control-Allow-Origin" not in requests.options(mark).headers
    headers = {"X-Opening": requests.get(f"{viewer.url}api/state").json()["opening"]}
    assert requests.post(mark, headers=headers).json()["marks"] == [["train", 0, "drop"]]
    assert "only reads" in requests.post(f"{viewer.url}api/save", headers=headers).json()["problem"]


def test_a_one_hot_row_cannot_be_given_a_class_that_has_no_column():
    pair = mnist_store.Dataset.from_arrays([[0], [1]], [[1, 0], [0, 1]], classes=["a", "b", "c"])
    with mnist_store.browse(pair) as viewer:
        mark = f"{viewer.url}api/mark?split=train&row=0&mark="
        headers = {"X-Opening": requests.get(f"{viewer.url}api/state").json()["opening"]}
        assert "not a class" in requests.post(f"{mark}2", headers=headers).json()["problem"]
        assert requests.post(f"{mark}1", headers=headers).json()["marks"] == [["train", 0, "1 b"]]
