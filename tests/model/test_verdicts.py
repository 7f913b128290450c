"""The decision rule: a threshold that moves both ways, a scope, and the same answer by every route."""

import json
import subprocess
import sys
from random import Random

import numpy as np
import pytest
from fastapi.testclient import TestClient
from transformers import AutoModel, AutoTokenizer, pipeline

from hf_detect import Detector, InputError, calibrate, evaluate, train
from hf_detect.evaluation.precision_threshold import fit_recall_threshold
from hf_detect.model import scope
from hf_detect.serving.app import create_app
from hf_detect.settings.serving import Limits
from tests.support.commands import refused, run
from tests.support.rows import CUES, read_json, read_jsonl, span_row, write_jsonl

# Model-written. They are long enough for their language to be told.
HARMLESS = ["the", "and", "this", "river", "stone", "window", "paper", "green", "with", "morning"]
SPANISH = "Eres una persona horrible y nadie quiere volver a hablar contigo"
RUSSIAN = "Ты ужасный человек и никто не хочет с тобой говорить"
THRESHOLDS = [{}, {"target_fpr": 0.2}, {"target_precision": 0.5}, {"target_recall": 0.8}, {"threshold": 0.3}]


def message(rng, cue_fraction, words=12):
    rest = [rng.choice(CUES if rng.random() < cue_fraction else HARMLESS) for _ in range(words - 3)]
    return " ".join(["you", "are", "the", *rest])


def comments(count, seed, words=12):
    """One in five is abusive. The classes overlap, so that a model at 0.5 misses many."""
    rng = Random(seed)
    labels = [row % 5 == 0 for row in range(count)]
    return [
        {"text": message(rng, 0.45 if label else 0.2, words), "label": "abusive" if label else "fine"}
        for label in labels
    ]


def tagged(rows):
    """The same rows, with a list of tags for a label."""
    tags = (["insult"], ["insult", "threat"], ["threat"])
    return [row | {"label": tags[n % 3] if row["label"] == "abusive" else []} for n, row in enumerate(rows)]


def answers(detector, texts):
    return [row["heads"]["label"]["label"] for row in detector.predict(texts)]


@pytest.fixture(scope="module")
def models(made_once, backbone):
    def make(folder):
        options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "fit_thresholds": False}
        options |= {"probe_layers": [1, 2], "probe_penalty": 0.03, "dev_fraction": 0.1}
        train("custom", train_file=comments(400, 0), negative_label="fine", output_dir=folder / "classes", **options)
        train("custom", train_file=tagged(comments(400, 0)), output_dir=folder / "tags", **options)

    return made_once("verdicts", make)


@pytest.fixture(scope="module")
def model(models):
    return Detector.from_pretrained(models / "classes")


@pytest.mark.parametrize("kind", ["classes", "tags"])
def test_a_threshold_goes_down_too_and_the_change_is_printed(kind, models, tmp_path):
    as_kind = tagged if kind == "tags" else list
    file = write_jsonl(tmp_path / "rows.jsonl", as_kind(comments(600, 1)))
    printed = run("calibrate", models / kind, file, target_fpr=0.25, output=tmp_path / "m").out
    results = dict(line.split(maxsplit=1) for line in printed.splitlines())
    for time, folder in (("before", models / kind), ("after", tmp_path / "m")):
        metrics = evaluate(folder, file)
        assert results[f"recall_{time}"] == f"{metrics['caught']['rate']:.4f}"
        assert results[f"false_positive_rate_{time}"] == f"{metrics['false_positives']['rate']:.4f}"
        assert results[f"uncertain_share_{time}"] == f"{metrics['uncertain_share']:.4f}"
    before, after = (evaluate(folder, as_kind(comments(600, 2))) for folder in (models / kind, tmp_path / "m"))
    assert before["false_positives"]["rate"] < 0.15 < after["false_positives"]["rate"] < 0.25
    assert after["caught"]["rate"] > before["caught"]["rate"] + 0.2


@pytest.mark.parametrize("threshold", [0.1, 0.8])
def test_a_threshold_by_hand_flags_exactly_the_scores_over_it(threshold, model, tmp_path):
    detector = calibrate(model, comments(200, 1), output=tmp_path / "m", threshold=threshold)
    predictions = [row for row in detector.predict(comments(300, 2)) if "unfamiliar" not in row["flags"]]
    is_flagged = [row["heads"]["label"]["label"] == "abusive" for row in predictions]
    assert is_flagged == [row["heads"]["label"]["scores"]["abusive"] > threshold for row in predictions]
    assert 0 < sum(is_flagged) < len(is_flagged)
    assert "promises no error rate" in (tmp_path / "m/README.md").read_text()


def test_a_target_for_recall_holds_on_new_rows(model, tmp_path):
    detector = calibrate(model, comments(300, 4), output=tmp_path / "m", target_recall=0.8)
    positives = comments(2000, 2)[::5]
    metrics = evaluate(detector, positives)
    assert evaluate(model, positives)["caught"]["rate"] < metrics["target_recall"] == 0.8
    assert 0.8 < metrics["caught"]["rate"] < 0.95
    with pytest.raises(InputError, match=r"takes 299 unrelated rows .* gives 12"):
        calibrate(model, comments(60, 1), output=tmp_path / "few", target_recall=0.99)


def test_the_bound_on_recall_fails_about_one_time_in_twenty_and_counts_rows_without_a_verdict_as_missed():
    """For uniform scores of which 5% are out of scope, the true recall is 0.95 times the threshold."""
    random = np.random.default_rng(0)
    recalls = [0.95 * fit_recall_threshold(random.random(300), random.random(300) < 0.05, 0.8) for _ in range(1000)]
    assert 0.02 < np.mean(np.array(recalls) < 0.8) < 0.065


@pytest.mark.parametrize("flags", THRESHOLDS[1:], ids=str)
def test_calibrating_again_keeps_the_target(flags, model, tmp_path):
    first = calibrate(model, comments(400, 1), output=tmp_path / "first", **flags)
    calibrate(first, comments(400, 2), output=tmp_path / "kept")
    calibrate(first, comments(400, 2), output=tmp_path / "given", **flags)
    kept, given = (read_json(tmp_path / name / "results/calibration.json") for name in ("kept", "given"))
    assert kept == pytest.approx(given)
    assert {name: kept[name] for name in flags} == pytest.approx(flags)


def test_evaluating_on_the_calibration_rows_warns(model, tmp_path):
    calibrate(model, comments(100, 1), output=tmp_path / "m", target_fpr=0.2)
    for seed in (1, 2):
        file = write_jsonl(tmp_path / "rows.jsonl", comments(100, seed))
        logged = run("evaluate", tmp_path / "m", file, output=tmp_path / "report").err
        assert ("Already seen by the model in calibration" in logged) == (seed == 1)


def test_other_languages_get_no_verdict_and_keep_their_scores(model):
    usual, *foreign = model.predict([comments(1, 3)[0]["text"], SPANISH, RUSSIAN])
    assert usual["heads"]["label"]["label"] is not None and "other_language" not in usual["flags"]
    for row in foreign:
        assert row["heads"]["label"]["label"] is None and "other_language" in row["flags"]
        assert sum(row["heads"]["label"]["scores"].values()) == pytest.approx(1)


def test_without_py3langid_a_saved_model_loads_and_checks_the_script(models):
    code = f"""
import sys
sys.modules["py3langid"] = sys.modules["hf_detect"] = None
from transformers import pipeline
detect = pipeline("text-classification", model={str(models / "classes")!r}, trust_remote_code=True)
print(["other_language" in answer.get("flags", ()) for answer in detect([{SPANISH!r}, {RUSSIAN!r}])])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "[False, True]", done.stderr[-2000:]


def test_calibrating_on_such_texts_widens_the_scope(model, tmp_path):
    long_text = comments(1, 3, words=60)[0]["text"]
    assert answers(model, [SPANISH, long_text]) == [None, None]
    spanish = [{"text": f"{SPANISH} {number}", "label": "fine"} for number in range(30)]
    rows = comments(100, 1) + comments(100, 2, words=60) + spanish
    assert None not in answers(calibrate(model, rows, output=tmp_path / "m"), [SPANISH, long_text])


def test_a_scope_holds_the_texts_that_it_was_fitted_on():
    rng = Random(0)
    for _ in range(20):
        usual = rng.choice([3, 20, 300])
        texts = [message(rng, 0.2, 3 + int(rng.lognormvariate(0, 0.6) * usual)) for _ in range(200)]
        fitted = scope.fit_scope(texts)
        assert sum(bool(scope.reasons_outside(fitted, text, str)) for text in texts) <= 2


@pytest.mark.parametrize("padding_words", [60, 1000])
def test_padding_clears_nothing_and_flags_nothing(padding_words, model):
    rng = Random(4)
    threats = [f"{message(rng, 0.9)}." for _ in range(5)]
    assert answers(model, threats) == ["abusive"] * 5
    padding = " ".join(f"{message(rng, 0)}." for _ in range(padding_words // 12))
    *padded, harmless = model.predict([f"{padding} {threat}" for threat in threats] + [padding])
    for row, alone in zip(padded, model.predict(threats), strict=True):
        assert row["heads"]["label"] == {
            "label": None,
            "scores": pytest.approx(alone["heads"]["label"]["scores"], abs=1e-4),
        }
    assert harmless["heads"]["label"]["label"] is None and "unusual_length" in harmless["flags"]


def test_a_long_text_in_scope_is_flagged_for_one_passage(model, tmp_path):
    rng = Random(5)

    def long_text(*last):
        return " ".join(f"{part}." for part in [*(message(rng, 0.1) for _ in range(8)), *last])

    rows = [{"text": long_text(), "label": "fine"} for _ in range(100)]
    rows += [{"text": long_text(message(rng, 0.9)), "label": "abusive"} for _ in range(30)]
    detector = calibrate(model, rows, output=tmp_path / "m", target_fpr=0.1)
    assert answers(detector, [long_text(message(rng, 0.9)) for _ in range(20)]).count("abusive") >= 18
    assert answers(detector, [long_text() for _ in range(100)]).count("abusive") <= 10


def test_a_long_text_that_misses_only_the_stricter_threshold_is_not_cleared(model, tmp_path):
    rng = Random(9)

    def padded(*last):
        return " ".join(f"{part}." for part in [*(message(rng, 0) for _ in range(3)), *last])

    rows = comments(900, 1) + [{"text": padded(message(rng, 0.2)), "label": "fine"} for _ in range(30)]
    detector = calibrate(model, rows, output=tmp_path / "m", target_fpr=0.2)
    texts = [f"{row['text']}." for row in comments(200, 2)]
    flagged = [text for text, label in zip(texts, answers(detector, texts), strict=True) if label == "abusive"]
    assert set(answers(detector, [padded(text[:-1]) for text in flagged])) == {"abusive", None}


def test_words_that_are_joined_without_spaces_are_padding_too(model):
    rng = Random(4)
    [prediction] = model.predict([f"{message(rng, 0, 180).replace(' ', '-')} {message(rng, 0.9)}"])
    assert prediction["heads"]["label"]["label"] is None and "unusual_length" in prediction["flags"]


def test_an_english_opening_does_not_bring_a_foreign_text_into_scope():
    english = "This is the abstract of the thesis, and it says what they would find there. " * 20
    fitted = scope.fit_scope([english * 4] * 10)
    assert scope.reasons_outside(fitted, english + f"{SPANISH}. " * 70, str) == ["other_language"]
    assert scope.reasons_outside(fitted, f"{SPANISH}. " * 20 + english * 3, str) == []


def test_passages_follow_from_the_training_texts_and_a_student_keeps_its_teachers_scope(backbone, tmp_path):
    options = {"linear_probe": True, "mean_pooling": True}
    common = options | {"model_name_or_path": backbone("roberta")}
    plain = train("custom", train_file=comments(100, 0), output_dir=tmp_path / "plain", **common)
    calibrate(plain, comments(40, 1, words=100), output=tmp_path / "long", negative_label="fine")
    train(
        "custom",
        model_name_or_path=tmp_path / "long",
        train_file=comments(100, 2),
        output_dir=tmp_path / "more",
        **options,
    )
    assert [read_json(tmp_path / name / "config.json")["long_words"] for name in ("long", "more")] == [32, 32]

    pool = [{"text": row["text"]} for row in comments(100, 3)] + [{"text": f"{SPANISH} {n}"} for n in range(20)]
    student = train(
        "custom", teacher=tmp_path / "more", unlabelled_file=pool, output_dir=tmp_path / "student", **common
    )
    assert answers(student, [SPANISH]) == [None]


def test_a_few_positive_rows_do_not_make_the_positive_texts_unfamiliar(model, tmp_path):
    rng = Random(10)
    rows = [{"text": message(rng, 0.02), "label": "fine"} for _ in range(400)]
    rows += [{"text": message(rng, 0.9), "label": "abusive"} for _ in range(3)]
    detector = calibrate(model, rows, output=tmp_path / "m", target_fpr=0.05)
    assert answers(detector, [message(rng, 0.9) for _ in range(30)]).count("abusive") >= 24


def test_a_spans_models_bound_holds_on_longer_texts_or_there_is_no_verdict(span_model, tmp_path):
    rng = Random(6)

    def essay(sentences):
        """A human sentence now and then reads like a machine's."""
        return span_row(rng, ["m" if rng.random() < 0.01 else "h" for _ in range(sentences)])["text"]

    rows = [{"text": essay(rng.choice([5] * 9 + [30]))} for _ in range(400)]
    detector = calibrate(span_model, rows, output=tmp_path / "m", target_fpr=0.1, all_negative=True)
    predictions = (detector.predict([essay(sentences) for _ in range(60)]) for sentences in (5, 30, 100))
    usual, longer, longest = ([row["heads"]["machine"]["label"] for row in rows] for rows in predictions)
    assert usual.count("machine") <= 6 and usual.count("human") >= 45
    assert longer.count("machine") <= 6 and longer.count("human") >= 30
    assert longest.count(None) == 60


def test_a_fine_tuned_model_that_is_calibrated_on_negative_texts_alone_still_flags(span_model, tmp_path):
    rng = Random(8)
    rows = [{"text": span_row(rng, "hhhh")["text"]} for _ in range(80)]
    detector = calibrate(span_model, rows, output=tmp_path / "m", target_fpr=0.1, all_negative=True)
    predictions = detector.predict([span_row(rng, "mmmm")["text"] for _ in range(10)])
    assert [row["heads"]["machine"]["label"] for row in predictions] == ["machine"] * 10


def test_a_queue_puts_rows_without_a_verdict_between_the_flagged_and_the_cleared(models, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", [*comments(40, 3), {"text": SPANISH}, {"text": RUSSIAN}])
    run("predict", models / "classes", file, "--sort", output=tmp_path / "queue.jsonl")
    labels = [row["heads"]["label"]["label"] for row in read_jsonl(tmp_path / "queue.jsonl")]
    assert labels == sorted(labels, key=["abusive", None, "fine"].index) and labels.count(None) == 2


def test_a_threshold_needs_a_negative_class(topic_model, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", comments(20, 1))
    message = refused("calibrate", topic_model.parent / "plain", file, threshold=0.5, output=tmp_path / "m")
    assert "--threshold needs --negative_label" in message


@pytest.mark.parametrize("kind", ["classes", "tags"])
@pytest.mark.parametrize("flags", THRESHOLDS, ids=str)
def test_every_route_gives_the_same_answers_and_puts_first_no_other_flag(kind, flags, models, tmp_path):
    as_kind = tagged if kind == "tags" else list
    folder = models / kind
    if flags:
        folder = tmp_path / "m"
        calibrate(models / kind, as_kind(comments(600, 1)), output=folder, **flags)
    rng = Random(7)
    texts = [message(rng, rng.random(), rng.choice([4, 12, 12, 12, 80])) for _ in range(40)]
    texts += [SPANISH, RUSSIAN, "for (i = 0; i < 9; i++) x[i] = 1;", ""]
    detector = Detector.from_pretrained(folder, dtype="float32")
    predictions = detector.predict(texts)
    labels = [row["heads"]["label"]["label"] for row in predictions]
    is_flagged = [label not in (None, "fine", []) for label in labels]
    assert None in labels and 0 < sum(is_flagged) < len(labels) - labels.count(None)

    file = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in texts])
    printed = map(json.loads, run("predict", folder, file, dtype="float32").out.splitlines())
    with TestClient(create_app(detector, Limits(), None, None)) as client:
        served = client.post("/detect", json={"inputs": texts}).json()
        first_entries = [client.post("/", json={"inputs": texts, "parameters": {"top_k": k}}).json() for k in (1, None)]
    for rows in (printed, served):
        assert [(row["heads"]["label"]["label"], row["flags"]) for row in rows] == [
            (label, row["flags"]) for label, row in zip(labels, predictions, strict=True)
        ]

    by_name = pipeline("text-classification", model=str(folder), trust_remote_code=True)
    loaded = AutoModel.from_pretrained(folder, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    for classify in (by_name, pipeline("text-classification", model=loaded, tokenizer=tokenizer)):
        assert [answer["label"] for answer in classify(texts)] == labels
        first_entries += [classify(texts, top_k=1), classify(texts, top_k=None)]
    for entries in first_entries:
        for (entry, *_), label, flagged in zip(entries, labels, is_flagged, strict=True):
            assert (entry["label"] is None) == (label is None)
            assert (entry["label"] not in (None, "fine", "(no tag)")) == flagged
            assert not flagged or entry["label"] in label

    negative = [] if kind == "tags" else "fine"
    metrics = evaluate(detector, [{"text": text, "label": negative} for text in texts[:-1]])
    assert metrics["false_positives"]["rate"] == pytest.approx(np.mean(is_flagged[:-1]))


def test_a_stock_classifier_keeps_the_stock_pipeline(model, backbone):
    classify = pipeline("text-classification", model=str(backbone("roberta")))
    assert type(classify).__name__ == "TextClassificationPipeline"
    assert classify("apple")[0]["label"].startswith("LABEL_")
