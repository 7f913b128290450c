from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from hf_detect import InputError
from tests.support.rows import CUES, FILLER, span_rows, topic_rows


def words_of(trainer, ids):
    return trainer.processing_class.decode(ids, skip_special_tokens=True).split()


def test_crops_cover_all_of_each_text_at_many_lengths(trainer_for):
    rows = [row | {"text": " ".join([row["text"]] * 20), "number": n} for n, row in enumerate(topic_rows(9))]
    trainer = trainer_for(train_dataset=rows, crops=2)
    seen = [Counter() for _ in rows]
    for crop in trainer.train_dataset:
        seen[crop["number"]].update(words_of(trainer, crop["input_ids"]))
        assert np.argmax(crop["labels"]) == sorted({row["label"] for row in rows}).index(crop["label"])
    assert seen == [Counter(row["text"].split() * 2) for row in rows]
    assert len(set(map(len, trainer.train_dataset["input_ids"]))) > 10


def test_typos_change_some_crops_and_need_crops(trainer_for):
    trainer = trainer_for(crops=4, typos=0.5)
    is_clean = [set(words_of(trainer, ids)) <= {*CUES, *FILLER} for ids in trainer.train_dataset["input_ids"]]
    assert 0.5 < np.mean(is_clean) < 0.8
    with pytest.raises(InputError, match="--crops"):
        trainer_for("other", typos=0.1)


def test_shuffling_moves_words_and_loses_none(trainer_for):
    rows = topic_rows(48)
    trainer = trainer_for(train_dataset=rows, crops=1, shuffled_words=1)
    pairs = [(words_of(trainer, crop["input_ids"]), crop["text"].split()) for crop in trainer.train_dataset]
    assert all(sorted(new) == sorted(old) for new, old in pairs)
    assert 0.5 < np.mean([new != old for new, old in pairs]) < 1


def test_after_splicing_each_token_keeps_its_author_and_position_tells_nothing(trainer_for):
    trainer = trainer_for(task="machine", crops=1, train_dataset=span_rows(300), eval_dataset=span_rows(4, seed=1))
    orders = Counter()
    for crop in trainer.train_dataset:
        marks = crop["token_labels"]
        for token, mark in zip(trainer.processing_class.convert_ids_to_tokens(crop["input_ids"]), marks, strict=True):
            if (word := token.removeprefix("Ġ")) in CUES + FILLER[2:10] and word != token:
                assert mark == (word in CUES)
        orders["".join("hm"[int(mark)] for mark, _ in groupby(marks[1:-1]))] += 1
    assert 0.6 < orders["hm"] / orders["mh"] < 1.6
    assert orders["hmh"] and orders["mhm"]


def test_rewriting_would_move_spans_and_is_refused(trainer_for):
    with pytest.raises(InputError, match="move their spans"):
        trainer_for(task="machine", train_dataset=span_rows(8), eval_dataset=span_rows(4, seed=1), augment=["aeda"])
