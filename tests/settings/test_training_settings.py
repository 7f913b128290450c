"""Mistakes are named before any long work, and nothing good is replaced."""

import re
import shutil

import pytest

from tests.support.commands import refused, run, training_arguments
from tests.support.rows import pan_rows, write_jsonl


@pytest.mark.parametrize(("text", "value"), [("false", "no"), ("True", "all"), ("non_padding", "non_padding")])
def test_a_flag_that_takes_a_word_or_a_switch(text, value):
    assert training_arguments("pan", "--include_num_input_tokens_seen", text).include_num_input_tokens_seen == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_flags_win_over_the_config_and_the_config_over_defaults(encoding, tmp_path):
    lines = ["Learning_Rate: 3e-4", "max_length: 99", "use_peft: yes", "save_strategy: no", "output_dir: año", "seed:"]
    (config := tmp_path / "run.yaml").write_bytes("\r\n".join(lines).encode(encoding))
    args = training_arguments("pan", "--config", config, "--max_length", 50, "--train_file", "rows.jsonl")
    assert (args.learning_rate, args.save_strategy, args.output_dir, args.seed) == (3e-4, "no", "año", 42)
    assert (args.max_length, args.use_peft, args.weight_decay) == (50, True, 0.01)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("learning_rat: 1\nepochs: 2", "'learning_rat' .*'learning_rate'.*'epochs'"),
        ("misspelt:", "unknown setting 'misspelt'"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("seed: [1", "not valid YAML"),
        ("seed: many", "--seed.*many"),
        ("format_version: 2", "format version 2"),
        ("a: &a [*a]", "not valid YAML"),
    ],
)
def test_faults_in_a_config(config, message, tmp_path):
    (tmp_path / "run.yaml").write_text(config)
    assert re.search(f"run.yaml.*{message}", refused("train", "pan", config=tmp_path / "run.yaml", output_dir=tmp_path))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"train_file": "absent.jsonl"}, "absent.jsonl does not exist"),
        ({"test_file": "absent.jsonl"}, "absent.jsonl does not exist"),
        ({"model_name_or_path": "google/gemma-2-2b"}, "'google/gemma-2-2b' cannot be loaded(?s:.*)gated"),
        ({"max_length": 65}, "from 8 to 64 tokens"),
        ({"metric_for_best_model": "recal"}, "'recal'.*'macro_recall'"),
        ({"slice_by": "source"}, "no column 'source'"),
        ({"load_in_4bit": True}, "Add --use_peft"),
        ({"augment": "synonyms"}, "Unknown augmentation"),
        ({"resume_from_checkpoint": "last"}, "no complete checkpoint"),
    ],
)
def test_faults_in_flags(flags, message, pan_flags, tmp_path):
    assert re.search(message, refused("train", "pan", **pan_flags | flags, output_dir=tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ('{"text": "a", "label": 0}\n{"text": "b", "lab\n', "line 2: not valid JSON"),
        ('{"text": "a", "label": 0}\n{"text": "b", "label": 6}\n', "line 2: unknown label '6'"),
        ('{"body": "a", "label": 0}\n', "no column 'text'; found 'body'.*--text_column"),
        ('{"text": "a", "class": 0}\n', "no column 'label'"),
        ('{"text": "a", "label": 1, "label_text": "fully human-written"}\n', "`label` means"),
        ('{"text": null, "label": 0}\n', "no row with both a text and a label"),
    ],
)
def test_faults_in_the_training_file(content, message, pan_flags, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text(content)
    error = refused("train", "pan", **pan_flags | {"train_file": rows}, output_dir=tmp_path / "out")
    assert re.search(f"rows.jsonl.*{message}", error)


def test_rows_that_cannot_be_used_are_reported(pan_flags, tmp_path):
    rows = [*pan_rows(14), {"text": None, "label": 1}, {"text": "apple", "label": None}]
    flags = pan_flags | {"train_file": write_jsonl(tmp_path / "rows.jsonl", rows)}
    log = run("train", "pan", **flags, output_dir=tmp_path / "out").err
    assert re.search(r"empty.*1 of 16 rows.*\(line 15\)", log)
    assert re.search(r"no label.*\(line 16\)", log)


def test_a_finished_model_is_replaced_only_on_request_and_only_by_a_finished_one(pan_model, pan_flags, tmp_path):
    weights = shutil.copytree(pan_model, tmp_path / "model") / "model.safetensors"
    flags, before = pan_flags | {"output_dir": weights.parent}, weights.read_bytes()
    assert "--overwrite_output_dir" in refused("train", "pan", **flags)
    assert "NaN" in refused("train", "pan", "--overwrite_output_dir", **flags | {"learning_rate": 1e30})
    assert weights.read_bytes() == before
    run("train", "pan", "--overwrite_output_dir", **flags)
    assert weights.read_bytes() != before
    assert [path.name for path in weights.parent.glob("checkpoint-*")] == ["checkpoint-3"]
