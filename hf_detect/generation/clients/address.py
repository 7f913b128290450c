"""An endpoint's address, and the credentials that may be sent to it."""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from ...errors import InputError
from ...settings.generators import KEY_VARIABLE, OPENAI_KEY_VARIABLE

OPENAI_HOST = "api.openai.com"
# The forms of the keys that OpenAI issues: for a project, a service account or an admin, and the older plain one.
ISSUED_BY_OPENAI = re.compile(r"sk-((proj|svcacct|admin|None)-|[A-Za-z0-9]{32})")
# They choose the account that OpenAI bills.
OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


def base_url(endpoint: str) -> str:
    """Check `--endpoint`, and return the address that `/chat/completions` is appended to."""
    # Neither message repeats the address, as it may hold a secret.
    not_an_address = InputError("--endpoint must be an address such as http://127.0.0.1:8080/v1.")
    try:
        parts = urlsplit(endpoint.strip())
        port = parts.port
    except ValueError:
        raise not_an_address from None
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"--endpoint must hold no password or query. Put a key in {KEY_VARIABLE}. "
            "For Azure, use https://RESOURCE.openai.azure.com/openai/v1, which needs no api-version."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
        raise not_an_address
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=path or "/v1").geturl()


@dataclass(frozen=True)
class Credentials:
    """The key for one address, and the headers that carry it.

    Attributes:
        advice: What to tell the user if the endpoint answers 401.
    """

    advice: str
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def _header_value(variable: str) -> str:
    """Return an environment variable's value, or raise an `InputError` if an HTTP header cannot carry it."""
    value = os.environ.get(variable, "").strip()
    if not value.isascii() or not value.isprintable():
        raise InputError(f"{variable} holds characters that a header cannot carry. Set it again.")
    return value


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def credentials_for(url: str) -> Credentials:
    """Read the credentials that may go to this address: only over TLS or to loopback, and OpenAI's only to OpenAI."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    has_tls = parts.scheme == "https"
    if not has_tls and not _is_loopback(host):
        return Credentials(
            f"It wants a key, and the one in {KEY_VARIABLE} is never sent to another machine over plain http. "
            "Use https, or a tunnel to 127.0.0.1"
        )
    variable = KEY_VARIABLE
    headers = {}
    # OpenAI's regions have hosts such as eu.api.openai.com.
    if host == OPENAI_HOST or host.endswith(f".{OPENAI_HOST}"):
        for header, name in OPENAI_HEADERS.items():
            if value := _header_value(name):
                headers[header] = value
        if _header_value(OPENAI_KEY_VARIABLE):
            variable = OPENAI_KEY_VARIABLE
    elif _is_loopback(host) and not _header_value(KEY_VARIABLE):
        # Local servers tell their users to put a key of their own choice in OpenAI's variable.
        local_key = _header_value(OPENAI_KEY_VARIABLE)
        if local_key and not ISSUED_BY_OPENAI.match(local_key):
            variable = OPENAI_KEY_VARIABLE
    key = _header_value(variable)
    if not key:
        return Credentials(f"It wants a key. Put it in {KEY_VARIABLE}; OpenAI's key goes to OpenAI alone")
    advice = f"It does not accept the key in {variable}"
    return Credentials(advice, key, headers | {"Authorization": f"Bearer {key}"})
