import shutil
from pathlib import Path

import pytest

from tests.released.packing import unpack
from tests.support.rows import read_json


@pytest.fixture(scope="module")
def released(request, tmp_path_factory):
    """What the module's `COMMIT` wrote. Tests only read it."""
    return unpack(request.module.COMMIT, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def expected(released):
    return read_json(released / "expected.json")


@pytest.fixture
def workplace(released, tmp_path, monkeypatch):
    """A copy to change. It is the current folder, since the files name each other by relative paths."""
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "released"))
    return Path.cwd()
