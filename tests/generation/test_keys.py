"""Which credentials go to which endpoint. The transport is a stand-in, so no request leaves this process."""

import json
from types import SimpleNamespace

import httpx2
import pytest

from tests.support.fake_endpoint import error, obedient

SECRETS = {
    "HF_DETECT_ENDPOINT_KEY": "secret-endpoint-key",
    "OPENAI_API_KEY": "secret-openai-key",
    "OPENAI_ADMIN_KEY": "secret-admin-key",
    "OPENAI_ORG_ID": "secret-organisation",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: secret-gateway\nAuthorization: secret-token\nUser-Agent: secret-agent",
}
ENDPOINT_KEY = {"authorization": "Bearer secret-endpoint-key"}
OPENAI_KEY = {
    "authorization": "Bearer secret-openai-key",
    "openai-organization": "secret-organisation",
    "openai-project": "secret-project",
}
PLAIN_HEADERS = {"host", "user-agent", "accept", "content-type", "content-length"}


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def transport(monkeypatch):
    seen = SimpleNamespace(requests=[], status=200)

    def handle_request(_self, request):
        seen.requests.append(request)
        text = obedient(json.loads(request.content)["messages"][0]["content"])
        return httpx2.Response(seen.status, json={"choices": [{"message": {"content": text}}]})

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    return seen


@pytest.mark.parametrize(
    ("address", "credentials"),
    [
        ("https://api.openai.com/v1", OPENAI_KEY),
        ("https://EU.api.openai.com", OPENAI_KEY),
        ("http://api.openai.com/v1", {}),
        ("https://llm.example/v1", ENDPOINT_KEY),
        ("https://api.openai.com.example/api.openai.com", ENDPOINT_KEY),
        ("http://llm.example/v1", {}),
        ("http://127.0.0.1.example/v1", {}),
        ("http://192.0.2.1:8080/v1", {}),
        ("http://localhost:8080/v1", ENDPOINT_KEY),
        ("http://[::1]:8080/v1", ENDPOINT_KEY),
    ],
)
def test_each_host_gets_only_the_credentials_that_are_meant_for_it(address, credentials, mirror, transport):
    assert mirror(endpoint=address).figures["mirrors"] == 6
    for request in transport.requests:
        assert {name: value for name, value in request.headers.items() if "secret" in value} == credentials
        assert set(request.headers) == PLAIN_HEADERS | set(credentials)


@pytest.mark.parametrize(
    ("address", "unset", "advice"),
    [
        ("https://llm.example", "HF_DETECT_ENDPOINT_KEY", "Put it in HF_DETECT_ENDPOINT_KEY"),
        ("https://llm.example", "OPENAI_API_KEY", "does not accept the key in HF_DETECT_ENDPOINT_KEY"),
        ("https://api.openai.com", "HF_DETECT_ENDPOINT_KEY", "does not accept the key in OPENAI_API_KEY"),
        ("http://llm.example", "OPENAI_API_KEY", "never sent to another machine over plain http"),
    ],
)
def test_a_401_says_where_the_key_comes_from(address, unset, advice, mirror, transport, monkeypatch):
    monkeypatch.delenv(unset)
    transport.status = 401
    assert advice in mirror(endpoint=address, status=2).err


@pytest.mark.parametrize(
    ("address", "key", "is_sent"),
    [
        ("http://127.0.0.1:8080/v1", "a-local-servers-key", True),
        ("http://127.0.0.1:8080/v1", "sk-proj-made-up", False),
        ("http://127.0.0.1:8080/v1", "sk-" + "a1" * 24, False),
        ("https://llm.example/v1", "a-local-servers-key", False),
    ],
)
def test_openais_variable_serves_a_local_server_unless_the_key_is_openais(
    address, key, is_sent, mirror, transport, monkeypatch
):
    monkeypatch.delenv("HF_DETECT_ENDPOINT_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    mirror(endpoint=address)
    sent = {request.headers.get("Authorization") for request in transport.requests}
    assert sent == {f"Bearer {key}" if is_sent else None}


def test_the_key_is_neither_printed_nor_stored(mirror, endpoint, tmp_path):
    done = mirror(endpoint=endpoint.url.removesuffix("/v1"))
    sent = {(request.path, request.headers["Authorization"]) for request in endpoint.requests}
    assert sent == {("/v1/chat/completions", ENDPOINT_KEY["authorization"])}
    assert f"which quote your texts, to {endpoint.url}" in done.err
    for status in (400, 401, 403, 404):
        endpoint.answer = lambda _, status=status: error(status, "Bad key secret-endpoint-key")
        message = mirror(seed=status, status=2).err
        assert "gave no answer" in message and "secret" not in message
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    "address",
    ["https://me:secret@llm.example/v1", "https://llm.example/openai/deployments/a?api-version=2024-10-21&key=secret"],
)
def test_an_address_with_a_password_or_a_query_is_refused(address, mirror, transport):
    message = mirror(endpoint=address, status=2).err
    assert "must hold no password or query" in message and "/openai/v1" in message
    assert "secret" not in message and not transport.requests
