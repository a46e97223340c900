"""The page in a real browser."""

import csv
import io
import re
import threading

import numpy as np
import pytest
import requests
from PIL import Image

import mnist_store
from mnist_store import Dataset
from mnist_store._api import browse
from mnist_store._viewer import findings
from tests.support.browser import BROWSER, IS_FIREFOX, settle
from tests.support.files import digits, flip_bit

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium")

X, Y = digits(500)
ROWS = np.arange(500)
GUESSES = np.where(ROWS % 50, Y, (Y + 1) % 10)
LOSS = np.random.default_rng(0).random(500)
DIGITS = Dataset.from_arrays(
    X, Y, fields={"prediction": GUESSES, "by": ["ann", "bo"] * 250, "loss": LOSS}
)
FEW = Dataset.from_arrays(X[:12], ROWS[:12] % 10)
MANY_CLASSES = Dataset.from_arrays(X, ROWS, classes=[*(f"kind {n}" for n in range(499)), "tulip"])
MILLIONS = mnist_store.concat([mnist_store.concat([Dataset.from_arrays(X, Y)] * 100)] * 162)
LEAKY = {
    "train": Dataset.from_arrays(X[[0] * 12], Y[[0] * 12]),
    "validation": Dataset.from_arrays(X[1:31], Y[1:31]),
    "test": Dataset.from_arrays(X[1:31], Y[1:31]),
}


def until(page, selector, text, whole=True):
    """Like `expect`, but it looks again at each frame, and not after ever longer pauses."""
    script = """async ([selector, text, whole]) => {
        const deadline = Date.now() + 20000;
        for (;;) {
            const parts = [...document.querySelectorAll(selector)].filter(e => e.checkVisibility());
            const found = parts.map(e => e.textContent.trim()).filter(Boolean).join("|");
            const isThere = whole ? found === text : found.includes(text);
            if (isThere || Date.now() > deadline) return found;
            await new Promise(requestAnimationFrame);
        }
    }"""
    found = page.evaluate(script, [selector, text, whole])
    assert found == text if whole else text in found, f"{selector} says {found!r}"


def says(page, selector, text):
    until(page, selector, text, whole=False)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def centre(page, selector):
    script = """selector => {
        const element = document.querySelector(selector);
        element.scrollIntoView({block: "nearest"});
        const {x, y, width, height} = element.getBoundingClientRect();
        return width && [x + width / 2, y + height / 2];
    }"""
    point = page.evaluate(script, selector)
    assert point, f"{selector} is hidden"
    return point


def click(page, selector):
    """With the real pointer, but without Playwright's wait for the page to stand still."""
    page.mouse.click(*centre(page, selector))


def layout(page):
    return {key: int(value) for key, value in page.evaluate("({...canvas.dataset})").items()}


def corner(at, position):
    line, column = divmod(int(position), at["columns"])
    return at["margin"] + column * at["stepX"], at["margin"] + line * at["stepY"] - at["offset"]


def assert_drawn(page, position, image, on_screen=False):
    """Each pixel must be a whole block of one colour, on the canvas or in a screenshot."""
    settle(page)
    at = layout(page)
    (x, y), height, width = corner(at, position), at["height"], at["width"]
    assert 0 <= y <= page.evaluate("canvas.height") - height
    if on_screen:
        box, ratio = page.locator("#canvas").bounding_box(), page.evaluate("devicePixelRatio")
        x, y = x + round(box["x"] * ratio), y + round(box["y"] * ratio)
        screen = Image.open(io.BytesIO(page.screenshot()))
        drawn = np.asarray(screen)[y : y + height, x : x + width]
    else:
        script = "box => canvas.getContext('2d').getImageData(...box).data.join()"
        values = page.evaluate(script, [x, y, width, height]).split(",")
        drawn = np.array(values, np.uint8).reshape(height, width, 4)
    scale, expected = width // image.shape[1], image if image.ndim == 3 else np.dstack([image] * 3)
    np.testing.assert_array_equal(drawn[..., :3], expected.repeat(scale, 0).repeat(scale, 1))


def jump(page, row):
    page.fill("#jump-row", str(row))
    press(page, "Enter")
    says(page, "#cursor", f"row {row:,}")


def marks(page):
    """As the server has them: the split, row, action and label."""
    text = page.evaluate("fetch('marks.csv').then(reply => reply.text())")
    return [" ".join(line[:4]).strip() for line in csv.reader(text.splitlines()[1:])]


def come_back_to(page):
    page.evaluate("dispatchEvent(new Event('focus'))")


def archived(tmp_path, dataset=FEW):
    mnist_store.convert(dataset, path := tmp_path / "a.zarr")
    return path


class TestLooking:
    def test_the_grid_shows_the_data_at_any_zoom_and_width(self, visit):
        page = visit(DIGITS)
        assert_drawn(page, 6, X[6])
        page.set_viewport_size({"width": 360, "height": 640})
        page.fill("#zoom", "3")
        jump(page, 400)
        assert_drawn(page, 400, X[400])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def test_a_sharp_dark_screen_and_nothing_from_the_network(self, browser, serve):
        dark = {} if IS_FIREFOX else {"color_scheme": "dark"}
        window = {"width": 360, "height": 500}
        url, asked = serve(DIGITS).url, []
        with browser.new_page(viewport=window, device_scale_factor=2, **dark) as page:
            page.on("request", lambda request: asked.append(request.url))
            page.goto(url)
            assert_drawn(page, 2, X[2], on_screen=True)
        assert asked and all(address.startswith((url, "data:")) for address in asked)

    def test_colour_floats_no_labels_and_rows_that_are_no_pictures(self, visit):
        colour = np.random.default_rng(0).integers(0, 256, (5, 16, 20, 3), np.uint8)
        splits = {
            "a": Dataset.from_arrays(colour).normalize(0.5, 0.2).channels_first(),
            "b": Dataset.from_arrays(colour[::-1] / 255),
            "c": Dataset.from_arrays(np.zeros((4, 50))),
        }
        assert_drawn(page := visit(splits), 3, colour[3])
        page.select_option("#split", "b")
        assert_drawn(page, 3, colour[1])
        page.select_option("#split", "c")
        says(page, "#notice", "not pictures")

    def test_eight_million_rows_scroll_to_the_last_and_by_the_pixel(self, visit):
        page = visit(MILLIONS)
        page.evaluate("grid.scrollTop = grid.scrollHeight")
        assert_drawn(page, 8_099_999, X[-1])
        number_width = page.evaluate("canvas.getContext('2d').measureText('#8099999').width")
        assert number_width <= layout(page)["stepX"] - 4
        jump(page, 5_000_123)
        assert_drawn(page, 5_000_123, X[123])
        before = layout(page)["offset"]
        page.mouse.move(500, 300)
        page.mouse.wheel(0, -50)
        expect(page.locator("#canvas")).to_have_attribute("data-offset", str(before - 50))
        assert page.evaluate("performance.getEntriesByType('resource').length") < 40

    def test_a_held_scroll_track_skips_no_rows(self, visit):
        page = visit(MILLIONS)
        # A busy browser reports many steps of a held track as one.
        page.evaluate("""() => {
            const {right, bottom} = grid.getBoundingClientRect();
            const onTrack = {clientX: right - 5, clientY: bottom - 50};
            grid.dispatchEvent(new MouseEvent("mousedown", onTrack));
            grid.scrollTop = 9000;
        }""")
        settle(page)
        assert layout(page)["offset"] == 9000

    def test_zoom_keeps_the_selected_row_and_the_footer_counts_from_0(self, visit):
        page = visit(DIGITS)
        says(page, "#range", "rows 0 to ")
        press(page, "ArrowDown", "ArrowDown", "ArrowRight")
        row = 2 * layout(page)["columns"] + 1
        page.fill("#zoom", "8")
        page.focus("#grid")
        assert_drawn(page, row, X[row])
        says(page, "#cursor", f"row {row}:")
        press(page, "End")
        says(page, "#range", " to 499 in sight")

    def test_one_image_by_keyboard_and_pointer(self, visit):
        page = visit(DIGITS)
        press(page, "ArrowRight", "ArrowRight", "Enter")
        until(page, "#detail-title", "train, row 2")
        press(page, "ArrowRight", "ArrowRight", "ArrowRight")
        until(page, "#detail-title", "train, row 5")
        until(page, "#facts dd", f"{Y[5]}|{Y[5]}|bo|{LOSS[5]}")
        (y, x), box = np.argwhere(X[5])[9], page.locator("#large").bounding_box()
        scale = box["width"] / 28
        page.mouse.move(box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale)
        until(page, "#pixel", f"y {y}, x {x}: {X[5, y, x]}")

    def test_keys_work_after_a_reload_with_a_picture_open_which_fits_the_window(self, visit):
        page = visit(DIGITS, "?row=5")
        says(page, "#cursor", "row 5:")
        page.set_viewport_size({"width": 800, "height": 300})
        settle(page)
        assert page.evaluate("large.height") == 5 * 28
        press(page, "Escape", "ArrowRight")
        says(page, "#cursor", "row 6:")

    def test_a_late_pixel_value_is_not_shown_on_the_next_row(self, visit):
        page = visit(DIGITS, "?row=1")
        until(page, "#detail-title", "train, row 1")
        page.evaluate("""() => {
            const real = fetch, late = {ok: true, status: 200, json: async () => "late"};
            window.fetch = (url, options) => url.includes("pixel")
                ? new Promise(done => window.release = () => done(late)) : real(url, options);
        }""")
        press(page, "Shift+ArrowDown", "ArrowRight")
        until(page, "#detail-title", "train, row 2")
        page.evaluate("release()")
        settle(page)
        says(page, "#pixel", "Point at a pixel")

    def test_names_stay_text(self, visit):
        markup = "<img src=x onerror=alert(1)><b>"
        fields = {markup: [markup] * 2, "prediction": [0, 0], "path": [markup] * 2}
        page = visit(Dataset.from_arrays(X[[0, 0]], [markup] * 2, fields=fields), "?row=0&matrix=1")
        says(page, "#facts dd", f"0 {markup}|{markup}")
        press(page, "l")
        for selector in "#classes", "#cells", "#picker-list":
            says(page, selector, markup)
        press(page, "Escape", "Escape")
        click(page, "#audit")
        says(page, "#items", markup)
        assert page.locator("b").count() == 0

    def test_a_lost_server_is_said_until_it_is_back(self, visit):
        page = visit(DIGITS)
        page.evaluate("window.real = fetch; window.fetch = () => Promise.reject(); 0")
        click(page, "#classes button[value='3']")
        until(page, "#count", "Not read")
        says(page, "#offline", "does not answer")
        page.evaluate("window.fetch = real; 0")
        come_back_to(page)
        until(page, "#count", f"{(Y == 3).sum()} of 500 rows")
        assert_drawn(page, 0, X[Y == 3][0])
        until(page, ".problem", "")

    def test_a_damaged_shard_is_named_and_the_rest_shows(self, visit, archive, web, train):
        flip_bit(archive / "train/images/c/0/0/0", 50)
        page = visit(f"{web.url}/digits.zarr", "?zoom=1&row=3")
        says(page, "#problem", "c/0/0/0 cannot give rows 0 to 63")
        says(page, "#facts dd", f"{train[1][3]}|")
        says(page, "#facts", "cannot give rows")
        press(page, "Escape")
        assert_drawn(page, 64, train[0][64])
        click(page, "#audit")
        says(page, "#left-out", "rows 0 to 63 cannot be read, and were left out")
        until(page, "#kinds button", "Duplicates 0|Leaks 0|Conflicts 0|Blank 0")


class TestFilters:
    def test_they_combine_and_back_restores_their_text(self, visit):
        page = visit(DIGITS, "?label=3")
        page.select_option("#field", "by")
        page.fill("#value", "bo")
        press(page, "Enter")
        rows = np.flatnonzero((Y == 3) & (ROWS % 2 == 1))
        says(page, "#count", f"{len(rows)} of")
        assert_drawn(page, 2, X[rows[2]])
        page.evaluate("history.back()")
        says(page, "#count", f"{(Y == 3).sum()} of")
        assert page.input_value("#value") == ""

    def test_another_field_starts_with_no_value_and_ranges_find_the_highest_loss(self, visit):
        page = visit(DIGITS, "?field=by&value=bo&sort=-loss")
        page.select_option("#field", "loss")
        until(page, "#count", "500 rows")
        assert page.input_value("#value") == ""
        assert_drawn(page, 0, X[LOSS.argmax()])
        page.fill("#value", "..0.25")
        click(page, "#classes button[value='3']")  # the first click after typing counts
        says(page, "#count", f"{((LOSS <= 0.25) & (Y == 3)).sum()} of")

    def test_an_old_or_mistyped_link_is_explained(self, visit):
        page = visit(DIGITS, "?field=gone&value=1&sort=-lost&row=x")
        until(page, "#count", "500 rows")
        says(page, "#problem", 'no field "gone" or field "lost"')
        says(page, "#facts", "must be a whole number")

    def test_the_chosen_bar_is_in_sight(self, visit):
        page = visit(MANY_CLASSES, "?label=400")
        expect(page.locator("#classes [aria-pressed=true]")).to_be_in_viewport()

    def test_the_bars_count_mistakes_and_the_matrix_filters_the_grid(self, visit):
        page = visit(DIGITS, "?mistakes=1")
        counts = np.bincount(Y[::50], minlength=10)
        until(page, "#classes span:last-child", "|".join(map(str, counts)))
        click(page, "#confusion")
        says(page, "#accuracy", "490 of 500 are right")
        rows = np.flatnonzero((Y[50] == Y) & (GUESSES[50] == GUESSES))
        cell = f"#cells [data-label='{Y[50]}'][data-predicted='{GUESSES[50]}']"
        until(page, cell, str(len(rows)))
        click(page, cell)
        until(page, "#count", f"{len(rows)} of 500 rows")
        assert_drawn(page, 0, X[rows[0]])

    def test_the_page_says_how_it_reads_predictions(self, visit):
        labels = ROWS[:52] % 26 + 1
        said = np.where(ROWS[:52] < 7, labels % 26 + 1, labels)
        sure = np.where((ROWS[:52] % 2 == 1) != (ROWS[:52] < 7), 0.9, 0.1)
        sure[20] = np.nan
        cases = {
            "a score for each class, from 1 to 26": (labels, np.eye(26)[said - 1]),
            "the best 3 classes": (labels, np.c_[said, said % 26 + 1, 0 * said - 1]),
            "one score: class 1 above 0.5": (ROWS[:52] % 2, sure),
        }
        splits = {
            str(number): Dataset.from_arrays(X[:52], own, fields={"prediction": prediction})
            for number, (own, prediction) in enumerate(cases.values())
        }
        page = visit(splits)
        for split, reading in zip(splits, cases, strict=True):
            page.select_option("#split", split)
            says(page, "#reading", reading)
            until(page, "#count", "52 rows")
            click(page, "#mistakes")
            until(page, "#count", "7 of 52 rows")


class TestMarking:
    def test_a_class_is_picked_by_its_whole_number_or_its_name(self, visit):
        page = visit(MANY_CLASSES)
        press(page, *"137", "Enter")
        until(page, "#marked", "1 marked")
        press(page, "ArrowRight", *"ltul", "Enter")
        until(page, "#marked", "2 marked")
        press(page, "ArrowRight", *"777", "Enter")
        until(page, "#picker-note", "There is no class 777.")
        press(page, "Escape")
        assert marks(page) == ["train 0 relabel 137", "train 1 relabel 499"]

    def test_only_a_deliberate_act_marks(self, visit):
        page = visit(FEW)
        page.keyboard.down("d")
        page.keyboard.down("d")  # held, so that it repeats
        page.keyboard.up("d")
        press(page, "ArrowRight")
        page.evaluate("""() => {
            const send = options => grid.dispatchEvent(new KeyboardEvent("keydown", options));
            for (const held of ["ctrlKey", "altKey", "metaKey"])
                for (const key of "d7u") send({key, [held]: true, bubbles: true});
        }""")
        page.focus("#classes button")
        press(page, *"ud7")
        page.focus("#grid")
        press(page, "ArrowRight", "k")
        until(page, "#marked", "1 marked, 1 kept")
        assert marks(page) == ["train 0 drop", "train 2 keep"]

    def test_a_double_click_on_a_picture_does_not_press_drop(self, visit):
        page = visit(DIGITS, "?row=0")
        page.set_viewport_size({"width": 800, "height": 900})
        settle(page)
        until(page, "#detail-title", "train, row 0")
        drop = centre(page, "#drop")
        press(page, "Escape")
        page.mouse.click(*drop)
        says(page, "#detail-title", "train, row")
        assert centre(page, "#drop") == drop
        if IS_FIREFOX:  # whose driver counts clicks by the clock
            page.evaluate("drop.dispatchEvent(new MouseEvent('click', {detail: 2}))")
        else:
            page.mouse.down(click_count=2)
            page.mouse.up(click_count=2)
        press(page, "ArrowRight", "k")
        until(page, "#marked", "0 marked, 1 kept")
        click(page, "#drop")
        until(page, "#marked", "1 marked")

    def test_floats_qmnists_rows_and_rows_with_no_label_yet_are_relabelled(self, visit, tmp_path):
        splits = {
            "floats": Dataset.from_arrays(X[:3], np.float32([0, 1, 2])),
            "qmnist": Dataset.from_arrays(X[:3], np.int32([[0, 40], [1, 41], [2, 42]])),
            "new": Dataset.from_arrays(X[:3], [-1, -1, 2], fields={"prediction": [1, 1, 1]}),
        }
        page = visit(path := archived(tmp_path, splits), edit=True)
        for number, split in enumerate(splits, 1):
            page.select_option("#split", split)
            settle(page)
            page.focus("#grid")
            press(page, "l", "2", "Enter")
            until(page, "#marked", f"{number} marked")
        until(page, "#classes span", "no label yet|2|2|1")
        press(page, "ArrowRight", "l")
        until(page, "#picker-list li", "0|1|2")
        until(page, "#cursor", "row 1: no label yet")
        press(page, "Escape")
        click(page, "#mistakes")
        until(page, "#count", "1 of 3 rows")
        click(page, "#save")
        says(page, "#message", "Saved")
        saved = {name: split.labels[:].tolist() for name, split in mnist_store.open(path).items()}
        qmnist = [[2, 40], [1, 41], [2, 42]]
        assert saved == {"floats": [2, 1, 2], "qmnist": qmnist, "new": [2, -1, 2]}

    def test_a_mark_made_during_a_save_stays_on_its_image(self, visit, tmp_path, monkeypatch):
        may_save, save = threading.Event(), browse._save
        monkeypatch.setattr(browse, "_save", lambda *given: may_save.wait(60) and save(*given))
        page = visit(path := archived(tmp_path), edit=True)
        press(page, "d", "ArrowRight", "7", "ArrowRight", "d")
        until(page, "#marked", "3 marked")
        press(page, "u")
        until(page, "#marked", "2 marked")
        with page.expect_request(re.compile("api/save")):
            click(page, "#save")
        until(page, "#message", "Saving…")
        page.evaluate("""async () => {
            while (!(await (await fetch("api/state")).json()).isSaving);
        }""")
        press(page, "ArrowRight", "9")
        until(page, "#marked", "3 marked")
        may_save.set()
        until(page, "#message", "Saved as version 2: relabel 1 row, and drop 1.")
        until(page, "#count", "11 rows")
        until(page, "#cursor", "row 2: 3")
        assert marks(page) == ["train 2 relabel 9"]
        assert mnist_store.open(path)["train"].labels[:3].tolist() == [7, 2, 3]

    def test_marks_outlive_the_server_and_are_saved_onto_a_later_version(self, visit, tmp_path):
        page = visit(path := archived(tmp_path))
        press(page, "7")
        until(page, "#marked", "1 marked")
        page = visit(path, edit=True)  # which is another server
        until(page, "#marked", "1 marked")
        with mnist_store.edit(path) as splits:
            splits["train"] = splits["train"].with_fields(loss=LOSS[:12])
        click(page, "#save")
        says(page, "#message", "Saved as version 3")
        train = mnist_store.open(path)["train"]
        assert (train.labels[:2].tolist(), list(train.fields)) == ([7, 1], ["loss"])

    def test_marks_are_set_aside_while_their_rows_have_moved(self, visit, tmp_path):
        page = visit(path := archived(tmp_path), edit=True)
        press(page, "d")
        until(page, "#marked", "1 marked")
        with mnist_store.edit(path) as splits:
            splits["train"] = splits["train"].select(slice(None, None, -1))
        click(page, "#save")
        says(page, "#problem", "Nothing was saved")
        says(page, "#stale", "The source has changed")
        click(page, "#refresh")
        says(page, "#set-aside", "made on version 1 cannot go on the data as it is now: the images")
        until(page, "#marked", "0 marked")
        assert marks(page) == ["train 0 drop"]
        click(page, "#discard")
        until(page, "#set-aside", "")
        assert marks(page) == []

    def test_the_csv_has_the_version_and_the_old_label_and_loads_again(self, visit, tmp_path):
        named = Dataset.from_arrays(X[:2], [0, 1], classes=["кошка", "=1+1"])
        page = visit(archived(tmp_path, named))
        press(page, "l", "1", "Enter")
        until(page, "#marked", "1 marked")
        with page.expect_download() as download:
            click(page, "#download")
        assert download.value.suggested_filename == "marks.csv"
        content = requests.get(download.value.url).content
        assert content.decode().startswith(
            "\ufeffsplit,row,action,label,class,old_label,old_class,version,rows,image,last_image"
            ",fields,class_rows\r\ntrain,0,relabel,1,'=1+1,0,кошка,1,2,"
        )
        click(page, "#undo")
        until(page, "#marked", "0 marked")
        (file := tmp_path / "marks.csv").write_bytes(content)
        page.set_input_files("#marks-file", file)
        until(page, "#message", "Loaded 1 mark.")
        until(page, "#marked", "1 marked")

    def test_a_change_to_plain_files_is_noticed(self, visit, tmp_path):
        np.savez(path := tmp_path / "a.npz", x=X[:3], y=Y[:3])
        page = visit(path)
        np.savez(tmp_path / "b.npz", x=X[:4], y=Y[:4])
        (tmp_path / "b.npz").replace(path)
        come_back_to(page)
        says(page, "#stale", "The source has changed")
        click(page, "#refresh")
        until(page, "#count", "4 rows")


class TestFindings:
    def test_each_decision_is_one_key_and_the_keys_are_shown(self, visit):
        page = visit(LEAKY, "?audit=leaks")
        says(page, "#review-keys", "A Accept: keep only test 0")
        until(page, "#items li:first-child span:first-of-type", "validation 0|test 0")
        press(page, "a", "n", "k", "d", "d", "u")
        press(page, "k")  # once this shows, all before it are done
        until(page, "#marked", "2 marked, 5 kept")
        assert [mark for mark in marks(page) if "drop" in mark] == [
            "test 3 drop",
            "validation 0 drop",
        ]
        press(page, *"n" * 30)
        until(page, "#proposal", "keep only test 29")
        press(page, "Enter")
        until(page, "#detail-title", "test, row 29")

    def test_a_finding_shows_its_files_own_names(self, visit):
        fields = {"path": ["train/a long folder/a.png", "train/a long folder/b.png"]}
        page = visit(Dataset.from_arrays(X[[0, 0]], [0, 0], fields=fields), "?audit=duplicates")
        until(page, "#items span:nth-of-type(3)", "a.png|b.png")

    def test_a_large_group_opens_whole(self, visit):
        page = visit(LEAKY, "?audit=duplicates")
        says(page, "#items", "Show all 12")
        click(page, "#items button")
        names = "|".join(f"train {row}" for row in range(12))
        until(page, "#items li:first-child span:first-of-type", names)
        press(page, "a")
        until(page, "#marked", "11 marked, 1 kept")

    def test_the_deep_audit_uses_the_model_and_shows_pairs_and_doubts(self, visit, monkeypatch):
        models, run_checks = [], findings.run_checks

        def with_embeddings(splits, stage, deep, model):
            models.append(model)
            return run_checks(splits, stage, features="embedding")

        monkeypatch.setattr(findings, "run_checks", with_embeddings)
        classes = ROWS[:60] % 2
        vectors = np.eye(8)[classes] + np.random.default_rng(0).normal(0, 0.1, (60, 8))
        labels = np.where(ROWS[:60] == 5, 0, classes)
        train = Dataset.from_arrays(X[:60], labels, fields={"embedding": vectors})
        test = Dataset.from_arrays(
            X[[8]][..., ::-1], [0], fields={"embedding": vectors[[8]] + 0.001}
        )
        page = visit({"train": train, "test": test}, "?audit=doubtful&deep=1", model="some/model")
        until(page, "#proposal", "relabel as 1")
        press(page, "a")
        until(page, "#marked", "1 marked")
        assert (marks(page), models) == (["train 5 relabel 1"], ["some/model"])
        page.get_by_role("button", name="Similar").click()
        until(page, "#items li:first-child span:first-of-type", "train 8|test 0")
        left, right = (centre(page, f"#items figure:nth-child({n})") for n in (1, 2))
        assert left[1] == right[1] and left[0] < right[0]
