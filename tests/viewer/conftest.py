"""One browser tab for all the tests of the page, and one server for each dataset."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import mnist_store
from mnist_store._viewer import mark_store
from tests.support import browser as browsers

WINDOW = {"width": 800, "height": 560}


@pytest.fixture(scope="module")
def marks_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "marks"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mark_store, "folder", lambda: folder)
        yield folder


@pytest.fixture(autouse=True)
def no_marks(marks_folder):
    yield
    (marks_folder / "marks.sqlite3").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def serve(marks_folder):
    """Stopping a server is mostly waiting, so they all stop together at the end."""
    viewers = {}

    def serve(source, **options):
        key = id(source), *options.items()
        if key not in viewers:
            viewers[key] = source, mnist_store.browse(source, **options)
        return viewers[key][1]

    yield serve
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(mnist_store.Viewer.close, [viewer for _, viewer in viewers.values()]))


@pytest.fixture(scope="module")
def browser():
    with browsers.launched() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport=WINDOW)


@pytest.fixture
def visit(tab, serve):
    """Opens a source's page. Nothing may fail in its scripts."""
    faults = []

    def visit(source, query="", **options):
        tab.goto(serve(source, **options).url + query)
        browsers.settle(tab)
        return tab

    def note(error):
        faults.append(error)

    tab.on("pageerror", note)
    yield visit
    tab.remove_listener("pageerror", note)
    tab.unroute_all(behavior="ignoreErrors")
    if tab.viewport_size != WINDOW:
        tab.set_viewport_size(WINDOW)
    assert faults == []
