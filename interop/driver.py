"""The CUDA driver API with every status checked. Nothing loads until the first call."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

from maskscope.interop.errors import CudaError, UnavailableError

INSTALL_CUDA_EXTRA = "install maskscope with its `cuda` extra (pip install '.[cuda]')"


@cache
def bindings(name: str = "driver") -> Any:
    """An unchecked module of `cuda.bindings`, for its enums and structs."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise UnavailableError(
            "The package cuda-bindings is not installed; CUDA needs it, on x86-64 Linux or Windows."
        ) from error


def checked(call: str, returned: tuple[Any, ...]) -> Any:
    """Raises for a failed call, else gives what it returned beside the status."""
    status, *values = returned
    if int(status):
        raise CudaError(call, status.name, int(status))
    return values[0] if len(values) == 1 else tuple(values)


class _CheckedCalls:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name.startswith("cu"):
            raise AttributeError(name)
        function = getattr(bindings(), name)

        def call(*arguments: object) -> Any:
            return checked(name, function(*arguments))

        setattr(self, name, call)
        return call


cu = _CheckedCalls()
