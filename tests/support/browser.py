"""The machine's own Chromium, or its Firefox, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

IS_FIREFOX = os.environ.get("MNIST_STORE_TEST_BROWSER") == "firefox"
_NAMES = ["firefox"] if IS_FIREFOX else ["chromium", "chromium-browser", "google-chrome"]
BROWSER = next(filter(None, map(shutil.which, _NAMES)), None)

_SETTLED = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const deadline = Date.now() + 30000;
    await frame();
    do await frame(); while (grid.getAttribute("aria-busy") !== "false" && Date.now() < deadline);
    if (Date.now() >= deadline) throw new Error(`The grid is still busy. ${problem.textContent}`);
}"""


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if IS_FIREFOX:  # this channel drives a stock Firefox, over WebDriver BiDi
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=BROWSER)
        else:
            browser = playwright.chromium.launch(
                executable_path=BROWSER,
                args=["--disable-gpu"],
                ignore_default_args=["--hide-scrollbars"],
            )
        yield browser
        browser.close()


def settle(page):
    """Wait until every image in sight is drawn."""
    page.evaluate(_SETTLED)
