from types import SimpleNamespace

import pytest

from tests.support.commands import run
from tests.support.fake_endpoint import fake_endpoint, human_rows
from tests.support.rows import read_jsonl, write_jsonl


@pytest.fixture
def endpoint():
    with fake_endpoint() as started:
        yield started


@pytest.fixture
def mirror(endpoint, tmp_path):
    """Runs the command against the endpoint, with a cache for this test alone."""

    def command(*words, rows=None, status=0, **flags):
        file = write_jsonl(tmp_path / "human.jsonl", rows or human_rows(6))
        defaults = {
            "generator": "writer",
            "endpoint": endpoint.url,
            "cache": tmp_path,
            "output": tmp_path / "out.jsonl",
        }
        flags = {name: value for name, value in (defaults | flags).items() if value is not None}
        done = run("mirror", file, *words, status=status, **flags)
        written = (
            read_jsonl(flags["output"])
            if not status and flags["output"].suffix == ".jsonl" and flags["output"].exists()
            else None
        )
        figures = {name.strip(): int(value) for name, value in (line.rsplit(" ", 1) for line in done.out.splitlines())}
        return SimpleNamespace(rows=written, figures=figures, err=done.err)

    return command
