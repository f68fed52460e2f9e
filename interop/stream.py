"""A CUDA stream with its launches, copies, events and timing."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any

from maskscope.interop.arrays import DeviceArray, HostArray
from maskscope.interop.driver import bindings, checked, cu
from maskscope.interop.errors import CudaError, OwnershipError
from maskscope.interop.gpu import Gpu
from maskscope.interop.kernels import Kernel
from maskscope.interop.meter import Clock, Meter, Traffic
from maskscope.interop.timers import GpuTimer

BLOCK = (32, 8)
_MAX_GRID = (2**31 - 1, 65535)


class Event:
    """A point in a stream. One that was never recorded counts as passed."""

    def __init__(self, stream: "Stream", timed: bool = False) -> None:
        flags = bindings().CUevent_flags
        stream.gpu.bind()
        self._handle = cu.cuEventCreate(0 if timed else int(flags.CU_EVENT_DISABLE_TIMING))
        stream.on_close(self._destroy)

    @property
    def handle(self) -> Any:
        if self._handle is None:
            raise OwnershipError("A CUDA event was used after its stream was closed.")
        return self._handle

    def passed(self) -> bool:
        returned = bindings().cuEventQuery(self.handle)
        if returned[0] == bindings().CUresult.CUDA_ERROR_NOT_READY:
            return False
        checked("cuEventQuery", returned)
        return True

    def wait(self) -> None:
        cu.cuEventSynchronize(self.handle)

    def _destroy(self) -> None:
        handle, self._handle = self._handle, None
        cu.cuEventDestroy(handle)


class _EventPair:
    def __init__(self, stream: "Stream") -> None:
        self._stream = stream
        self._start, self._stop = Event(stream, timed=True), Event(stream, timed=True)

    def start(self) -> None:
        self._stream.record(self._start)

    def stop(self) -> None:
        self._stream.record(self._stop)

    def milliseconds(self) -> float | None:
        if not self._stop.passed():
            return None
        return float(cu.cuEventElapsedTime(self._start.handle, self._stop.handle))


class _Arguments:
    """A kernel's arguments as the driver reads them. The bindings' own packing is slow."""

    _MOST = 64

    def __init__(self) -> None:
        self._values = (ctypes.c_int64 * self._MOST)()
        first = ctypes.addressof(self._values)
        self._pointers = (ctypes.c_void_p * self._MOST)(*range(first, first + 8 * self._MOST, 8))

    def pack(self, arguments: Sequence[DeviceArray | int | float]) -> int:
        """The address holds until the next call."""
        values = [a.address if isinstance(a, DeviceArray) else a for a in arguments]
        layout = "".join(["f4x" if isinstance(value, float) else "q" for value in values])
        struct.pack_into(layout, self._values, 0, *values)
        return ctypes.addressof(self._pointers)


class Stream:
    """Used by one thread at a time. Closing it finishes its work, then frees all made for it."""

    def __init__(self, gpu: Gpu, meter: Meter) -> None:
        gpu.bind()
        self.gpu = gpu
        self.meter = meter
        self.timer = GpuTimer(meter, Clock.CUDA, lambda: _EventPair(self))
        self._handle = cu.cuStreamCreate(int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned = ExitStack()
        self._arguments = _Arguments()

    @property
    def handle(self) -> Any:
        if self._handle is None:
            raise OwnershipError("A CUDA stream was used after it was closed.")
        return self._handle

    def on_close(self, release: Callable[[], None]) -> None:
        self._owned.callback(release)

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self.timer.stage(name)

    def launch(
        self,
        kernel: Kernel,
        threads_xy: tuple[int, int],
        *arguments: DeviceArray | int | float,
        shared_bytes: int = 0,
    ) -> None:
        """Covers `threads_xy` with blocks. An int arrives as `i64`, a float as `float`."""
        grid = [-(-threads // block) for threads, block in zip(threads_xy, BLOCK, strict=True)]
        if not all(0 < blocks <= most for blocks, most in zip(grid, _MAX_GRID, strict=True)):
            raise ValueError(f"{kernel.name} cannot be launched on {threads_xy} threads.")
        packed = self._arguments.pack(arguments)
        returned = bindings().cuLaunchKernel(
            kernel.function, *grid, 1, *BLOCK, 1, shared_bytes, self.handle, packed, 0
        )
        checked(f"The launch of {kernel.name}", returned)

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        _require_alike(target, source.nbytes, source.packed)
        cu.cuMemcpyDtoDAsync(target.address, source.address, source.nbytes, self.handle)

    def upload(
        self, target: DeviceArray, source: HostArray, traffic: Traffic = Traffic.TO_DEVICE
    ) -> None:
        """A pinned `source` must stay unchanged until the stream has passed this point."""
        _require_alike(target, source.nbytes, source.flags.c_contiguous)
        cu.cuMemcpyHtoDAsync(target.address, source.ctypes.data, source.nbytes, self.handle)
        self.meter.count(traffic, source.nbytes)

    def download(self, target: HostArray, source: DeviceArray, traffic: Traffic) -> None:
        _require_alike(source, target.nbytes, target.flags.c_contiguous)
        cu.cuMemcpyDtoHAsync(target.ctypes.data, source.address, source.nbytes, self.handle)
        self.meter.count(traffic, source.nbytes)

    def zero(self, target: DeviceArray) -> None:
        cu.cuMemsetD8Async(target.address, 0, target.nbytes, self.handle)

    def record(self, event: Event) -> None:
        cu.cuEventRecord(event.handle, self.handle)

    def wait_for(self, event: Event) -> None:
        """Holds back the stream, not the caller."""
        cu.cuStreamWaitEvent(self.handle, event.handle, 0)

    def abandon_capture(self) -> None:
        """A run that fails during graph capture leaves the stream capturing, and so unusable."""
        if int(cu.cuStreamIsCapturing(self.handle)):
            with suppress(CudaError):  # ending a spoilt capture reports that it was spoilt
                cu.cuGraphDestroy(cu.cuStreamEndCapture(self.handle))

    def finish(self) -> None:
        self.gpu.bind()
        cu.cuStreamSynchronize(self.handle)

    def close(self) -> None:
        if self._handle is None:
            return
        try:
            with self._owned:
                self.finish()
        finally:
            handle, self._handle = self._handle, None
            cu.cuStreamDestroy(handle)


def _require_alike(array: DeviceArray, other_bytes: int, other_packed: bool) -> None:
    if array.nbytes != other_bytes or not (array.packed and other_packed):
        raise ValueError("A copy needs two packed arrays of one size.")
