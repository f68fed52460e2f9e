"""Wraps the CUDA driver API and checks every status. Nothing loads until the first call."""

import ctypes
import importlib
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

from maskscope.interop.system.errors import CudaError, UnavailableError

INSTALL_CUDA_EXTRA = "install maskscope with its `cuda` extra (pip install '.[cuda]')"
# An uncorrectable ECC error, a bad address, a time-out, an assertion, and faults of a kernel.
_STICKY = frozenset({214, 700, 702, 710, 714, 715, 716, 717, 718, 719})
_fatal: deque[str] = deque(maxlen=1)


@cache
def bindings(name: str = "driver") -> Any:
    """Returns an unchecked module of `cuda.bindings`, for its enums and structs."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise UnavailableError(
            "The package cuda-bindings is not installed; CUDA needs it, on Linux or x86-64 Windows."
        ) from error


def _failure(call: str, status: Any) -> CudaError:
    if int(status) in _STICKY and call.startswith("cu"):
        _fatal.append(status.name)
    return CudaError(call, status.name, int(status))


def fatal_error() -> str | None:
    """Returns a message for the user if CUDA has failed beyond recovery, or else None."""
    if not _fatal:
        return None
    return (
        f"CUDA has failed with {_fatal[0]}, and after that this process cannot use the GPU, not "
        "even to fetch the frames that it holds. Start again, perhaps with --backend cpu."
    )


def checked(call: str, returned: tuple[Any, ...]) -> Any:
    """Raises if a call failed, or else returns its results without the status."""
    status, *values = returned
    if int(status):
        raise _failure(call, status)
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

NOT_READY = 600
_ABI_VERSION = 13000
# Each letter is an argument: a pointer, address or size, or else an unsigned int.
_QUICK_SIGNATURES = {
    "cuCtxSetCurrent": "p",
    "cuEventElapsedTime": "ppp",
    "cuEventQuery": "p",
    "cuEventRecord": "pp",
    "cuGraphLaunch": "pp",
    "cuGraphicsResourceGetMappedPointer": "ppp",
    "cuGraphicsSubResourceGetMappedArray": "ppuu",
    "cuLaunchKernel": "puuuuuuuppp",
    "cuMemcpy2DAsync": "pp",
    "cuMemcpyDtoDAsync": "pppp",
    "cuMemcpyDtoHAsync": "pppp",
    "cuMemcpyHtoDAsync": "pppp",
    "cuMemsetD8Async": "pupp",
    "cuStreamWaitEvent": "ppu",
}


class _QuickCalls:
    """Calls the per-frame driver functions that never block, without releasing the GIL.

    They take ints and return a status. The bindings release the GIL for each call, and getting it
    back from the other threads takes far longer than the call does.
    """

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in _QUICK_SIGNATURES:
            raise AttributeError(name)
        address, _ = cu.cuGetProcAddress(name.encode(), _ABI_VERSION, 0)
        if not int(address):
            raise UnavailableError(f"The NVIDIA driver lacks {name}; install driver 580 or later.")
        kinds = (ctypes.c_void_p if n == "p" else ctypes.c_uint for n in _QUICK_SIGNATURES[name])
        function: Callable[..., int] = ctypes.PYFUNCTYPE(ctypes.c_int, *kinds)(int(address))
        setattr(self, name, function)
        return function


quick = _QuickCalls()


def check(call: str, status: int) -> None:
    """Raises if the status that a `quick` call returned is an error."""
    if status:
        raise _failure(call, bindings().CUresult(status))
