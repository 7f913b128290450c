import math

import numpy as np
import pytest

from hf_detect import Detector
from hf_detect.inference.scorer import Scorer


def log_odds(prediction, label):
    score = prediction["heads"]["label"]["scores"][label]
    return math.log(score / (1 - score))


def test_a_weight_is_what_the_answer_loses_without_the_word(topic_model):
    detector, text = Detector.from_pretrained(topic_model), " 😀 river\tbridge  stone bridge bridge green"
    original, empty = detector.predict([text, ""], explain=True)
    assert [text[word["start"] : word["end"]] for word in original["explanation"]] == text.split() and not empty[
        "explanation"
    ]
    label = max(scores := original["heads"]["label"]["scores"], key=scores.get)
    for word in original["explanation"]:
        [without] = detector.predict(text[: word["start"]] + text[word["end"] :])
        assert word["weight"] == pytest.approx(log_odds(original, label) - log_odds(without, label), abs=1e-4)


@pytest.mark.parametrize("words", [24, 25, 40, 300])
def test_the_cost_is_bounded_and_the_deciding_word_is_found(words, topic_model, monkeypatch):
    scored, score = [], Scorer.score

    def by_one_word(scorer, texts):
        scored.extend(texts)
        results = score(scorer, ["river"] * len(texts))
        for result, text in zip(results, texts, strict=True):
            result.logits = np.array([0.0, 9 * ("bridge" in text), 0])
        return results

    monkeypatch.setattr(Scorer, "score", by_one_word)
    text = " ".join("bridge" if place == 17 else "stone" for place in range(words))
    [prediction] = Detector.from_pretrained(topic_model).predict(text, explain=True)
    marked = [place for place, word in enumerate(prediction["explanation"]) if word["weight"] > 1e-6]
    assert len(scored) <= 25 and len(prediction["explanation"]) == words
    assert 17 in marked and len(marked) <= (1 if words < 70 else 5)
