from itertools import compress, product
from random import Random

import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from hf_detect import Detector, evaluate
from hf_detect.generation.attacks import ATTACKS
from tests.support.commands import refused, run
from tests.support.rows import CORPUS, pan_rows, read_json, topic_rows, write_jsonl

HUMAN = "fully human-written"
TEXT = " ".join(CORPUS * 5)


@pytest.mark.parametrize(("name", "fraction"), [("typos", 0.05), ("case", 0.2)])
def test_an_attack_changes_its_fraction_of_words(name, fraction):
    words = zip(TEXT.split(), ATTACKS[name](TEXT, Random(0)).split(), strict=True)
    changed = [old != new for old, new in words if len(old) > 1]
    assert sum(changed) / len(changed) == pytest.approx(fraction, rel=0.2)


def test_cleaning_undoes_what_does_not_show_and_negative_rows_stay_as_they_are(pan_model):
    rows = pan_rows(420, seed=3, noise=0.3)
    summary = evaluate(detector := Detector.from_pretrained(pan_model), rows, attacks="all")
    attacks = summary["attacks"]
    assert all(attack(TEXT, Random(0)) != TEXT for attack in ATTACKS.values())
    for name, metric in product(("zero_width", "whitespace"), attacks["none"]):
        assert attacks[name][metric] == pytest.approx(attacks["none"][metric], abs=1e-3)

    random, gold = Random(0), [row["label"] > 0 for row in rows]
    attacked = [row | {"text": ATTACKS["case"](row["text"], random)} if row["label"] else row for row in rows]
    for name, inputs in (("none", rows), ("case", attacked)):
        scores = [-next(iter(row["heads"]["authorship"]["scores"].values())) for row in detector.predict(inputs)]
        false_positives, recalls, _ = roc_curve(gold, scores, drop_intermediate=False)
        assert attacks[name]["roc_auc"] == pytest.approx(roc_auc_score(gold, scores), abs=1e-3)
        assert attacks[name]["recall_at_1_percent_fpr"] == pytest.approx(recalls[false_positives <= 0.01].max())
    assert attacks["case"]["changed_answers"] > 0 == attacks["none"]["changed_answers"]


def test_spacing_and_digits_keep_the_letters_and_padding_keeps_the_text():
    text = "Nobody likes you, so go away"
    spaced = {ATTACKS["spaced"](text, Random(seed)) for seed in range(40)}
    assert {"N o b o d y l i k e s you, so go a w a y", " ".join(text), " ".join(text.replace(" ", ""))} < spaced
    assert "N0b0dy l1k35 y0u, 50 g0 4w4y" in {ATTACKS["digits"](text, Random(seed)) for seed in range(40)}
    padded = ATTACKS["padding"](text, Random(0))
    assert text in padded and len(padded.split()) >= 66


def test_a_row_that_loses_its_verdict_is_neither_flagged_nor_cleared(pan_model):
    rows = pan_rows(120, seed=3, noise=0.3)
    detector = Detector.from_pretrained(pan_model)
    attacks = evaluate(detector, rows, attacks=["spaced", "digits", "padding"])["attacks"]

    def labels(texts):
        return [prediction["heads"]["authorship"]["label"] for prediction in detector.predict(texts)]

    texts = [row["text"] for row in rows if row["label"]]
    was_flagged = [label not in (HUMAN, None) for label in labels(texts)]
    for name in ("spaced", "digits", "padding"):
        random = Random(0)
        after = list(compress(labels([ATTACKS[name](text, random) for text in texts]), was_flagged))
        cleared = after.count(HUMAN) / len(after)
        no_verdict = after.count(None) / len(after)
        expected = {"cleared": cleared, "no_verdict": no_verdict, "still_flagged": 1 - cleared - no_verdict}
        assert {key: attacks[name][key] for key in expected} == pytest.approx(expected)
    assert attacks["padding"]["no_verdict"] > 0 and attacks["none"]["still_flagged"] == 1


def test_any_model_can_be_attacked_by_name(topic_model, exist_model, exist_flags, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", topic_rows(30, seed=5))
    assert "roc_auc_under_typos" in run("evaluate", topic_model, file, attacks="Typos", output=tmp_path / "a").out
    assert "Under attack" in (tmp_path / "a/report.html").read_text()
    run("evaluate", exist_model, exist_flags["dev_file"], attacks=[], output=tmp_path / "b")
    assert list(read_json(tmp_path / "b/metrics.json")["attacks"]) == ["none", *ATTACKS]
    assert "look_alikes" in refused("evaluate", topic_model, file, attacks="rewording", output=tmp_path / "c")
