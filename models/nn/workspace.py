"""Allocates and moves the arrays of a model with several graphs, on the host or a CUDA stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer, Downloader
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.rgba import DeviceConverter
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend
from maskscope.models.preprocessing.input_spec import InputSpec, Preprocessing
from maskscope.models.preprocessing.preprocess import DevicePreprocessor, HostPreprocessor


@dataclass(frozen=True)
class PictureInput:
    tensor: Array
    load: Callable[[Picture, Any], None]  # takes the picture's RGBA too, or None


@dataclass(frozen=True)
class PendingReadback:
    """Represents arrays that are being copied to the host."""

    arrived: Callable[[], bool]
    # Call it only once. It waits if needed, and the arrays are valid until the next fetch.
    take: Callable[[], list[HostArray]]


class Workspace(Protocol):
    """Holds a model's arrays. Methods take the workspace's own arrays unless typed `HostArray`."""

    is_gpu: bool  # its arrays are on the CUDA device
    meter: Meter

    @property
    def backend(self) -> Backend: ...

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def keeping_free(self, size: int) -> AbstractContextManager[None]:
        """Keeps that many bytes of the device from the arrays that are made in the block."""

    def picture_input(self, spec: InputSpec, how: Preprocessing) -> PictureInput: ...

    def zero(self, target: Any) -> None: ...

    def copy(self, target: Any, source: Any) -> None: ...

    def write(self, target: Any, source: HostArray) -> None: ...

    def fetch(self, arrays: Sequence[Any]) -> PendingReadback: ...

    def stage(self, name: str) -> AbstractContextManager[None]: ...


class HostWorkspace:
    is_gpu = False

    def __init__(self, meter: Meter, backend: HostBackend | None = None) -> None:
        self.meter, self.backend = meter, backend or HostBackend()

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)  # pages that are never written take no memory

    def keeping_free(self, size: int) -> AbstractContextManager[None]:
        return nullcontext()

    def picture_input(self, spec: InputSpec, how: Preprocessing) -> PictureInput:
        tensor, preprocessor = np.empty(spec.shape, spec.dtype), HostPreprocessor(spec, how)

        def load(picture: Picture, rgba: HostArray | None) -> None:
            ahead = self.backend.look_ahead
            tensor[...], _ = ahead.preprocessed(picture, rgba, preprocessor, self.meter)

        return PictureInput(tensor, load)

    def zero(self, target: HostArray) -> None:
        target.fill(0)

    def copy(self, target: HostArray, source: HostArray) -> None:
        np.copyto(target, source)

    write = copy

    def fetch(self, arrays: Sequence[HostArray]) -> PendingReadback:
        copies = [array.copy() for array in arrays]
        return PendingReadback(lambda: True, lambda: copies)

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self.meter.stage(name)


class DeviceWorkspace:
    """Keeps arrays on the GPU. Pictures are prepared on `ahead`, and all else runs on `stream`."""

    is_gpu = True

    def __init__(self, backend: CudaBackend, ahead: Stream | None = None) -> None:
        self.backend, self.stream, self.ahead = backend, backend.stream, ahead or backend.stream
        self.meter = backend.stream.meter
        self._idle_downloaders: list[Downloader] = []

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return DeviceBuffer(self.stream).array(shape, dtype)

    @contextmanager
    def keeping_free(self, size: int) -> Iterator[None]:
        with closing(DeviceBuffer(self.stream)) as spare:
            spare.array((size,), np.uint8)
            yield

    def picture_input(
        self, spec: InputSpec, how: Preprocessing, tensor: DeviceArray | None = None
    ) -> PictureInput:
        preprocessor = DevicePreprocessor(self.ahead, spec, how, tensor)
        converter, buffer = DeviceConverter(self.ahead), DeviceBuffer(self.ahead)

        def load(picture: Picture, rgba: Any) -> None:
            if rgba is None:
                rgba = converter.convert(picture, buffer.array((*picture.size[::-1], 4), np.uint8))
            preprocessor.run(rgba)

        return PictureInput(preprocessor.tensor, load)

    def zero(self, target: Any) -> None:
        self.stream.zero(target)

    def copy(self, target: Any, source: Any) -> None:
        self.stream.copy(target, source)

    def write(self, target: Any, source: HostArray) -> None:
        """Uploads `source`. The driver has copied unpinned memory by the time this returns."""
        if source.size:
            self.stream.upload(target, source, Traffic.TRACKING)

    def fetch(self, arrays: Sequence[Any]) -> PendingReadback:
        idle = self._idle_downloaders
        downloader = idle.pop() if idle else Downloader(self.stream, Traffic.TRACKING)
        pinned = downloader.fetch(arrays)

        def take() -> list[HostArray]:
            downloader.arrived.wait()
            idle.append(downloader)
            return pinned

        return PendingReadback(downloader.arrived.passed, take)

    def stage(self, name: str) -> AbstractContextManager[None]:
        return self.stream.stage(name)
