"""Writes styled frames as H.264, at the source's times and with its sound."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from PIL import Image

from maskscope.app.media.frames import FULL_RANGE, LIMITED_RANGE
from maskscope.app.media.recording_file import RecordingFile
from maskscope.app.media.side_tracks import SideTracks
from maskscope.app.media.source import Source
from maskscope.app.media.suffixes import CONTAINERS
from maskscope.app.media.video import VideoSource
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import partial_of, publish, writing

_BT709 = 1
_USUAL_TIME_BASE = Fraction(1, 90_000)
_QUALITY = {"crf": "18", "preset": "veryfast"}
_FRAGMENT_MS = 500  # of a recording; the muxer holds back no more than that, and one frame
# A hybrid file is fragmented while it is written, and becomes an ordinary one when it is closed.
_LIVE_MP4 = {"movflags": "+hybrid_fragmented", "frag_duration": str(1000 * _FRAGMENT_MS)}
_LIVE_MATROSKA = {"cluster_time_limit": str(_FRAGMENT_MS)}
_FRAGMENT_BYTES = 1 << 23  # so that a fragment is one write, which a kill seldom tears


def _over_black(rgba: HostArray) -> HostArray:
    return np.asarray(rgba * rgba[..., 3:].astype(np.uint16) // 255, np.uint8)


def _letterboxed(rgba: HostArray, size: tuple[int, int]) -> HostArray:
    """Returns the frame in the shape of `size`, between black bars if it has another."""
    height, width = rgba.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    fitted = max(1, round(width * scale)), max(1, round(height * scale))
    if fitted == size:
        return rgba
    picture = Image.fromarray(rgba).convert("RGB").resize(fitted, Image.Resampling.BILINEAR)
    canvas = Image.new("RGBA", size, "black")
    canvas.paste(picture, ((size[0] - fitted[0]) // 2, (size[1] - fitted[1]) // 2))
    return np.asarray(canvas)


def _with_even_sides(rgba: HostArray) -> HostArray:
    """Pads the frame as 4:2:0 needs."""
    height, width = rgba.shape[:2]
    if height % 2 or width % 2:
        rgba = np.pad(rgba, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    return rgba


class VideoWriter:
    """Encodes one in `every` of a source's frames into a file. One thread at a time uses it.

    The file appears at `finish`. That of a live source appears once it plays, and always does.
    With `is_whole` the frames are all of the clip, so it keeps the sound before and after them.
    """

    def __init__(self, path: Path, source: Source, every: int = 1, is_whole: bool = False) -> None:
        self.size: tuple[int, int] | None = None  # the first frame's, into which others are fitted
        self.has_other_sizes = self.has_dropped_alpha = False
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
            options = {} if kind == "matroska" else {"movflags": "+faststart"}
            return av.open(f"file:{self._partial}", "w", kind, container_options=options)
        self._recording = self._parts.enter_context(closing(RecordingFile(self._path)))
        options = (_LIVE_MATROSKA if kind == "matroska" else _LIVE_MP4) | {"flush_packets": "1"}
        return av.open(
            self._recording, "w", kind, container_options=options, buffer_size=_FRAGMENT_BYTES
        )

    def _open(self, size: tuple[int, int], start_s: float) -> None:
        kind, source = CONTAINERS[self._path.suffix.lower()], self._source
        self._file = self._parts.enter_context(closing(self._open_container(kind)))
        rate = Fraction(source.rate).limit_denominator(1001)
        # Otherwise x264 holds back dozens of frames, which a kill would lose.
        options = _QUALITY | ({"tune": "zerolatency"} if source.live else {})
        self._stream = stream = self._file.add_stream("libx264", rate, options)
        encoder, self._start_s = stream.codec_context, start_s
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
        encoder.time_base = stream.time_base = self._tick
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range, encoder.thread_type = (
            LIMITED_RANGE,
            "SLICE" if source.live else "FRAME",
        )
        if isinstance(source, VideoSource):
            self._side = SideTracks(source, start_s, self._is_whole, self._file, kind, self._parts)
            self._start_s = self._side.start_s

    def _prepared(self, rgba: HostArray) -> av.VideoFrame:
        size = rgba.shape[1], rgba.shape[0]
        self.size = self.size or size
        if rgba[..., 3].min() < 255:
            rgba, self.has_dropped_alpha = _over_black(rgba), True
        if size != self.size:
            rgba, self.has_other_sizes = _letterboxed(rgba, self.size), True
        return av.VideoFrame.from_ndarray(_with_even_sides(rgba), "rgba")

    def add(self, rgba: HostArray, seconds: float) -> None:
        """Adds a frame at time `seconds`. It is scaled to fit into the first frame."""
        frame = self._prepared(rgba)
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
