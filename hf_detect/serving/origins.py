"""Keeping other websites away from the server. Any page that is open in a browser can send requests to loopback."""

from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

# The page sends this header. A browser lets another site send it only if the server agrees, which this one never does.
PAGE_HEADER = "X-Requested-With"


def is_local_host(headers: Headers, local_names: Collection[str]) -> bool:
    """Return whether `Host` names this machine. A site that points its own name at loopback still sends that name."""
    try:
        name = urlsplit("//" + headers.get("host", "")).hostname or ""
        return name in local_names or ip_address(name).is_loopback
    except ValueError:
        return False


def is_cross_site(headers: Headers) -> bool:
    """Return whether a browser sent the request for another site's page. Other programs send none of these headers."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    # Over plain http to another machine, browsers send only `Origin`, and a proxy may have rewritten `Host`.
    if "origin" not in headers or PAGE_HEADER in headers:
        return False
    return headers["origin"].partition("://")[2] != headers.get("host")
