import json
import re
from math import log2
from statistics import NormalDist

import pytest

from hf_detect import ExistMetric
from hf_detect.data.io.reader import read_examples
from hf_detect.tasks.exist.files import SUBTASKS, official_gold
from tests.support.commands import refused, run
from tests.support.rows import CATEGORIES, read_json, write_json

IDEOLOGY, STEREOTYPE = CATEGORIES[:2]
NAMES = {
    "ICM": "icm",
    "ICMNorm": "icm_norm",
    "FMeasure": "f1",
    "ICMSoft": "icm_soft",
    "ICMSoftNorm": "icm_soft_norm",
    "CrossEntropy": "cross_entropy",
}


def official(path, values):
    items = values.items() if isinstance(values, dict) else enumerate(values)
    return write_json(path, [{"test_case": "EXIST2025", "id": str(key), "value": value} for key, value in items])


def files(folder, gold, predicted):
    return {"gold": official(folder / "gold", gold), "pred": official(folder / "pred", predicted)}


def score(*flags, **options):
    return json.loads(run("score", "exist", "--json", *flags, **options).out)


def test_hard_icm_by_formula(tmp_path):
    """IC(NO) and IC(YES) are 1 bit, and DIRECT and REPORTED 2 each. Two children together have 2 + 2 - 1."""
    gold, predicted = ["NO", "NO", "DIRECT", "REPORTED"], ["NO", "DIRECT", "DIRECT", "DIRECT"]
    icm, top = (1 + (4 + 2 - 3 * 3) + 2 + (4 + 4 - 3 * 3)) / 4, 1.5
    expected = pytest.approx({"icm": icm, "icm_norm": (icm + top) / (2 * top), "f1": (2 / 3 + 1 / 2 + 0) / 3})
    assert score(**files(tmp_path, gold, predicted)) == expected
    assert ExistMetric("1.2").compute(predictions=predicted, references=gold) == expected


def test_multi_label_icm_by_formula():
    gold = [["NO"], ["NO"], [IDEOLOGY, STEREOTYPE], [IDEOLOGY]]
    metrics = ExistMetric("1.3").compute(predictions=[*gold[:2], [STEREOTYPE], [IDEOLOGY]], references=gold)
    assert metrics["icm"] == pytest.approx((1 + 1 + (2 * 2 + 2 * 2 - 3 * 2) + 1) / 4)


def test_soft_icm_and_cross_entropy_by_formula(tmp_path):
    def information(weight, mean):
        return -log2(1 - NormalDist(mean, 0.25).cdf(weight))

    gold, predicted = [{"YES": 0.5, "NO": 0.5}, {"YES": 0, "NO": 1}], [{"YES": 0.25, "NO": 0.75}] * 2
    answer = information(0.25, 0.25) + information(0.75, 0.75)
    golds = information(0.5, 0.25) + information(0.5, 0.75) + information(1, 0.75)
    unions = information(0.5, 0.25) + information(0.75, 0.75) + information(0.25, 0.25) + information(1, 0.75)
    icm = (4 * answer + 2 * golds - 3 * unions) / 2
    entropy = -((0.5 + 0.001 / 1.001) * log2(0.25) + (0.5 + 1 / 1.001) * log2(0.75)) / 2
    expected = pytest.approx({"icm_soft": icm, "icm_soft_norm": (icm + golds / 2) / golds, "cross_entropy": entropy})
    assert score(**files(tmp_path, gold, predicted)) == expected
    assert ExistMetric("1.1", soft=True).compute(predictions=predicted, references=gold) == expected


def test_missing_and_extra_ids(tmp_path):
    given = files(tmp_path, {1: "YES", 2: "NO"}, {1: "YES", 3: "YES"})
    assert "--allow_missing" in refused("score", "exist", **given)
    done = run("score", "exist", "--json", "--allow_missing", **given)
    assert json.loads(done.out) == pytest.approx({"icm": (1 - 1) / 2, "icm_norm": 0.5, "f1": (2 / 3 + 0) / 2})
    assert "1 extra ids" in done.err


@pytest.mark.parametrize("columns", [("labels_task1_1", "labels_task1_2"), ("labels_task1", "labels_task2")])
def test_hard_gold_from_votes(columns, tmp_path):
    votes = {"1": "RDDDRR", "2": "DD----", "3": "DDD---", "4": "DDRRJJ", "5": "JJJU--"}
    names = {"D": "DIRECT", "R": "REPORTED", "J": "JUDGEMENTAL", "U": "UNKNOWN", "-": "-"}
    items = {
        key: {columns[0]: ["NO" if vote == "-" else "YES" for vote in row], columns[1]: [names[vote] for vote in row]}
        for key, row in votes.items()
    }
    answers = official(tmp_path / "pred", {1: "REPORTED", 2: "NO", 5: "JUDGEMENTAL"})
    assert score(gold=write_json(tmp_path / "votes.json", items), pred=answers)["icm_norm"] == pytest.approx(1)


SOFT = {"YES": 0.5, "NO": 0.5}


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        (["YES"], ["yes"], "unknown class 'yes'"),
        (["YES", "NO"], ["YES", SOFT], "item 2.*one class"),
        (["YES"], [SOFT], "is soft"),
        ([SOFT], [{"YES": 0.9, "NO": 0.9}], "sum to 1.8"),
        ([SOFT], [{"YES": 1.5, "NO": -0.5}], "not a probability"),
        ([SOFT], [{"YES": float("nan"), "NO": 1}], "not a probability"),
        ([SOFT], [{"YES": 1}], "no probability for 'NO'"),
        ([SOFT], [SOFT, SOFT], "'1'.*not in"),
        (["NO"], ["NO"], "--task"),
        (["YES"], {"0": "YES", " 0": "NO"}, "repeated"),
    ],
)
def test_faults(gold, predicted, message, tmp_path):
    assert re.search(message, refused("score", "exist", **files(tmp_path, gold, predicted)))


def test_the_official_scorers_metrics(scoring_reference):
    cases = read_json(scoring_reference / "expected.json")["cases"]
    assert len(cases) == 31
    for case in cases:
        expected = {NAMES[name]: value for name, value in case["metrics"].items()}
        for gold in (case["gold"], "votes.json"):
            metrics = score("--allow_missing", gold=scoring_reference / gold, pred=scoring_reference / case["pred"])
            assert metrics == pytest.approx(expected, abs=1e-9, rel=0), (case["pred"], gold)


@pytest.mark.parametrize("kind", ["hard", "soft"])
@pytest.mark.parametrize("number", ["1.1", "1.2", "1.3"])
def test_golds_built_from_votes_are_the_official_ones(number, kind, scoring_reference):
    subtask, examples = SUBTASKS[number], read_examples(str(scoring_reference / "votes.json"), ["tweet"])
    gold = getattr(official_gold(subtask, [example.row for example in examples]), kind)
    built = {example.id: row.tolist() for example, row in zip(examples, gold, strict=True) if row[0] == row[0]}
    items = read_json(scoring_reference / "gold" / f"{subtask.head}_{kind}.json")
    assert set(built) == {item["id"] for item in items}
    for item in items:
        value = [item["value"]] if isinstance(item["value"], str) else item["value"]
        expected = [value[label] if kind == "soft" else float(label in value) for label in subtask.labels]
        assert built[item["id"]] == pytest.approx(expected, abs=1e-12)
