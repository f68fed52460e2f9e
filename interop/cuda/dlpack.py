"""Reads other libraries' arrays through DLPack."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, Memory
from maskscope.interop.cuda.stream import Event, Stream
from maskscope.interop.system.errors import InputError

_ON_CUDA = 2, 13  # kDLCUDA and kDLCUDAManaged
_KINDS = {0: "i", 1: "u", 2: "f"}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_tensor_in = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def cuda_device_of(array: Any) -> int | None:
    """Returns the number of the array's CUDA device, or None if it is not on one."""
    if not hasattr(array, "__dlpack_device__"):
        raise InputError(
            f"A {type(array).__name__} is no array; give one of NumPy, PyTorch or CuPy, or another "
            "with DLPack."
        )
    kind, number = array.__dlpack_device__()
    return int(number) if int(kind) in _ON_CUDA else None


def on_host(array: Any) -> HostArray:
    """Returns a host array as a NumPy array, with float64 converted to float32."""
    try:
        values = array if isinstance(array, np.ndarray) else np.from_dlpack(array)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"The array cannot be read: {error}") from error
    return values.astype(np.float32) if values.dtype == np.float64 else values


def _view(tensor: _Tensor) -> DeviceArray:
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        kind = "bfloat16" if tensor.code == _BFLOAT else "an unusual type"
        raise InputError(f"The array holds {kind}; convert it to float16 or float32.")
    dtype, shape = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}"), tensor.shape[: tensor.ndim]
    steps = tensor.strides[: tensor.ndim] if tensor.strides else ()
    strides = tuple(step * dtype.itemsize for step in steps) or None
    memory = Memory((tensor.data or 0) + tensor.byte_offset, 1 << 62)  # its owner knows its size
    return memory.view(tuple(shape), dtype, 0, strides)


class ArrayImporter:
    """Gives a stream access to other libraries' CUDA arrays, after their pending work."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._done = stream, Event(stream)

    @contextmanager
    def borrowed(self, array: Any) -> Iterator[DeviceArray]:
        """Yields a view of the array, and waits for the stream on exit.

        After the block, the array's owner may overwrite or free it.
        """
        stream, device = self._stream, cuda_device_of(array)
        if device != stream.gpu.ordinal:
            raise InputError(
                f"The array is on CUDA device {device}, and this runs on {stream.gpu.ordinal}; "
                f"move it, or give device={device}."
            )
        try:
            # Left unconsumed, the capsule releases the array when it goes.
            capsule = array.__dlpack__(stream=stream.handle)
        except (BufferError, RuntimeError) as error:
            raise InputError(f"The array cannot be read: {error}") from error
        stream.gpu.bind()
        view = _view(_tensor_in(capsule, b"dltensor").contents)
        try:
            yield view
        finally:
            stream.record(self._done)
            self._done.wait()
            view.memory.revoke("handed back to its owner")
