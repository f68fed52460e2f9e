"""A video file, with exact seeking."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av

from maskscope.app.media.container import CutOffError, open_video, packets
from maskscope.app.media.frames import orientation_of, to_picture
from maskscope.interop.errors import InputError
from maskscope.interop.picture import Orientation, Picture

_DEFAULT_RATE = 25
_REWIND_PIXELS = 100_000_000  # about 48 frames of 1080p
_NOWHERE = 1 << 62  # as the position after an error, it makes every request seek


class _Index:
    """Every frame's timestamp, read on a thread of its own so that a long file opens at once."""

    def __init__(self, path: Path, first_pts: int | None) -> None:
        self.times: list[int] = []  # stays empty where the file has no usable timestamps
        self.keys: list[int] = []
        self.count: int | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._scan, args=(path, first_pts), name="index", daemon=True
        )
        self._thread.start()

    def _scan(self, path: Path, first_pts: int | None) -> None:
        times, keys = [], []
        # Damage is reported by the decoder, when playback gets there.
        with suppress(InputError, CutOffError, av.FFmpegError):
            container, stream = open_video(path)
            with container:
                for packet in packets(container, stream):
                    if self._stopping.is_set():
                        return
                    if not packet.is_discard:
                        times.append(packet.pts)
                    if packet.is_keyframe and packet.pts is not None:
                        keys.append(packet.pts)
        known = {pts for pts in times if pts is not None}
        # AVI stores no presentation times, and FFmpeg's guesses are wrong for B-frames.
        if first_pts in known and len(known) == len(times) and container.format.name != "avi":
            self.times, self.keys = sorted(t for t in known if t >= first_pts), sorted(keys)
        self.count = len(self.times) or len(times) or None

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self._stopping.set()
        self.wait()


class VideoSource:
    live = False

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._path = path
        self._open()
        try:
            first = self._decode()
            if first is None:
                raise InputError(f"{path} holds no frame that can be decoded; it may be truncated.")
        except InputError:
            self._container.close()
            raise
        stream = self._stream
        self.rate = float(stream.average_rate or stream.guessed_rate or _DEFAULT_RATE)
        seconds = (self._container.duration or 0) / av.time_base
        self._estimate = stream.frames or round(seconds * self.rate) or None
        self._exact: int | None = None
        self._start = first.time if first.pts is not None else 0.0
        self._orientation: Orientation = orientation_of(first)
        self._last: av.VideoFrame | None = first
        self._passed: dict[int, av.VideoFrame] = {}
        self._index = _Index(path, first.pts)

    @property
    def length(self) -> int | None:
        return self._exact or self._index.count or self._estimate

    def _open(self) -> None:
        self._container, self._stream = open_video(self._path)
        self._stream.codec_context.thread_type = "AUTO"
        self._frames = self._frames_from_here()
        self._next = 0  # the number of the frame that `_decode` gives next

    def _frames_from_here(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in packets(self._container, self._stream):
                yield from self._stream.decode(packet)
        except CutOffError:
            yield from self._stream.decode(None)
            raise
        yield from self._stream.decode(None)

    def _decode(self) -> av.VideoFrame | None:
        try:
            self._last = frame = next(self._frames, None)
        except (CutOffError, av.FFmpegError) as error:
            fault = "truncated" if isinstance(error, CutOffError) else "damaged or truncated"
            at, self._next, self._last = self._next, _NOWHERE, None
            raise InputError(
                f"{self._path} is {fault}: decoding breaks off at frame {at}; "
                "copy or download it again."
            ) from error
        self._next += frame is not None
        return frame

    def picture(self, index: int) -> Picture | None:
        frame = self._last if index == self._next - 1 else self._passed.get(index)
        if frame is None:
            self._passed.clear()
            going_back = index < self._next
            if index != self._next:
                self._seek(index)
            while self._next <= index:
                if (passed := self._decode()) is None:
                    self._exact = self._next
                    return None
                # Playing backwards would otherwise decode from the key frame for every frame.
                if (
                    going_back
                    and (index - self._next) * passed.width * passed.height < _REWIND_PIXELS
                ):
                    self._passed[self._next - 1] = passed
            frame = self._last
        assert frame is not None
        timed = frame.pts is not None and self._container.format.name != "avi"
        timestamp = frame.time - self._start if timed else index / self.rate
        return to_picture(
            frame, index, timestamp, self._orientation, self._stream.sample_aspect_ratio
        )

    def _seek(self, index: int) -> None:
        """Moves to `index` or before it."""
        self._index.wait()
        times, keys = self._index.times, self._index.keys
        if times:
            target = times[min(index, len(times) - 1)]
            key = bisect_right(keys, target) - 1
            if key >= 0 and bisect_left(times, keys[key]) <= self._next <= index:
                return  # no key frame lies between here and there
            # Some containers land a key frame late, so each landing is checked.
            for pts in reversed(keys[max(key - 2, 1) : key + 1]):
                if self._land(pts, target):
                    return
        elif self._next <= index:
            return
        self._container.close()
        self._open()

    def _land(self, key_pts: int, target_pts: int) -> bool:
        try:
            self._container.seek(key_pts, stream=self._stream)
            self._frames = self._frames_from_here()
            frame = next(self._frames, None)
        except (CutOffError, av.FFmpegError):
            return False
        if frame is None or frame.pts is None or frame.pts > target_pts or not frame.key_frame:
            return False
        if frame.pts not in self._index.keys:  # MPEG program streams may mislabel it after a seek
            return False
        self._last, self._next = frame, bisect_left(self._index.times, frame.pts) + 1
        return frame.pts >= self._index.times[0]

    def close(self) -> None:
        self._index.close()
        self._container.close()
