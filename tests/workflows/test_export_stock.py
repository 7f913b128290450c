"""`export --format transformers`, as seen by someone who loads the result with plain transformers."""

import json
import random
import re
import shlex
import shutil

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from hf_detect import Detector, DetectorConfig, DetectorModel
from hf_detect.data.cleaning import build_cleaner, rebuild_tokenizer
from hf_detect.model.heads import Fitted
from hf_detect.model.multi_label import MultiLabelHead
from hf_detect.model.single_label import BinaryHead, SingleLabelHead
from hf_detect.model.span_head import SpanHead
from hf_detect.workflows.export import export
from hf_detect.workflows.exporting import stock
from tests.support.backbones import SIZE, decoder_tokenizer, roberta_tokenizer, save_backbone
from tests.support.commands import main_scores, python, refused, run
from tests.support.rows import read_json, topic_rows, write_jsonl

ROWS = topic_rows(60, seed=9)
TEXTS = [row["text"] for row in ROWS] + ["ａｐｐｌｅ\n riv\u200ber  @name", "a p p l e </s> st0ne"]
ENCODERS = ("bert", "roberta", "xlm-roberta", "modernbert", "camembert", "deberta-v2", "distilbert", "electra", "mpnet")
DECODERS = ("gemma", "gemma2", "gemma3_text", "llama", "qwen2", "qwen3", "gpt2", "gpt_neox")
TOPICS = SingleLabelHead("topic", ["a", "b", "c"], fitted=Fitted(temperature=0.7, bias=[0.5, -1, 0]))
ABUSE = SingleLabelHead("abusive", ["yes", "no"], negative_label="no")
TAGS = MultiLabelHead("tags", ["a", "b", "c"])
WITHOUT_HF_DETECT = """
import json, sys
sys.modules["hf_detect"] = None
from transformers import pipeline
detect = pipeline("text-classification", model=sys.argv[1], trust_remote_code=False)
print(json.dumps(detect(json.loads(sys.argv[2]), top_k=None, batch_size=8)))
"""


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    """Tracing takes longer than all the rest, so one test does it."""
    monkeypatch.setattr(stock, "can_trace", lambda: False)


def save_detector(folder, kind, head, pooling=None):
    """Save a detector with random weights, in which no bias is 0 and no norm is the identity."""
    tokenizer = decoder_tokenizer() if kind in DECODERS else roberta_tokenizer()
    sizes = SIZE | {"vocab_size": len(tokenizer), "max_position_embeddings": 66, "pad_token_id": 1}
    if kind in DECODERS:
        sizes |= {"num_key_value_heads": 1, "head_dim": 16}
    torch.manual_seed(0)
    backbone = AutoModel.from_config(AutoConfig.for_model(kind, **sizes))
    pooling = pooling or ("last" if kind in DECODERS else "first")
    config = DetectorConfig(text_config=backbone.config, pooling=pooling, window_length=64, cleaning="tweet")
    config.set_heads([head])
    model = DetectorModel.from_backbone(backbone, config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.tokenizer = rebuild_tokenizer(tokenizer, 64, build_cleaner("tweet", undo_evasion=kind == "roberta"))
    model.save_pretrained(folder)
    return folder


def set_fitted(folder, **fitted):
    config = DetectorConfig.from_pretrained(folder)
    config.set_heads([config.main_head.with_fitted(**fitted)])
    config.save_pretrained(folder)


def stock_logits(folder, texts=TEXTS, **options):
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=False, **options)
    with torch.no_grad():
        return model(**tokenizer(texts, padding=len(texts) > 1, return_tensors="pt")).logits.float()


def labels_of(model, texts=TEXTS):
    return [next(iter(row["heads"].values()))["label"] for row in Detector.from_pretrained(model).predict(texts)]


@pytest.mark.parametrize(
    ("kind", "pooling"),
    [*((kind, None) for kind in ENCODERS + DECODERS), *((kind, "mean") for kind in ENCODERS if kind != "mpnet")],
)
def test_a_stock_classifier_gives_our_scores(kind, pooling, tmp_path):
    model = save_detector(tmp_path / "model", kind, TOPICS, pooling)
    export(model, output=tmp_path / "stock", format="transformers", check_file=ROWS[:4])
    ours = main_scores(Detector.from_pretrained(model).predict(TEXTS))
    assert ours.std(0).max() > 0.005
    torch.testing.assert_close(stock_logits(tmp_path / "stock").softmax(-1), ours, atol=1e-4, rtol=0)
    if kind == "roberta":
        in_half = stock_logits(tmp_path / "stock", dtype=torch.float16)
        torch.testing.assert_close(in_half.softmax(-1), ours, atol=0.01, rtol=0)


@pytest.mark.parametrize("kind", ["roberta", "gemma2"])
def test_a_classifier_from_elsewhere_is_restored(kind, tmp_path):
    classifier = save_backbone(kind, tmp_path / "classifier", id2label={0: "toxic", 1: "safe"})
    export(classifier, output=tmp_path / "stock", format="transformers", check_file=ROWS[:4])
    original = torch.cat([stock_logits(classifier, [text]) for text in TEXTS[:4]])
    torch.testing.assert_close(stock_logits(tmp_path / "stock", TEXTS[:4]), original)


@pytest.mark.parametrize(
    ("kind", "head"),
    [("gemma2", ABUSE), ("gpt2", BinaryHead("sexist", ["no", "yes"], negative_label="no")), ("bert", TAGS)],
)
def test_it_flags_what_ours_flags(kind, head, tmp_path):
    model = save_detector(tmp_path / "model", kind, head)
    set_fitted(model, temperature=1.7)
    negative_scores = head.negative_score(main_scores(Detector.from_pretrained(model).predict(TEXTS)))
    threshold = negative_scores.sort().values[19:21].mean().item()
    # The band after the usual one is for texts that are read in passages.
    set_fitted(model, accuse_below=threshold, is_two_sided=True, accuse_short_below=[[99, threshold], [200, 1e-9]])
    assert export(model, output=tmp_path / "stock", format="transformers", check_file=ROWS)["same_flag"] == 1
    logits = stock_logits(tmp_path / "stock")
    is_flagged = (logits > 0).any(-1) if head.is_multi_label else logits.argmax(-1) == head.classes.index("yes")
    assert is_flagged.tolist() == [label not in (None, "no", []) for label in labels_of(model)]
    assert is_flagged.sum() == 20

    set_fitted(model, accuse_short_below=[[10, negative_scores.sort().values[4:6].mean().item()], [99, threshold]])
    assert "threshold for each length" in run("export", model, format="transformers", output=tmp_path / "strict").err
    logits = stock_logits(tmp_path / "strict")
    assert (head.negative_score(logits.sigmoid() if head.is_multi_label else logits.softmax(-1)) < 0.5).sum() == 5


def test_the_cleaning_is_the_same_in_a_syntax_that_javascript_has(topic_model, tmp_path):
    export(topic_model, output=tmp_path / "stock", format="transformers", check_file=ROWS[:2])
    normalizer = json.dumps(read_json(tmp_path / "stock" / "tokenizer.json")["normalizer"])
    assert not re.findall(r"\\[GK]|\(\?(?:m|-i|i\))", normalizer)
    rng = random.Random(0)
    words = ["you", "a", "stupid", "A380s", "CH3OH", "5tup1d", "ki11", "A55HOLE", "\u0430pple", "привет", "WWW.x.y"]
    gaps = ["", "", "", " ", "  ", ".", "-"]
    texts = ["".join(rng.choice(gaps).join(w) + rng.choice("  \n,") for w in rng.sample(words, 4)) for _ in range(300)]
    ours, theirs = (Tokenizer.from_file(str(path / "tokenizer.json")) for path in (topic_model, tmp_path / "stock"))
    assert list(map(theirs.normalizer.normalize_str, texts)) == list(map(ours.normalizer.normalize_str, texts))


def test_each_tag_keeps_its_threshold(tmp_path):
    model = save_detector(tmp_path / "model", "roberta", TAGS)
    scores = main_scores(Detector.from_pretrained(model).predict(TEXTS))
    set_fitted(model, thresholds=scores.sort(0).values[30:32].mean(0).tolist())
    export(model, output=tmp_path / "stock", format="transformers", check_file=ROWS)
    chosen = stock_logits(tmp_path / "stock") > 0
    assert [[tag for tag, has in zip("abc", row, strict=True) if has] for row in chosen] == labels_of(model)


def test_a_calibrated_model_runs_without_our_code_and_promises_nothing(topic_model, tmp_path, monkeypatch):
    monkeypatch.undo()
    output = tmp_path / "stock"
    done = run(
        "export", topic_model, format="transformers", output=output, check_file=write_jsonl(tmp_path / "a", ROWS)
    )
    assert "same_flag" in done.out and "Giving no verdict" in done.err and "'fruit' is under 0.5" in done.err
    assert not list(output.rglob("*.py")) and (output / "onnx" / "model.onnx").exists()
    assert read_json(output / "config.json")["architectures"] == ["RobertaForSequenceClassification"]
    card = (output / "README.md").read_text()
    assert 'model="stock"' in card and "Trained on" in card
    assert not [words for words in ("trust_remote_code", "95%", "null", "## Metrics") if words in card]

    answers = json.loads(python("-c", WITHOUT_HF_DETECT, output, json.dumps(TEXTS)).stdout)
    rows = [(answer, label) for answer, label in zip(answers, labels_of(topic_model), strict=True) if label]
    negative_scores = [next(entry["score"] for entry in answer if entry["label"] == "fruit") for answer, _ in rows]
    assert [score < 0.5 for score in negative_scores] == [label != "fruit" for _, label in rows]
    assert all(answer[0]["label"] == "fruit" for answer, label in rows if label == "fruit")


def test_the_command_of_a_refusal_gives_a_model_that_exports(backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone("bert"), "FacebookAI/roberta-base")
    run("train", "custom", train_file=write_jsonl(tmp_path / "YOUR_FILE.jsonl", ROWS), output_dir="my probe")
    message = refused("export", "my probe", format="transformers", output="stock")
    assert "linear probe" in message and not (tmp_path / "stock").exists()
    command = next(line for line in message.splitlines() if "hf-detect" in line)
    run(*shlex.split(command.replace("YOUR_FILE", "YOUR_FILE.jsonl"))[1:], max_steps=2)
    run("export", "student", format="transformers", output="stock", check_file="YOUR_FILE.jsonl")


def test_what_cannot_be_exported_is_refused(span_model, tmp_path):
    model = save_detector(tmp_path / "model", "mpnet", SpanHead("machine", ["human", "machine"]), "mean")
    message = refused("export", model, format="transformers", output=tmp_path / "stock")
    assert "mean of the tokens" in message and "--train_file" in message
    assert "--int8" in refused("export", span_model, "--int8", format="transformers", output=tmp_path / "stock")


def test_an_export_whose_tokenizer_loses_the_cleaning_is_not_kept(topic_model, tmp_path, monkeypatch):
    load = AutoTokenizer.from_pretrained

    def without_normaliser(*arguments, **options):
        tokenizer = load(*arguments, **options)
        tokenizer.backend_tokenizer.normalizer = None
        return tokenizer

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", without_normaliser)
    check_file = write_jsonl(tmp_path / "clean.jsonl", ROWS[:2])
    assert "not kept" in refused(
        "export", topic_model, format="transformers", output=tmp_path / "stock", check_file=check_file
    )
    assert not (tmp_path / "stock").exists()
