"""An endpoint's reply is a complete answer or a failure. All texts here are model-written."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest

import hf_detect
from tests.support.fake_endpoint import HUMAN_WORDS, MACHINE_WORDS, obedient, prose

ONE = [{"text": prose(Random(0), HUMAN_WORDS, 40)}]
ANSWER = prose(Random(1), MACHINE_WORDS, 60)
THOUGHTS = (
    "We need to write a short text for the user. It should be about a bike and the rain, so I will plan that first. "
    "The opening could name the shop, and the middle could describe the walk home. I should count the words as I go."
)
# What opens the thoughts, and what comes between them and the answer.
FORMS = [
    ("<think>", "</think>"),
    ("", "\n</think>\n\n"),
    ("<thought>", "</thought>"),
    ("<Thinking>", "</Thinking><answer>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("analysis", "assistantfinal"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
]


def cached(folder):
    with closing(sqlite3.connect(folder / "mirrors.sqlite")) as connection:
        return [json.loads(entry)[0] for (entry,) in connection.execute("SELECT variant FROM variants")]


@pytest.mark.parametrize(
    "reply",
    [
        *(f"{opening}{THOUGHTS}{closing}{ANSWER}" for opening, closing in FORMS),
        {"text": ANSWER, "message": {"reasoning_content": THOUGHTS}},
        {
            "text": [
                {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHTS}]},
                {"type": "text", "text": ANSWER[:9]},
                {"type": "text", "text": ANSWER[9:]},
            ]
        },
    ],
    ids=lambda reply: str(reply)[:16],
)
def test_only_the_answer_is_used_and_cached(reply, mirror, endpoint, tmp_path):
    endpoint.answer = lambda _: reply
    assert ANSWER.startswith(mirror(rows=ONE).rows[1]["text"])
    assert cached(tmp_path) == [ANSWER] and len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        *dict.fromkeys(f"{opening}{THOUGHTS}" for opening, _ in FORMS if opening),
        f"{THOUGHTS}</think>",
        {"text": THOUGHTS, "finish_reason": "length"},
        {"text": THOUGHTS, "finish_reason": "model_length"},
        {"text": THOUGHTS, "finish_reason": "abort"},
        {"text": None, "message": {"reasoning": THOUGHTS}},
        {"text": THOUGHTS, "message": {"reasoning_content": THOUGHTS}},
        {"text": [{"type": "thinking", "thinking": THOUGHTS}]},
        " \n",
    ],
    ids=lambda reply: str(reply)[:16],
)
def test_thoughts_without_an_answer_are_a_failure(reply, mirror, endpoint, tmp_path):
    endpoint.answer = lambda _: reply
    assert "gave no answer for 1 of 1 texts" in mirror(rows=ONE, status=2).err
    assert cached(tmp_path) == []


@pytest.mark.parametrize("start", ["Analysis of it is a joy.", "analysis is a joy.", "I think, finally, it is a joy."])
def test_an_answer_that_only_starts_like_thoughts_stays(start, mirror, endpoint):
    endpoint.answer = lambda _: f"{start} {ANSWER}"
    assert mirror(rows=ONE).rows[1]["text"].startswith(start)


@pytest.mark.parametrize("cut_off", ["", None, THOUGHTS])
def test_a_model_that_needs_more_room_gets_it_and_keeps_it(cut_off, mirror, endpoint):
    def think_at_length(prompt):
        if endpoint.requests[-1].json["max_tokens"] < 6000:
            return {"text": cut_off, "finish_reason": "length"}
        return {"text": obedient(prompt), "usage": {"completion_tokens": 6000}}

    endpoint.answer = think_at_length
    figures = mirror(concurrency=1).figures
    assert (figures["mirrors"], figures["requests"], figures["dropped: cut off at the token limit"]) == (6, 8, 2)
    first, second, third = (request.json["max_tokens"] for request in endpoint.requests[:3])
    assert first < second < third < 20_000
    assert mirror().figures["requests"] == 0


def test_the_users_limit_is_not_raised(mirror, endpoint):
    endpoint.answer = lambda _: {"text": "", "finish_reason": "length"}
    assert "cut off at the token limit" in mirror(rows=ONE, extra_body='{"max_tokens": 99}', status=2).err
    assert [request.json["max_tokens"] for request in endpoint.requests] == [99]


@pytest.mark.parametrize(
    "reply", [{"message": {"refusal": "Not this one."}}, {"text": [{"type": "refusal", "refusal": "Not this one."}]}]
)
def test_a_marked_refusal_is_a_refusal_and_is_paid_for_once(reply, mirror, endpoint):
    endpoint.answer = lambda _: reply
    for _ in range(2):
        assert "refusal (3)" in mirror(rows=ONE, status=2).err
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    ("entry", "is_usable"),
    [
        ([ANSWER, False], True),
        ([f"[THINK]{THOUGHTS}[/THINK]{ANSWER}", False], True),
        (["", True], False),
        (["", False], False),
        ([THOUGHTS, True], False),
        ([f"analysis{THOUGHTS}", False], False),
    ],
)
def test_only_answers_are_taken_from_a_cache_of_the_first_release(entry, is_usable, tmp_path):
    # The key that the release computed for the call below.
    key = "957c7b36cc27bb54221e9e16674ed69547d84f570235c5d5d18ec61cf6243f51"
    with closing(sqlite3.connect(tmp_path / "mirrors.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE variants (key TEXT PRIMARY KEY, variant TEXT NOT NULL)")
        connection.execute("INSERT INTO variants VALUES (?, ?)", (key, json.dumps(entry)))
        connection.execute("PRAGMA user_version = 1")
    flags = {"generator": "writer", "endpoint": "https://llm.example/v1", "cache": tmp_path}
    figures = hf_detect.mirror(ONE, dry_run=True, **flags).figures
    assert (figures["cached_mirrors"], figures["requests"]) == ((1, 0) if is_usable else (0, 1))


@pytest.mark.parametrize("words", ["The shop assistant finally came.", "Here is my response: never."])
def test_an_answer_in_the_words_of_a_mark_stays_complete(words, mirror, endpoint, tmp_path):
    answer = f"We waited. {words} {ANSWER}"
    endpoint.answer = lambda _: answer
    mirror(rows=ONE)
    assert cached(tmp_path) == [answer]
