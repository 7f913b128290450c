from itertools import groupby
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from hf_detect.tasks.pan_remix import CONTINUED, EDITED, HUMAN, MIXED, POLISHED, remix
from tests.support.commands import metrics_of, run, training_log
from tests.support.rows import pan_rows, write_jsonl


def documents(seed):
    """Texts, labels and groups. Every sentence starts with the number of its row and its place there."""
    rng = Random(seed)
    labels, groups = [row % 6 for row in range(40)], [row // 5 for row in range(40)]
    texts = [
        " ".join(f"{row} {place} {'word ' * rng.randint(3, 20)}end." for place in range(length))
        for row, length in enumerate([*rng.choices(range(1, 30), k=20), *[30] * 20])
    ]
    return texts, labels, groups


def origins(text):
    return [tuple(map(int, sentence.split()[:2])) for sentence in text.split(". ")]


@given(st.integers(0, 10**6))
def test_a_made_text_has_the_writers_that_its_label_names(seed):
    texts, labels, groups = documents(seed)
    made = remix(texts, labels, groups, seed)
    assert made == remix(texts, labels, groups, seed)
    assert {MIXED} < {label for _, label in made}
    for text, label in made:
        rows, places = zip(*origins(text), strict=True)
        assert text not in texts
        if label == MIXED:
            turns = [labels[row] for row, _ in groupby(rows)]
            assert len(turns) >= 3 and len(set(turns)) == 2 and HUMAN in turns and not {MIXED, EDITED} & set(turns)
            assert len({groups[row] for row in rows}) == 1
        else:
            assert len(set(rows)) == 1 and labels[rows[0]] == label
            assert list(places) == list(range(places[0], places[-1] + 1))
            assert label != CONTINUED or places[0] == 0


def test_a_sentence_that_the_machine_left_alone_is_not_its_turn():
    human = "One. Two. Three. Four. Five. Six. Seven. Eight."
    for polished, is_spliced in [(human.replace("Eight", "Ate"), False), (human.upper(), True)]:
        made = remix([human, polished], [HUMAN, POLISHED], [0, 0], seed=0)
        assert any(label == MIXED for _, label in made) == is_spliced


def test_made_texts_are_learnt_from_and_named_in_the_card_but_never_scored(pan_flags, tmp_path):
    rows = [{"text": t, "label": n, "group": g} for t, n, g in zip(*documents(0), strict=True)]
    flags = pan_flags | {"train_file": write_jsonl(tmp_path / "train.jsonl", rows), "per_device_train_batch_size": 4}
    made = len(remix(*documents(0), seed=1))
    log = run("train", "pan", "--remix", **flags, seed=1, max_length=16, output_dir=tmp_path / "out").err
    assert "no mixed texts" not in log
    assert training_log(tmp_path / "out")[-1]["step"] == -(-(40 + made) // 4)
    assert f"on {made} texts made of their sentences" in (tmp_path / "out" / "README.md").read_text()
    assert metrics_of(tmp_path / "out")["rows"] == 7


def test_without_groups_it_says_that_it_spliced_nothing(pan_flags, tmp_path):
    flags = pan_flags | {"train_file": write_jsonl(tmp_path / "train.jsonl", pan_rows(14))}
    assert "no mixed texts" in run("train", "pan", "--remix", **flags, output_dir=tmp_path / "out").err
