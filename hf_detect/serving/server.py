"""Starting and stopping the server."""

import logging
import os
import signal
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from types import FrameType

from ..errors import InputError, missing_extra
from ..settings.serving import Limits

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "HF_DETECT_API_KEY"


def _address_of(host: str) -> str:
    """Resolve `--host` once, so that the address that is checked is the one that is bound."""
    try:
        return str(ip_address(host)) if ":" in host else socket.gethostbyname(host)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {host}: {error}. Choose another --host.") from error


def _listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on this address and port. Port 0 takes a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits for a delayed ACK
    return listener


def _read_api_key() -> str | None:
    """Return the API key from the environment, or `None` if its variable is not set."""
    if API_KEY_VARIABLE not in os.environ:
        return None
    api_key = os.environ[API_KEY_VARIABLE].strip()
    if not api_key:
        raise InputError(f"{API_KEY_VARIABLE} is set but empty. Give it a key, or unset it to serve without one.")
    return api_key


def serve(
    model: str,
    dtype: str,
    host: str,
    port: int,
    limits: Limits,
    device: str | None = None,
    open_access: bool = False,
    category_map: Sequence[str] = (),
) -> None:
    """Serve a model until a signal ends it. Without an API key or `open_access`, only this machine is answered."""
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"))):
        raise missing_extra("`hf-detect serve`", "serve")
    if min(limits.max_texts, limits.max_queue) < 1:
        raise InputError("--max_texts and --max_queue must be at least 1.")
    api_key = _read_api_key()
    address = _address_of(host)
    is_local_only = api_key is None and not open_access
    if is_local_only and not ip_address(address).is_loopback:
        raise InputError(
            f"With --host {host}, anyone who can reach this machine could use the model. "
            f"Set {API_KEY_VARIABLE} to a key that clients must send, or give --open_access to serve without one."
        )

    import uvicorn

    from ..inference.detector import Detector
    from ..inference.ensemble import load_models
    from .app import create_app
    from .batcher import MODEL_THREAD

    scorer = MODEL_THREAD.submit(load_models, [model], device, dtype).result()
    local_names = {"localhost", host.lower()} if is_local_only else None
    app = create_app(Detector(scorer), limits, api_key, local_names, category_map, Path(model).absolute().name)
    with _listen(address, port) as listener:
        port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none"))

        def stop(_number: int, _frame: FrameType | None) -> None:
            server.should_exit = True

        # Uvicorn finishes what it accepted, and then raises the signal again, which would end in a failure status.
        signal.signal(signal.SIGTERM, stop)
        logger.info("Serving %s at http://%s:%d", model, f"[{address}]" if ":" in address else address, port)
        server.run([listener])
