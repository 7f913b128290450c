import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_detect import Detector, DetectorArguments, DetectorTrainer
from hf_detect.data.io.reader import Example, read_examples
from hf_detect.data.io.rows import Row
from hf_detect.data.labels.gold import Gold, LabelledRows
from hf_detect.data.splits import related_rows, split_off
from hf_detect.model.stored_heads import head_to_dict
from hf_detect.tasks.custom.task import Custom
from tests.support.commands import assert_same_weights, metrics_of, refused, run
from tests.support.rows import cued_text, read_json, read_jsonl, write_csv, write_jsonl

HIERARCHY = """
heads:
  - name: abusive
    auxiliary: [YES]
    weight: 2
  - name: kind
    parent: abusive
    parent_class: YES
    balanced: true
  - name: tags
    parent: abusive
    parent_class: yes
"""


def labelled(labels, count=120):
    rng = random.Random(0)
    return [{"text": cued_text(rng, row % len(labels)), **labels[row % len(labels)]} for row in range(count)]


@pytest.fixture
def flags(backbone, tmp_path):
    return {"model_name_or_path": backbone("roberta"), "learning_rate": 5e-3, "output_dir": tmp_path / "model"}


def labels_for(model, cue):
    (prediction,) = Detector.from_pretrained(model).predict(cued_text(random.Random(1), cue))
    return {name: answer["label"] for name, answer in prediction["heads"].items()}


@pytest.mark.parametrize(
    ("cells", "kind", "votes", "classes"),
    [
        (["-1", "1", "1.0"], "single", False, ["-1", "1"]),
        ([10, 2, 5.0, None], "single", False, ["2", "5", "10"]),
        (["null", "NA", "None"], "single", False, ["NA", "None", "null"]),
        (["Spam", "Spam", " spam ", "HAM"], "single", False, ["HAM", "Spam"]),
        (["written", "written, then polished", "generated, then edited"], "single", False, None),
        (["a|b", "a", "b", ""], "multi", False, ["a", "b"]),
        (["a, b", "a", "b"], "multi", False, ["a", "b"]),
        ([["a", "b"], ["c"], []], "multi", False, ["a", "b", "c"]),
        (["['a', 'a', 'b']", '["b", "b"]'], "single", True, ["a", "b"]),
        ([[["a", "b"], []], [["c"]]], "multi", True, ["a", "b", "c"]),
    ],
)
def test_the_kind_and_classes_are_inferred(cells, kind, votes, classes, tmp_path):
    path = write_jsonl(tmp_path / "rows.jsonl", [{"text": "a", "label": cell} for cell in cells])
    plan = Custom().plan(DetectorArguments(), read_examples(str(path), ["text"]))
    assert (head_to_dict(plan.heads[0])["kind"], plan.label_layout["label"]["votes"]) == (kind, votes)
    assert plan.heads[0].classes == (classes or sorted(cells))


def test_one_head_for_each_column_and_names_come_back_as_written(flags, tmp_path):
    labels = [{"a": "5", "b": "x|y"}, {"a": "-1", "b": "x"}, {"a": "NA", "b": "y"}]
    rows = labelled(labels) + [{"text": "apple apple", "a": "", "b": "x|y"}]
    path = write_csv(tmp_path / "rows.csv", [{"body": row.pop("text"), **row} for row in rows])
    log = run(
        "train", "custom", **flags, train_file=path, text_column="body", label_columns=["a", "b"], test_file=path
    ).err
    assert re.search(r"Head 'a': single-label\.\n +40  -1\n +40  5\n +40  NA", log)
    assert re.search(r"No label for 'a'.*\(line 122\)", log)
    model = flags["output_dir"]
    assert [labels_for(model, cue) for cue in (0, 1)] == [{"a": "5", "b": ["x", "y"]}, {"a": "-1", "b": ["x"]}]
    assert len(read_jsonl(model / "results" / "predictions.jsonl")) == 121

    # The saved classes decide, whatever order a later file has them in.
    reordered = [{"body": row["text"], "a": row["a"].lower(), "b": row["b"]} for row in labelled(labels, 30)][::-1]
    run("evaluate", model, write_csv(tmp_path / "later.csv", reordered), output=tmp_path / "report")
    assert read_json(tmp_path / "report" / "metrics.json")["accuracy"] == 1


@pytest.mark.parametrize("labels", ["hard", "soft"])
def test_hierarchy_votes_and_auxiliary_heads_from_yaml(labels, flags, tmp_path):
    votes = [
        {"abusive": ["NO"] * 3, "kind": ["-"] * 3, "tags": [["-"]] * 3},
        {"abusive": ["YES", "YES", "YES", "NO"], "kind": ["open"] * 3 + ["-"], "tags": [["x"]] * 3 + [["-"]]},
        {"abusive": ["YES"] * 2, "kind": ["veiled"] * 2, "tags": [[], []]},
    ]
    (config := tmp_path / "run.yaml").write_text(HIERARCHY)
    rows = write_jsonl(tmp_path / "rows.jsonl", labelled(votes, 180))
    run("train", "custom", **flags, config=config, train_file=rows, labels=labels, load_best_model_at_end=False)
    model = flags["output_dir"]
    assert [list(labels_for(model, cue).values()) for cue in range(3)] == [
        ["NO", "no", "-", ["-"]],
        ["YES", "yes", "open", ["x"]],
        ["YES", "yes", "veiled", []],
    ]
    (split,) = Detector.from_pretrained(model).predict(cued_text(random.Random(1), 1))
    assert split["heads"]["abusive=YES"]["scores"]["yes"] == pytest.approx(0.75 if labels == "soft" else 1, abs=0.12)
    assert metrics_of(model)["tags_icm_soft_norm"] > 0


@pytest.mark.parametrize("folds", [1, 2])
def test_hard_and_soft_runs_are_evaluated_on_the_same_rows(folds, flags, tmp_path, monkeypatch):
    rows = labelled([{"label": ["a", "a"]}, {"label": ["b", "b"]}, {"label": ["a", "b"]}], 60)
    rows = [row | {"line": number} for number, row in enumerate(rows, 1)]
    flags |= {"train_file": write_jsonl(tmp_path / "rows.jsonl", rows), "folds": folds, "max_steps": 1}
    splits, train = {}, DetectorTrainer.train

    def noting(trainer):
        splits[trainer.args.labels] = [set(part["line"]) for part in (trainer.train_dataset, trainer.eval_dataset)]
        return train(trainer)

    monkeypatch.setattr(DetectorTrainer, "train", noting)
    run("train", "custom", **flags, labels="soft")
    assert "for tied votes" in run("train", "custom", **flags | {"output_dir": tmp_path / "hard"}, labels="hard").err
    assert splits["hard"][1] == splits["soft"][1]
    assert splits["hard"][0] == splits["soft"][0] - set(range(3, 61, 3))


def test_a_messy_file_trains_the_model_of_a_clean_one(flags, tmp_path):
    rows = labelled([{"label": "sí"}, {"label": "no"}], 40)
    lines = [
        f"{row['text']};{row['label'].upper() + ' ' if n % 5 == 4 else row['label']}" for n, row in enumerate(rows)
    ]
    (tmp_path / "messy.csv").write_bytes("\r\n".join(["My rows;", "", "Text;LABEL", *lines, ";"]).encode("cp1252"))
    write_csv(tmp_path / "clean.csv", rows)
    for name in ("clean", "messy"):
        run_flags = {"output_dir": tmp_path / name, "train_file": tmp_path / f"{name}.csv", "num_train_epochs": 1}
        run("train", "custom", **flags | run_flags)
    assert_same_weights(tmp_path / "clean", tmp_path / "messy", tolerance=0)


def test_texts_in_both_train_and_dev_are_reported(flags, tmp_path):
    rows = labelled([{"label": "a"}, {"label": "b"}], 30)
    files = {
        "train_file": write_csv(tmp_path / "a.csv", rows[:20]),
        "dev_file": write_csv(tmp_path / "b.csv", rows[18:]),
    }
    assert re.search(
        "among its training rows.*2 of 12 rows", run("train", "custom", **flags, **files, num_train_epochs=1).err
    )


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ("{name: absent}", "no column 'absent'"),
        ("{name: a, wieght: 2}", "unknown key 'wieght'"),
        ("{name: a, weight: -1}", "weight is '-1'"),
        ("{name: b, parent: a, parent_class: x}", "not a head listed before"),
        ("{name: a}, {name: b, parent: a, parent_class: z}", "parent_class is 'z'"),
        ("{name: a}, {name: b, parent: a, parent_class: x, outside: none}", "line 3: 'b' has a class"),
        ("{name: same}", "at least two"),
        ("{name: number}", "too many"),
        ("{name: text}", "holds the texts"),
    ],
)
def test_faults(heads, message, flags, tmp_path):
    rows = labelled([{"a": "x", "b": "p", "same": "s"}, {"a": "y", "b": "q", "same": "s"}], 50)
    path = write_csv(tmp_path / "rows.csv", [row | {"number": number} for number, row in enumerate(rows)])
    (config := tmp_path / "run.yaml").write_text(f"heads: [{heads}]")
    assert message in refused("train", "custom", **flags, config=config, train_file=path)


@given(st.integers(0, 1000))
def test_a_split_is_stratified_and_keeps_repeated_texts_and_groups_together(seed):
    rng = random.Random(seed)
    classes = np.array([row % 10 == 0 for row in range(400)], dtype=int)
    values = [{"group": f"{label} {rng.randrange(3000)}"} for label in classes]
    texts = [Example(0, f"{c} text {rng.randrange(900)}", Row("", "", v)) for c, v in zip(classes, values, strict=True)]
    rest, aside = split_off(LabelledRows(texts, {"head": Gold(np.eye(2)[classes], np.eye(2)[classes])}), 0.25, seed)
    assert len(rest) + len(aside) == 400
    for key in (lambda example: example.text, lambda example: example.row.get("group")):
        assert not set(map(key, rest.examples)) & set(map(key, aside.examples))
    overshoot = aside.gold["head"].hard.sum(0) - [90, 10]
    assert 0 <= overshoot.min() <= overshoot.max() < np.bincount(related_rows(texts)).max()


def inspected(tmp_path, column, classes, **flags):
    rows = [{"text": f"text {row}", column: classes[row % len(classes)]} for row in range(24)]
    return run("inspect", write_jsonl(tmp_path / "rows.jsonl", rows), label_columns=column, **flags).out


@pytest.mark.parametrize(
    ("column", "classes", "negative"),
    [
        ("label", "not safe/safe", "safe"),
        ("label", "non-compliant/compliant", "compliant"),
        ("label", "not sexist/sexist", "not sexist"),
        ("label", "NonToxic/Toxic", "NonToxic"),
        ("label", "not ok/ok", "ok"),
        ("source", "human/gpt/llama", "human"),
        ("label", "none/racism/sexism", "none"),
        ("toxicity", "none/mild/severe", "none"),
        ("safe", "yes/no", "yes"),
        ("is_human", "0/1", "1"),
        ("human_label", "0/1", None),
        ("isNotSpam", "true/false", "true"),
        ("not_safe", "0/1", "0"),
        ("is_hate_speech", "0/1", "0"),
        ("abusive", "YES/NO/unsure", "NO"),
        ("label", "0/1", "0"),
        ("label", "not polite/polite", None),
        ("label", "no consent/consent", None),
        ("label", "none/partial/full", None),
        ("label", "0/1/2", None),
        ("label", "safe/clean/toxic", None),
        ("approved", "yes/no", None),
        ("keep", "0/1", None),
        ("spam_free", "0/1", None),
        ("anti_racist", "true/false", None),
        ("safe", "none/some", None),
        ("safe", "1/2", None),
    ],
)
def test_the_negative_class_is_only_guessed_from_names_that_cannot_mean_the_opposite(
    column, classes, negative, tmp_path
):
    summary = inspected(tmp_path, column, classes.split("/"))
    assert re.findall(r"'([^']+)' is the negative class", summary) == ([negative] if negative else [])
    assert ("has no negative class" in summary) is (negative is None)


def test_the_summary_says_how_to_name_the_negative_class(tmp_path):
    for column in ("approved", "label"):
        assert "--negative_label" in inspected(tmp_path, column, ["no", "yes"])
        summary = inspected(tmp_path, column, ["no", "yes"], negative_label="YES")
        assert "'yes' is the negative class" in summary and "negative_label" not in summary
