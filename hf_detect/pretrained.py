"""Loading other people's models, with one clear message when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError
from transformers.utils import logging

from .errors import InputError, first_line


@contextmanager
def loading(name: str, role: str) -> Iterator[None]:
    """Also hides the library's table of unused weights, which is expected when a pretraining head is left behind."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The {role} {name!r} cannot be loaded: {first_line(error)}\n"
            "Check the name or folder. For a gated or private model, accept its terms on the Hub and run "
            "`hf auth login`."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
