"""Starting and stopping the server."""

import logging
import os
import signal
import socket
from importlib.util import find_spec
from ipaddress import ip_address

from ..errors import InputError, missing_extra
from .limits import Limits

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "HF_DETECT_API_KEY"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits for a delayed ACK
    return listener


def serve(model: str, dtype: str, host: str, port: int, limits: Limits) -> None:
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"))):
        raise missing_extra("`hf-detect serve`", "serve")
    if min(limits.max_texts, limits.max_queue) < 1:
        raise InputError("--max_texts and --max_queue must be at least 1.")
    if (api_key := os.environ.get(API_KEY_VARIABLE)) is not None and not (api_key := api_key.strip()):
        raise InputError(f"{API_KEY_VARIABLE} is set but empty. Give it a key, or unset it to serve without one.")

    import uvicorn

    from ..inference.detector import Detector
    from ..inference.ensemble import load_models
    from .app import create_app
    from .batcher import MODEL_THREAD

    scorer = MODEL_THREAD.submit(load_models, [model], dtype=dtype).result()
    app = create_app(Detector(scorer), limits, api_key)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if api_key is None and not ip_address(address).is_loopback:
            logger.warning(
                "Anyone who can reach this machine can use the model. To stop that, set %s.", API_KEY_VARIABLE
            )
        server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none"))
        # Uvicorn finishes what it accepted, and then raises the signal again, which would end in a failure status.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        logger.info("Serving %s at http://%s:%d", model, f"[{address}]" if ":" in address else address, port)
        server.run([listener])
