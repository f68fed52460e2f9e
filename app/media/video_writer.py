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
from maskscope.app.media.sound import AudioTrack
from maskscope.app.media.source import Source
from maskscope.app.media.suffixes import CONTAINERS
from maskscope.app.media.video import VideoSource
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import partial_of, publish, writing

_BT709 = 1
_USUAL_TIME_BASE = Fraction(1, 90_000)
_QUALITY = {"crf": "18", "preset": "veryfast"}


def _prepared(rgba: HostArray) -> HostArray:
    """Composites the frame over black, and pads it to the even sides that 4:2:0 needs."""
    if (alpha := rgba[..., 3:]).min() < 255:
        rgba = (rgba * alpha.astype(np.uint16) // 255).astype(np.uint8)
    height, width = rgba.shape[:2]
    if height % 2 or width % 2:
        rgba = np.pad(rgba, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    return rgba


class VideoWriter:
    """Encodes frames into a file, which appears at `finish`. One thread at a time uses it."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source, self._partial = path, source, partial_of(path)
        self._parts = ExitStack()
        self._stream: Any = None
        self._audio_tracks: list[AudioTrack] = []
        self._tick = _USUAL_TIME_BASE
        if isinstance(source, VideoSource) and 1 / source.time_base < 1 << 24:
            self._tick = source.time_base  # MP4 counts a frame's ticks in 32 bits
        self._start_s = 0.0
        self._pending: tuple[av.VideoFrame, int] | None = None  # until its duration is known
        self._durations: dict[int, int] = {}

    @property
    def has_damaged_sound(self) -> bool:
        return any(sound.is_damaged for sound in self._audio_tracks)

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
            self._open_audio(source, kind)

    def _open_audio(self, source: VideoSource, kind: str) -> None:
        """Opens the source once for each audio track, so that they read independently."""
        for number in count():
            container, zero_s = source.open_again()
            self._parts.enter_context(closing(container))
            tracks = [track for track in container.streams.audio if track.codec_context]
            for track in tracks[number : number + 1]:
                self._audio_tracks.append(
                    AudioTrack(track, container, zero_s + self._start_s, self._file, kind)
                )
            if number + 1 >= len(tracks):
                return

    def add(self, rgba: HostArray, seconds: float) -> None:
        """Adds a frame at time `seconds`. It is stretched to the size of the first frame."""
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
            self._pending = frame, self._encode_pending(seconds)

    def _encode_pending(self, until_s: float) -> int:
        """Encodes the pending frame, which lasts until `until_s`, and returns its end tick."""
        end = round((until_s - self._start_s) / self._tick)
        if self._pending:
            frame, tick = self._pending
            end = max(end, tick + 1)
            frame.pts, frame.time_base, self._durations[tick] = tick, self._tick, end - tick
            self._mux(self._stream.encode(frame))
        return end

    def _mux(self, packets: "list[av.Packet[Any]]") -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0)
            seconds = float((packet.dts or 0) * self._tick)
            self._file.mux(packet)
            for sound in self._audio_tracks:
                sound.write_until(seconds)

    def finish(self, last_frames: int) -> None:
        """Completes the file. The last frame lasts for `last_frames` frames of the source."""
        if self._pending is None:
            return
        with self._explaining_errors():
            end_s = self._pending[1] * self._tick + last_frames / self._source.rate
            self._encode_pending(self._start_s + end_s)
            self._mux(self._stream.encode())
            for sound in self._audio_tracks:
                sound.finish(end_s)
            self._file.close()
            publish(self._partial, self._path)

    def close(self) -> None:
        with suppress(OSError, av.FFmpegError):  # what a full disk refused is of no use any more
            self._parts.close()
