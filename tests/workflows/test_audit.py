import pytest

import hf_detect
from tests.support.commands import refused, run
from tests.support.rows import read_jsonl, topic_rows, write_jsonl

FLIPPED = {3: "road", 20: "fruit", 40: "light"}
ROWS = [row | {"label": FLIPPED.get(number, row["label"])} for number, row in enumerate(topic_rows(150))]


@pytest.mark.parametrize(
    "flags", [{}, {"linear_probe": False, "folds": 3, "learning_rate": 5e-3, "num_train_epochs": 8}]
)
def test_flipped_labels_come_first_and_no_row_is_lost(flags, backbone, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", [*ROWS, {"text": "apple", "label": ""}, {"text": "", "label": "road"}])
    done = run("audit", file, model_name_or_path=backbone("roberta"), output=tmp_path / "doubts.jsonl", **flags)
    table = read_jsonl(tmp_path / "doubts.jsonl")
    assert sorted(row["id"] for row in table) == list(range(152)) and ROWS[3]["text"][:60] in done.out
    labels_by_id = {row["id"]: (row["label"], row["suggested"]) for row in table[: 15 if flags else 3]}
    for number, label in FLIPPED.items():
        assert labels_by_id[number] == (label, topic_rows(150)[number]["label"])
    assert (doubts := [row["doubt"] for row in table[:-2]]) == sorted(doubts, reverse=True)
    assert [row["doubt"] for row in table[-2:]] == [None, None]


def test_a_row_is_scored_by_a_probe_that_saw_neither_it_nor_its_copies(backbone):
    odd = [{"text": "forest desert engine", "label": "rare"}] * 20
    table = hf_detect.audit(ROWS + odd, model_name_or_path=backbone("roberta"))
    assert min(row["doubt"] for row in table if row["label"] == "rare") > 0.9


def test_tags_are_doubted_one_by_one(backbone):
    rows = [row | {"label": [row["label"], "all"][: 1 + (n != 7)]} for n, row in enumerate(topic_rows(90))]
    first, *_ = hf_detect.audit(rows, model_name_or_path=backbone("roberta"), probe_penalty=0.01)
    assert (first["id"], first["label"], first["suggested"]) == (7, ["road"], ["all", "road"])


def test_mistakes(backbone, tmp_path):
    file = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    assert "is the input file" in refused("audit", file, output=file)
    assert "at least 2" in refused("audit", file, folds=1, output=tmp_path / "a.csv")
