import pytest

from tests.support.browser import chromium
from tests.support.commands import run
from tests.support.rows import pan_rows, write_jsonl
from tests.support.server import serving


@pytest.fixture(scope="session")
def served_model(pan_model, tmp_path_factory):
    """Calibrated, so that some answers are uncertain."""
    folder = tmp_path_factory.mktemp("served")
    rows = write_jsonl(folder / "rows.jsonl", pan_rows(700, seed=7, noise=0.3))
    run("calibrate", pan_model, rows, output=folder / "model", target_fpr=0.1)
    return folder / "model"


@pytest.fixture(scope="session")
def server(served_model):
    with serving(served_model, max_texts=100) as started:
        yield started


@pytest.fixture(scope="session")
def guarded(topic_model):
    with serving(topic_model, "--category_map", "TOXICITY=road", "hate=light", api_key="sesame") as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    """For a module that does not use `browser_page`, since only one Playwright can run at a time."""
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser, guarded):
    """The page of `guarded`, with empty storage. No script on it may fail."""
    options = {"http_credentials": {"username": "", "password": "sesame"}, "viewport": {"width": 1000, "height": 700}}
    with browser.new_context(**options) as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        page.goto(guarded.url)
        yield page
        assert not errors
