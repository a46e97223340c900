"""The page in a real browser. What is drawn is read back from screenshots."""

import io
import re
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import Dataset
from tests.support.browser import CHROMIUM, chromium, settle
from tests.support.files import digits, flip_bit

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

X, Y = digits(2000)
GUESSES = np.where(np.arange(2000) % 50, Y, (Y + 1) % 10)
DIGITS = Dataset.from_arrays(X, Y, fields={"prediction": GUESSES, "by": ["ann", "bo"] * 1000})


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a source's page. Nothing may fail in its scripts, or leave its server."""
    faults = []
    with ExitStack() as stack:

        def visit(source, query="", edit=False, **options):
            url = stack.enter_context(mnist_store.browse(source, edit=edit)).url
            page = browser.new_page(**{"viewport": {"width": 900, "height": 600}} | options)
            stack.callback(page.close)
            page.on("pageerror", faults.append)
            page.on("request", lambda own: own.url.startswith(url) or faults.append(own.url))
            page.goto(url + query)
            settle(page)
            return page

        yield visit
    assert faults == []


def tile(page, position, shape=(28, 28)):
    """The pixels on the screen at a position, which must be whole blocks of one colour each."""
    settle(page)
    at = page.evaluate("({...canvas.dataset})")
    at = {key: int(value) for key, value in at.items()}
    line, column = divmod(int(position), at["columns"])
    y, x = at["margin"] + line * at["stepY"] - at["offset"], at["margin"] + column * at["stepX"]
    box, ratio = page.locator("#canvas").bounding_box(), page.evaluate("devicePixelRatio")
    assert 0 <= y <= box["height"] * ratio - at["height"]
    screen = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
    y, x, scale = y + round(box["y"] * ratio), x + round(box["x"] * ratio), at["width"] // shape[1]
    drawn = screen[y : y + at["height"], x : x + at["width"]]
    small = drawn[::scale, ::scale]
    np.testing.assert_array_equal(drawn, small.repeat(scale, 0).repeat(scale, 1))
    return small


def assert_drawn(page, position, image):
    expected = image if image.ndim == 3 else np.dstack([image] * 3)
    np.testing.assert_array_equal(tile(page, position, image.shape), expected)


def jump(page, row):
    page.fill("#jump-row", str(row))
    page.press("#jump-row", "Enter")
    expect(page.locator("#cursor")).to_contain_text(f"row {row:,}")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"device_scale_factor": 2, "color_scheme": "dark"},
        {"viewport": {"width": 360, "height": 640}},
    ],
)
def test_the_grid_shows_the_data_at_any_zoom(visit, options):
    page = visit(DIGITS, **options)
    assert_drawn(page, 6, X[6])
    page.fill("#zoom", "3")
    jump(page, 1500)
    assert_drawn(page, 1500, X[1500])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_colour_float_and_unlabelled_images(visit):
    colour = np.random.default_rng(0).integers(0, 256, (5, 16, 20, 3), np.uint8)
    plain = Dataset.from_arrays(colour)
    splits = {
        "a": plain.normalize(0.5, 0.2).channels_first(),
        "b": Dataset.from_arrays(colour / 255),
    }
    for split in splits:
        assert_drawn(visit(splits, f"?split={split}"), 3, colour[3])


def test_eight_million_rows_scroll_to_the_last_and_by_the_pixel(visit):
    page = visit(mnist_store.concat([Dataset.from_arrays(X, Y)] * 4050))
    sheets = []
    page.on("request", lambda own: sheets.append(own.url) if "sheet" in own.url else None)
    page.evaluate("grid.scrollTop = grid.scrollHeight")
    assert_drawn(page, 8_099_999, X[-1])
    jump(page, 5_000_123)
    assert_drawn(page, 5_000_123, X[123])
    before = int(page.get_attribute("#canvas", "data-offset"))
    page.mouse.move(500, 300)
    page.mouse.wheel(0, -50)
    expect(page.locator("#canvas")).to_have_attribute("data-offset", str(before - 50))
    assert len(sheets) < 10


def test_filters_combine_and_the_address_keeps_them(visit):
    page = visit(DIGITS)
    page.click("#classes button[value='3']")
    expect(page.locator("#count")).to_have_text(f"{(Y == 3).sum()} of 2,000 rows")
    page.select_option("#field", "by")
    page.fill("#value", "bo")
    page.press("#value", "Enter")
    rows = np.flatnonzero((Y == 3) & (np.arange(2000) % 2 == 1))
    expect(page.locator("#count")).to_contain_text(f"{len(rows)} of")
    page.reload()
    assert_drawn(page, 2, X[rows[2]])
    page.go_back()
    page.go_back()
    expect(page.locator("#count")).to_have_text("2,000 rows")
    page.check("#mistakes")
    expect(page.locator("#count")).to_have_text("40 of 2,000 rows")
    assert_drawn(page, 3, X[150])


def test_one_image_by_keyboard_and_pointer(visit):
    page = visit(DIGITS)
    page.focus("#grid")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#detail-title")).to_have_text("train, row 2")
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#detail-title")).to_have_text("train, row 5")
    page.reload()
    expect(page.locator("#facts dd")).to_have_text([str(Y[5]), str(Y[5]), "bo"])
    (y, x), scale = np.argwhere(X[5])[9], page.locator("#large").bounding_box()["width"] / 28
    page.hover("#large", position={"x": (x + 0.5) * scale, "y": (y + 0.5) * scale})
    expect(page.locator("#pixel")).to_have_text(f"y {y}, x {x}: {X[5, y, x]}")
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    page.click("#canvas", position={"x": 90, "y": 30})
    expect(page.locator("#detail-title")).to_have_text("train, row 1")


def test_the_audit_shows_each_group_side_by_side(visit):
    page = visit({"train": DIGITS, "test": DIGITS.select(slice(700, 730))})
    page.click("#audit")
    page.click("text=Leaks 30")
    expect(page.locator("#groups li").first.locator("button")).to_contain_text(
        ["train 700", "test 0"]
    )
    page.click("#more")
    expect(page.locator("#groups li")).to_have_count(30)
    assert_drawn(page, 1, X[1])
    page.click("text=test 29")
    expect(page.locator("#detail-title")).to_have_text("test, row 29")


def test_names_stay_text(visit):
    markup = "<img src=x onerror=alert(1)><b>"
    data = Dataset.from_arrays(X[:1], [markup], fields={markup: [markup]})
    page = visit(data, "?row=0")
    expect(page.locator("#facts dd")).to_have_text([f"0 {markup}", markup])
    expect(page.locator("#classes button")).to_contain_text(markup)
    assert page.locator("b").count() == 0


def test_rows_that_are_not_pictures_say_so(visit):
    expect(visit(Dataset.from_arrays(np.zeros((4, 50)))).locator("#notice")).to_contain_text(
        "not pictures"
    )


def test_a_damaged_shard_is_named_and_the_rest_shows_over_http(visit, archive, web, train):
    flip_bit(archive / "train/images/c/0/0/0", 50)
    page = visit(f"{web.url}/digits.zarr", "?zoom=1")
    expect(page.locator("#problem")).to_contain_text("c/0/0/0 cannot give rows 0 to 63")
    assert_drawn(page, 64, train[0][64])
    page.get_by_role("button", name="Audit").click()
    expect(page.locator("#missing")).to_contain_text("rows 0 to 63 cannot be read")
    page = visit(f"{web.url}/digits.zarr", "?row=3")
    expect(page.locator("#facts dd").first).to_have_text(str(train[1][3]))
    expect(page.locator("#facts")).to_contain_text("cannot give rows")


def test_the_bars_count_the_rows_that_pass_the_other_filters(visit):
    page = visit(DIGITS, "?mistakes=1&label=3")
    counts = np.bincount(Y[::50], minlength=10)
    expect(page.locator("#classes span:last-child")).to_have_text([str(n) for n in counts])


def test_marks_survive_a_reload_and_are_saved_as_one_version(visit, tmp_path):
    mnist_store.convert(DIGITS, path := tmp_path / "a.zarr")
    page = visit(path, edit=True)
    for key in ("d", "ArrowRight", str(9 - Y[1]), "ArrowRight", "d"):
        page.keyboard.press(key)
    expect(page.locator("#marked")).to_have_text("3 marked")
    page.keyboard.press("u")
    expect(page.locator("#marked")).to_have_text("2 marked")
    page.reload()
    with page.expect_download() as download:
        page.click("text=Download CSV")
    lines = download.value.path().read_text().splitlines()
    assert lines[1:] == ["train,0,drop,,", f"train,1,relabel,{9 - Y[1]},"]
    page.click("#save")
    expect(page.locator("#count")).to_have_text("1,999 rows")
    found = mnist_store.diff(f"{path}@1", path)
    assert (found.removed, found.relabelled) == ({"train": [0]}, {"train": [0]})


def test_an_edit_elsewhere_is_noticed_and_stops_a_save(visit, tmp_path):
    mnist_store.convert(DIGITS, path := tmp_path / "a.zarr")
    page = visit(path, edit=True)
    page.keyboard.press("d")
    with mnist_store.edit(path) as splits:
        splits["train"] = splits["train"].select(slice(500))
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("Nothing was saved")
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#refresh")
    expect(page.locator("#count")).to_have_text("500 rows")


def test_sorting_and_ranges_find_the_highest_loss(visit):
    loss = np.random.default_rng(0).random(2000)
    page = visit(DIGITS.with_fields(loss=loss))
    page.select_option("#sort", "-loss")
    expect(page).to_have_url(re.compile("sort"))
    assert_drawn(page, 0, X[loss.argmax()])
    page.select_option("#field", "loss")
    page.fill("#value", "..0.25")
    page.click("#classes button >> nth=3")  # the first click after typing counts
    expect(page.locator("#count")).to_contain_text(f"{((loss <= 0.25) & (Y == 3)).sum()} of")


@pytest.mark.parametrize(
    "scores", [lambda y: y * 0.8 + 0.1, lambda y: y * 9.5 - 4, lambda y: np.c_[y, 0 * y + 5]]
)
def test_one_score_a_row_and_the_best_few_are_read_as_classes(visit, scores):
    labels = (Y % 2).astype(int)
    said = np.where(np.arange(2000) < 7, 1 - labels, labels)
    names = list("abcdef") if scores(said).ndim > 1 else None
    dataset = Dataset.from_arrays(X, labels, classes=names, fields={"prediction": scores(said)})
    expect(visit(dataset, "?mistakes=1").locator("#count")).to_have_text("7 of 2,000 rows")


def test_failed_requests_are_said_and_tried_again(visit):
    page = visit(DIGITS)
    page.route("**/api/sheet*", lambda route: route.abort(), times=1)
    page.route("**/api/count*", lambda route: route.abort(), times=1)
    page.click("#classes button >> nth=2")
    expect(page.locator("#count")).to_have_text("Not read")
    page.click("#classes button >> nth=3")
    expect(page.locator("#problem")).to_be_visible()
    expect(page.locator("#problem")).to_be_hidden()
    page.wait_for_timeout(300)
    assert_drawn(page, 0, X[Y == 3][0])


def test_a_double_click_opens_and_a_mistyped_address_is_explained(visit):
    page = visit(DIGITS)
    page.dblclick("#canvas", position={"x": 30, "y": 30}, delay=120)
    expect(page.locator("#detail")).to_be_visible()
    expect(visit(DIGITS, "?row=x").locator("#facts")).to_contain_text("must be a whole number")
