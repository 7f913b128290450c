"""Packing what a release wrote into an archive, and unpacking it for a test."""

import json
import sys
import tarfile
from pathlib import Path

from tests.support.commands import ROOT


def write_expected(expected):
    """Write `expected.json` in the current folder, with its floats rounded so that it packs small."""
    rounded = json.loads(json.dumps(expected), parse_float=lambda digits: round(float(digits), 8))
    Path("expected.json").write_text(json.dumps(rounded))


def pack(files, commit):
    """Pack these files of the current folder, none of which may name a folder of this machine."""
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz"), "w:xz", preset=9) as tar:
        for path in sorted(files, key=lambda path: (path.name, path)):  # like files side by side pack best
            for private in (Path.cwd(), ROOT, sys.prefix, Path.home()):
                assert f"{private}/".encode() not in path.read_bytes(), (path, private)
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)


def unpack(commit, folder):
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
