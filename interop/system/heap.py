"""Returns the C library's free heap memory to the system."""

import ctypes
import sys


def trim() -> None:
    """Frees unused heap, since glibc's arenas would keep hundreds of MiB of each closed model."""
    if sys.platform == "linux" and (call := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        call(0)
