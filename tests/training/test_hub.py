import json
import re
import tarfile
from functools import partial

import pytest
import torch
from huggingface_hub import HfApi, constants

from hf_detect import Detector, DetectorModel, InputError
from tests.support.commands import ROOT, main_scores, metrics_of, python, refused, run
from tests.support.fake_hub import REPO, fake_hub
from tests.support.kills import contents
from tests.support.rows import machine_rows, pan_rows, read_jsonl, write_csv, write_jsonl

TOKEN = "hf_a_token_that_must_stay_here"


def client_of(hub, home):
    return {"HF_ENDPOINT": hub.endpoint, "HF_HUB_OFFLINE": "0", "HF_HOME": str(home)}


@pytest.fixture
def hub(monkeypatch):
    with fake_hub(TOKEN) as hub:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("hf_detect.training.callbacks.hub.HfApi", partial(HfApi, endpoint=hub.endpoint))
        yield hub


@pytest.mark.slow
def test_a_pushed_model_loads_by_its_name_and_by_its_cards_snippet(hub, pan_flags, tmp_path):
    run("train", "pan", "--push_to_hub", **pan_flags, output_dir=tmp_path / "model", hub_model_id=REPO, hub_token=TOKEN)
    snippet = re.search("```python\n(.*?)```", hub.files["README.md"].decode(), re.DOTALL)[1]
    ours = f"import json, hf_detect\nprint(json.dumps(hf_detect.Detector.from_pretrained({REPO!r}).predict('apple')))"
    from_card, from_hub = python("-c", snippet + ours, env=client_of(hub, tmp_path / "home")).stdout.splitlines()
    assert "'label': " in from_card
    here = Detector.from_pretrained(tmp_path / "model").predict("apple")
    torch.testing.assert_close(main_scores(json.loads(from_hub)), main_scores(here))


@pytest.mark.parametrize(("use_peft", "strategy"), [(False, "checkpoint"), (True, "every_save")])
def test_a_push_holds_the_model_and_nothing_private(use_peft, strategy, hub, pan_flags, tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    (model / "notes.txt").write_text("private")
    flags = pan_flags | {"output_dir": model, "use_peft": use_peft, "hub_strategy": strategy, "hub_model_id": REPO}
    run("train", "pan", "--push_to_hub", **flags, hub_token=TOKEN)
    card = hub.files["README.md"].decode()
    assert hub.files["model.safetensors"] == (model / "model.safetensors").read_bytes()
    assert {"model.safetensors", "last-checkpoint/optimizer.pt"} <= set(hub.files)
    assert f"{100 * metrics_of(model)['macro_recall']:.1f}%" in card
    assert "evidence, not proof" in card
    secrets = [TOKEN, *(row["text"] for name in ("train_file", "dev_file") for row in read_jsonl(pan_flags[name]))]
    for name, content in (file for commit in hub.commits for file in commit.items()):
        assert not re.search(r"^adapter|results/|training_args|notes", name)
        assert not any(secret.encode() in content for secret in secrets), name


def test_push_to_hub_saves_a_finished_model_and_uploads_only_that(hub, trainer_for):
    trainer = trainer_for(hub_model_id=REPO)
    trainer.train()
    assert not hub.commits
    assert REPO in trainer.push_to_hub("A first model", token=TOKEN).commit_url
    assert {"model.safetensors", "pipeline.py", "tokenizer.json"} <= set(hub.files)
    assert not any("/" in name for name in hub.files)
    assert f'model="{REPO}"' in hub.files["README.md"].decode()


def test_a_public_repository_is_refused_when_a_private_one_is_asked_for(hub, trainer_for, pan_flags, tmp_path):
    options = {"hub_model_id": REPO, "hub_token": TOKEN, "hub_private_repo": True}
    for folds in (1, 2):
        flags = pan_flags | options | {"folds": folds, "output_dir": tmp_path / "out"}
        assert "exists and is public" in refused("train", "pan", "--push_to_hub", **flags)
        assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="exists and is public"):
        trainer_for(**options).push_to_hub()
    assert not hub.commits


def test_training_continues_after_a_proxys_error_page(hub, pan_flags, tmp_path):
    flags = pan_flags | {"hub_model_id": REPO, "hub_token": TOKEN, "output_dir": tmp_path}
    hub.fails_once = "validate-yaml"
    assert "checkpoint-3 was not pushed" in run("train", "pan", "--push_to_hub", **flags).err
    assert hub.files["model.safetensors"] == (tmp_path / "model.safetensors").read_bytes()

    hub.fails_once = "validate-yaml"
    message = refused("train", "pan", "--push_to_hub", "--overwrite_output_dir", **flags, hub_strategy="end")
    assert f"The model is safe in {tmp_path}" in message


def test_an_outage_of_the_hub_does_not_lose_the_trained_model(hub, trainer_for, tmp_path):
    trainer = trainer_for(hub_model_id=REPO, hub_token=TOKEN, save_strategy="no")
    trainer.train()
    hub.fails_once = "repos/create"
    with pytest.raises(InputError, match="The model is safe in"):
        trainer.push_to_hub()
    assert (trainer.args.output_path / "results" / "metrics.json").exists()


MARKER = "Quirinus"


def marked_documents(folder, count, seed):
    """Documents with the marker in every name and text. Their labels are random, so that the model errs."""
    for number, row in enumerate(machine_rows(count, seed)):
        file = folder / ("human", "machine")[number // 2 % 2] / f"{MARKER} {number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{MARKER} {row['text']}")
    return folder


def marked(files):
    return [name for name, content in files.items() if MARKER.lower().encode() in (name.encode() + content).lower()]


def test_no_folder_and_no_push_holds_a_name_or_text_of_the_users(hub, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = {"train": 24, "dev": 12, "test": 4, "known": 80}
    train, dev, test, known = (
        marked_documents(tmp_path / f"{MARKER} {name}", count, seed)
        for seed, (name, count) in enumerate(counts.items())
    )
    flags = {"model_name_or_path": backbone("roberta"), "train_file": train, "dev_file": dev, "num_train_epochs": 1}
    pushing = {"push_to_hub": True, "hub_model_id": REPO, "hub_token": TOKEN, "hub_strategy": "checkpoint"}
    run("train", "machine", **flags, **pushing, test_file=test, output_dir="out/trained")
    run("train", "machine", **flags, folds=2, output_dir="out/folds")
    run("calibrate", "out/trained", known, threshold=0.6, output="out/calibrated")
    run("export", "out/calibrated", check_file=test, output="out/exported")
    monkeypatch.setattr("transformers.utils.hub.hf_api", partial(HfApi, endpoint=hub.endpoint))
    DetectorModel.from_pretrained("out/calibrated").push_to_hub(REPO, token=TOKEN)

    for name in ("trained", "folds", "calibrated", "exported"):
        assert marked(contents(tmp_path / "out" / name)) == []
    assert "Calibration" in hub.files["README.md"].decode()
    assert [marked(commit) for commit in hub.commits] == [[]] * len(hub.commits)
    assert "most confident errors" in (tmp_path / "out/trained/results/report.html").read_text()
    assert marked(contents(tmp_path / "out/trained-answers")) == ["submission.jsonl"]

    run("train", "machine", **flags, quote_errors=True, output_dir="out/quoting")
    assert marked(contents(tmp_path / "out/quoting")) == ["results/report.html"]
    run("evaluate", "out/trained", dev, output="out/report")
    assert marked(contents(tmp_path / "out/report")) == ["report.html"]

    monkeypatch.chdir("out")
    for name in ("calibrated", "exported"):
        card = (tmp_path / "out" / name / "README.md").read_text()
        assert f"\n# {name}\n" in card and REPO not in card and "out/" not in card
        snippet = re.search("```python\n(.*?)```", card, re.DOTALL)[1]
        assert f'"{name}"' in snippet
        exec(snippet)


def test_a_released_models_file_names_reach_neither_its_calibrated_copy_nor_the_hub(hub, tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/released/9133b8e.tar.xz") as archive:
        archive.extractall(tmp_path, [member for member in archive if member.name.startswith("pan/")], filter="data")
    assert ".jsonl" in (tmp_path / "pan/README.md").read_text()
    run("calibrate", tmp_path / "pan", write_jsonl(tmp_path / "rows.jsonl", pan_rows(120, 9)), output=tmp_path / "new")
    card = (tmp_path / "new/README.md").read_text()
    assert re.search(r"^Trained on \d+ rows\. The \d+ dev rows are from another file\.$", card, re.MULTILINE)
    assert 'model="new"' in card and ".jsonl" not in card
    monkeypatch.setattr("transformers.utils.hub.hf_api", partial(HfApi, endpoint=hub.endpoint))
    DetectorModel.from_pretrained(tmp_path / "pan").push_to_hub(REPO, token=TOKEN)
    assert b"Trained on" in hub.files["README.md"] and b".jsonl" not in hub.files["README.md"]


@pytest.mark.parametrize(
    ("task", "name", "ids", "place"),
    [
        ("pan", "test.jsonl", [17, 4], "model/results/submission.jsonl"),
        ("pan", "test.jsonl", ["ann1", "bo2"], "model-answers/submission.jsonl"),
        ("pan", "test.csv", ["17", "4"], "model-answers/submission.jsonl"),
        ("custom", "test.jsonl", [17, 4], "model-answers/predictions.jsonl"),
        ("custom", "test.jsonl", [0, 1], "model/results/predictions.jsonl"),
    ],
)
def test_answers_with_the_users_ids_lie_beside_the_model(task, name, ids, place, pan_flags, tmp_path):
    write = write_csv if name.endswith(".csv") else write_jsonl
    test = write(tmp_path / name, [{"id": key, "text": "apple"} for key in ids])
    run("train", task, **pan_flags, max_steps=1, save_strategy="no", test_file=test, output_dir=tmp_path / "model")
    assert list(tmp_path.glob("model*/**/*.jsonl")) == [tmp_path / place]
    assert [str(row["id"]) for row in read_jsonl(tmp_path / place)] == list(map(str, ids))
