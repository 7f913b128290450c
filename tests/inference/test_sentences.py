import json
from itertools import accumulate, pairwise
from random import Random

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from hf_detect import Detector, calibrate, evaluate, train
from hf_detect.inference.sentences import overlapping_windows
from hf_detect.inference.smoothing import probabilities_in_context
from tests.support.commands import run
from tests.support.rows import span_row, span_rows, write_jsonl


@pytest.fixture(scope="module")
def detector(span_model):
    return Detector.from_pretrained(span_model)


def for_long_texts(detector, output):
    """Return a detector whose scope reaches from 3 to 50 sentences."""
    rows = [span_row(Random(n), "hm"[n % 2] * (50 if n < 4 else 3)) for n in range(60)]
    return calibrate(detector, rows, output=output)


@pytest.fixture(scope="module")
def long_detector(detector, tmp_path_factory):
    return for_long_texts(detector, tmp_path_factory.mktemp("long") / "model")


def authors_of(prediction):
    return "".join("hm"[span["score"] > 0.5] for span in prediction["spans"])


def scores_of(predictions):
    return [span["score"] for prediction in predictions for span in prediction["spans"]]


@pytest.mark.parametrize("authors", ["hhh", "hhmm", "mmhh", "hmmhh", "h" * 20 + "mmm" + "h" * 20 + "mmmm"])
def test_each_sentence_gets_its_author_wherever_it_stands(authors, long_detector):
    row = span_row(Random(1), authors)
    [prediction] = long_detector.predict(text := " \n" + row["text"].replace(". ", ".\r\n\r\n", 1), spans=True)
    sentences = [text[span["start"] : span["end"]] for span in prediction["spans"]]
    assert " ".join(sentences) == row["text"]
    assert authors_of(prediction) == authors
    marked = sum(len(sentence) for sentence, author in zip(sentences, authors, strict=True) if author == "m")
    assert prediction["machine_share"] == pytest.approx(marked / sum(map(len, sentences)))
    assert prediction["heads"]["machine"]["label"] == ("machine" if marked else "human")


@given(
    st.lists(
        st.sampled_from([*'😀é\u200b\ud83d。好\n.?"', "Apple candle", " ", " river. ", "\r\n", "Dr. "]), max_size=80
    )
)
def test_sentences_cover_the_text_in_its_own_characters(detector, pieces):
    [prediction] = detector.predict(text := "".join(pieces), spans=True)
    spans, answer = prediction.pop("spans"), prediction["heads"]["machine"]
    assert (prediction.pop("machine_share") is None) == (not spans)
    assert [prediction] == detector.predict(text)
    assert all(first["end"] <= second["start"] for first, second in pairwise(spans))
    assert all(0 <= span["score"] <= (1 if answer["label"] == "machine" else 0.5) for span in spans)
    if "empty" not in prediction["flags"]:
        assert "".join("".join(text[span["start"] : span["end"]] for span in spans).split()) == "".join(text.split())


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(4, 60))
def test_windows_fit_leave_no_gap_and_end_at_sentences(lengths, room):
    windows = overlapping_windows(edges := [0, *accumulate(lengths)], room)
    assert (windows[0][0], windows[-1][1]) == (0, edges[-1])
    assert all(0 < end - start <= room for start, end in windows)
    assert all(first[0] <= second[0] <= first[1] < second[1] for first, second in pairwise(windows))
    if max(lengths) <= room:
        assert {end for _, end in windows} <= set(edges)
    if max(lengths) <= room // 2:
        assert all(second[0] < first[1] for first, second in pairwise(windows))


@given(st.lists(st.tuples(st.floats(-30, 30), st.integers(0, 200)), min_size=1, max_size=40))
def test_context_favours_neither_an_author_nor_an_end_of_the_text(sentences):
    logits, tokens = map(np.array, zip(*sentences, strict=True))
    probabilities = probabilities_in_context(logits, tokens)
    assert probabilities == pytest.approx(1 - probabilities_in_context(-logits[::-1], tokens[::-1])[::-1], abs=1e-9)


def test_a_sentence_is_compared_with_the_rest_of_its_text():
    def middle(logit, rest):
        logits = np.array([rest] * 3000 + [logit] * 5 + [rest] * 3000)
        return probabilities_in_context(logits, np.full(len(logits), 25))[3002]

    assert middle(-0.2, -2.8) > 0.5 > middle(0.2, 2.8)
    assert middle(1, 1) > 0.5 > middle(-1, -1)


def test_a_probe_learns_sentences_too(backbone, tmp_path):
    options = {"linear_probe": True, "mean_pooling": True, "crops": 2, "output_dir": tmp_path / "probe"}
    probe = train("machine", model_name_or_path=backbone("roberta"), train_file=span_rows(200), **options)
    probe = for_long_texts(probe, tmp_path / "long")
    rows = [span_row(Random(3), authors) for authors in ("mmmhhh", "hhhmmmmhhh")]
    assert list(map(authors_of, probe.predict(rows, spans=True))) == ["mmmhhh", "hhhmmmmhhh"]


def test_no_sentence_is_marked_unless_the_text_is_flagged(span_model, detector, tmp_path):
    """Where machines' texts are among those called human, the threshold rises above some that were flagged."""
    rows = [{"text": row["text"], "label": int(n % 4 == 1)} for n, row in enumerate(span_rows(400, seed=2))]
    strict = calibrate(detector, rows, output=tmp_path / "strict", target_fpr=0.05)
    texts = [row["text"] for row in span_rows(80, seed=3)[1::2]]
    assert all("m" in authors_of(answer) for answer in detector.predict(texts, spans=True))
    spared = [
        answer for answer in strict.predict(texts, spans=True) if answer["heads"]["machine"]["label"] != "machine"
    ]
    assert spared
    assert {(answer["machine_share"], "m" in authors_of(answer)) for answer in spared} == {(0, False)}


def test_no_sentence_is_marked_outside_the_scope(detector):
    [prediction] = detector.predict(span_row(Random(1), "m" * 30)["text"], spans=True)
    assert "unusual_length" in prediction["flags"] and prediction["heads"]["machine"]["scores"]["machine"] > 0.5
    assert (authors_of(prediction), prediction["machine_share"]) == ("h" * 30, 0)


def test_every_route_gives_the_same_sentences(span_model, exported, detector, tmp_path):
    rows = [span_row(Random(2), authors) for authors in ("hm", "", "mmh" * 9)]
    file, expected = write_jsonl(tmp_path / "rows.jsonl", rows), detector.predict(rows, spans=True)
    for model in (exported, [span_model, exported]):
        predictions = Detector.from_pretrained(model).predict(rows, spans=True)
        assert scores_of(predictions) == pytest.approx(scores_of(expected), abs=1e-4)
    for read, name in ((pandas.read_csv, "out.csv"), (pandas.read_parquet, "out.parquet")):
        run("predict", span_model, file, "--spans", output=tmp_path / name)
        assert list(map(json.loads, read(tmp_path / name)["spans"])) == [answer["spans"] for answer in expected]

    tokens = AutoTokenizer.from_pretrained(span_model, trust_remote_code=True)(rows[0]["text"], return_tensors="pt")
    with torch.no_grad():
        output = AutoModel.from_pretrained(span_model, trust_remote_code=True)(**tokens)
    change = tokens.char_to_token(expected[0]["spans"][1]["start"])
    assert output.token_logits[0, 1:change].mean() < -1 < 1 < output.token_logits[0, change:-1].mean()


def test_the_metrics_of_sentences_on_a_worked_example(detector):
    right, late, unlabelled, human = (
        span_row(Random(n), authors) for n, authors in enumerate(["mmhh", "hmmm", "hhmm", "hhh"])
    )
    start = late["spans"][0]["start"]
    missed = late["text"][start:].split(". ")[0] + ". "
    late["spans"][0]["start"] += len(missed)
    metrics = evaluate(detector, [right, late, unlabelled | {"spans": []}, human])["sentences"]
    assert 0.7 < metrics.pop("roc_auc") <= 1
    assert metrics == {
        "count": 15,
        "texts_with_one_boundary": 2,
        "boundary_error_in_words": len(missed.split()) / 2,
        "human_texts": 2,
        "human_texts_marked": 0.5,
    }
