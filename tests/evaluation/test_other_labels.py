"""`--label_column` and `--label_map`, and the metrics of slices."""

import json
import shlex
import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import hf_detect
from tests.support.commands import refused, run
from tests.support.rows import exist_items, pan_rows, read_json, read_jsonl, topic_rows, write_jsonl

TO_TAGS = {"label_column": "abusive", "label_map": ["YES=toxic", "NO="]}


def probe(made_once, backbone, name, rows, **options):
    def make(folder):
        options.update(model_name_or_path=backbone("roberta"), linear_probe=True, output_dir=folder / "model")
        hf_detect.train("custom", train_file=rows, **options)

    return made_once(name, make) / "model"


@pytest.fixture(scope="module")
def tags(made_once, backbone):
    return probe(made_once, backbone, "tags", topic_rows(90, topics=([], ["toxic"], ["insult"])))


@pytest.fixture(scope="module")
def classes(made_once, backbone):
    return probe(made_once, backbone, "classes", topic_rows(90, topics=("NO", "YES", "NO")))


def edited(model, folder, **changes):
    """Return a copy of a model whose main head has other stored fields."""
    config = read_json(shutil.copytree(model, folder) / "config.json")
    config["head_list"][0] |= changes
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def voted(count=90, topics=("NO", "YES", "NO")):
    """The third topic is what the model of tags calls an insult."""
    return [{"text": row["text"], "abusive": [row["label"]] * 3} for row in topic_rows(count, 4, topics)]


def answers(model, rows):
    predictions = hf_detect.Detector.from_pretrained(model).predict([row["text"] for row in rows])
    return [prediction["heads"]["label"] for prediction in predictions]


def test_tags_that_a_file_does_not_name_flag_texts_and_are_in_no_other_metric(tags, tmp_path):
    rows = voted()
    tie = {"text": "the river stone", "abusive": ["YES", "NO"]}
    metrics = hf_detect.evaluate(tags, [*rows, tie], **TO_TAGS, output=tmp_path)
    is_abusive = np.array([row["abusive"][0] == "YES" for row in rows])
    predicted = answers(tags, rows)
    is_flagged = np.array([bool(answer["label"]) for answer in predicted])
    is_toxic = np.array(["toxic" in (answer["label"] or ()) for answer in predicted])
    assert metrics["false_positives"]["rate"] == pytest.approx(is_flagged[~is_abusive].mean())
    assert is_flagged[~is_abusive].mean() > is_toxic[~is_abusive].mean() + 0.2
    assert metrics["caught"]["rate"] == pytest.approx(is_flagged[is_abusive].mean())
    assert metrics["macro_f1"] == metrics["micro_f1"] == pytest.approx(f1_score(is_abusive, is_toxic))
    assert metrics["accuracy"] == pytest.approx((is_abusive == is_toxic).mean())
    assert [tag["name"] for tag in metrics["heads"]["label"]["classes"]] == ["toxic"]
    assert sum(part["rows"] for part in metrics["reliability"]["bins"]) == len(rows)
    assert metrics["unlabelled_tags"] == ["insult"] and "icm" not in metrics
    report = (tmp_path / "report.html").read_text()
    assert "says nothing of “insult”" in report and "<b>insult</b> at" in report


def test_calibration_does_not_depend_on_the_tags_that_a_file_does_not_name(tags, tmp_path):
    heads = []
    for shift in (0, 9):
        model = edited(tags, tmp_path / f"{shift}", bias=[shift, 0], temperature=8, thresholds=[0.5, 0.5])
        hf_detect.calibrate(model, voted(150), **TO_TAGS, output=tmp_path / f"{shift}-calibrated")
        heads.append(read_json(tmp_path / f"{shift}-calibrated/config.json")["head_list"][0])
    assert heads[0]["classes"] == ["insult", "toxic"]
    assert heads[0]["temperature"] == pytest.approx(heads[1]["temperature"]) and heads[0]["temperature"] < 4
    assert heads[0]["thresholds"][0] == heads[1]["thresholds"][0] == 0.5


def test_a_target_holds_for_what_any_tag_flags(tags, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", rows := voted(240))
    run("calibrate", tags, file, **TO_TAGS, target_fpr=0.2, output=tmp_path / "model")
    negatives = [row for row in rows if row["abusive"][0] == "NO"]
    assert 0.05 < np.mean([bool(answer["label"]) for answer in answers(tmp_path / "model", negatives)]) < 0.2
    flags = TO_TAGS | {"target_fpr": 0.2, "output": tmp_path / "other"}
    assert "takes only" in refused("calibrate", tags, file, "--all_negative", **flags)


@pytest.mark.parametrize(
    ("cells", "label_map"),
    [
        (("fine", "hate", "fine"), {"fine": None, "HATE": "yes"}),
        ((0, 1, 2), {0: "NO", 1: "YES", 2: None}),
        (("a|a|b", "b|c|a", "a|a|a"), ["a=", "b=YES", "c=YES"]),
        ((["a"], ["b"], ["a", "a", "b"]), ["a=", "b=YES"]),
        (([], ["slur", "threat"], ["joke"]), ["slur=YES", "threat=YES", "joke="]),
        ((0.1, 0.8, 0.3), ["yes=YES", "no="]),
        (({"x": 0.1, "y": 0.4}, {"x": 0.9, "y": 0.7}, {"x": 0.3, "y": 0.3}), ["x=YES", "y=YES"]),
        (("YES", "NO", "YES"), ["YES=NO", "NO=YES"]),
    ],
)
def test_any_format_gives_the_metrics_of_the_models_own(classes, cells, label_map):
    rows = [{"text": row["text"], "theirs": row["label"]} for row in topic_rows(30, 4, cells)]
    expected = hf_detect.evaluate(classes, topic_rows(30, 4, ("NO", "YES", "NO")))
    assert hf_detect.evaluate(classes, rows, label_column="theirs", label_map=label_map)["heads"] == expected["heads"]


def test_tags_are_read_in_another_format_and_under_other_names(tags):
    expected = hf_detect.evaluate(tags, topic_rows(30, 4, ([], ["toxic"], ["insult", "toxic"])))
    mapped = hf_detect.evaluate(tags, topic_rows(30, 4, ("", "toxic", "rude;toxic")), label_map="rude=insult")
    assert mapped["heads"] == expected["heads"] and "unlabelled_tags" not in mapped


def test_a_model_without_a_stored_format_infers_the_files(tags, tmp_path):
    config = read_json(shutil.copytree(tags, tmp_path / "model") / "config.json")
    (tmp_path / "model/config.json").write_text(json.dumps(config | {"label_layout": {"label": {"name": "label"}}}))
    expected = hf_detect.evaluate(tags, topic_rows(30, 4, ([], ["toxic"], ["insult", "toxic"])))
    inferred = hf_detect.evaluate(tmp_path / "model", topic_rows(30, 4, ("", "toxic", "insult|toxic")))
    assert inferred["heads"] == expected["heads"]


def test_models_of_shared_tasks_read_other_files(pan_model, exist_model):
    rows = [{"text": row["text"], "by": "ai" if row["label"] else "me"} for row in pan_rows(14, 4)]
    second = read_json(pan_model / "config.json")["head_list"][0]["classes"][1]
    assert hf_detect.evaluate(pan_model, rows, label_column="by", label_map={"me": None, "ai": second})["rows"] == 14
    rows = [{"text": item["tweet"], "bad": n % 2} for n, item in enumerate(exist_items(12, 4).values())]
    assert len(hf_detect.evaluate(exist_model, rows, label_column="bad", label_map=["1=YES", "0=NO"])["heads"]) == 1


def test_an_unknown_label_is_refused_with_the_map_to_give(classes, tags, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", topic_rows(30, 4, ("not hateful", "hateful")))
    for command in ("evaluate", "calibrate"):
        message = refused(command, classes, file, output=tmp_path / command)
        assert "line 1: unknown label 'not hateful'" in message
        assert shlex.split(message.split("--label_map")[1]) == ["not hateful=", "hateful=YES"]
    output = tmp_path / "report"
    assert "'not hateful=' hateful=TAG" in refused("evaluate", tags, file, output=output)
    assert "hateful=toxic 'not hateful='" in refused("evaluate", tags, file, label_map="hateful=toxic", output=output)
    assert "'insult', 'toxic'" in refused("evaluate", tags, file, label_map="hateful=toxik", output=output)
    assert "THEIRS=OURS" in refused("evaluate", tags, file, label_map="hateful", output=output)
    assert "two meanings" in refused("evaluate", tags, file, label_map=["a=toxic", "A="], output=output)
    assert "--label_column" in refused("evaluate", tags, write_jsonl(file, voted(9)), output=output)


def test_tags_are_compared_with_classes_on_what_each_flags(tags, classes, tmp_path):
    rows = voted()
    compared = hf_detect.compare(tags, classes, rows, **TO_TAGS)
    is_abusive = [row["abusive"][0] == "YES" for row in rows]
    flags = {
        "a": [bool(answer["label"]) for answer in answers(tags, rows)],
        "b": [answer["label"] == "YES" for answer in answers(classes, rows)],
    }
    for key, is_flagged in flags.items():
        assert compared["macro_f1"][key] == pytest.approx(f1_score(is_abusive, is_flagged, average="macro"))
    strongest = [max(answer["scores"].values()) for answer in answers(tags, rows)]
    assert compared["roc_auc"]["a"] == pytest.approx(roc_auc_score(is_abusive, strongest), abs=1e-3)

    renamed = topic_rows(90, 4, ("ok", "bad", "ok"))
    for label_map in (["ok=", "bad=YES", "YES=toxic"], ["ok=NO", "bad=toxic", "YES=toxic"]):
        assert hf_detect.compare(tags, classes, renamed, label_map=label_map) == compared

    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    printed = run("compare", classes, tags, file, **TO_TAGS, output=tmp_path / "differ.jsonl").out
    assert "whether they flag" in printed and "B is worse" in printed
    differing = read_jsonl(tmp_path / "differ.jsonl")
    assert len(differing) == np.not_equal(*flags.values()).sum()
    assert ("NO", "NO", "insult") in {(row["label"], row["a"], row["b"]) for row in differing}


@pytest.mark.parametrize("label_map", [["NO=L0", "YES=L1"], ["L0=NO", "L1=YES"], ["L1=YES"], ["L0=", "YES=L1"]])
def test_a_second_model_with_other_names_is_compared_class_by_class(classes, tmp_path, label_map):
    renamed = edited(classes, tmp_path / "renamed", classes=["L0", "L1"], negative_label=None)
    rows = topic_rows(30, 4, ("NO", "YES", "YES"))
    for models in ((classes, renamed), (renamed, classes)):
        compared = hf_detect.compare(*models, rows, label_map=label_map)
        assert "caught" in compared and all(metric["difference"] == 0 for metric in compared.values())


def test_slices_have_jigsaws_aucs_and_the_worst_is_first(classes, tmp_path):
    rows = topic_rows(120, 4, ("NO", "YES"))
    for number, row in enumerate(rows):
        row["about"] = "plain" if number < 70 else "accused" if number < 100 else "missed"
        if 70 <= number < 85:
            row["label"] = "NO"
        elif number >= 100:
            row["label"] = "YES"
    done = run("evaluate", classes, write_jsonl(tmp_path / "rows.jsonl", rows), slice_by="about", output=tmp_path)
    slices = read_json(tmp_path / "metrics.json")["slices"]["about"]
    scores = np.array([answer["scores"]["YES"] for answer in answers(classes, rows)])
    is_flagged = np.array([answer["label"] == "YES" for answer in answers(classes, rows)])
    positive = np.array([row["label"] == "YES" for row in rows])
    lowest = []
    for part in slices:
        inside = np.array([row["about"] == part["name"] for row in rows])
        masks = {
            "subgroup_auc": inside,
            "bpsn_auc": (~inside & positive) | (inside & ~positive),
            "bnsp_auc": (~inside & ~positive) | (inside & positive),
        }
        areas = {name: roc_auc_score(positive[m], scores[m]) for name, m in masks.items() if not positive[m].all()}
        assert {name: part[name] for name in masks if part[name] is not None} == pytest.approx(areas, abs=0.01)
        assert part["recall"] == pytest.approx(is_flagged[inside & positive].mean())
        lowest.append(min(areas.values()))
    assert lowest == sorted(lowest) and slices[-1]["name"] == "plain"
    assert [line.split()[0] for line in done.out.splitlines()[-3:]] == [part["name"] for part in slices]
    assert "BPSN AUC" in (tmp_path / "report.html").read_text()
