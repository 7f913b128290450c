import pytest
import torch
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

from hf_detect import Detector
from hf_detect.workflows.exporting import onnx, tracing
from tests.support.commands import ROOT, main_scores, refused, run
from tests.support.rows import pan_rows, read_json, write_jsonl

TEXTS = [row["text"] for row in pan_rows(40, seed=6)] + ["ａｐｐｌｅ\n riv\u200ber " * 100, "a"]


def assert_same_answers(first, second, tolerance):
    ours, theirs = (Detector.from_pretrained(model).predict(TEXTS) for model in (first, second))
    torch.testing.assert_close(main_scores(ours), main_scores(theirs), atol=tolerance, rtol=0)
    return [[row["flags"] for row in predictions] for predictions in (ours, theirs)]


def scores_in_graph(folder):
    """Return the first text's scores by the graph's `logits`, as another runtime computes them."""
    ids = torch.tensor([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXTS[0]).ids])
    inputs = {"input_ids": ids.numpy(), "attention_mask": torch.ones_like(ids).numpy()}
    logits = torch.tensor(InferenceSession(folder / "model.onnx").run(["logits"], inputs)[0])
    labels = read_json(folder / "config.json")["id2label"].values()
    return dict(zip(labels, logits.softmax(-1)[0].tolist(), strict=True))


def test_export_keeps_cleaning_windows_and_calibration(pan_model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", pan_rows(700, seed=7, noise=0.3))
    run("calibrate", pan_model, rows, output=tmp_path / "model", target_fpr=0.1)
    assert "same_label             1.0000" in run("export", tmp_path / "model", output=tmp_path / "onnx").out
    flags, exported_flags = assert_same_answers(tmp_path / "model", tmp_path / "onnx", 1e-4)
    assert flags == exported_flags
    assert {"uncertain", "windowed"} <= {flag for row in flags for flag in row}
    assert not list((tmp_path / "onnx").glob("*.safetensors"))
    assert str(ROOT).encode() not in (tmp_path / "onnx" / "model.onnx").read_bytes()
    for name in ("model", "onnx"):
        run("evaluate", tmp_path / name, rows, output=tmp_path / f"{name}-report")
    reports = [read_json(tmp_path / f"{name}-report" / "metrics.json") for name in ("model", "onnx")]
    assert reports[0]["macro_f1"] == reports[1]["macro_f1"]


def test_int8_says_how_far_it_strays_and_ignores_the_batch(pan_model, tmp_path):
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in TEXTS])
    run("export", pan_model, "--int8", output=tmp_path / "int8", check_file=rows)
    assert 1e-5 < read_json(tmp_path / "int8" / "results" / "export.json")["max_score_difference"] < 0.1
    assert_same_answers(pan_model, tmp_path / "int8", 0.1)
    assert len({path.stat().st_mode for path in (tmp_path / "int8").glob("*.*")}) == 1
    detector = Detector.from_pretrained(tmp_path / "int8")
    alone = [detector.predict(text)[0] for text in TEXTS]
    torch.testing.assert_close(main_scores(detector.predict(TEXTS)), main_scores(alone), atol=1e-7, rtol=0)


@pytest.mark.parametrize(("kind", "pooling"), [("gemma2", "last"), ("mpnet", "mean"), ("roberta", "start_and_rest")])
@pytest.mark.slow
def test_other_poolings_export(kind, pooling, backbone, pan_flags, tmp_path):
    flags = pan_flags | {"model_name_or_path": backbone(kind), "mean_pooling": pooling == "mean"}
    run("train", "pan", **flags, linear_probe=pooling == "start_and_rest", output_dir=tmp_path / "model")
    assert read_json(tmp_path / "model" / "config.json")["pooling"] == pooling
    run("export", tmp_path / "model", output=tmp_path / "onnx")
    assert_same_answers(tmp_path / "model", tmp_path / "onnx", 1e-4)


@pytest.mark.slow
def test_an_export_that_disagrees_is_not_kept(pan_model, tmp_path, monkeypatch):
    forward = onnx._Graph.forward
    monkeypatch.setattr(
        onnx._Graph, "forward", lambda self, ids, mask: forward(self, ids, torch.ones_like(mask) | mask)
    )
    assert "not kept" in refused("export", pan_model, output=tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()


def test_a_missing_extra_names_its_install_command(pan_model, tmp_path, monkeypatch):
    monkeypatch.setattr(tracing, "find_spec", lambda _name: None)
    assert 'pip install ".[onnx]"' in refused("export", pan_model, output=tmp_path / "onnx")


def test_the_folder_has_what_text_embeddings_inference_reads(exported, span_model):
    config = read_json(exported / "config.json")
    assert config["architectures"][0].endswith("Classification")
    assert (config["hidden_size"], config["num_hidden_layers"], config["pad_token_id"]) == (32, 2, 1)
    assert config["max_position_embeddings"] == config["window_length"]
    ours = next(iter(Detector.from_pretrained(span_model).predict(TEXTS[:1])[0]["heads"].values()))["scores"]
    assert scores_in_graph(exported) == pytest.approx(ours, abs=1e-4)


def test_calibrating_an_export_moves_the_threshold_in_its_graph(exported, tmp_path):
    score = scores_in_graph(exported)["machine"]
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": text, "label": 0} for text in TEXTS])
    run("calibrate", exported, rows, threshold=score, output=tmp_path / "model")
    assert abs(score - 0.5) > 0.01
    assert scores_in_graph(tmp_path / "model")["machine"] == pytest.approx(0.5, abs=1e-4)
