import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer, pipeline

from hf_detect import Detector, InputError
from tests.support.commands import main_scores, python, run
from tests.support.rows import pan_rows, read_json, write_json

TEXTS = [row["text"] for row in pan_rows(60, seed=5, noise=0.3)] + [" apple\n\nbridge \t</s> <pad> candle\n", "engine"]

WITHOUT_PACKAGE = """
import json, sys
sys.modules["hf_detect"] = None
import torch
from transformers import AutoModel, AutoTokenizer, pipeline
folder, texts = sys.argv[1], json.loads(sys.argv[2])
model = AutoModel.from_pretrained(folder, trust_remote_code=True)
tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
with torch.no_grad():
    scores = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(-1)
answers = pipeline("text-classification", model=folder, trust_remote_code=True)(texts)
print(json.dumps([scores.tolist(), answers]))
"""


def test_plain_transformers_gives_our_answers_without_the_package(pan_model, tmp_path):
    model, texts = shutil.copytree(pan_model, tmp_path / "model"), [*TEXTS, "ａｐｐｌｅ riv\u200ber  st\u043ene"]
    weights = load_file(model / "model.safetensors")
    weights["classifier.bias"][7] += 4  # an eager `polished` head, which overrides some rows
    save_file(weights, model / "model.safetensors")
    ours = Detector.from_pretrained(model).predict(texts)
    assert 0 < sum("override" in prediction["flags"] for prediction in ours) < len(texts)
    scores, answers = json.loads(python("-c", WITHOUT_PACKAGE, model, json.dumps(texts), cwd=tmp_path).stdout)
    torch.testing.assert_close(torch.tensor(scores), main_scores(ours), atol=1e-5, rtol=0)
    assert [answer["label"] for answer in answers] == [row["heads"]["authorship"]["label"] for row in ours]
    assert [answer["score"] for answer in answers] == pytest.approx(main_scores(ours).amax(-1).tolist(), abs=1e-5)


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta", "bert", "electra", "gemma2"])
def test_scores_depend_on_neither_batch_nor_padding_side_nor_whitespace(kind, backbone, pan_flags, tmp_path):
    run("train", "pan", **pan_flags | {"model_name_or_path": backbone(kind)}, output_dir=tmp_path)
    texts, detector = TEXTS[-8:], Detector.from_pretrained(tmp_path)
    alone = main_scores([detector.predict(" ".join(text.split()))[0] for text in texts])
    assert alone.std(0).max() > 1e-3
    torch.testing.assert_close(main_scores(detector.predict(texts)), alone, atol=1e-5, rtol=0)
    model = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    for side in ("left", "right"):
        tokenizer = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=True, padding_side=side)
        logits = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits
        torch.testing.assert_close(logits.softmax(-1), alone, atol=1e-5, rtol=0)
    assert model.config.text_config.pad_token_id == tokenizer.pad_token_id is not None


def test_threads_that_share_a_detector_get_their_own_answers(pan_model):
    detector, requests = Detector.from_pretrained(pan_model), [TEXTS[start : start + 3] for start in range(60)]
    expected = list(map(detector.predict, requests))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(detector.predict, requests)) == expected


def test_pipeline_keeps_the_stock_shapes_and_tells_of_flags(pan_model):
    detect = pipeline("text-classification", model=str(pan_model), trust_remote_code=True)
    text, long = "apple river stone " * 8, "apple river stone " * 200
    assert [set(answer) for answer in detect(text)] == [{"label", "score"}]
    ranked = detect([text, long], top_k=None, batch_size=2)
    assert [len(classes) for classes in ranked] == [6, 7]
    assert ranked[1][0]["label"] is None and "unusual_length" in ranked[1][0]["flags"]
    assert ranked[0][0]["score"] == max(entry["score"] for entry in ranked[0])
    assert "windowed" in ranked[1][0]["flags"]
    assert list(detect(text for text in ["", None])) == [{"label": None, "score": None, "flags": ["empty"]}] * 2


def test_a_newer_format_is_refused(pan_model, tmp_path):
    copy = shutil.copytree(pan_model, tmp_path / "copy")
    config = read_json(copy / "config.json")
    assert config["format_version"] == 3
    write_json(copy / "config.json", config | {"format_version": 4})
    with pytest.raises(InputError, match="format version 4"):
        Detector.from_pretrained(copy)


def test_what_is_not_a_detector_is_named(backbone, tmp_path):
    with pytest.raises(InputError, match="not a finished detector"):
        Detector.from_pretrained(backbone("roberta"))
    with pytest.raises(InputError, match="no folder here"):
        Detector.from_pretrained(tmp_path / "absent")
