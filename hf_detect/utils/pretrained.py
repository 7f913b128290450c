"""Loading other people's models, with one clear message when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError
from transformers.utils import logging

from ..errors import InputError, first_line
from .out_of_memory import is_out_of_memory
from .unasked_requests import fetching_only_the_model

LOG_IN = "Check the name or folder. For a gated or private model, accept its terms on the Hub and run `hf auth login`."


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide the progress bar that transformers shows for each model that it reads or writes."""
    previous_hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous_hook)


@contextmanager
def loading(name: str, role: str, advice: str = LOG_IN) -> Iterator[None]:
    """Wrap the loading of a model, so that nothing else is fetched and a failure is an `InputError`.

    Also hides the library's table of unused weights, which is expected when a pretraining head is left behind.
    """
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with without_progress_bars(), fetching_only_the_model():
            yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        if is_out_of_memory(error):  # the caller knows what would help
            raise
        raise InputError(f"The {role} {name!r} cannot be loaded: {first_line(error)}\n{advice}") from error
    finally:
        logging.set_verbosity(verbosity)
