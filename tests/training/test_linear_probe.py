"""`--linear_probe`, against scikit-learn on states taken from the stock backbone."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoTokenizer

from hf_detect import Detector
from tests.support.commands import ROOT, main_scores, metrics_of, refused, run
from tests.support.rows import pan_rows, write_jsonl

BEST = ROOT / "recipes/configs/pan-best.yaml"
ROWS = pan_rows(150, noise=0.2)
LONG = " ".join(row["text"] for row in pan_rows(9, seed=4))
TEXTS = [*(row["text"] for row in pan_rows(12, seed=3)), LONG]


@torch.no_grad()
def stock_features(folder, texts):
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    rows = []
    for text in texts:
        ids = tokenizer(text, return_tensors="pt").input_ids
        states, end = model(ids, output_hidden_states=True).hidden_states, 1 + min(30, ids.shape[1] // 3)
        parts = [part for layer in (1, 3, 5) for part in (states[layer][0, 1:end], states[layer][0, end:])]
        rows.append(torch.cat([part.mean(0) for part in parts]))
    return torch.stack(rows).double().numpy()


def regression(folder, labels, penalty, **options):
    """The probabilities of `TEXTS`, after a fit on `ROWS`."""
    model = LogisticRegression(C=1 / (2 * penalty * len(ROWS)), tol=1e-8, max_iter=2000, **options)
    fitted = make_pipeline(StandardScaler(), model).fit(stock_features(folder, [row["text"] for row in ROWS]), labels)
    return fitted.predict_proba(stock_features(folder, TEXTS))


@pytest.mark.parametrize(
    ("kind", "extra"),
    [("roberta", {}), ("roberta", {"fast_path": False, "dataloader_drop_last": True}), ("gemma2", {})],
)
def test_it_is_logistic_regression_on_the_frozen_backbone(kind, extra, backbone, pan_flags, tmp_path):
    folder = backbone(kind, num_hidden_layers=6, max_position_embeddings=258)
    flags = pan_flags | extra | {"model_name_or_path": folder, "train_file": write_jsonl(tmp_path / "rows.jsonl", ROWS)}
    run("train", "pan", **flags, config=BEST, probe_penalty=0.05, output_dir=tmp_path / "model")

    expected = regression(folder, [row["label"] for row in ROWS], 0.05, class_weight="balanced")
    assert 93 < len(AutoTokenizer.from_pretrained(folder)(LONG).input_ids) <= 256
    scores = main_scores(Detector.from_pretrained(tmp_path / "model").predict(TEXTS))
    np.testing.assert_allclose(scores, expected, atol=3e-3)

    model = AutoModel.from_pretrained(tmp_path / "model", trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model", trust_remote_code=True, padding_side="left")
    logits = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(logits.softmax(-1), scores, atol=1e-4, rtol=0)


def test_it_reads_the_means_of_chosen_layers_and_keeps_no_later_one(backbone, pan_flags, tmp_path):
    folder = backbone("roberta", num_hidden_layers=6, max_position_embeddings=258)
    flags = pan_flags | {"model_name_or_path": folder, "probe_layers": [4, 0], "output_dir": tmp_path}
    run("train", "pan", "--linear_probe", "--mean_pooling", **flags)
    ids = AutoTokenizer.from_pretrained(folder)(LONG, return_tensors="pt").input_ids
    states = AutoModel.from_pretrained(folder)(ids, output_hidden_states=True).hidden_states
    model = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    torch.testing.assert_close(model(ids).embeddings, torch.cat([states[0], states[4]], -1)[:, 1:].mean(1))
    assert len(model.backbone.encoder.layer) == 4


def test_each_tag_is_a_separate_regression(backbone, tmp_path):
    folder = backbone("roberta", num_hidden_layers=6, max_position_embeddings=258)
    tags = [["a", "b", "c", "a|b", "b|c", "a|c"][row["label"]] for row in ROWS]
    rows = write_jsonl(
        tmp_path / "rows.jsonl", [row | {"label": row_tags} for row, row_tags in zip(ROWS, tags, strict=True)]
    )
    files = {"model_name_or_path": folder, "train_file": rows, "dev_file": rows, "output_dir": tmp_path / "model"}
    like_pan = {"mean_pooling": False, "probe_layers": [1, 3, 5], "probe_penalty": 0.03, "all_windows": False}
    run("train", "custom", "--linear_probe", **files, **like_pan, fit_thresholds=False)
    predictions = Detector.from_pretrained(tmp_path / "model").predict(TEXTS[:-1])  # the last is read in passages
    for tag in "abc":
        expected = regression(folder, [tag in row_tags for row_tags in tags], 0.03)[:-1, 1]
        assert [row["heads"]["label"]["scores"][tag] for row in predictions] == pytest.approx(expected, abs=3e-3)


def test_it_learns_from_votes_and_the_card_tells_of_no_fine_tuning(exist_flags, tmp_path):
    run("train", "exist", "--linear_probe", **exist_flags, output_dir=tmp_path)
    heads = metrics_of(tmp_path)["heads"]
    assert min(heads[name]["metrics"]["macro_recall"] for name in ("task1_1", "task1_2")) > 0.8
    card = (tmp_path / "README.md").read_text()
    assert "| Frozen layers read | 1, 2 |" in card
    assert not any(words in card for words in ("fine-tuned", "Learning rate", "checkpoint"))


def test_a_window_of_any_length_has_an_embedding_that_ignores_padding(pan_flags, backbone, tmp_path):
    run("train", "pan", "--linear_probe", **pan_flags | {"model_name_or_path": backbone("gemma2")}, output_dir=tmp_path)
    model = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    ids, mask = torch.arange(5, 13).expand(8, 8), torch.ones(8, 8).tril().long()
    alone = torch.cat([model(ids[:1, :length]).embeddings for length in range(1, 9)])
    assert alone.ne(0).all()
    torch.testing.assert_close(model(ids, mask).embeddings, alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("name", "value"), [("use_peft", True), ("contrastive_weight", 0.1), ("probe_penalty", 0), ("probe_layers", 3)]
)
def test_settings_that_it_cannot_honour_are_refused(name, value, pan_flags, tmp_path):
    assert f"--{name}" in refused("train", "pan", "--linear_probe", **pan_flags, **{name: value}, output_dir=tmp_path)
