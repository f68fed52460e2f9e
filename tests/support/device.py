"""Moves arrays to and from the GPU."""

import numpy as np

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.profiling.meter import Traffic


def to_device(stream, array):
    """Keeps the array's strides, with the bytes between its rows."""
    whole = array if array.base is None else array.base
    raw = np.frombuffer(whole.tobytes("A"), np.uint8)
    device = DeviceBuffer(stream).array(raw.shape, np.uint8)
    stream.upload(device, raw)
    stream.finish()
    offset = array.ctypes.data - whole.ctypes.data
    return device.memory.view(array.shape, array.dtype, offset, array.strides)


def to_host(stream, array):
    raw = np.empty(array.memory.size, np.uint8)
    stream.download(raw, array.memory.view(raw.shape, np.uint8), Traffic.EXPORT)
    stream.finish()
    return np.ndarray(array.shape, array.dtype, raw, array.offset, array.strides)
