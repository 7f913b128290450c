"""Switches for what our dependencies would fetch or send although the user did not name it.

An environment variable that the user has set wins in each case.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from ..errors import InputError

# An environment variable, the module that copies it into a constant of the same name on import, and its value.
TELEMETRY_SWITCHES = (
    ("HF_HUB_DISABLE_TELEMETRY", "huggingface_hub.constants", True),  # also for file transfers, and its list of agents
    ("HF_UPDATE_DOWNLOAD_COUNTS", "datasets.config", False),
)
LOADING_ENVIRONMENT = {
    "USE_HUB_KERNELS": "NO",  # on a GPU, layers would be replaced by native code from the Hub
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # a bot would be asked to open a pull request on a model with .bin weights
}


def switch_off_telemetry() -> None:
    """Switch telemetry off for the whole process, whether or not the libraries have been imported yet."""
    # ONNX Runtime reads this once, as it starts. Without it, it stores a device id and sends events.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for name, module, value in TELEMETRY_SWITCHES:
        if name not in os.environ:
            os.environ[name] = str(int(value))
            if module in sys.modules:
                setattr(sys.modules[module], name, value)


def _refuse_kernel(repo_id: str, *_args: object, **_options: object) -> NoReturn:
    raise InputError(
        f"This model needs native code from the Hub's {repo_id}. To download and run that, set USE_HUB_KERNELS=YES."
    )


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """Refuse the kernels that are fetched whatever `USE_HUB_KERNELS` says.

    bitsandbytes asks for one as it is imported on a CPU with bf16, and on a Mac, and does without if that fails.
    transformers asks for some quantised formats' kernels, and for attention that a model's config names.
    """
    import kernels
    from transformers.integrations import hub_kernels
    from transformers.utils.import_utils import is_env_variable_true

    with ExitStack() as undo:
        if not is_env_variable_true("USE_HUB_KERNELS"):
            replacements = (
                (kernels, "get_kernel", _refuse_kernel),
                (hub_kernels, "get_kernel_hub", _refuse_kernel),
                (logging.getLogger("bitsandbytes.backends.cpu.ops"), "disabled", True),  # it would report the refusal
            )
            for owner, name, value in replacements:
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        yield


@contextmanager
def fetching_only_the_model() -> Iterator[None]:
    """Keep `from_pretrained` to the files of the model that it is given.

    This does not outlast the block, since a model of the caller's that uses kernels fails once they are switched off.
    """
    with without_hub_kernels(), ExitStack() as undo:
        for name, value in LOADING_ENVIRONMENT.items():
            if name not in os.environ:
                os.environ[name] = value
                undo.callback(os.environ.pop, name, None)
        yield
