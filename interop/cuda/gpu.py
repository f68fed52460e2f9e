"""Opens the CUDA device and its primary context."""

import re
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from maskscope.interop.cuda.driver import bindings, check, cu, fatal_error, quick
from maskscope.interop.cuda.kernels import NO_DEFINES, Defines, Kernel, cached_cubin
from maskscope.interop.gl.context import GlContext
from maskscope.interop.system.errors import CudaError, InputError, OwnershipError, UnavailableError

_OLDEST_DRIVER = 13000
_OLDEST_ARCHITECTURE = 75
_CONTEXT_BYTES = 512 << 20  # allowed for what the driver itself takes in each process
# A virtual environment's python.exe only starts this one.
_PYTHON = getattr(sys, "_base_executable", sys.executable)
_ON_A_LAPTOP = f"High performance for {_PYTHON}" if sys.platform == "win32" else "PRIME offload"
# The cards with a TU116 or TU117 chip. CUDA has no attribute that tells them from an RTX 20.
_NO_TENSOR_CORES = re.compile(r"\b(GTX 16\d\d|MX[45]50|T\d{3,4}|CMP 30HX)")

# Held to capture a graph, and for whatever synchronises the device, which would spoil a capture.
DEVICE_SYNC = threading.RLock()


def _start_driver() -> None:
    bindings()
    try:
        cu.cuInit(0)
    except CudaError as error:
        if error.status == "CUDA_ERROR_NO_DEVICE":
            raise UnavailableError(
                "The NVIDIA driver sees no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
            ) from error
        raise UnavailableError(
            f"The NVIDIA driver did not start ({error.status}); reboot or reinstall it."
        ) from error
    except (RuntimeError, OSError) as error:
        raise UnavailableError(
            "No NVIDIA driver was found; CUDA needs an NVIDIA GPU with driver 580 or later."
        ) from error
    version = cu.cuDriverGetVersion()
    if version < _OLDEST_DRIVER:
        raise UnavailableError(
            f"The NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10} and "
            "maskscope needs 13.0; install driver 580 or later."
        )


@cache
def _has_driver() -> bool:
    with suppress(UnavailableError):
        _start_driver()
        return True
    return False


@contextmanager
def preserved_cuda_state() -> Iterator[None]:
    """Restores the thread's CUDA context and capture mode when the block ends."""
    if not _has_driver():
        yield
        return
    context, mode = cu.cuCtxGetCurrent(), _relax_capture()
    try:
        yield
    finally:
        cu.cuThreadExchangeStreamCaptureMode(mode)
        cu.cuCtxSetCurrent(context)


def _relax_capture() -> Any:
    """Sets this thread's capture mode to relaxed, and returns the previous mode.

    ONNX Runtime captures in global mode, which our allocations would otherwise break.
    """
    relaxed = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    return cu.cuThreadExchangeStreamCaptureMode(relaxed)


def _default_device(context: GlContext | None) -> int:
    if context is not None:
        # With GL elsewhere inference still works, and the zero-copy check gives the reason.
        with suppress(UnavailableError):
            return cuda_device_for(context)
    return int(cu.cuCtxGetDevice()) if int(cu.cuCtxGetCurrent()) else 0


def cuda_device_for(context: GlContext) -> int:
    """Returns the CUDA device that draws `context`, or raises an error with the remedy."""
    context.enter()
    everything = bindings().CUGLDeviceList.CU_GL_DEVICE_LIST_ALL
    try:
        count, devices = cu.cuGLGetDevices(1, everything)
    except CudaError as error:
        raise UnavailableError(explain_no_sharing(context.renderer, error.status)) from error
    if not count:
        raise UnavailableError(explain_no_sharing(context.renderer, "no CUDA device"))
    return int(devices[0])


def require_sharing(context: GlContext, gpu: "Gpu") -> None:
    if cuda_device_for(context) != gpu.ordinal:
        raise UnavailableError(
            f"OpenGL runs on {context.renderer} and CUDA on another GPU, the {gpu.name}; "
            "choose one with CUDA_VISIBLE_DEVICES."
        )


def explain_no_sharing(renderer: str, status: str) -> str:
    if status == "CUDA_ERROR_OPERATING_SYSTEM" and "D3D12" in renderer:
        return "WSL2 cannot share GL buffers with CUDA; use the copy route, or run natively."
    return (
        f"OpenGL runs on {renderer}, which CUDA cannot share buffers with ({status}); run "
        f"OpenGL on the NVIDIA GPU ({_ON_A_LAPTOP} on a hybrid laptop, no remote desktop)."
    )


def tensor_core_warning(name: str, architecture: int) -> str | None:
    """Returns a warning if the card of that name has no tensor cores."""
    if architecture != 75 or not _NO_TENSOR_CORES.search(name):
        return None
    return (
        f"The {name} has no tensor cores, which SAM 2.1 in float16 relies on for its speed; "
        "try --size 512, and compare with --precision float32."
    )


class Gpu:
    """A CUDA device, which any thread may use after `bind`. Close it after all its streams."""

    why_no_onnx: str | None = None  # ONNX Runtime cannot use it, though our own kernels can

    def __init__(
        self,
        context: GlContext | None = None,
        is_embedded: bool = False,
        ordinal: int | None = None,
    ) -> None:
        """Opens the device. With `is_embedded`, the host program keeps its context flags."""
        _start_driver()
        self.ordinal = _default_device(context) if ordinal is None else ordinal
        if self.ordinal not in range(count := cu.cuDeviceGetCount()):
            raise InputError(
                f"There is no CUDA device {ordinal!r}; they run from 0 to {count - 1}."
            )
        self._device = cu.cuDeviceGet(self.ordinal)
        self.name: str = cu.cuDeviceGetName(128, self._device).split(b"\0")[0].decode()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        if self.architecture < _OLDEST_ARCHITECTURE:
            raise UnavailableError(
                f"The {self.name} is too old for CUDA 13, which needs an RTX 20 series or later."
            )
        _, active = cu.cuDevicePrimaryCtxGetState(self._device)
        if not (active or is_embedded):
            # FFmpeg shares the primary context only with this flag.
            blocking = bindings().CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC
            cu.cuDevicePrimaryCtxSetFlags(self._device, int(blocking))
        self._context: int | None = int(cu.cuDevicePrimaryCtxRetain(self._device))
        self._thread = threading.local()
        self._modules: dict[Hashable, Any] = {}
        self._lock = threading.Lock()
        self._used_at_start = self.used_bytes()

    def _attribute(self, name: str) -> int:
        attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(cu.cuDeviceGetAttribute(attribute, self._device))

    def bind(self) -> None:
        """Makes the context current on this thread."""
        if self._context is None:
            raise OwnershipError("The GPU was used after it was closed.")
        check("cuCtxSetCurrent", quick.cuCtxSetCurrent(self._context))
        if not self._thread.__dict__:
            self._thread.mode_before = _relax_capture()

    def kernel(self, source: Path, name: str, defines: Defines = NO_DEFINES) -> Kernel:
        self.bind()
        variant = source, *defines.items()
        if variant not in self._modules:
            cubin = cached_cubin(source, self.architecture, defines)  # compiled outside the lock
            with self._lock:
                if variant not in self._modules:
                    self._modules[variant] = cu.cuModuleLoadData(cubin)
        return Kernel(name, int(cu.cuModuleGetFunction(self._modules[variant], name.encode())))

    def used_bytes(self) -> int:
        """Returns the memory in use on the whole device, other programs included."""
        self.bind()
        free, total = cu.cuMemGetInfo()
        return int(total - free)

    def free_bytes(self) -> int:
        self.bind()
        return int(cu.cuMemGetInfo()[0])

    def fits_another_process(self) -> bool:
        """Returns whether the free memory would hold a second program that uses as much."""
        return self.free_bytes() >= self.memory_growth_bytes() + _CONTEXT_BYTES

    def require_alive(self) -> None:
        """Raises if CUDA has failed beyond recovery, even if another library met the error."""
        with suppress(CudaError):
            self.used_bytes()
        if lost := fatal_error():
            raise UnavailableError(lost)

    def memory_growth_bytes(self) -> int:
        """Returns how much the device's memory use has grown since it was opened."""
        return max(0, self.used_bytes() - self._used_at_start)

    def close(self) -> None:
        if self._context is None:
            return
        try:
            self.bind()
            while self._modules:
                cu.cuModuleUnload(self._modules.popitem()[1])
        finally:
            # The context stays retained: ONNX Runtime holds on to it until the process ends.
            self._context = None
