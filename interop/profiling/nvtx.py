"""Marks ranges for NVIDIA's profilers, if the `cuda` extra has installed the nvtx package."""

from collections.abc import Callable
from importlib import import_module

push: Callable[[str], None]
pop: Callable[[], None]
try:
    _nvtx = import_module("nvtx")
    push, pop = _nvtx.push_range, _nvtx.pop_range
except ImportError:
    push, pop = (lambda _: None), (lambda: None)
