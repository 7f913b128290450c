"""`mirror --endpoint`, against a stand-in that fails in the ways that real ones do."""

import json
import subprocess
import sys
import time
from itertools import count

import pytest

import hf_detect
from tests.support.commands import words
from tests.support.fake_endpoint import error, fake_endpoint, human_rows, obedient
from tests.support.rows import write_jsonl


def rejecting(rows, reply):
    """An endpoint that gives this reply to every prompt about these rows."""
    openings = [" ".join(row["text"].split()[:20]) for row in rows]
    return lambda prompt: reply if any(opening in prompt for opening in openings) else obedient(prompt)


def test_it_survives_each_failure_and_asks_for_nothing_twice(mirror, endpoint):
    cut_off = {"text": "This remarkable", "finish_reason": "length"}
    failures = (
        error(500),
        {"sleep": 1},
        {"missing_bytes": 9},
        {"body": '{"choi'},
        {"body": "{}"},
        "",
        cut_off,
        error(400),
    )
    left, seen = list(failures), set()

    def fail_once(prompt):
        is_new = prompt not in seen
        seen.add(prompt)
        return left.pop() if left and is_new else obedient(prompt)

    endpoint.answer = fail_once
    first = mirror(rows=human_rows(12), timeout=0.5, concurrency=12)
    assert not left and [row["label"] for row in first.rows] == [0, 1] * 12
    again = mirror(rows=human_rows(12)[::-1])
    assert again.figures["requests"] == 0
    assert len(set(endpoint.answered)) == len(endpoint.answered)


def test_retry_after_holds_back_every_request_and_concurrency_is_bounded(mirror, endpoint):
    turns = count()
    endpoint.answer = lambda prompt: (
        {"text": obedient(prompt), "sleep": 0.3} if next(turns) else error(429) | {"headers": {"Retry-After": 1}}
    )
    assert mirror(concurrency=3).figures["mirrors"] == 6
    times = [request.at for request in endpoint.requests]
    assert min(times[3:]) - times[0] >= 1
    assert endpoint.most_open == 3


def test_after_a_kill_it_resumes(mirror, endpoint, tmp_path):
    turns = count()
    endpoint.answer = lambda prompt: obedient(prompt) if next(turns) != 3 else {"sleep": 1}
    flags = {"generator": "writer", "endpoint": endpoint.url, "cache": tmp_path, "output": tmp_path / "out.jsonl"}
    file = write_jsonl(tmp_path / "human.jsonl", human_rows(6))
    with subprocess.Popen(words(sys.executable, "-m", "hf_detect", "mirror", file, concurrency=1, **flags)) as process:
        while len(endpoint.requests) < 4 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert not flags["output"].exists()
    dry = mirror("--dry_run").figures
    assert (dry["cached_mirrors"], dry["requests"], len(endpoint.requests)) == (3, 3, 4)
    assert 3 * 70 < dry["answer_tokens"] < 3 * 300
    assert len(mirror().rows) == 12
    assert len(set(endpoint.answered)) == len(endpoint.answered) == 6


def test_texts_follow_no_redirect_and_no_open_proxy(mirror, endpoint, monkeypatch):
    with fake_endpoint() as other:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        endpoint.answer = lambda _: {"status": 307, "headers": {"Location": f"{other.url}/chat/completions"}}
        assert "gave no answer" in mirror(status=2).err
    assert endpoint.requests and not other.requests


@pytest.mark.parametrize("address", ["localhost:8080", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_what_is_no_address_is_refused(address, mirror):
    assert "must be an address" in mirror(endpoint=address, status=2).err


def test_a_missing_client_names_the_extra(mirror, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert '".[endpoint]"' in mirror(status=2).err


@pytest.mark.parametrize(
    "reply", [error(400, "Try later"), error(403, "Try later"), {"body": "<html>"}, "", {"finish_reason": "error"}]
)
def test_a_failed_request_leaves_the_command_unfinished(reply, mirror, endpoint, tmp_path):
    endpoint.answer = rejecting(human_rows(6)[:2], reply)
    assert "gave no answer for 2 of 6 texts" in mirror(status=2).err
    assert not (tmp_path / "out.jsonl").exists()
    assert mirror("--skip_failed").figures["given_up"] == 2
    endpoint.answer = obedient
    assert mirror().figures == {"human_texts": 6, "mirrors": 6, "given_up": 0, "requests": 2}


def test_many_failures_in_a_row_stop_it_unless_they_are_to_be_skipped(mirror, endpoint):
    rows = human_rows(20)
    endpoint.answer = rejecting(rows[1:15], error(400, "Your credit balance is too low"))
    assert "credit balance is too low" in mirror(rows=rows, concurrency=1, status=2).err
    assert len(endpoint.requests) == 1 + 8 * 3
    assert mirror("--skip_failed", rows=rows, concurrency=1).figures["mirrors"] == 6


def test_an_error_in_another_form_than_openais_is_quoted(mirror, endpoint):
    endpoint.answer = lambda _: {"status": 404, "body": '[{"error": {"message": "No such model"}}]'}
    assert "No such model" in mirror(status=2).err


def test_a_text_that_crashes_the_server_can_be_skipped(mirror, endpoint):
    endpoint.answer = rejecting(human_rows(6)[:1], error(500) | {"headers": {"x-should-retry": "false"}})
    assert "--skip_failed" in mirror(status=2).err
    assert mirror("--skip_failed").figures["mirrors"] == 5


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(400, "A prompt on temperature was stopped.", code="content_filter"), "refusal"),
        (error(403, "This model requires moderation."), "refusal"),
        ({"text": "The start of", "finish_reason": "content_filter"}, "refusal"),
        (error(400, "'max_tokens' is too large for a context length of 512."), "too long for the generator"),
    ],
)
def test_a_text_that_is_rejected_for_good_blocks_no_other(reply, reason, mirror, endpoint):
    endpoint.answer = rejecting(human_rows(6)[:1], reply)
    figures = mirror().figures
    assert (figures["mirrors"], figures["given_up"], figures[f"dropped: {reason}"]) == (5, 1, 3)
    assert all({"temperature", "max_tokens"} <= request.json.keys() for request in endpoint.requests)


@pytest.mark.parametrize(
    "body",
    [
        '{"error": {"message": "This model takes no `FIELD`."}}',
        '{"error": {"message": "Unsupported.", "param": "FIELD"}}',
        '[{"error": {"message": "Unknown name FIELD."}}]',
        '{"detail": [{"type": "extra_forbidden", "loc": ["body", "FIELD"]}]}',
    ],
)
def test_a_field_that_a_model_rejects_is_left_out_and_the_cost_stays_capped(body, mirror, endpoint):
    def strict(prompt):
        for field in ("max_tokens", "temperature"):
            if field in endpoint.requests[-1].json:
                return {"status": 400, "body": body.replace("FIELD", field)}
        return obedient(prompt)

    endpoint.answer = strict
    assert mirror().figures["mirrors"] == 6
    for request in map(json.loads, endpoint.answered):
        assert request.keys() == {"model", "messages", "max_completion_tokens"}
        assert 512 < request["max_completion_tokens"] < 1500


@pytest.mark.parametrize(
    ("message", "last_limit"),
    [
        ("Neither max_tokens nor max_completion_tokens is supported.", "max_completion_tokens"),
        ("max_tokens must be at most 256.", "max_tokens"),
    ],
)
def test_no_error_lifts_the_limit(message, last_limit, mirror, endpoint):
    endpoint.answer = lambda _: error(400, message)
    assert message in mirror(concurrency=1, status=2).err
    assert all(request.json.keys() & {"max_tokens", "max_completion_tokens"} for request in endpoint.requests)
    assert last_limit in endpoint.requests[-1].json


@pytest.mark.parametrize(
    ("extra_body", "fields"),
    [
        ({"temperature": None, "top_k": 5}, {"top_k", "max_tokens"}),
        ({"max_completion_tokens": 9000}, {"temperature", "max_completion_tokens"}),
        ({"max_tokens": None}, {"temperature", "max_completion_tokens"}),
        ({"max_tokens": None, "max_completion_tokens": None}, {"temperature"}),
    ],
)
def test_the_user_sets_or_drops_any_field_and_the_cache_knows_it(extra_body, fields, mirror, endpoint, tmp_path):
    mirror()
    assert mirror(extra_body=json.dumps(extra_body)).figures["requests"] == 6
    body = endpoint.requests[-1].json
    assert body.keys() == {"model", "messages", *fields}
    assert all(body.get(name) == value for name, value in extra_body.items())
    flags = {"generator": "writer", "endpoint": endpoint.url, "cache": tmp_path}
    reordered = dict(reversed(extra_body.items()))
    assert hf_detect.mirror(human_rows(6), extra_body=reordered, **flags).figures["requests"] == 0


def test_a_mistake_in_extra_body_shows_before_any_request(mirror, endpoint):
    for mistake in ("top_k=5", "[5]", '{"top_k": NaN}'):
        assert "must be a JSON object" in mirror(extra_body=mistake, status=2).err
    assert "cannot set 'messages'" in mirror(extra_body='{"messages": []}', status=2).err
    assert "is for requests to an --endpoint" in mirror(extra_body='{"top_k": 5}', endpoint=None, status=2).err
    assert not endpoint.requests
