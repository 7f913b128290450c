"""Reusing one step's memory in the next, since on a CPU new pages cost more than the casts that fill them."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The settings of `man mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4
KEEP_ALL = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1}
# glibc stops adjusting its thresholds once any setting is made. These are the ones that it reaches under torch.
USUAL = {M_MMAP_MAX: 65536, M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 64 << 20}


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Have glibc keep the memory of freed tensors for new ones, and give it back to the system when the block ends."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting, value in KEEP_ALL.items():
        libc.mallopt(setting, value)
    try:
        yield
    finally:
        for setting, value in USUAL.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
