"""Real Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DROP = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([content], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@contextmanager
def chromium():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser


@contextmanager
def browser_page(**options):
    """Yields a page, and the list of every address that it asks for."""
    with chromium() as browser:
        page, requested = browser.new_page(**options), []
        page.on("request", lambda request: requested.append(request.url))
        yield page, requested


def drop(page, name, content):
    """Choose a file of this text or these bytes."""
    buffer = content.encode() if isinstance(content, str) else content
    page.locator("#file").set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": buffer})


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download(page, path):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download the results").click()
    started.value.save_as(path)
    return path


def shown_decisions(page):
    """Return the decision that each row shows, by its id. Rows without one are left out."""
    script = "rows => rows.map(row => [row.cells[0].textContent, row.querySelector('select').value])"
    return {key: decision for key, decision in page.locator(".row").evaluate_all(script) if decision}
