import re

import pytest

import hf_detect
from hf_detect.cli.parser import build_parsers
from tests.support.commands import python, refused, run, training_arguments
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


@pytest.mark.parametrize("command", build_parsers()[1])
def test_the_help_gives_every_flags_default(command):
    _, *flags = re.split(r"\n  (?=--)", build_parsers()[1][command].format_help())
    assert flags
    for flag in flags:
        assert re.search(r"Default: |By default|Required", " ".join(flag.split())), flag


def test_the_help_gives_the_defaults_of_the_task():
    shown = " ".join(build_parsers()[1]["train exist"].format_help().split())
    assert "in place of the default. Default: FacebookAI/xlm-roberta-large." in shown.replace("- ", "-")
    assert "cleans texts. Default: tweet." in shown


def test_flags_of_training_arguments_are_spelt_as_transformers_spells_them():
    flags = ["--max-steps", "7", "--no_dataloader_pin_memory", "--activation_checkpointing", "--adam_epsilon=1e-6"]
    args = training_arguments("custom", *flags, "--learning-rate", "1e-3")
    assert (args.max_steps, args.dataloader_pin_memory, args.activation_checkpointing) == (7, False, True)
    assert (args.adam_epsilon, args.learning_rate) == (1e-6, 1e-3)


def test_every_command_names_a_misspelt_flag():
    assert "'outptu' (meant 'output'?)" in refused("predict", "model", "rows.csv", outptu="x")
    assert "'max_step' (meant 'max_steps'?)" in refused("ablate", "study.yaml", output="x", max_step=1)
    assert "'no_override'" in refused("train", "pan", "--no_override")
