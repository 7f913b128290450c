import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.rows import read_json


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """What 9133b8e wrote. Tests only read it."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("v1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def expected(released):
    return read_json(released / "expected.json")


@pytest.fixture
def workplace(released, tmp_path, monkeypatch):
    """A copy to change. It is the current folder, since the files name each other by relative paths."""
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "released"))
    return Path.cwd()
