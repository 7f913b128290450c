"""`mirror --endpoint`, against a stand-in that fails in the ways that real ones do."""

import json
import subprocess
import sys
import time
from itertools import count

import pytest

from tests.support.commands import words
from tests.support.fake_endpoint import fake_endpoint, human_rows, obedient
from tests.support.rows import write_jsonl

KEY = "sk-not-a-real-key"


def error(status, message="no", **more):
    return {"status": status, "body": json.dumps({"error": {"message": message, **more}})}


def failing_first(*failures):
    left = list(failures)
    return lambda prompt: left.pop(0) if left else obedient(prompt)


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
    endpoint.answer = failing_first(*failures)
    first = mirror(rows=human_rows(12), timeout=0.5, concurrency=8)
    assert [row["label"] for row in first.rows] == [0, 1] * 12
    again = mirror(rows=human_rows(12)[::-1])
    assert again.figures["requests"] <= 1  # the rejected one
    assert len(set(endpoint.answered)) == len(endpoint.answered)


def test_retry_after_holds_back_every_request_and_concurrency_is_bounded(mirror, endpoint):
    turns = count()
    endpoint.answer = lambda prompt: (
        {"text": obedient(prompt), "sleep": 0.3} if next(turns) else error(429) | {"headers": {"Retry-After": 1}}
    )
    assert mirror(concurrency=3).figures["mirrors"] == 6
    times = [own.at for own in endpoint.requests]
    assert min(times[3:]) - times[0] >= 1
    assert endpoint.most_open == 3


def test_after_a_kill_it_goes_on(mirror, endpoint, tmp_path):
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


def test_the_key_goes_to_the_endpoint_and_nowhere_else(mirror, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    done = mirror(endpoint=endpoint.url.removesuffix("/v1"))
    assert {(own.path, own.headers["Authorization"]) for own in endpoint.requests} == {
        ("/v1/chat/completions", f"Bearer {KEY}")
    }
    assert f"which quote your texts, to {endpoint.url}" in done.err
    for status in (400, 401, 403):
        endpoint.answer = lambda _, status=status: error(status, f"Bad key {KEY}")
        assert KEY not in (message := mirror(seed=status, status=2).err)
        assert "gave no answer" in message
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
    assert "secret" not in mirror(endpoint=endpoint.url.replace("//", "//me:secret@"), status=2).err


def test_texts_follow_no_redirect_and_no_open_proxy(mirror, endpoint, monkeypatch):
    with fake_endpoint() as other:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        endpoint.answer = lambda _: {"status": 307, "headers": {"Location": f"{other.url}/chat/completions"}}
        assert "gave no answer" in mirror(status=2).err
    assert endpoint.requests and not other.requests


def test_a_parameter_that_a_model_does_not_take_is_left_out(mirror, endpoint):
    endpoint.answer = failing_first(error(400, param="max_tokens"), error(400, param="temperature"))
    assert mirror(concurrency=1).figures["mirrors"] == 6
    assert endpoint.requests[-1].json.keys() == {"model", "messages"}


@pytest.mark.parametrize("address", ["localhost:8080", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_what_is_no_address_is_refused(address, mirror):
    assert "must be an address" in mirror(endpoint=address, status=2).err


def test_a_missing_client_names_the_extra(mirror, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert '".[endpoint]"' in mirror(status=2).err
