"""`DetectorModel.push_to_hub`, against a stand-in Hub."""

import shutil

import pytest
import torch
from huggingface_hub import HfApi, ModelCard, constants
from transformers import AutoModel

from hf_detect import DetectorModel
from hf_detect.model.remote_code import renamed_card
from tests.support.fake_hub import REPO, fake_hub
from tests.support.rows import read_json, write_json

TOKEN = "hf_a_token"
SNIPPET = 'detect = pipeline("text-classification", model={}, trust_remote_code=True)'


@pytest.fixture
def hub(monkeypatch):
    with fake_hub(TOKEN) as hub:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", hub.endpoint)
        template = hub.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("transformers.utils.hub.hf_api", lambda: HfApi(endpoint=hub.endpoint))
        yield hub


def pushed_card(hub):
    return hub.files["README.md"].decode()


def test_renaming_changes_only_the_title_and_the_snippet():
    def card(title, name):
        return f"---\n# a comment\ntags: []\n---\n\n# {title}\n\n{SNIPPET.format(name)}\n\n# Notes on old\n"

    assert renamed_card(card("old", r'"C:\\me\\\"old\""'), "team/my_model") == card(r"my\_model", '"team/my_model"')
    assert renamed_card(card("old", '"old"'), r'\1 "<b>') == card(r"\\1 \"\<b\>", r'"\\1 \"<b>"')


@pytest.mark.parametrize("loader", [DetectorModel, AutoModel])
def test_a_push_has_our_card_under_the_new_name_and_no_local_path(loader, hub, pan_model, tmp_path):
    folder = shutil.copytree(pan_model, tmp_path / "private-folder", ignore=shutil.ignore_patterns("checkpoint-*"))
    config = read_json(folder / "config.json")
    config["text_config"]["_name_or_path"] = "/home/private-folder/backbone"  # as earlier releases stored it
    write_json(folder / "config.json", config)
    card = (folder / "README.md").read_text()
    model = loader.from_pretrained(folder, trust_remote_code=True)
    (folder / "README.md").write_text("The card of a later run.")

    model.push_to_hub(REPO, token=TOKEN, tags=["essays"])
    assert "\n# detector\n" in pushed_card(hub)
    assert SNIPPET.format(f'"{REPO}"') in pushed_card(hub)
    assert pushed_card(hub).partition("## Labels")[2] == card.partition("## Labels")[2]
    assert "## Metrics" in pushed_card(hub)
    assert ModelCard(pushed_card(hub)).data.tags == ["hf_detect", "essays"]
    assert {"model.safetensors", "pipeline.py", "tokenizer.json"} <= set(hub.files)
    for name, content in hub.files.items():
        assert "/" not in name
        assert b"private-folder" not in content, name
        assert str(tmp_path.parent).encode() not in content, name


def test_a_model_from_the_hub_keeps_its_card_until_its_weights_change(hub, pan_model):
    DetectorModel.from_pretrained(pan_model).push_to_hub(REPO, token=TOKEN)
    card, model = pushed_card(hub), DetectorModel.from_pretrained(REPO)
    del hub.files["README.md"]
    model.push_to_hub(REPO, token=TOKEN)
    assert pushed_card(hub) == card

    with torch.no_grad():
        model.classifier.weight.neg_()
    model.push_to_hub(REPO, token=TOKEN)
    assert "%" not in pushed_card(hub)
    assert "No metrics are recorded" in pushed_card(hub)
    assert "evidence, not proof" in pushed_card(hub)
    assert SNIPPET.format(f'"{REPO}"') in pushed_card(hub)


def test_saving_with_a_push_leaves_the_folders_card_and_uploads_a_complete_model(hub, pan_model, tmp_path):
    (tmp_path / "README.md").write_text("My notes")
    DetectorModel.from_pretrained(pan_model).save_pretrained(tmp_path, push_to_hub=True, repo_id=REPO, token=TOKEN)
    assert (tmp_path / "README.md").read_text() == "My notes"
    assert "## Metrics" in pushed_card(hub)
    assert {"modeling.py", "tokenizer.json"} <= set(hub.files)
