"""Decodes packets into numbered frames, and continues past damage.

Every packet that holds a frame gets a numbered time slot. So a frame has the same number whether it
is reached by playing or by seeking, even where frames are lost.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from heapq import heappop, heappush
from itertools import chain

import av

from maskscope.app.media.container import alpha_decoder, aspect_reader
from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.nvdec import NvdecDecoder
from maskscope.app.media.packets import Packets, TimedPacket

_MAX_REORDERED = 64  # packets; H.264 and HEVC allow 16 frames


@dataclass(frozen=True, slots=True)
class Decoded:
    """A decoded frame with its number and time in the stream."""

    raw_index: int
    time: int
    frame: av.VideoFrame
    aspect: Fraction | None
    is_damaged: bool = False
    is_substitute: bool = False  # the frame is lost, so `frame` repeats the previous one


class Start(Enum):
    """Where decoding starts, which decides how many of the first frames are dropped."""

    FILE = auto()
    KEY = auto()  # drops the frames shown before the key frame, which lack their references
    PREROLL = auto()  # drops the frames before the next key frame, using them to find its number


def slot_times(packets: Packets) -> Iterator[int]:
    """Yields the times that `Decoding` would give the frames, from the packets alone."""
    slots: list[int] = []
    with suppress(TruncatedError):
        for timed in packets:
            if timed.time is not None:
                heappush(slots, timed.time)
            if len(slots) > _MAX_REORDERED:
                yield heappop(slots)
    yield from sorted(slots)


class Decoding:
    """Iterates over the decoded frames, from the current position of `packets`."""

    def __init__(self, packets: Packets, start: Start, nvdec: NvdecDecoder | None = None) -> None:
        self._packets, self._start = packets, start
        stream = packets.stream
        self._decoder = nvdec.context if nvdec else alpha_decoder(stream) or stream.codec_context
        self._decode = nvdec.decode if nvdec else self._decoder.decode
        if nvdec:
            nvdec.restart()  # a seek does this for the stream's own decoder
        self._slots: list[int] = []  # a heap of the times that wait for their frame
        self._after_gap: set[int] = set()
        self._failed = False  # since the last key frame
        self._first: TimedPacket | None = None

    def _frames(self) -> Iterator[av.VideoFrame]:
        truncation, refused = None, False
        try:
            for timed in self._packets:
                self._first = self._first or timed
                if timed.time is not None:
                    heappush(self._slots, timed.time)
                    self._after_gap.update([timed.time] if timed.follows_gap else [])
                if refused and timed.packet.is_keyframe and self._decoder.name == "libdav1d":
                    self._decoder.flush_buffers()  # or it may refuse all the rest
                refused &= not timed.packet.is_keyframe
                try:
                    yield from self._decode(timed.packet)
                except av.FFmpegError:
                    self._failed = refused = True
        except TruncatedError as error:
            truncation = error
        with suppress(av.FFmpegError):
            yield from self._decode(None)
        if truncation:
            raise truncation

    def _skip_leading(self, frames: Iterator[av.VideoFrame]) -> tuple[av.VideoFrame, int] | None:
        """Skips the frames that `Start` drops.

        Returns the first frame to keep, and how many skipped frames have a later time than it.
        """
        skipped: list[int] = []
        for frame in frames:
            assert self._first is not None
            time, start = frame.pts or 0, self._first.packet.pts or 0
            if self._start is Start.PREROLL:
                if frame.key_frame and time > start:
                    return frame, sum(other > time for other in skipped)
                skipped.append(time)
            elif self._start is Start.FILE or self._first.time is None or time >= start:
                return frame, 0
        return None

    def __iter__(self) -> Iterator[Decoded]:
        """Yields a frame for each slot. Raises `TruncatedError` at the end of a truncated file."""
        raw_index, slots = self._packets.raw_index, self._slots
        aspect = aspect_reader(self._packets.stream, self._decoder)
        if not (found := self._skip_leading(frames := self._frames())):
            return
        last: Decoded | None = None
        first, early = found
        for frame in chain([first], frames):
            self._failed |= frame.is_corrupt
            if frame.pts is not None and self._has_reliable_time(frame, is_first=last is None):
                while len(slots) > 1 and (slots[0] < frame.pts or early):
                    early -= slots[0] >= frame.pts
                    time, raw_index = heappop(slots), raw_index + 1
                    if last:
                        yield self._repeat(last, raw_index - 1, time)
            if slots:
                time = heappop(slots)
                is_damaged = frame.is_corrupt or time in self._after_gap
                self._after_gap.discard(time)
                yield (last := Decoded(raw_index, time, frame, aspect(frame), is_damaged))
                raw_index += 1
            self._failed &= not frame.key_frame
        while last and slots:
            yield self._repeat(last, raw_index, heappop(slots))
            raw_index += 1

    def _has_reliable_time(self, frame: av.VideoFrame, is_first: bool) -> bool:
        """Returns whether the frame's timestamp can be trusted to pick its slot.

        Some files give reordered frames their decoding times, so output order is preferred.
        """
        if frame.key_frame or not self._decoder.has_b_frames:
            return True
        return self._packets.reorders_times and (is_first or self._failed or frame.interlaced_frame)

    def _repeat(self, last: Decoded, raw_index: int, time: int) -> Decoded:
        # A second field has a packet but no frame, and so has a frame that MPEG-4 left uncoded.
        is_usual = last.frame.interlaced_frame or self._decoder.name == "mpeg4"
        is_lost = self._failed or not is_usual
        return replace(
            last, raw_index=raw_index, time=time, is_damaged=is_lost, is_substitute=is_lost
        )
