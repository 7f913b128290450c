import math

import numpy as np
import pytest
import torch

from hf_detect import Detector, DetectorModel, train
from hf_detect.inference.formats.wording import strongest_ranges
from hf_detect.inference.runtimes import gradients, pytorch
from hf_detect.inference.scorer import Scorer
from tests.support.rows import topic_rows


def load(model, monkeypatch, has_gradients):
    monkeypatch.setattr(pytorch, "reads_embeddings", lambda model: has_gradients)
    return Detector.from_pretrained(model)


def log_odds(prediction, label):
    score = prediction["heads"]["label"]["scores"][label]
    return math.log(score / (1 - score))


@pytest.mark.parametrize("kind", ["roberta", "gemma2"])
def test_with_gradients_the_weights_add_up_to_what_the_text_gains_over_padding(kind, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(gradients, "STEPS", 200)
    options = {"model_name_or_path": backbone(kind), "linear_probe": True, "fit_thresholds": False}
    detector = train("custom", train_file=topic_rows(30), output_dir=tmp_path, **options)
    texts = [" 😀 river\tbridge  stone", "green apple", ""]
    with torch.inference_mode():
        *predictions, empty = detector.predict(texts, explain=True)
    assert empty["explanation"] == []
    model = DetectorModel.from_pretrained(tmp_path)
    tokenizer = model.own_tokenizer()
    for text, prediction in zip(texts, predictions, strict=False):
        assert [text[word["start"] : word["end"]] for word in prediction["explanation"]] == text.split()
        scores = prediction["heads"]["label"]["scores"]
        label = max(scores, key=scores.get)
        encoded = tokenizer(text, return_special_tokens_mask=True, return_tensors="pt")
        padding = encoded.input_ids.where(encoded.special_tokens_mask.bool(), tokenizer.pad_token_id)
        logits = model(inputs_embeds=model.backbone.get_input_embeddings()(padding)).logits
        of_padding = logits.softmax(-1)[0, list(scores).index(label)].logit().item()
        total = sum(word["weight"] for word in prediction["explanation"])
        assert total == pytest.approx(log_odds(prediction, label) - of_padding, abs=0.02)


def test_without_gradients_a_weight_is_what_the_answer_loses_without_the_word(topic_model, monkeypatch):
    detector = load(topic_model, monkeypatch, has_gradients=False)
    text = " 😀 river\tbridge  stone bridge bridge green"
    original, empty = detector.predict([text, ""], explain=True)
    assert [text[word["start"] : word["end"]] for word in original["explanation"]] == text.split() and not empty[
        "explanation"
    ]
    label = max(scores := original["heads"]["label"]["scores"], key=scores.get)
    for word in original["explanation"]:
        [without] = detector.predict(text[: word["start"]] + text[word["end"] :])
        assert word["weight"] == pytest.approx(log_odds(original, label) - log_odds(without, label), abs=1e-4)


@pytest.mark.parametrize("before", [3, 5, 20])
@pytest.mark.parametrize("has_gradients", [True, False])
def test_in_a_text_that_is_read_in_passages_the_marks_are_on_the_suspect_one(
    before, has_gradients, topic_model, monkeypatch
):
    fruit, road = (row["text"] + "." for row in topic_rows(2))
    text = " ".join([fruit] * before + [road] + [fruit] * 4)
    [prediction] = load(topic_model, monkeypatch, has_gradients).predict(text, explain=True)
    start, end = strongest_ranges(prediction)[0]
    assert "windowed" in prediction["flags"] and "bridge" in text[start:end]


def explained_by_one_word(model, text, monkeypatch):
    """Return a text's prediction by a model that only looks for "bridge", and all the texts that it scored."""
    scored, score = [], Scorer.score

    def by_one_word(scorer, texts):
        scored.extend(texts)
        results = score(scorer, [topic_rows(2)[1]["text"]] * len(texts))
        for result, text in zip(results, texts, strict=True):
            result.logits = np.array([0.0, 0, 9 * ("bridge" in text)])
        return results

    monkeypatch.setattr(Scorer, "score", by_one_word)
    [prediction] = load(model, monkeypatch, has_gradients=False).predict(text, explain=True)
    return prediction, scored


@pytest.mark.parametrize("places", [(300,), (100, 500), (262, 295)], ids=["once", "far apart", "in one run"])
def test_the_marks_hold_the_deciding_word_even_if_it_repeats(places, topic_model, monkeypatch):
    text = " ".join("bridge" if place in places else "stone" for place in range(600))
    prediction, scored = explained_by_one_word(topic_model, text, monkeypatch)
    phrases = [text[start:end] for start, end in strongest_ranges(prediction)]
    assert phrases and all("bridge" in phrase and len(phrase.split()) <= 60 for phrase in phrases)
    assert len(scored) <= 25


def test_a_word_that_repeats_in_a_short_text_is_marked_each_time(topic_model, monkeypatch):
    text = "the bridge under a green bridge"
    prediction, _ = explained_by_one_word(topic_model, text, monkeypatch)
    assert [text[start:end] for start, end in strongest_ranges(prediction)] == ["bridge", "bridge"]


@pytest.mark.parametrize("words", [24, 25, 40, 300])
def test_the_cost_is_bounded_and_the_deciding_word_is_found(words, topic_model, monkeypatch):
    text = " ".join("bridge" if place == 17 else "stone" for place in range(words))
    prediction, scored = explained_by_one_word(topic_model, text, monkeypatch)
    marked = [place for place, word in enumerate(prediction["explanation"]) if word["weight"] > 1e-6]
    assert len(scored) <= 25 and len(prediction["explanation"]) == words
    assert 17 in marked and len(marked) <= (1 if words < 70 else 5)
