"""What labelling tools and crowd platforms export. The texts are model-written."""

import json
from zipfile import ZipFile

import pandas
import pytest

from hf_detect import Detector, evaluate, train
from hf_detect.data.io.reader import read_examples
from tests.support.commands import refused
from tests.support.documents import write_zip
from tests.support.reading import inspected, targets
from tests.support.rows import topic_rows, write_csv, write_json, write_jsonl

THIRD, TWO_THIRDS = 0.33333, 0.66667


def notes(*labels, column="label", **shared):
    return [{"id": number, "text": f"note {number}", column: label, **shared} for number, label in enumerate(labels)]


def head_of(path, **flags):
    [head] = inspected(path, **flags)["heads"]
    return head["name"], head["kind"], head["classes"], head["votes"]


def test_doccano_joins_tags_in_any_order(tmp_path):
    path = write_csv(tmp_path / "all.csv", notes("rude", "spam", "rude#spam", "spam#rude", ""))
    assert head_of(path) == ("label", "multi", ["rude", "spam"], False)
    assert targets(path)["label"] == [{"rude": 1}, {"spam": 1}, *[{"rude": 1, "spam": 1}] * 2, {}]
    assert targets(path, heads=[{"name": "label", "empty": "unlabelled"}])["label"][-1] is None
    assert head_of(write_csv(tmp_path / "code.csv", notes("C", "C#", "F", "F#")))[1] == "single"


@pytest.mark.parametrize(
    "write",
    [
        lambda path, rows: write_jsonl(path.with_suffix(".jsonl"), rows),
        lambda path, rows: write_json(path.with_suffix(".json"), rows),
        lambda path, rows: write_jsonl(
            path, [{"id": row["id"], "data": row["text"], "label": row["label"]} for row in rows]
        ),
        lambda path, rows: write_csv(
            path.with_suffix(".csv"), [row | {"label": "#".join(row["label"]), "Comments": ""} for row in rows]
        ),
    ],
    ids=["jsonl", "json", "text under data", "csv"],
)
def test_doccano_with_one_class_a_row_and_rows_that_nobody_labelled(write, tmp_path):
    path = write(tmp_path / "all", notes(["ok"], ["rude"], [], ["ok"], Comments=[]))
    assert targets(path)["label"] == [{"ok": 1}, {"rude": 1}, None, {"ok": 1}]


def test_doccano_in_fast_text_form(tmp_path):
    lines = ["__label__ok fine ", '"__label__rude __label__spam buy it, ""fool""\nnow __comment__sure?"', " no label "]
    (path := tmp_path / "all.txt").write_text("\n".join(lines))
    assert targets(path)["label"] == [{"ok": 1}, {"rude": 1, "spam": 1}, {}]

    assert [example.text for example in read_examples(path, ["text"])] == ["fine", 'buy it, "fool"\nnow', "no label"]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_doccano_zips_a_file_for_each_annotator(suffix, tmp_path):
    answers = {"ann": ["ok", "rude", "", ""], "bob": ["ok", "ok", "rude", ""], "admin": ["ok", "rude", "", ""]}
    with ZipFile(path := tmp_path / "export.zip", "w") as archive:
        for name, labels in answers.items():
            rows = notes(*(labels if suffix == ".csv" else ([label] * bool(label) for label in labels)))
            archive.write(
                (write_csv if suffix == ".csv" else write_jsonl)(tmp_path / (name + suffix), rows), name + suffix
            )
    assert targets(path)["label"] == [{"ok": 1}, {"ok": THIRD, "rude": TWO_THIRDS}, {"rude": 1}, None]


def test_doccano_of_old_lists_each_annotators_labels(tmp_path):
    given = [[(1, 6), (2, 6)], [(1, 6), (2, 7)], []]
    rows = notes(
        *([{"user": user, "label": label} for user, label in pairs] for pairs in given),
        column="annotations",
        annotation_approver=None,
    )
    assert targets(write_jsonl(tmp_path / "old.json", rows))["label"] == [{"6": 1}, {"6": 0.5, "7": 0.5}, None]


def result(name, **value):
    return {"from_name": name, "to_name": "text", "type": next(iter(value)), "value": value}


def label_studio_tasks(key="annotations", field="text"):
    rude, ok = result("tone", choices=["rude"]), result("tone", choices=["ok"])
    span = result("names", labels=["person"], start=0, end=4)
    annotations = [
        [{"result": [ok, span, result("topics", choices=["a", "b"])]}],
        [
            {"result": [rude, result("topics", choices=["a"])]},
            {"result": [ok]},
            {"result": [ok], "was_cancelled": True},
        ],
        [{"result": [], "was_cancelled": True}],
        [],
    ]
    guessed = {"predictions": [{"result": [rude]}], "drafts": [{"result": [rude]}]}
    return [
        {"id": 10 + n, "data": {field: f"note {n}"}, key: of_task, **guessed} for n, of_task in enumerate(annotations)
    ]


LABEL_STUDIO_TARGETS = {
    "tone": [{"ok": 1}, {"ok": 0.5, "rude": 0.5}, None, None],
    "topics": [{"a": 1, "b": 1}, {"a": 0.5}, None, None],
}


@pytest.mark.parametrize("options", [{}, {"key": "completions"}, {"field": "review"}], ids=str)
def test_label_studios_tasks(options, tmp_path):
    path = write_json(tmp_path / "project.json", label_studio_tasks(**options))
    assert targets(path) == LABEL_STUDIO_TARGETS
    assert inspected(path, dev_file=path)["rows"] == 4


@pytest.mark.parametrize("suffix", [".json", ".csv", ".tsv"])
def test_label_studios_row_for_each_annotation(suffix, tmp_path):
    answers = [
        (10, {"tone": "ok", "topics": {"choices": ["a", "b"]}}),
        (11, {"tone": "rude", "topics": "a"}),
        (11, {"tone": "ok"}),
        (13, {}),
    ]
    rows = [
        {
            "text": f"note {key}",
            "id": key,
            **answer,
            "annotator": n if answer else None,
            "annotation_id": n if answer else None,
            "lead_time": 1,
        }
        for n, (key, answer) in enumerate(answers)
    ]
    if suffix == ".json":
        path, columns = write_json(tmp_path / "min.json", rows), ()
    else:
        frame = pandas.DataFrame(rows).map(lambda cell: json.dumps(cell) if isinstance(cell, dict) else cell)
        frame[sorted(frame)].to_csv(path := tmp_path / f"min{suffix}", sep=",\t"[suffix == ".tsv"], index=False)
        assert "'tone', 'topics'" in refused("inspect", path)
        columns = ["tone", "topics"]
    assert targets(path, columns) == {name: [*rows[:2], None] for name, rows in LABEL_STUDIO_TARGETS.items()}


def test_label_studios_taxonomies_and_ratings(tmp_path):
    results = [
        [result("kind", taxonomy=[["harm", leaf]]), result("stars", rating=n + 1)] for n, leaf in enumerate("xy")
    ]
    tasks = [{"data": {"text": f"note {n}"}, "annotations": [{"result": of_task}]} for n, of_task in enumerate(results)]
    assert targets(write_json(tmp_path / "project.json", tasks)) == {
        "kind": [{"harm > x": 1}, {"harm > y": 1}],
        "stars": [{"1": 1}, {"2": 1}],
    }


def asked(*answers, **shared):
    return [{"text": f"note {n}", "answer": answer, **fields, **shared} for n, answer, fields in answers]


def test_prodigys_yes_or_no(tmp_path):
    rows = asked(*((n, ("accept", "reject", "ignore")[n % 3], {}) for n in range(24)), label="RUDE")
    path = write_jsonl(tmp_path / "db.jsonl", rows)
    assert targets(path)["label"] == [{"RUDE": 1}, {"not RUDE": 1}, None] * 8
    assert "having no label: 8 of 24" in str(inspected(path)["warnings"])


def test_prodigys_several_questions_and_annotators(tmp_path):
    answers = [
        (0, "accept", "RUDE", "a"),
        (0, "reject", "RUDE", "b"),
        (0, "reject", "SPAM", "a"),
        (1, "accept", "RUDE", "a"),
    ]
    rows = asked(*((n, answer, {"label": label, "_annotator_id": who}) for n, answer, label, who in answers))
    assert targets(write_jsonl(tmp_path / "db.jsonl", rows)) == {
        "RUDE": [{"RUDE": 0.5, "not RUDE": 0.5}, {"RUDE": 1}],
        "SPAM": [{"not SPAM": 1}, None],
    }


@pytest.mark.parametrize(
    ("style", "second", "expected"),
    [
        ("single", [1], [{"rude": 1}, {"spam": 1}, None, None, None]),
        ("multiple", [0, 1], [{"rude": 1}, {"rude": 1, "spam": 1}, {}, None, None]),
    ],
)
def test_prodigys_choices(style, second, expected, tmp_path):
    answers = [("accept", [0]), ("accept", second), ("accept", []), ("reject", [0]), ("ignore", [])]
    shared = {"options": [{"id": 0, "text": "rude"}, {"id": 1, "text": "spam"}], "config": {"choice_style": style}}
    rows = asked(*((n, answer, {"accept": chosen}) for n, (answer, chosen) in enumerate(answers)), **shared)
    assert targets(write_jsonl(tmp_path / "db.jsonl", rows))["label"] == expected


@pytest.mark.parametrize(
    "names",
    [
        ("HITId", "WorkerId", "text", "label"),
        ("HITId", "WorkerId", "Input.text", "Answer.tone"),
        ("ASSIGNMENT:task_id", "ASSIGNMENT:worker_id", "INPUT:text", "OUTPUT:result"),
        ("_unit_id", "_worker_id", "text", "label"),
        ("id", "Annotator", "Text", "Label"),
    ],
)
def test_a_row_for_each_annotator(names, tmp_path):
    votes = [("ok", "ok", "rude"), ("rude", "rude", "rude")] * 6
    rows = [
        dict(zip(names, (f"h{n}", f"w{who}", f"note {n}", labels[who]), strict=True))
        for who in range(3)
        for n, labels in enumerate(votes)
    ]
    path = write_csv(tmp_path / "batch.csv", rows)
    assert list(targets(path).values()) == [[{"ok": TWO_THIRDS, "rude": THIRD}, {"rude": 1}] * 6]
    assert (inspected(path)["rows"], head_of(path)[1:]) == (12, ("single", ["ok", "rude"], True))


def test_a_rejected_assignment_is_no_vote(tmp_path):
    answers = [("a", "ok", "Approved"), ("a", "rude", "Rejected"), ("b", "rude", "Submitted")]
    rows = [
        {"WorkerId": n, "text": text, "label": label, "AssignmentStatus": status}
        for n, (text, label, status) in enumerate(answers)
    ]
    assert targets(write_csv(tmp_path / "batch.csv", rows))["label"] == [{"ok": 1}, {"rude": 1}]


def test_a_model_of_one_tools_export_reads_another_and_predicts_each_row(backbone, tmp_path):
    rows = topic_rows(90)
    tasks = [
        {"data": {"text": row["text"]}, "annotations": [{"result": [result("label", choices=[row["label"]])]}] * 2}
        for row in rows
    ]
    export = write_json(tmp_path / "project.json", tasks)
    detector = train(
        "custom",
        model_name_or_path=backbone("roberta"),
        train_file=export,
        linear_probe=True,
        output_dir=tmp_path / "model",
    )
    crowd = write_csv(tmp_path / "crowd.csv", [row | {"rater": who} for row in topic_rows(12, 1) for who in "ab"])
    all_metrics = [evaluate(detector, data) for data in (crowd, topic_rows(12, 1))]
    assert [(metrics["rows"], metrics["accuracy"] > 0.9) for metrics in all_metrics] == [(12, True)] * 2
    assert [len(Detector.from_pretrained(tmp_path / "model").predict(path)) for path in (export, crowd)] == [90, 24]


def flat_answers(*tones, **data):
    metadata = {"annotator": 1, "lead_time": 2}
    return [row | data | metadata | {"annotation_id": row["id"] + 1} for row in notes(*tones, column="tone")]


def test_a_blank_single_choice_in_label_studios_table_is_no_label(tmp_path):
    path = write_csv(tmp_path / "rows.csv", flat_answers("ok", "rude", ""))
    assert targets(path)["tone"] == [{"ok": 1}, {"rude": 1}, None]


def test_an_imported_label_beside_label_studios_answers_is_announced(tmp_path):
    rows = [row | {"label": "xy"[row["id"] % 2]} for row in flat_answers("ok", "ok", "rude", "rude")]
    path = write_csv(tmp_path / "rows.csv", rows)
    assert "taken from 'label'; else give --label_columns" in inspected(path)["warnings"][0]
    assert head_of(path, label_columns="tone")[2] == ["ok", "rude"]


def test_doccanos_tags_need_not_stand_alone_and_its_empty_rows_are_counted(tmp_path):
    path = write_csv(tmp_path / "all.csv", notes("ok", "rude#spam", "threat", "", Comments="[]"))
    assert head_of(path)[1:3] == ("multi", ["ok", "rude", "spam", "threat"])
    assert "1 rows have no tag" in inspected(path)["warnings"][0]


@pytest.mark.parametrize(
    "others",
    [
        [{"answer": "thanks"}, {"answer": "reject"}],
        [{"WorkerId": "w", "Answer.comment": "fine"}] * 2,
    ],
)
def test_a_table_that_only_resembles_an_export_keeps_its_labels(others, tmp_path):
    rows = [row | cells for row, cells in zip(notes("ok", "rude"), others, strict=True)]
    assert targets(write_jsonl(tmp_path / "rows.jsonl", rows)) == {"label": [{"ok": 1}, {"rude": 1}]}


def test_several_answers_from_one_annotator_are_announced(tmp_path):
    rows = [*notes("a", "b", annotator="ann"), *notes("b", "b", annotator="ann")]
    assert "on 1 texts one annotator has several" in inspected(write_csv(tmp_path / "rows.csv", rows))["warnings"][1]


def test_prodigys_question_may_be_spelled_in_two_ways(tmp_path):
    rows = notes("RUDE", " rude", "RUDE", "RUDE")
    rows = [row | {"answer": answer} for row, answer in zip(rows, ("accept", *["reject"] * 3), strict=True)]
    assert targets(write_jsonl(tmp_path / "rows.jsonl", rows)) == {"label": [{"RUDE": 1}, *[{"not RUDE": 1}] * 3]}


def json_min(count, data, **answers):
    """`data` has the names of a task's data columns, in their order. Each answer is a function of the task's number."""
    cells = {
        "id": lambda n: n,
        "text": lambda n: f"note {n}",
        "source": lambda n: ("web", "forum", "mail")[n % 3],
        "writer": lambda n: f"w{n}",
        "shelf": lambda n: "ab"[n % 2],
    }
    rows = []
    for n in range(count):
        given = {name: answer(n) for name, answer in answers.items() if answer(n) is not None}
        who = {"annotator": 1, "annotation_id": n + 1, "lead_time": 2.5}
        rows.append(
            {name: cells[name](n) for name in data} | {"id": n} | given | (who if given else dict.fromkeys(who))
        )
    return rows


def tone(n):
    return ("ok", "rude")[n % 2]


def heads_of(tmp_path, rows):
    return [head["name"] for head in inspected(write_json(tmp_path / "min.json", rows))["heads"]]


@pytest.mark.parametrize(
    "data",
    [
        ["text", "source", "shelf"],
        ["text", "id", "source", "writer"],
        ["id", "text", "source", "writer"],
        ["writer", "id", "source", "text"],
    ],
    ids=" ".join,
)
def test_json_mins_further_data_is_no_head(data, tmp_path):
    assert heads_of(tmp_path, json_min(24, data, tone=tone)) == ["tone"]


@pytest.mark.parametrize("data", [["text", "id", "shelf"], ["id", "text", "shelf"]], ids=" ".join)
def test_what_an_unanswered_task_has_too_is_its_data(data, tmp_path):
    rows = json_min(24, data, tone=lambda n: tone(n) if n else None, topic=lambda n: "xyz"[n % 3] if n else None)
    assert heads_of(tmp_path, rows) == ["tone", "topic"]


@pytest.mark.parametrize(
    "free_text",
    [
        {"why": lambda n: f"the words of note {n} say so"},
        {"why": lambda n: f"the words of note {n} say so" if n in (3, 7) else None},
        {"why": lambda n: {"text": ["one", "two"]} if n == 5 else "fine"},
        {"comment": lambda n: ("typo", "unclear")[n % 2]},
    ],
)
def test_json_mins_free_text_is_no_head(free_text, tmp_path):
    rows = json_min(24, ["text"], tone=tone, **free_text, topic=lambda n: "xyz"[n % 3])
    assert heads_of(tmp_path, rows) == ["tone", "topic"]


def test_json_min_is_refused_where_data_and_answers_look_alike(tmp_path):
    path = write_json(tmp_path / "min.json", json_min(24, ["id", "text", "shelf"], tone=tone))
    assert "any of 'shelf', 'tone' may hold labels" in refused("inspect", path)
    assert head_of(path, label_columns="tone")[2] == ["ok", "rude"]


@pytest.mark.parametrize("empty", ["", "\n", '""\n', "id,text,label\n"])
@pytest.mark.parametrize("annotators", [1, 2])
def test_doccanos_zip_may_have_an_annotator_with_no_rows(empty, annotators, tmp_path):
    table = write_csv(tmp_path / "all.csv", notes("ok", "rude")).read_text()
    members = {"admin.csv": empty} | {f"ann{number}.csv": table for number in range(annotators)}
    assert targets(write_zip(tmp_path / "export.zip", members))["label"] == [{"ok": 1}, {"rude": 1}]


def test_doccanos_spans_are_no_classes(tmp_path):
    path = write_jsonl(tmp_path / "all.jsonl", notes([[0, 4, "machine"]], [], [[0, 4, "machine"]], Comments=[]))
    assert "line 1: 'label' holds spans, where classes belong. `train machine`" in refused("inspect", path)
