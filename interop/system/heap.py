"""The C library's heap."""

import ctypes
import sys


def trim() -> None:
    """glibc would keep hundreds of MiB of each model that is closed, in its threads' arenas."""
    if sys.platform == "linux" and (call := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        call(0)
