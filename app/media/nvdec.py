"""Decodes video on the GPU with NVDEC, and keeps the frames in GPU memory."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel, hwdevices_available

from maskscope.app.media.container import copy_parameters
from maskscope.app.media.frames import colour_of, to_picture
from maskscope.interop.cuda.arrays import DeviceArray, aligned
from maskscope.interop.cuda.gpu import DEVICE_SYNC, Gpu
from maskscope.interop.frames.colour import Colour
from maskscope.interop.frames.device_pixels import DevicePixels, PixelPool, SemiPlanar
from maskscope.interop.frames.picture import Orientation, Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import UnavailableError

_SEMI_PLANAR = ("nv12", "p010le", "p012le", "p016le")
_MAX_DIFFERENCE = 3 / 256  # older codecs leave their rounding to the decoder


class NvdecDecoder:
    """Wraps an NVDEC codec context in the interface that `Decoding` needs."""

    def __init__(self, gpu: Gpu, like: av.VideoCodecContext) -> None:
        name = like.codec.canonical_name  # libdav1d, say, has no hardware path
        if "cuda" not in hwdevices_available():
            raise UnavailableError("This build of PyAV has no NVDEC.")
        self._gpu, self._is_starting = gpu, True
        gpu.bind()
        try:
            device = HWAccel("cuda", str(gpu.ordinal), is_hw_owned=True)
            context: Any = av.CodecContext.create(name, "r", device)
        except (av.FFmpegError, ValueError) as error:
            raise UnavailableError(f"NVDEC did not start for {name} ({error}).") from error
        if not context.is_hwaccel:
            raise UnavailableError(f"NVDEC does not decode {name}.")
        copy_parameters(like, context)
        context.thread_count = 1  # FFmpeg's threads could call CUDA during a graph capture
        self.context: av.VideoCodecContext = context

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        self._gpu.bind()
        with DEVICE_SYNC if self._is_starting else nullcontext():
            frames = self.context.decode(packet)
        self._is_starting &= not frames
        return frames

    def restart(self) -> None:
        self._gpu.bind()
        self._is_starting = True
        self.context.flush_buffers()


class Nvdec:
    """An NVDEC decoder with a pool for its pictures, which outlive it. One thread at a time."""

    def __init__(self, gpu: Gpu, like: av.VideoCodecContext) -> None:
        self.decoder = NvdecDecoder(gpu, like)
        self._description = f"this {like.codec.canonical_name} ({like.profile or like.pix_fmt})"
        self._colours: dict[object, Colour] = {}
        # FFmpeg writes its frames on the default stream.
        self._pool = PixelPool(gpu, Meter(), follows_default=True)

    def set_meter(self, meter: Meter) -> None:
        self._pool.stream.meter = meter

    def require_gpu_frames(self, frames: Iterable[av.VideoFrame | None]) -> None:
        """Raises unless NVDEC gave these frames, as 4:2:0. FFmpeg falls back silently."""
        for frame in frames:
            if frame is None or frame.format.name != "cuda":
                raise UnavailableError(f"NVDEC on this card does not decode {self._description}.")
            if (kind := frame.sw_format) is None or kind.name not in _SEMI_PLANAR:
                raise UnavailableError(
                    f"NVDEC is used for 4:2:0 only, not for {self._description}."
                )

    def require_same_picture(self, frame: av.VideoFrame | None, in_software: av.VideoFrame) -> None:
        """Raises unless NVDEC's frame matches the same frame decoded in software."""
        self.require_gpu_frames([frame])
        assert frame is not None
        ours = Picture(*self.samples(frame))
        if not _pictures_match(ours, to_picture(in_software, Orientation(), None)):
            raise UnavailableError(
                f"NVDEC gives another picture than software for {self._description}."
            )

    def samples(self, frame: av.VideoFrame) -> tuple[tuple[DevicePixels], Colour]:
        """Copies the frame on the GPU, in the same layout, since FFmpeg reuses its memory."""
        colour = self._colour_of(frame)
        dtype = np.dtype(np.uint8 if colour.bits == 8 else np.uint16)
        layout = SemiPlanar(frame.width, frame.height, 8 * dtype.itemsize - colour.bits)
        width, stream = aligned(frame.width, 2), self._pool.stream

        def fill(array: DeviceArray) -> None:
            targets = array[: frame.height], array[frame.height :]
            for plane, target in zip(frame.planes, targets, strict=True):
                stream.copy_rows(target, plane.buffer_ptr, plane.line_size)

        rows = frame.height + (frame.height + 1) // 2
        return (self._pool.make((rows, width), dtype, fill, layout),), colour

    def _colour_of(self, frame: av.VideoFrame) -> Colour:
        kind = frame.sw_format
        assert kind is not None
        size, coding = (frame.width, frame.height), (frame.colorspace, frame.color_range)
        tags = kind.name, size, coding, frame.color_trc, frame.color_primaries
        if tags not in self._colours:
            self._colours[tags] = colour_of(frame, kind)
        return self._colours[tags]

    def close(self) -> None:
        self.set_meter(Meter())  # the downloads on closing belong to no frame
        with DEVICE_SYNC:
            self._pool.close()
            del self.decoder.context  # PyAV has no other way to close it


def _pictures_match(ours: Picture, theirs: Picture) -> bool:
    if not (ours.colour and theirs.colour) or replace(ours.colour, bits=0) != replace(
        theirs.colour, bits=0
    ):
        return False
    ours_top, theirs_top = np.float32(2**ours.colour.bits), np.float32(2**theirs.colour.bits)
    return all(
        a.shape == b.shape and np.abs(a / ours_top - b / theirs_top).max() <= _MAX_DIFFERENCE
        for a, b in zip(ours.host_planes, theirs.host_planes, strict=True)
    )
