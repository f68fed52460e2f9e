"""Moves arrays to and from the GPU, and limits its memory."""

import os
import re
import subprocess

import numpy as np

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.driver import cu
from maskscope.interop.profiling.meter import Traffic
from maskscope.interop.system.errors import CudaError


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


def own_gpu_bytes(gpu):
    """Of CUDA and GL in this process. In a container that hides its id, of the whole card."""
    report = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, text=True).stdout
    own = re.search(rf"<pid>{os.getpid()}</pid>.*?<used_memory>(\d+) MiB", report, re.DOTALL)
    return int(own[1]) << 20 if own else gpu.used_bytes()


class Allocations:
    """Counts what is allocated on the card, and refuses what would pass a limit."""

    def __init__(self, monkeypatch):
        self.limit, self._sizes, self._allocate, self._free = (
            np.inf,
            {},
            cu.cuMemAlloc,
            cu.cuMemFree,
        )
        monkeypatch.setattr(cu, "cuMemAlloc", self.allocate)
        monkeypatch.setattr(cu, "cuMemFree", self.free)

    @property
    def used(self):
        return sum(self._sizes.values())

    def allocate(self, size):
        if self.used + size > self.limit:
            raise CudaError("cuMemAlloc", "CUDA_ERROR_OUT_OF_MEMORY", 2)
        address = self._allocate(size)
        self._sizes[int(address)] = size
        return address

    def free(self, address):
        self._sizes.pop(int(address), None)
        self._free(address)
