"""Handing freed memory back, so that one step of a long run adds nothing to the next one's peak."""

import ctypes
import gc
import sys

import pyarrow as pa


def release() -> None:
    """Python collects cycles by their number and not their size, so large arrays wait in them.
    Arrow and glibc then keep what was freed, the latter apart for each thread."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
