"""Decodes a live stream, and switches between software and NVDEC without losing a frame."""

from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

import av
from av.video.stream import VideoStream

from maskscope.app.media.container import aspect_reader
from maskscope.app.media.frames import to_picture
from maskscope.app.media.nvdec import Nvdec
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Orientation, Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import OwnershipError

_MAX_PIXELS_ON_ONE_THREAD = 1920 * 1088
_MAX_PACKETS = 600


class LiveDecoder:
    """Keeps the packets since the last key frame, so that a new decoder can catch up."""

    def __init__(self, stream: VideoStream) -> None:
        self._stream, self._software = stream, stream.codec_context
        # Each frame thread adds a frame of latency, so only large pictures get them.
        if self._software.width * self._software.height > _MAX_PIXELS_ON_ONE_THREAD:
            self._software.thread_type, self._software.thread_count = "FRAME", 3
        self._aspect = aspect_reader(stream, self._software)
        self._recent: deque[av.Packet[Any]] = deque(maxlen=_MAX_PACKETS)
        self._last: av.VideoFrame | None = None  # software's last frame from `_recent`
        self._nvdec: Nvdec | None = None

    @property
    def is_on_gpu(self) -> bool:
        return self._nvdec is not None

    def decode(self, packet: "av.Packet[Any]", gpu: Gpu | None) -> list[av.VideoFrame]:
        """Decodes a packet, on `gpu` if given. After `UnavailableError`, retry without one."""
        if gpu and not self._nvdec and self._last:
            self._start_nvdec(gpu, self._last)
        elif self._nvdec and not gpu:
            self.close()
            self._software.flush_buffers()
            self._aspect = aspect_reader(self._stream, self._software)
            for recent in self._recent:
                _frames(self._software, recent)
        frames = _frames(self._nvdec.decoder if self._nvdec else self._software, packet)
        if self._nvdec:
            self._nvdec.require_gpu_frames(frames)
        if packet.is_keyframe:
            self._recent.clear()
            self._last = None
        self._recent.append(packet)
        if frames and not self._nvdec and self._can_be_replayed(frames[-1]):
            self._last = frames[-1]
        return frames

    def _can_be_replayed(self, frame: av.VideoFrame) -> bool:
        first = self._recent[0]
        return first.is_keyframe and not frame.is_corrupt and (frame.pts or 0) >= (first.pts or 0)

    def _start_nvdec(self, gpu: Gpu, expected: av.VideoFrame) -> None:
        with ExitStack() as rollback:
            nvdec = Nvdec(gpu, self._software)
            rollback.callback(nvdec.close)
            same = None
            for recent in self._recent:
                for frame in _frames(nvdec.decoder, recent):
                    same = frame if frame.pts == expected.pts else same
            nvdec.require_same_picture(same, expected)
            rollback.pop_all()
        self._nvdec, self._last = nvdec, None
        self._aspect = aspect_reader(self._stream, nvdec.decoder.context)

    def picture(self, frame: av.VideoFrame, orientation: Orientation, meter: Meter) -> Picture:
        if self._nvdec:
            self._nvdec.set_meter(meter)
        return to_picture(frame, orientation, self._aspect(frame), self._nvdec)

    def close(self) -> None:
        nvdec, self._nvdec = self._nvdec, None
        if nvdec:
            with suppress(OwnershipError):  # a stalled read may outlast the GPU
                nvdec.close()


def _frames(decoder: Any, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
    try:
        return list(decoder.decode(packet))
    except av.FFmpegError:  # decoding recovers at the next key frame
        return []
