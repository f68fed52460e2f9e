"""Wraps a CUDA stream with its launches, copies, events and timing."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache
from typing import Any, NewType

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.driver import NOT_READY, bindings, check, cu, quick
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.kernels import Kernel
from maskscope.interop.profiling.meter import Clock, Meter, Traffic
from maskscope.interop.profiling.timers import GpuTimer
from maskscope.interop.system.errors import CudaError, OwnershipError, UnavailableError

BLOCK = (32, 8)
_MAX_GRID = (2**31 - 1, 65535)
_SMALL_UPLOAD = 1 << 16  # the driver copies this many bytes without waiting
_ROWS = struct.Struct("16Q")  # CUDA_MEMCPY2D
_ON_DEVICE, _IN_ARRAY = 2, 3
_URGENT = -1  # a lower number is a higher priority

Argument = DeviceArray | int | float  # an int arrives as `i64`, a float as `float`
TextureArray = NewType("TextureArray", int)  # a CUarray


_Rows = tuple[int, ...]  # one side of a CUDA_MEMCPY2D


def _rows_at(address: int, pitch: int) -> _Rows:
    return 0, 0, _ON_DEVICE, 0, address, 0, pitch


def _rows_in(texture: TextureArray) -> _Rows:
    return 0, 0, _IN_ARRAY, 0, 0, texture, 0


class Event:
    """A point in a stream. One that was never recorded counts as passed."""

    def __init__(self, stream: "Stream", timed: bool = False) -> None:
        flags = bindings().CUevent_flags
        stream.gpu.bind()
        self._handle: int | None = int(
            cu.cuEventCreate(0 if timed else int(flags.CU_EVENT_DISABLE_TIMING))
        )
        stream.on_close(self._destroy)

    @property
    def handle(self) -> int:
        if self._handle is None:
            raise OwnershipError("A CUDA event was used after its stream was closed.")
        return self._handle

    def passed(self) -> bool:
        status = quick.cuEventQuery(self.handle)
        if status and status != NOT_READY:
            check("cuEventQuery", status)
        return not status

    def wait(self) -> None:
        if not self.passed():
            cu.cuEventSynchronize(self.handle)

    def milliseconds_since(self, other: "Event") -> float:
        """Returns the time since `other`. Both events must be timed, and must have passed."""
        answer = ctypes.c_float()
        status = quick.cuEventElapsedTime(ctypes.byref(answer), other.handle, self.handle)
        check("cuEventElapsedTime", status)
        return answer.value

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
        return self._stop.milliseconds_since(self._start)

    def began(self) -> float:
        assert self._stream.origin
        event, moment = self._stream.origin
        return moment + self._start.milliseconds_since(event) / 1e3


@cache
def _layout(kinds: tuple[type, ...]) -> tuple[struct.Struct, list[int]]:
    """Returns how such arguments are packed, and which of them are arrays."""
    packing = struct.Struct("".join("f4x" if issubclass(kind, float) else "q" for kind in kinds))
    return packing, [position for position, kind in enumerate(kinds) if kind is DeviceArray]


class Arguments:
    """Packs a kernel's arguments for the driver, since the bindings' own packing is slow."""

    _MAX_COUNT = 64

    def __init__(self) -> None:
        self._values = (ctypes.c_int64 * self._MAX_COUNT)()
        first = ctypes.addressof(self._values)
        self._pointers = (ctypes.c_void_p * self._MAX_COUNT)(
            *range(first, first + 8 * self._MAX_COUNT, 8)
        )

    def pack(self, arguments: Sequence[Argument]) -> int:
        """Returns the address of the packed arguments, which is valid until the next call."""
        values: list[Any] = list(arguments)
        packing, arrays = _layout(tuple(map(type, values)))
        for position in arrays:
            values[position] = values[position].address
        packing.pack_into(self._values, 0, *values)
        return ctypes.addressof(self._pointers)


class Stream:
    """A CUDA stream, used by one thread at a time.

    Closing it waits for its work, then frees everything that was created for it.
    """

    def __init__(
        self, gpu: Gpu, meter: Meter, *, urgent: bool = False, follows_default: bool = False
    ) -> None:
        """Creates the stream. With `follows_default`, it synchronises with the default stream."""
        gpu.bind()
        self.gpu = gpu
        self.meter = meter
        self.timer = GpuTimer(meter, Clock.CUDA, lambda: _EventPair(self))
        flags = 0 if follows_default else int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._handle: int | None = int(
            cu.cuStreamCreateWithPriority(flags, _URGENT if urgent else 0)
        )
        self._owned = ExitStack()
        self._arguments = Arguments()
        self.origin = self._find_origin() if meter.is_tracing else None

    def _find_origin(self) -> tuple[Event, float]:
        """Records an event, and returns it with its time on the meter's clock."""
        event = Event(self, timed=True)
        self.record(event)
        while not event.passed():  # waiting would add the time to wake up
            pass
        return event, self.meter.now()

    @property
    def handle(self) -> int:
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
        *arguments: Argument,
        shared_bytes: int = 0,
    ) -> None:
        """Launches a kernel with enough blocks to cover `threads_xy`."""
        across, down = -(-threads_xy[0] // BLOCK[0]), -(-threads_xy[1] // BLOCK[1])
        if not (0 < across <= _MAX_GRID[0] and 0 < down <= _MAX_GRID[1]):
            raise ValueError(f"{kernel.name} cannot be launched on {threads_xy} threads.")
        packed = self._arguments.pack(arguments)
        if status := quick.cuLaunchKernel(
            kernel.function, across, down, 1, *BLOCK, 1, shared_bytes, self.handle, packed, None
        ):
            check(f"The launch of {kernel.name}", status)

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        _require_same_size(target, source.nbytes, source.packed)
        copy = target.address, source.address, source.nbytes, self.handle
        check("cuMemcpyDtoDAsync", quick.cuMemcpyDtoDAsync(*copy))

    def copy_rows(self, target: DeviceArray, address: int, pitch: int) -> None:
        """Fills a packed matrix from rows in device memory that is not ours."""
        self._copy_2d(_rows_at(address, pitch), _rows_at(target.address, target.strides[0]), target)

    def copy_from_texture(self, target: DeviceArray, texture: TextureArray) -> None:
        self._copy_2d(_rows_in(texture), _rows_at(target.address, target.strides[0]), target)

    def copy_to_texture(self, texture: TextureArray, source: DeviceArray) -> None:
        _require_same_size(source, source.nbytes, True)
        self._copy_2d(_rows_at(source.address, source.strides[0]), _rows_in(texture), source)

    def _copy_2d(self, source: _Rows, target: _Rows, like: DeviceArray) -> None:
        copy = _ROWS.pack(*source, *target, like.strides[0], like.shape[0])
        check("cuMemcpy2DAsync", quick.cuMemcpy2DAsync(copy, self.handle))

    def upload(
        self, target: DeviceArray, source: HostArray, traffic: Traffic | None = Traffic.TO_DEVICE
    ) -> None:
        """Copies to the device. A pinned `source` must not change until the copy has run."""
        _require_same_size(target, source.nbytes, source.flags.c_contiguous)
        copy = target.address, source.ctypes.data, source.nbytes, self.handle
        if source.nbytes <= _SMALL_UPLOAD:
            check("cuMemcpyHtoDAsync", quick.cuMemcpyHtoDAsync(*copy))
        else:
            cu.cuMemcpyHtoDAsync(*copy)
        if traffic:
            self.meter.count(traffic, source.nbytes)

    def download(
        self, target: HostArray, source: DeviceArray, traffic: Traffic, is_pinned: bool = False
    ) -> None:
        """Copies to the host. If `target` is not pinned, the call waits for the stream."""
        _require_same_size(source, target.nbytes, target.flags.c_contiguous)
        copy = target.ctypes.data, source.address, source.nbytes, self.handle
        if is_pinned:
            check("cuMemcpyDtoHAsync", quick.cuMemcpyDtoHAsync(*copy))
        else:
            cu.cuMemcpyDtoHAsync(*copy)
        self.meter.count(traffic, source.nbytes)

    def zero(self, target: DeviceArray) -> None:
        status = quick.cuMemsetD8Async(target.address, 0, target.nbytes, self.handle)
        check("cuMemsetD8Async", status)

    def record(self, event: Event) -> None:
        check("cuEventRecord", quick.cuEventRecord(event.handle, self.handle))

    def wait_for(self, event: Event) -> None:
        """Makes the stream wait for `event`, without blocking the caller."""
        check("cuStreamWaitEvent", quick.cuStreamWaitEvent(self.handle, event.handle, 0))

    def abandon_capture(self) -> None:
        """Ends a graph capture that a failed run left open, which makes the stream unusable."""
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


class LazyStream:
    """Creates a stream on first use, so that work on the host runs even where CUDA does not."""

    def __init__(self, gpu: Gpu | None, meter: Meter) -> None:
        self._gpu, self._meter = gpu, meter
        self._stream: Stream | None = None

    def get(self) -> Stream:
        """Binds the GPU to this thread, and returns the stream."""
        if self._gpu is None:
            raise UnavailableError("CUDA does not work here, so its arrays cannot be used.")
        self._gpu.bind()
        self._stream = self._stream or Stream(self._gpu, self._meter)
        return self._stream

    def close(self) -> None:
        if self._stream:
            self._stream.close()


def _require_same_size(array: DeviceArray, other_bytes: int, other_packed: bool) -> None:
    if array.nbytes != other_bytes or not (array.packed and other_packed):
        raise ValueError("A copy needs two packed arrays of one size.")
