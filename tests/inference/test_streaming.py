import sqlite3
import threading
import time
from collections import Counter
from itertools import count

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_detect import Detector, DetectorModel
from hf_detect.inference.batch import repeats
from hf_detect.inference.batch.journal import Journal
from hf_detect.inference.scorer import Scorer
from hf_detect.model import texts as limits
from tests.support.commands import main_scores, python, run
from tests.support.rows import read_jsonl, topic_rows, write_jsonl

TEXTS = [row["text"] for row in topic_rows(12, seed=3)] + [""]


@pytest.fixture(scope="module")
def detector(topic_model):
    return Detector.from_pretrained(topic_model)


@pytest.fixture
def scored(monkeypatch):
    counts, tokenised = Counter(), Scorer.tokenise
    monkeypatch.setattr(Scorer, "tokenise", lambda scorer, texts: counts.update(texts) or tokenised(scorer, texts))
    monkeypatch.setattr(limits, "BUFFER_TEXTS", 4)
    return counts


@settings(max_examples=25)
@given(st.lists(st.sampled_from(TEXTS[:-1]), min_size=1, max_size=30), st.integers(1, 8), st.integers(1, 12))
def test_each_row_gets_its_own_answer_whatever_is_remembered(detector, texts, buffer, remembered):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "BUFFER_TEXTS", buffer)
        patch.setattr(repeats, "MAX_TEXTS", remembered)
        answers = detector.predict(texts)
    assert [answer["id"] for answer in answers] == list(range(len(texts)))
    alone = [detector.predict(text)[0] for text in texts]
    torch.testing.assert_close(main_scores(answers), main_scores(alone), atol=1e-5, rtol=0)


def test_a_text_that_repeats_is_scored_once_and_rows_share_nothing(detector, scored):
    answers = detector.predict(TEXTS * 3, windows=True)
    assert scored == Counter(TEXTS)
    answers[0]["flags"].append("mine")
    answers[13]["heads"].clear()
    assert "mine" not in answers[26]["flags"] and answers[26]["heads"] == answers[0]["heads"]


def test_a_resumed_run_knows_the_texts_before_it(topic_model, scored, tmp_path, monkeypatch):
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in TEXTS[:6] + TEXTS * 2])
    run("predict", topic_model, rows, output=tmp_path / "uninterrupted.jsonl")
    append, calls = Journal.append, count()

    def interrupted(journal, predictions):
        if next(calls) == 2:
            raise KeyboardInterrupt
        append(journal, predictions)

    monkeypatch.setattr(Journal, "append", interrupted)
    run("predict", topic_model, rows, output=tmp_path / "out.jsonl", status=130)
    scored.clear()
    run("predict", topic_model, rows, output=tmp_path / "out.jsonl")
    assert scored == Counter(TEXTS[6:])
    assert read_jsonl(tmp_path / "out.jsonl") == read_jsonl(tmp_path / "uninterrupted.jsonl")


def test_the_callers_thread_reads_on_while_the_model_works(detector, scored, monkeypatch):
    has_read_on, encode, waits = threading.Event(), DetectorModel.encode, []
    monkeypatch.setattr(DetectorModel, "encode", lambda *given: waits.append(has_read_on.wait(5)) or encode(*given))
    database = sqlite3.connect(":memory:")  # it refuses any other thread

    def texts():
        for number, text in enumerate(TEXTS):
            if number == 7:
                has_read_on.set()
            yield database.execute("SELECT ?", (text,)).fetchone()[0]

    monkeypatch.setattr(limits, "BUFFER_TEXTS", 3)
    assert len(detector.predict(texts())) == len(TEXTS)
    assert waits and all(waits)


@pytest.mark.slow
def test_an_interruption_does_not_wait_for_the_models_buffer(detector, monkeypatch):
    passes, encode = count(), DetectorModel.encode
    monkeypatch.setattr(DetectorModel, "encode", lambda *given: (next(passes), time.sleep(0.2), encode(*given))[2])

    def texts():
        yield from (f"{number} " + "a " * 200 for number in range(1100))
        raise KeyboardInterrupt

    monkeypatch.setattr(limits, "BUFFER_CHARACTERS", 10**6)
    with pytest.raises(KeyboardInterrupt):
        detector.predict(texts())
    assert next(passes) <= 2


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_can_predict(topic_model):
    script = f"""
import threading, hf_detect
detector = hf_detect.Detector.from_pretrained({str(topic_model)!r})
work = lambda: (threading.main_thread().join(), print(len(detector.predict(map(str, range(600))))))
threading.Thread(target=work).start()
"""
    assert python("-c", script).stdout == "600\n"
