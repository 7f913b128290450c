"""The manual's commands and snippets, run as they are written on tiny models and files."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from unittest import mock

import pytest
from accelerate.commands.config.config_args import load_config_from_file
from accelerate.commands.launch import launch_command_parser
from huggingface_hub import constants

from hf_detect import DetectorArguments
from hf_detect.cli import parser
from hf_detect.tasks.base import TASKS
from hf_detect.tasks.options import resolve_options
from hf_detect.workflows.ablation.study import Study
from hf_detect.workflows.calibration.fitting import Calibration
from tests.support.backbones import save_backbone, save_marian
from tests.support.commands import ROOT, run, training_arguments
from tests.support.fake_endpoint import fake_endpoint, human_rows
from tests.support.rows import (
    exist_items,
    machine_rows,
    pan_rows,
    span_rows,
    topic_rows,
    write_csv,
    write_json,
    write_jsonl,
)
from tests.support.server import serving

README = ROOT / "README.md"
# In the README's order, in which later pages use the models of earlier ones.
PAGES = [README, *(ROOT / path for path in re.findall(r"^\| \[.*?\]\((docs/\S+)\)", README.read_text(), re.M))]
# Their commands need the real data, and are only parsed.
MEASUREMENTS = ("results.md", "performance.md")
# Its models must really learn, or no precision can be proved.
LOOP = "moderation.md"
# Its labeller must give labels that can be learnt. `tests/generation/test_label.py` runs it.
POLICY = "policy.md"
# Its examples are the fragments in docstrings.
API = "api.md"
# Its examples need Ray and Spark. `make cluster-check` runs them.
CLUSTERS = "clusters.md"
TINY = ["--max_steps", "2", "--max_length", "32"]
PROBES = {"recipes/configs/machine-best.yaml", "recipes/configs/spans-best.yaml"}
TINY_PROBE = ["--probe_layers", "0", "2"]
DEFAULT_URL = "http://127.0.0.1:8000"
BACKBONES = {
    "FacebookAI/roberta-base": "roberta",
    "distilbert/distilroberta-base": "roberta",
    "FacebookAI/xlm-roberta-base": "xlm-roberta",
    "FacebookAI/xlm-roberta-large": "xlm-roberta",
    "google/gemma-2-2b": "gemma2",
    "sentence-transformers/all-MiniLM-L6-v2": "roberta",
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines() if line.strip()]


def hf_detect_arguments(command):
    """Return the arguments that make `hf-detect` do this command in one process, or `None` for another program."""
    if command[:2] != ["accelerate", "launch"]:
        return command[1:] if command[0] == "hf-detect" else None
    launch = launch_command_parser().parse_args(command[2:])
    if launch.config_file:
        load_config_from_file(launch.config_file)
    if launch.module:
        assert launch.training_script == "hf_detect"
        return launch.training_script_args
    script = ROOT / launch.training_script
    assert script.is_file()
    return ["train", script.stem, *launch.training_script_args]


def parse(command):
    """Check a command's flags and the files that it names, without running it."""
    arguments = hf_detect_arguments(command) or [None]
    if arguments[0] == "train":
        training_arguments(*arguments[1:])
    elif arguments[0] == "ablate":
        study = Study.read(arguments[1], {})
        for name in study.variants:
            DetectorArguments(**resolve_options(study.task, study.options_of(name)).arguments).check_conflicts()
    elif arguments[0] is not None:
        parser.parse(arguments)
    elif command[0] == "make":
        subprocess.run([*command, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
    elif command[:2] == ["python", "-m"]:
        assert (ROOT / command[2].replace(".", "/")).with_suffix(".py").is_file()
    else:
        assert command[0] in ("source", "hf")


@pytest.fixture
def workplace(tmp_path, backbone, monkeypatch):
    """Write the files that the manual names. A tiny model in a folder with a Hub model's name stands in for it."""
    monkeypatch.chdir(shutil.copytree(ROOT / "recipes", tmp_path / "recipes").parent)
    for name, kind in BACKBONES.items():
        shutil.copytree(backbone(kind), tmp_path / name)
    toxic = {"id2label": {0: "toxic", 1: "insult"}, "problem_type": "multi_label_classification"}
    save_backbone("bert", tmp_path / "unitary/toxic-bert", **toxic)
    save_backbone(
        "roberta", tmp_path / "openai-community/roberta-base-openai-detector", id2label={0: "Fake", 1: "Real"}
    )
    for pair in ("en-es", "es-en"):
        save_marian(tmp_path / f"Helsinki-NLP/opus-mt-{pair}", "river")
    for seed, (name, count) in enumerate({"train": 42, "dev": 14, "held-out": 500}.items()):
        write_jsonl(tmp_path / f"{name}.jsonl", [row | {"source_dataset": "a"} for row in pan_rows(count, seed)])
        write_json(tmp_path / f"{name.replace('held-out', 'test')}.json", exist_items(12, seed))
    for name in ("test", "gold"):
        write_jsonl(tmp_path / f"{name}.jsonl", [row | {"id": 90 - key} for key, row in enumerate(pan_rows(7, 5))])
    for seed, name in enumerate(("train", "dev", "test")):
        write_jsonl(tmp_path / f"machine-{name}.jsonl", machine_rows(12, seed))
        write_jsonl(tmp_path / f"spans-{name}.jsonl", span_rows(12, seed))
    (tmp_path / "known/human").mkdir(parents=True)
    for row in machine_rows(240, seed=7)[::2]:
        (tmp_path / f"known/human/{row['id']}.txt").write_text(row["text"])
    write_csv(tmp_path / "archive.csv", [row | {"writer": "ab"[n % 2]} for n, row in enumerate(human_rows(120))])
    (tmp_path / "hatecheck.csv").write_text("test_case,label_gold,functionality,target_ident\na,hateful,f,women\n")
    (tmp_path / "essays").mkdir()
    (tmp_path / "essays/first.md").write_text(pan_rows(1)[0]["text"])
    for name in ("rows", "new"):
        write_csv(tmp_path / f"{name}.csv", pan_rows(28))
    labels = [(["NO"] * 2, "", "sport"), (["YES"] * 2, "women", "sport|news"), (["YES", "NO", "YES"], "men", "news")]
    posts = ((row["text"], *labels[row["label"] % 3]) for row in pan_rows(42))
    posts = [dict(zip(("body", "abusive", "target", "topics"), post, strict=True)) for post in posts]
    write_csv(tmp_path / "posts.csv", posts)
    write_csv(tmp_path / "new-posts.csv", [post | {"body": f"{post['body']} again"} for post in posts])
    for seed, (name, count) in enumerate({"comments": 30, "more-comments": 600}.items()):
        rows = topic_rows(count, seed, ("NO", "NO", "YES"))
        topics = ("sport", "sport|news", "news")
        comments = (
            {"text": row["text"], "abusive": row["label"], "topics": topics[n % 3], "weight": 1 + n % 2}
            for n, row in enumerate(rows)
        )
        write_csv(tmp_path / f"{name}.csv", list(comments))
    return tmp_path


def test_the_manual_runs(workplace, monkeypatch):
    # After two steps no model has learnt, and `calibrate` would rightly refuse them all.
    monkeypatch.setattr(Calibration, "_check_has_learnt", lambda _calibration: None)
    for page in (page for page in PAGES if page.name not in (*MEASUREMENTS, LOOP, POLICY, API, CLUSTERS)):
        # A page may define a task, which other tests must not find in the registry.
        with ExitStack() as servers, monkeypatch.context() as patch, mock.patch.dict(TASKS):
            url = None
            names = {}
            for language, block in blocks(page):
                if language == "yaml":
                    (workplace / block.split()[1]).write_text(block)
                elif language == "python":
                    exec(block.replace(DEFAULT_URL, str(url)), names)
                for command in commands(block) if language == "bash" else ():
                    arguments = hf_detect_arguments(command)
                    if command[0] == "curl":
                        subprocess.run([word.replace(DEFAULT_URL, url) for word in command], check=True)
                    elif arguments is None or "--push_to_hub" in arguments:
                        parse(command)
                    elif arguments[0] in ("mirror", "build"):
                        tiny = [*TINY[2:], *TINY_PROBE] if arguments[0] == "build" else []
                        run(*arguments, *tiny, endpoint=servers.enter_context(fake_endpoint()).url)
                    elif arguments[0] == "serve":
                        url = servers.enter_context(serving(*arguments[1:])).url
                        patch.setattr(constants, "HF_HUB_OFFLINE", False)
                    else:
                        tiny = TINY if arguments[0] in ("train", "ablate") else []
                        probe = TINY_PROBE if PROBES & set(arguments) else []
                        run(*arguments, *tiny, *probe)
    assert (workplace / "out/together/report.html").exists()
    assert (workplace / "out/abuse-2/model.safetensors").exists()

    # The quickstart takes the reader through the report by its headings.
    sections = re.findall(r"<h2>(.*?)</h2>", (workplace / "out/quickstart-report/report.html").read_text())
    quickstart = (ROOT / "docs/quickstart.md").read_text()
    assert sections and [name for name in sections if f"| {name} |" not in quickstart] == []


def test_the_moderation_loop_runs(backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone("roberta"), "sentence-transformers/all-MiniLM-L6-v2")
    (tmp_path / "convabuse").mkdir()
    for seed, (name, count) in enumerate({"train": 1700, "dev": 60}.items()):
        rows = enumerate(topic_rows(count, seed, ("NO", "NO", "YES")))
        rows = [{"id": f"c{n}", "text": row["text"], "abusive": [row["label"]] * 3} for n, row in rows]
        write_jsonl(tmp_path / f"convabuse/{name}.jsonl", rows)
    names = {}
    done = {}
    for language, block in blocks(ROOT / "docs" / LOOP):
        if language == "python":
            exec(block, names)
        for arguments in map(hf_detect_arguments, commands(block) if language == "bash" else ()):
            quick = ["--learning_rate", "5e-3", "--num_train_epochs", "1"] if arguments[0] == "train" else []
            done[arguments[0]] = run(*arguments, *quick)
    assert list(done) == ["inspect", "train", "calibrate", "predict", "compare", "audit"]
    assert "700 labelled texts in first.jsonl and queue.xlsx" in done["train"].err and "macro_f1" in done["compare"].out


def test_the_commands_of_measurements_and_shipped_files_parse(monkeypatch):
    monkeypatch.chdir(ROOT)
    pages = [ROOT / "docs" / name for name in (*MEASUREMENTS, CLUSTERS)]
    scripts = [text for page in pages for language, text in blocks(page) if language == "bash"]
    for path in (ROOT / "recipes").rglob("*.yaml"):
        scripts.append(path.read_text().splitlines()[0].removeprefix("# ").replace("RANK", "0"))
        assert str(path.relative_to(ROOT)) in scripts[-1]
    for command in (command for script in scripts for command in commands(script)):
        parse([*command[:-1], "--output_dir=."] if command[-1] == "..." else command)


def test_every_page_is_listed_and_every_link_leads_somewhere():
    assert set(PAGES) == {README, *(ROOT / "docs").glob("*.md")}
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.is_file(), (page, path)
            if anchor:
                assert anchor in anchors(target), (page, anchor)
