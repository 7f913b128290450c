import pytest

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
    with serving(topic_model, api_key="sesame") as started:
        yield started
