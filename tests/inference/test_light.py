"""An export in an install that has only what `requirements-light.txt` brings."""

import json
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
import requests
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hf_detect import Detector
from tests.support.commands import ROOT, main_scores, python, words
from tests.support.rows import pan_rows, span_rows, write_jsonl
from tests.support.server import serving_in_a_new_interpreter

TEXTS = [row["text"] for row in span_rows(4, seed=3) + pan_rows(4)] + ["", "ａｐｐｌｅ <s> riv\u200ber " * 40]
HIDING = """
import sys
for name in {names}:
    sys.modules[name] = None
"""


def with_dependencies(names, installed):
    for name in set(map(canonicalize_name, names)) - installed:
        installed.add(name)
        try:
            needs = map(Requirement, requires(name) or [])
        except PackageNotFoundError:
            continue
        with_dependencies(
            [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})], installed
        )
    return installed


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """The environment of a process that can import no other package."""
    listed = re.findall(r"^[a-z][\w-]*", (ROOT / "requirements-light.txt").read_text(), re.M)
    kept = with_dependencies(listed, {"hf-detect"})
    others = [
        name for name, packages in packages_distributions().items() if kept.isdisjoint(map(canonicalize_name, packages))
    ]
    assert {"torch", "transformers", "scipy"} <= set(others)
    folder = tmp_path_factory.mktemp("light")
    (folder / "sitecustomize.py").write_text(HIDING.format(names=sorted(set(others) - sys.stdlib_module_names)))
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def rows(tmp_path):
    return write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in TEXTS])


def test_it_gives_the_answers_of_the_torch_model(light, exported, span_model, rows):
    printed = python("-m", "hf_detect", "predict", exported, exported, rows, "--spans", "--explain", env=light).stdout
    ours, theirs = (
        list(map(json.loads, printed.splitlines())),
        Detector.from_pretrained(span_model).predict(TEXTS, spans=True),
    )
    assert [answer["flags"] for answer in ours] == [answer["flags"] for answer in theirs]
    del ours[-2], theirs[-2]
    torch.testing.assert_close(main_scores(ours), main_scores(theirs), atol=1e-4, rtol=0)
    sentences = ([span["score"] for answer in answers for span in answer["spans"]] for answers in (ours, theirs))
    assert next(sentences) == pytest.approx(next(sentences), abs=1e-4)
    assert all(answer["explanation"] for answer in ours)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.html"])
def test_it_writes_files(light, exported, rows, name, tmp_path):
    done = python("-m", "hf_detect", "predict", exported, rows, "--output", tmp_path / name, env=light)
    assert f"Wrote {len(TEXTS)} rows" in done.stderr and (tmp_path / name).stat().st_size


def test_it_serves(light, exported, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", light["PYTHONPATH"])
    with serving_in_a_new_interpreter(exported) as server:
        answers = requests.post(f"{server.url}/detect", json={"inputs": TEXTS[:4]}, timeout=30).json()
    torch.testing.assert_close(main_scores(answers), main_scores(Detector.from_pretrained(exported).predict(TEXTS[:4])))


def test_what_needs_more_names_the_install_command(light, exported, span_model, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", light["PYTHONPATH"])
    for arguments in (["predict", span_model, rows], ["evaluate", exported, rows, "--output", tmp_path / "report"]):
        done = subprocess.run(words(sys.executable, "-m", "hf_detect", *arguments), capture_output=True, text=True)
        assert done.returncode == 2 and "pip install ." in done.stderr


def test_the_full_install_never_imports_torch_for_an_export(exported, rows):
    imported = python("-X", "importtime", "-m", "hf_detect", "predict", exported, rows).stderr
    assert re.search(r"\| +onnxruntime$", imported, re.M) and not re.search(
        r"\| +(torch|transformers)$", imported, re.M
    )


# It ends the process before ONNX Runtime starts, so that not even a failing test sends anything.
AT_THE_IMPORT = """
import os, sys

def report(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(report)
import hf_detect
hf_detect.Detector.from_pretrained(sys.argv[1])
"""


def test_onnx_runtime_starts_with_its_telemetry_off(exported, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert python("-c", AT_THE_IMPORT, exported).stdout == "1\n"
    assert "ENV ORT_DISABLE_TELEMETRY=1" in (ROOT / "Dockerfile").read_text()
