"""Writes frames as a video, at the source's times and with its sound."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from maskscope.app.media.encodings import H264, Encoding
from maskscope.app.media.frame_converter import GREY, FrameConverter
from maskscope.app.media.frames import LIMITED_RANGE
from maskscope.app.media.recording_file import RecordingFile
from maskscope.app.media.side_tracks import SideTracks
from maskscope.app.media.source import Source
from maskscope.app.media.suffixes import MUXERS
from maskscope.app.media.video import VideoSource
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import partial_of, publish, writing

_BT709 = 1
_USUAL_TIME_BASE = Fraction(1, 90_000)
_MATROSKA = "matroska", "webm"
_FRAGMENT_MS = 500  # of a recording; the muxer holds back no more than that, and one frame
# A hybrid file is fragmented while it is written, and becomes an ordinary one when it is closed.
_LIVE_MP4 = {"movflags": "+hybrid_fragmented", "frag_duration": str(1000 * _FRAGMENT_MS)}
_LIVE_MATROSKA = {"cluster_time_limit": str(_FRAGMENT_MS)}
_FRAGMENT_BYTES = 1 << 23  # so that a fragment is one write, which a kill seldom tears


class VideoWriter:
    """Encodes one in `every` of a source's frames into a file. One thread at a time uses it.

    The file appears at `finish`. That of a live source appears once it plays, and always does.
    With `is_whole` the frames are all of the clip, so it keeps the sound before and after them.
    """

    def __init__(
        self,
        path: Path,
        source: Source,
        size: tuple[int, int],
        encoding: Encoding = H264,
        every: int = 1,
        is_whole: bool = False,
    ) -> None:
        self.converter, self._encoding = FrameConverter(size, encoding.pixel_format), encoding
        self._path, self._source, self._partial = path, source, partial_of(path)
        self._every, self._is_whole = every, is_whole
        self._parts = ExitStack()
        self._stream: Any = None
        self._recording: RecordingFile | None = None
        self._side: SideTracks | None = None
        self._tick = _USUAL_TIME_BASE
        if isinstance(source, VideoSource) and 1 / source.time_base < 1 << 24:
            self._tick = source.time_base  # MP4 counts a frame's ticks in 32 bits
        self._start_s, self._last_tick = 0.0, -1
        self._pending: av.VideoFrame | None = None  # until its duration is known
        self._durations: dict[int, int] = {}
        self._is_finished = False

    @property
    def is_written(self) -> bool:
        return self._recording.is_shown if self._recording else self._is_finished

    @property
    def losses(self) -> list[str]:
        """A clause for each part of the source's sound and subtitles that the file lacks."""
        return self._side.losses if self._side else []

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except av.FFmpegError as error:
            raise MaskscopeError(f"{self._path} cannot be encoded: {error.strerror}.") from error

    def _open_container(self, kind: str) -> OutputContainer:
        if not self._source.live:
            self._parts.callback(self._partial.unlink, missing_ok=True)
            options = {} if kind in _MATROSKA else {"movflags": "+faststart"}
            return av.open(f"file:{self._partial}", "w", kind, container_options=options)
        self._recording = self._parts.enter_context(closing(RecordingFile(self._path)))
        options = (_LIVE_MATROSKA if kind in _MATROSKA else _LIVE_MP4) | {"flush_packets": "1"}
        return av.open(
            self._recording, "w", kind, container_options=options, buffer_size=_FRAGMENT_BYTES
        )

    def _open(self, size: tuple[int, int], start_s: float) -> None:
        kind, source, encoding = MUXERS[self._path.suffix.lower()], self._source, self._encoding
        self._file = self._parts.enter_context(closing(self._open_container(kind)))
        rate = Fraction(source.rate).limit_denominator(1001)
        options = {**encoding.options, **(encoding.live_options if source.live else {})}
        stream: Any = self._file.add_stream(encoding.codec, rate, options)
        self._stream = stream
        encoder, self._start_s = stream.codec_context, start_s
        encoder.width, encoder.height, encoder.pix_fmt = *size, encoding.pixel_format
        encoder.time_base = stream.time_base = self._tick
        encoder.thread_type = "SLICE" if source.live else "FRAME"
        if encoding.pixel_format == GREY:
            return
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = LIMITED_RANGE
        if isinstance(source, VideoSource):
            self._side = SideTracks(source, start_s, self._is_whole, self._file, kind, self._parts)
            self._start_s = self._side.start_s

    def add(self, frame: av.VideoFrame, seconds: float) -> None:
        """Adds a frame of `converter`'s at time `seconds`."""
        with self._explaining_errors():
            if self._stream is None:
                self._open((frame.width, frame.height), seconds)
            if self._encoding.pixel_format != GREY:  # ProRes takes its tags from each frame
                frame.color_primaries = frame.color_trc = _BT709
            tick = max(round((seconds - self._start_s) / self._tick), self._last_tick + 1)
            self._encode_pending(tick)
            self._pending, self._last_tick = frame, tick
            if self._recording:  # which does not wait for the next frame
                self._encode_pending(self._tick_after(self._every))
                self._recording.commit()
                if 1000 * (seconds - self._start_s) > _FRAGMENT_MS + 1:
                    self._recording.show()

    def _tick_after(self, frames: int) -> int:
        return self._last_tick + max(1, round(frames / self._source.rate / self._tick))

    def _encode_pending(self, end_tick: int) -> None:
        frame, self._pending, tick = self._pending, None, self._last_tick
        if frame:
            frame.pts, frame.time_base, self._durations[tick] = tick, self._tick, end_tick - tick
            self._mux(self._stream.encode(frame))

    def _mux(self, packets: "list[av.Packet[Any]]") -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0)
            seconds = float((packet.dts or 0) * self._tick)
            self._file.mux(packet)
            if self._side:
                self._side.write_until(seconds)

    def finish(self, last_frames: int) -> None:
        """Completes the file. The last frame lasts for `last_frames` frames of the source."""
        if self._stream is None:
            return
        with self._explaining_errors():
            self._encode_pending(end := self._tick_after(last_frames))
            self._mux(self._stream.encode())
            if self._side:
                self._side.finish(float(end * self._tick))
            self._file.close()
            self._recording.finish() if self._recording else publish(self._partial, self._path)
        self._is_finished = True

    def close(self) -> None:
        """Removes an unfinished file, but completes a recording as far as the disk allows."""
        with suppress(OSError, av.FFmpegError, MaskscopeError), self._parts:
            if self._recording and self._last_tick >= 0 and not self._is_finished:
                self._file.close()
                self._recording.finish()
