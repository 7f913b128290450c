"""Recognising that memory has run out, on any device and system. This needs no torch."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

# Only torch's CUDA and XPU allocators raise a dedicated type. The rest can be recognised only by their messages.
MESSAGES = re.compile(
    r"out of memory"  # MPS, and the CUDA driver
    r"|Insufficient Memory|Invalid buffer size"  # Metal
    r"|STATUS_ALLOC_FAILED"  # cuBLAS and cuDNN
    r"|allocate memory"  # a CPU on Linux and macOS, and ONNX Runtime
    r"|not enough memory|paging file is too small"  # Windows
    r"|bad[_ ]alloc",  # C++
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether this error, or one that caused it, says that memory ran out."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    # These may quote the user's texts and file names.
    may_quote_input = isinstance(error, ValueError | LookupError) or bool(getattr(error, "filename", None))
    if not may_quote_input and MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


@contextmanager
def explain_out_of_memory(advice: str) -> Iterator[None]:
    """Turn a lack of memory into an `InputError` with this advice, unless an inner block has already done so."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not is_out_of_memory(error):
            raise
        raise InputError(f"Out of memory.\n{advice}") from error
