"""Loading other people's models, with one clear message when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError
from transformers.utils import logging

from .errors import InputError, first_line

LOG_IN = "Check the name or folder. For a gated or private model, accept its terms on the Hub and run `hf auth login`."


@contextmanager
def without_bars() -> Iterator[None]:
    """Transformers shows a bar for each model that it reads or writes."""
    hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)


@contextmanager
def loading(name: str, role: str, advice: str = LOG_IN) -> Iterator[None]:
    """Also hides the library's table of unused weights, which is expected when a pretraining head is left behind."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with without_bars():
            yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The {role} {name!r} cannot be loaded: {first_line(error)}\n{advice}") from error
    finally:
        logging.set_verbosity(verbosity)
