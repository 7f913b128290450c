import re

import hf_detect
from tests.support.commands import python, run
from tests.support.rows import write_json, write_jsonl

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from contextlib import suppress
from hf_detect import main
for arguments in (["--help"], ["train", "exist", "--help"], ["augment", "--help"]):
    with suppress(SystemExit):
        main(arguments)
sys.exit(sum(main(["score", task, "--gold", task, "--pred", task]) for task in ("pan", "exist")))
"""


def test_help_and_score_need_no_torch(tmp_path):
    write_jsonl(tmp_path / "pan", [{"id": 1, "label": 0}, {"id": 2, "label": 3}])
    write_json(tmp_path / "exist", [{"id": "1", "value": "YES"}, {"id": "2", "value": "NO"}])
    printed = python("-c", WITHOUT_TORCH, cwd=tmp_path).stdout
    assert re.search(r"(?s)--task1_1_model.*macro_recall +1.0000.*icm_norm +1.0000", printed)


def test_every_public_name_is_there():
    assert [getattr(hf_detect, name).__name__ for name in hf_detect.__all__] == hf_detect.__all__


def test_a_stray_world_size_does_not_make_a_command_do_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    rows = write_jsonl(tmp_path / "pan", [{"id": 1, "label": 0}])
    assert "macro_recall" in run("score", "pan", gold=rows, pred=rows).out
    monkeypatch.setenv("RANK", "1")
    assert not run("score", "pan", gold=rows, pred=rows).out
