import json
import re
from functools import partial

import pytest
import torch
from huggingface_hub import HfApi, constants

from hf_detect import Detector, InputError
from tests.support.commands import main_scores, metrics_of, python, refused, run
from tests.support.fake_hub import REPO, fake_hub
from tests.support.rows import read_jsonl

TOKEN = "hf_a_token_that_must_stay_here"


def client_of(hub, home):
    return {"HF_ENDPOINT": hub.endpoint, "HF_HUB_OFFLINE": "0", "HF_HOME": str(home)}


@pytest.fixture
def hub(monkeypatch):
    with fake_hub(TOKEN) as hub:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("hf_detect.training.callbacks.hub.HfApi", partial(HfApi, endpoint=hub.endpoint))
        yield hub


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
