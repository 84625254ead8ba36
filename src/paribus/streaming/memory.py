"""Handing freed memory back, so that one step of a long run adds nothing to the next one's peak."""

import ctypes
import sys

import pyarrow as pa


def release() -> None:
    """Arrow and glibc both keep what was freed, the latter apart for each thread."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
