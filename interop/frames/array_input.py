"""Makes pictures from a caller's arrays."""

from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import numpy as np

from maskscope.interop.cuda import dlpack
from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import Uploader
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.device_pixels import DevicePixels, PixelPool
from maskscope.interop.frames.picture import Picture, require_size
from maskscope.interop.frames.upright import DeviceUpright, plane_dtype, plane_shape, upright
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError, UnavailableError

_Array = TypeVar("_Array", HostArray, DeviceArray)


def _as_hwc(frame: _Array) -> _Array:
    shape = frame.shape
    if len(shape) == 4 and shape[0] == 1:
        frame = frame[0]
    if len(frame.shape) == 3 and frame.shape[2] not in (3, 4):
        frame = frame.transpose(1, 2, 0)
    if len(frame.shape) != 3 or frame.shape[2] not in (3, 4) or 0 in shape:
        raise InputError(f"A frame is H×W×3, H×W×4 or 3×H×W, in RGB order, not {shape}.")
    if frame.dtype not in (np.uint8, np.float16, np.float32):
        raise InputError(
            f"A frame holds uint8, or float16 or float32 from 0 to 1, not {frame.dtype}."
        )
    require_size(frame.shape[1], frame.shape[0])
    return frame


class _OnDevice:
    def __init__(self, gpu: Gpu, meter: Meter) -> None:
        self.pool = pool = PixelPool(gpu, meter)
        with ExitStack() as rollback:
            rollback.callback(pool.close)
            self.borrower, self.uploader = dlpack.ArrayImporter(pool.stream), Uploader(pool.stream)
            self._upright = DeviceUpright(pool.stream)
            rollback.pop_all()

    def copy_of(self, pixels_hwc: DeviceArray) -> DevicePixels:
        fill = partial(self._upright.fill, pixels_hwc=pixels_hwc)
        return self.pool.make(plane_shape(pixels_hwc), plane_dtype(pixels_hwc.dtype), fill)


class ArrayInput:
    """Copies arrays into pictures, so the caller may reuse them. It belongs to one thread."""

    def __init__(self, gpu: Gpu | None, meter: Meter) -> None:
        self._gpu, self._meter = gpu, meter
        self._device: _OnDevice | None = None

    def _on_device(self) -> _OnDevice:
        if self._gpu is None:
            raise UnavailableError("CUDA does not work here, so its arrays cannot be read.")
        self._gpu.bind()
        self._device = self._device or _OnDevice(self._gpu, self._meter)
        return self._device

    def picture(self, frame: Any, index: int, is_for_cuda: bool) -> Picture:
        plane: HostArray | DevicePixels
        if dlpack.cuda_device_of(frame) is not None:
            device = self._on_device()
            with device.borrower.borrowed(frame) as pixels:
                plane = device.copy_of(_as_hwc(pixels))
        elif is_for_cuda:  # a kernel adds the fourth channel far faster than NumPy does
            device = self._on_device()
            plane = device.copy_of(*device.uploader.send([_as_hwc(dlpack.on_host(frame))]))
        else:
            plane = upright(_as_hwc(dlpack.on_host(frame)))
        return Picture((plane,), index=index)

    def close(self) -> None:
        if self._device:
            self._device.pool.close()
