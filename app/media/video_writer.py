"""Writes styled frames as H.264, at the source's times and with its sound."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import av
import numpy as np

from maskscope.app.media.frames import FULL_RANGE, LIMITED_RANGE
from maskscope.app.media.kinds import CONTAINERS
from maskscope.app.media.sound import Sound
from maskscope.app.media.source import Source
from maskscope.app.media.video import VideoSource
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import partial_of, publish, writing

_BT709 = 1
_USUAL_TIME_BASE = Fraction(1, 90_000)
_QUALITY = {"crf": "18", "preset": "veryfast"}


def _prepared(rgba: HostArray) -> HostArray:
    """Over black, and with even sides, as 4:2:0 needs them."""
    if (alpha := rgba[..., 3:]).min() < 255:
        rgba = (rgba * alpha.astype(np.uint16) // 255).astype(np.uint8)
    height, width = rgba.shape[:2]
    if height % 2 or width % 2:
        rgba = np.pad(rgba, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    return rgba


class VideoWriter:
    """Used by one thread at a time. The file appears at `finish`."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source, self._partial = path, source, partial_of(path)
        self._parts = ExitStack()
        self._stream: Any = None
        self._sounds: list[Sound] = []
        self._tick = _USUAL_TIME_BASE
        if isinstance(source, VideoSource) and 1 / source.time_base < 1 << 24:
            self._tick = source.time_base  # MP4 counts a frame's ticks in 32 bits
        self._start_s = 0.0
        self._held: tuple[av.VideoFrame, int] | None = None  # until its duration is known
        self._durations: dict[int, int] = {}

    @property
    def has_damaged_sound(self) -> bool:
        return any(sound.is_damaged for sound in self._sounds)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except av.FFmpegError as error:
            raise MaskscopeError(f"{self._path} cannot be encoded: {error.strerror}.") from error

    def _open(self, size: tuple[int, int], start_s: float) -> None:
        kind, source = CONTAINERS[self._path.suffix.lower()], self._source
        self._parts.callback(self._partial.unlink, missing_ok=True)
        options = {} if kind == "matroska" else {"movflags": "+faststart"}
        self._file = av.open(f"file:{self._partial}", "w", kind, container_options=options)
        self._parts.callback(self._file.close)
        rate = Fraction(source.rate).limit_denominator(1001)
        self._stream = stream = self._file.add_stream("libx264", rate, _QUALITY)
        encoder, self._start_s = stream.codec_context, start_s
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
        encoder.time_base = stream.time_base = self._tick
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range, encoder.thread_type = LIMITED_RANGE, "FRAME"
        if isinstance(source, VideoSource):
            self._open_sounds(source, kind)

    def _open_sounds(self, source: VideoSource, kind: str) -> None:
        """Each track reads the file for itself."""
        for number in count():
            container, zero_s = source.open_again()
            self._parts.enter_context(closing(container))
            tracks = [track for track in container.streams.audio if track.codec_context]
            for track in tracks[number : number + 1]:
                self._sounds.append(
                    Sound(track, container, zero_s + self._start_s, self._file, kind)
                )
            if number + 1 >= len(tracks):
                return

    def add(self, rgba: HostArray, seconds: float) -> None:
        """A frame of another size than the first is stretched."""
        frame = av.VideoFrame.from_ndarray(_prepared(rgba), "rgba")
        with self._explaining_errors():
            if self._stream is None:
                self._open((frame.width, frame.height), seconds)
            encoder = self._stream.codec_context
            frame = frame.reformat(
                *(encoder.width, encoder.height, "yuv420p"),
                dst_colorspace="ITU709",
                src_color_range=FULL_RANGE,
                dst_color_range=LIMITED_RANGE,
            )
            self._held = frame, self._send_held(seconds)

    def _send_held(self, until_s: float) -> int:
        """Gives the tick at which it ends."""
        end = round((until_s - self._start_s) / self._tick)
        if self._held:
            frame, tick = self._held
            end = max(end, tick + 1)
            frame.pts, frame.time_base, self._durations[tick] = tick, self._tick, end - tick
            self._mux(self._stream.encode(frame))
        return end

    def _mux(self, packets: "list[av.Packet[Any]]") -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0)
            seconds = float((packet.dts or 0) * self._tick)
            self._file.mux(packet)
            for sound in self._sounds:
                sound.carry_up_to(seconds)

    def finish(self, last_frames: int) -> None:
        """The last frame stands for that many of the source's."""
        if self._held is None:
            return
        with self._explaining_errors():
            end_s = self._held[1] * self._tick + last_frames / self._source.rate
            self._send_held(self._start_s + end_s)
            self._mux(self._stream.encode())
            for sound in self._sounds:
                sound.finish(end_s)
            self._file.close()
            publish(self._partial, self._path)

    def close(self) -> None:
        with suppress(OSError, av.FFmpegError):  # what a full disk refused is of no use any more
            self._parts.close()
