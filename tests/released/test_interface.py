"""The flags, routes and signatures of 9133b8e. More may come; none may go, or change its default."""

import re
import shutil
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import pytest
import requests
from transformers import TrainingArguments

import hf_detect
from tests.released.observe import describe_command, describe_parameters, watched_training
from tests.support.commands import refused, run
from tests.support.rows import read_json
from tests.support.server import serving

FROZEN = read_json(Path(__file__).with_name("interface.json"))
# Values for flags whose default cannot be written out, or would clash with the others.
SAMPLES = {"--config": "empty.yaml", "--augment": "none", "--heads": "[]", "--contrastive_weight": "1"}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def assert_still_takes(current, frozen, where):
    assert current["default"] == frozen["default"], where
    assert current.get("type") == frozen.get("type"), where
    assert current.get("required", False) <= frozen.get("required", False), where
    assert "choices" not in current or set(frozen.get("choices", [None])) <= set(current["choices"]), where
    wider = {None: ("?", "+", "*"), "+": ("*",), 0: ("?",)}.get(frozen.get("nargs"), ())
    assert current.get("nargs") in (frozen.get("nargs"), *wider), where


@pytest.mark.parametrize("command", FROZEN["commands"])
def test_a_command_keeps_its_arguments(command):
    current, frozen = describe_command(command), FROZEN["commands"][command]
    assert frozen["flags"].keys() <= current["flags"].keys()
    assert len(frozen["positionals"]) <= len(current["positionals"])
    for flag, facts in frozen["flags"].items():
        assert_still_takes(current["flags"][flag], facts, flag)
    for index, facts in enumerate(frozen["positionals"]):
        assert_still_takes(current["positionals"][index], facts, f"argument {index + 1}")
    added = [facts for flag, facts in current["flags"].items() if flag not in frozen["flags"]]
    assert not [facts for facts in added + current["positionals"][len(frozen["positionals"]) :] if "required" in facts]


def uses_of(flag, facts):
    """Every way to write a flag, and last a value that goes with those of the others."""
    last = [SAMPLES.get(flag, "8" if facts["default"] in (None, []) else facts["default"])]
    values = {0: [[]], "?": [[], last], "+": [["a", "b"], last], None: [last]}[facts.get("nargs")]
    values = [[choice] for choice in facts.get("choices", ())] + values
    return [word for spelling in (flag, *facts["aliases"]) for value in values for word in (spelling, *value)]


@pytest.mark.parametrize("task", FROZEN["train"])
def test_training_takes_its_flags_in_every_spelling(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty.yaml").touch()
    flags = FROZEN["train"][task]
    words = [word for flag, facts in flags.items() for word in uses_of(flag, facts)]
    # Rows are read only once all flags have passed.
    assert "absent.jsonl" in refused("train", task, *words, train_file="absent.jsonl")
    assert "unknown setting" in refused("train", task, *words, "--not_a_flag", train_file="absent.jsonl")
    in_help = describe_command("train", task)["flags"]
    assert {flag for flag in flags if not flag.startswith("--no_")} <= in_help.keys()


def test_every_field_of_training_arguments_is_a_flag():
    def is_unknown(name):
        # The last flag stops the command before a senseless value can take effect.
        return bool(re.search(rf"unknown setting\W+{name}\b", refused("train", "pan", f"--{name}=1", "--not_a_flag")))

    assert is_unknown("not_a_field")
    assert [field.name for field in fields(TrainingArguments) if field.init and is_unknown(field.name)] == []


def resume_words(name):
    """An interrupted `--folds` run goes on only if every setting is the same, and this one left them to default."""
    recipe = FROZEN["recipes"][name]
    shutil.copytree("backbones/xlm-roberta", recipe["settings"]["model_name_or_path"])
    return f"{recipe['command']} --folds 2 --output_dir defaults/{name} --resume_from_checkpoint last".split()


@pytest.mark.parametrize("name", FROZEN["recipes"])
def test_a_recipe_keeps_its_defaults(name, workplace):
    with watched_training(interrupt_at=["fold-1", 0]) as watched:
        run(*resume_words(name), status=130)
    frozen = FROZEN["recipes"][name]["training_arguments"]
    assert {key: getattr(watched.args, key) for key in frozen} == frozen


def test_each_no_flag_switches_its_setting_off(workplace):
    switches = [flag for flag in FROZEN["train"]["pan"] if flag.startswith("--no_")]
    changed = refused(*resume_words("pan"), *switches)
    assert [flag for flag in switches if flag.removeprefix("--no_") not in changed] == []


def test_the_server_keeps_its_routes_and_answers(released, expected):
    text, frozen = expected["texts"][-1], expected["models"]["pan"]["windows"][0]
    scores = frozen["heads"]["authorship"]["scores"]
    with serving(released / "pan") as server:

        def ask(route, **options):
            method, path = route.split()
            return requests.request(method, server.url + path, timeout=60, **options)

        assert [route for route in FROZEN["routes"] if ask(route).status_code in (404, 405)] == []
        assert ask("GET /not-a-route").status_code == 404
        [detected] = ask("POST /detect", json={"inputs": [text], "parameters": {"windows": True}}).json()
        [[top]] = ask("POST /", json={"inputs": text, "parameters": {"top_k": 1}}).json()
        [uploaded] = ask("POST /file", params={"suffix": ".csv", "column": "b"}, data=f"b\n{text}").json()[
            "predictions"
        ]
    for prediction in (detected, uploaded):
        assert prediction["heads"]["authorship"]["scores"] == pytest.approx(scores, abs=1e-6)
        assert len(prediction["windows"]) == len(frozen["windows"])
    assert (top["label"], top["score"]) == (max(scores, key=scores.get), pytest.approx(max(scores.values()), abs=1e-6))


def test_the_public_names_stay():
    assert set(FROZEN["__all__"]) <= set(hf_detect.__all__)
    for name, base in FROZEN["bases"].items():
        assert base in [own.__name__ for own in getattr(hf_detect, name).__mro__]


@pytest.mark.parametrize("name", FROZEN["signatures"])
def test_a_signature_gains_only_optional_parameters(name):
    current, frozen = describe_parameters(attrgetter(name)(hf_detect)), FROZEN["signatures"][name]
    positional = [key for key, facts in frozen.items() if facts["kind"] in POSITIONAL]
    assert list(current)[: len(positional)] == positional
    for key, facts in frozen.items():
        assert current[key]["kind"] in (facts["kind"], "POSITIONAL_OR_KEYWORD"), key
        assert "default" not in facts or current[key].get("default", ...) == facts["default"], key
    added = {key: facts for key, facts in current.items() if key not in frozen}
    assert [key for key, facts in added.items() if "default" not in facts and "VAR_" not in facts["kind"]] == []
