import io
import json
import re
import socket
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest
import requests
import torch
from huggingface_hub import InferenceClient, constants
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from hf_detect import Detector
from hf_detect.serving import server as server_module
from tests.support.commands import main_scores, refused, run
from tests.support.rows import pan_rows, write_jsonl
from tests.support.server import serving, serving_in_a_new_interpreter

TEXTS = [row["text"] for row in pan_rows(40, seed=9)] + ["engine  green\nniño " * 90, "half \ud83d emoji"]
JSON = {"Content-Type": "application/json"}


def detect(server, inputs, **options):
    return requests.post(f"{server.url}/detect", json={"inputs": inputs}, **options)


def metric(server, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)", requests.get(f"{server.url}/metrics").text, re.M)[1])


def labels(predictions):
    return [(row["id"], row["flags"], [head["label"] for head in row["heads"].values()]) for row in predictions]


def test_server_client_command_detector_and_pipeline_agree(server, served_model, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    expected = Detector.from_pretrained(served_model, dtype="float32").predict(TEXTS)
    assert any("uncertain" in row["flags"] for row in expected)
    printed = run("predict", served_model, write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in TEXTS])).out
    for predictions in (detect(server, TEXTS).json(), list(map(json.loads, printed.splitlines()))):
        assert labels(predictions) == labels(expected)
        torch.testing.assert_close(main_scores(predictions), main_scores(expected), atol=1e-4, rtol=0)

    client = InferenceClient(server.url)
    stock = pipeline("text-classification", model=str(served_model), trust_remote_code=True)
    for text, row in zip(TEXTS[:-1], expected, strict=False):
        answer = row["heads"]["authorship"]
        for ranked in (client.text_classification(text), stock(text, top_k=None)):
            assert ranked[0]["label"] == answer["label"]
            scores = {entry["label"]: entry["score"] for entry in ranked if entry["label"] is not None}
            assert scores == pytest.approx(answer["scores"], abs=1e-4)
            other_scores = [entry["score"] for entry in ranked[1:]]
            assert other_scores == sorted(other_scores, reverse=True)
            assert ranked[0].get("flags", []) == row["flags"]
    assert len(client.text_classification(TEXTS[0], top_k=2)) == 2


def test_one_text_no_text_and_empty_texts(server):
    assert [row["id"] for row in detect(server, "apple").json()] == [0]
    assert detect(server, []).json() == []
    assert [row["flags"] for row in detect(server, ["", None]).json()] == [["empty"]] * 2


def test_concurrent_requests_are_batched_and_each_gets_its_own_answer(server, served_model):
    def ask(number):
        body = {"inputs": TEXTS[number : number + 2], "parameters": {"windows": number >= 30}}
        return requests.post(f"{server.url}/detect", json=body).json()

    before, expected = (
        metric(server, "hf_detect_batch_texts_count"),
        Detector.from_pretrained(served_model).predict(TEXTS),
    )
    with ThreadPoolExecutor(40) as pool:
        for number, predictions in enumerate(pool.map(ask, range(40))):
            assert [(row["id"], "windows" in row) for row in predictions] == [(0, number >= 30), (1, number >= 30)]
            torch.testing.assert_close(
                main_scores(predictions), main_scores(expected[number : number + 2]), atol=1e-4, rtol=0
            )
    assert metric(server, "hf_detect_batch_texts_count") - before < 30


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 422),
        (b"{", 422),
        (b'{"inputs": 5}', 422),
        (b'{"inputs": [["secret \\ud83d"]]}', 422),
        (b'{"inputs": "a", "parameters": {"\\ud83d": 1}}', 422),
        (b'{"inputs": "a", "parameters": {"function_to_apply": "none"}}', 422),
        (json.dumps({"inputs": ["a"] * 101}).encode(), 422),
        (b'{"inputs": "\xff"}', 400),
        (b"[" * 100_000, 400),
        (b'{"inputs": "%s"}' % (b"a" * (4 << 20)), 413),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("route", ["/", "/detect"])
def test_bad_requests(route, body, status, server):
    for data in (body, iter([body])):  # with a stated length, and in chunks
        response = requests.post(server.url + route, data=data, headers=JSON)
        assert response.status_code == status
        assert "secret" not in response.json()["error"]


def test_a_misplaced_key_is_named_and_that_of_hugging_faces_clients_is_not(server):
    refusal = requests.post(f"{server.url}/detect", json={"inputs": "a", "windows": True}).json()["error"]
    assert "windows" in refusal and 'inside "parameters"' in refusal
    assert requests.post(server.url, json={"inputs": "a", "options": {"wait_for_model": True}}).status_code == 200


def test_the_texts_of_clients_who_hang_up_are_not_scored(server):
    before = metric(server, "hf_detect_batch_texts_count")
    body = json.dumps({"inputs": "apple river " * 20_000, "parameters": {"explain": True}})
    leaving = [HTTPConnection(server.url.removeprefix("http://")) for _ in range(4)]
    for connection in leaving:
        connection.request("POST", "/detect", body, JSON)
    while metric(server, "hf_detect_queue_length") < 4:
        time.sleep(0.01)
    for connection in leaving:
        connection.close()
    assert detect(server, "apple").status_code == 200
    assert metric(server, "hf_detect_batch_texts_count") == before + 1 and not metric(server, "hf_detect_queue_length")


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["inputs", "parameters", "top_k", "windows"]), inner)
    ),
    max_leaves=6,
)


@given(VALUES, VALUES, st.sampled_from(["/", "/detect", "/file?suffix=.json", "/text", "/words"]))
def test_no_json_gives_a_server_error(server, inputs, parameters, route):
    body = json.dumps({"inputs": inputs, "parameters": parameters})
    assert requests.post(server.url + route, data=body, headers=JSON).status_code in (200, 422)


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".csv", b"", "no rows|no column|empty"),
        (".csv", b"body\napple", "found 'body'.*Column of the texts"),
        (".txt", b"apple\n" * 101, "over 100 rows"),
        ("/../x.csv", b"text\napple", "must end in"),
        (".csv", b"PAR1", "Parquet"),
        (".xlsx", zipped("[Content_Types].xml", "<a/>"), "damaged|not a readable"),
        (".xlsx", zipped("sheet.xml", b" " * (65 << 20)), "unpacks to over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(suffix, content, message, server):
    response = requests.post(f"{server.url}/file", params={"suffix": suffix}, data=content)
    assert response.status_code == 422
    assert re.search(message, response.json()["error"])


def test_it_describes_itself_stays_on_loopback_and_logs_no_text(server):
    detect(server, "a private matter")
    requests.post(f"{server.url}/detect?private", data="a private matter")
    assert server.url.startswith("http://127.0.0.1:")
    assert requests.get(f"{server.url}/health").json() == {"status": "ok"}
    paths = {"/", "/detect", "/v1/moderations", "/v1alpha1/comments:analyze", "/health", "/metrics"}
    assert set(requests.get(f"{server.url}/openapi.json").json()["paths"]) == paths
    assert metric(server, 'hf_detect_requests_total{status="422"}') > 0
    assert "private" not in server.log() + requests.get(f"{server.url}/metrics").text
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("route", ["/", "/about", "/health", "/metrics"])
def test_without_a_key_only_this_machines_names_are_answered(route, server):
    def status(host):
        return requests.get(server.url + route, headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:8000")} == {200}
    assert {status(host) for host in ("site.example", "localhost.site.example", "127.0.0.1.example", "[")} <= {400, 403}
    assert status("site.example:8000") == 403


@pytest.mark.parametrize("route", ["/", "/detect", "/file?suffix=.txt", "/documents?name=a.txt", "/sheet"])
def test_another_sites_post_is_refused(route, server, guarded):
    for headers in (
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://site.example", "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        options = {"data": b'{"inputs": "apple"}', "headers": headers | {"Content-Type": "text/plain"}}
        assert requests.post(server.url + route, **options).status_code == 403
        assert requests.post(guarded.url + route, auth=("", "sesame"), **options).status_code == 403


def test_a_keyed_server_works_behind_a_proxy(guarded):
    public = {"Host": "detect.example"}
    assert requests.get(f"{guarded.url}/health", headers=public).status_code == 200
    assert detect(guarded, "apple", headers=public).status_code == 401
    for headers in (
        public,
        public | {"Origin": "http://detect.example"},
        {"Origin": "https://detect.example", "Sec-Fetch-Site": "same-origin"},  # the proxy has rewritten `Host`
        {"Origin": "http://detect.example", "X-Requested-With": "hf-detect"},
    ):
        assert detect(guarded, "apple", headers=headers, auth=("", "sesame")).status_code == 200
    token = {"Origin": "https://app.example", "Authorization": "Bearer sesame"}
    assert detect(guarded, "apple", headers=token).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0"])
def test_an_open_port_without_a_key_is_refused_before_anything_listens(host, monkeypatch):
    monkeypatch.delenv("HF_DETECT_API_KEY", raising=False)
    monkeypatch.setattr(server_module, "_listen", lambda *_: pytest.fail("The server would listen."))
    assert re.search("HF_DETECT_API_KEY.*--open_access", refused("serve", "no-model", f"--host={host}"))


def test_open_access_takes_any_host_and_still_no_other_sites_post(topic_model):
    with serving(topic_model, "--open_access") as server:
        assert detect(server, "apple", headers={"Host": "detect.example"}).status_code == 200
        assert detect(server, "apple", headers={"Origin": "http://site.example"}).status_code == 403


def test_key_full_queue_and_sigterm_on_an_exported_model(exported):
    key, body = {"Authorization": "Bearer sesame"}, b'{"inputs": "apple"}'
    with serving_in_a_new_interpreter(exported, api_key="sesame", max_queue=2) as server, ExitStack() as stack:
        for method, route in (("POST", "/"), ("POST", "/detect"), ("POST", "/file?suffix=.txt"), ("GET", "/")):
            for wrong in ("", "Bearer sesam", "Basic !", "Bearer \xe9"):
                assert requests.request(method, server.url + route, headers={"Authorization": wrong}).status_code == 401
        assert requests.get(server.url, auth=("anyone", "sesame")).status_code == 200
        expected = detect(server, "apple", headers=key).json()

        # Two requests whose bodies have not yet come fill the queue.
        held = [HTTPConnection(server.url.removeprefix("http://")) for _ in range(2)]
        for connection in held:
            stack.callback(connection.close)
            connection.request("POST", "/detect", headers=key | JSON | {"Content-Length": str(len(body))})
        while metric(server, "hf_detect_queue_length") < 2:
            time.sleep(0.01)
        busy = detect(server, "apple", headers=key)
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
        busy = requests.post(f"{server.url}/v1/moderations", json={"input": "apple"}, headers=key)
        assert (busy.status_code, busy.json()["error"]["type"]) == (503, "server_error")
        busy = requests.post(f"{server.url}/v1alpha1/comments:analyze?key=sesame", json={})
        assert (busy.status_code, busy.json()["error"]["status"]) == (429, "RESOURCE_EXHAUSTED")

        server.process.terminate()
        time.sleep(0.5)
        with pytest.raises(requests.ConnectionError):
            detect(server, "apple", headers=key)
        for connection in held:
            connection.send(body)
            assert labels(json.load(connection.getresponse())) == labels(expected)
        assert server.process.wait(30) == 0


def test_faults_at_the_start(pan_model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in refused("serve", pan_model, port=taken.getsockname()[1])
    monkeypatch.setenv("HF_DETECT_API_KEY", "")
    assert "set but empty" in refused("serve", pan_model)
    monkeypatch.setattr(server_module, "find_spec", lambda _name: None)
    assert 'pip install ".[serve]"' in refused("serve", pan_model)
