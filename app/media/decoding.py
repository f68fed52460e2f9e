"""Decodes packets into numbered frames, and goes on past damage.

Every packet that holds a frame has a place in time, and the places are numbered. So a frame has
the same number whether it is reached by playing or by seeking, even where frames are lost.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from heapq import heappop, heappush
from itertools import chain

import av

from maskscope.app.media.container import aspect_reader
from maskscope.app.media.demuxing import CutOffError
from maskscope.app.media.nvdec import NvdecDecoder
from maskscope.app.media.packets import Packets, TimedPacket


@dataclass(frozen=True, slots=True)
class Decoded:
    rank: int
    time: int
    frame: av.VideoFrame
    aspect: Fraction | None
    is_damaged: bool = False
    is_stand_in: bool = False  # `frame` is the one before, since its own is lost


class Start(Enum):
    FILE = auto()
    KEY = auto()  # what is shown before the key frame is left out, as it lacks its references
    RUN_UP = auto()  # all before the next key frame is left out, and serves to find its number


class Decoding:
    """From the packets' present position."""

    def __init__(self, packets: Packets, start: Start, nvdec: NvdecDecoder | None = None) -> None:
        self._packets, self._start = packets, start
        self._decoder = nvdec.context if nvdec else packets.stream.codec_context
        self._decode = nvdec.decode if nvdec else self._decoder.decode
        if nvdec:
            nvdec.restart()  # a seek does this for the stream's own decoder
        self._places: list[int] = []  # a heap of the times that wait for their frame
        self._marred: set[int] = set()
        self._failed = False  # since the last key frame
        self._first: TimedPacket | None = None

    def _frames(self) -> Iterator[av.VideoFrame]:
        cut_off, refused = None, False
        try:
            for timed in self._packets:
                self._first = self._first or timed
                if timed.time is not None:
                    heappush(self._places, timed.time)
                    self._marred.update([timed.time] if timed.follows_hole else [])
                if refused and timed.packet.is_keyframe and self._decoder.name == "libdav1d":
                    self._decoder.flush_buffers()  # or it may refuse all the rest
                refused &= not timed.packet.is_keyframe
                try:
                    yield from self._decode(timed.packet)
                except av.FFmpegError:
                    self._failed = refused = True
        except CutOffError as error:
            cut_off = error
        with suppress(av.FFmpegError):
            yield from self._decode(None)
        if cut_off:
            raise cut_off

    def _lead_in(self, frames: Iterator[av.VideoFrame]) -> tuple[av.VideoFrame, int] | None:
        """The first frame that counts, and how many before it bear a later time than its own."""
        passed: list[int] = []
        for frame in frames:
            assert self._first is not None
            time, start = frame.pts or 0, self._first.packet.pts or 0
            if self._start is Start.RUN_UP:
                if frame.key_frame and time > start:
                    return frame, sum(other > time for other in passed)
                passed.append(time)
            elif self._start is Start.FILE or self._first.time is None or time >= start:
                return frame, 0
        return None

    def __iter__(self) -> Iterator[Decoded]:
        """Raises `CutOffError` after the last frame of a truncated file."""
        rank, places = self._packets.rank, self._places
        aspect = aspect_reader(self._packets.stream, self._decoder)
        if not (found := self._lead_in(frames := self._frames())):
            return
        last: Decoded | None = None
        first, early = found
        for frame in chain([first], frames):
            self._failed |= frame.is_corrupt
            if frame.pts is not None and self._knows_its_place(frame, is_first=last is None):
                while len(places) > 1 and (places[0] < frame.pts or early):
                    early -= places[0] >= frame.pts
                    time, rank = heappop(places), rank + 1
                    if last:
                        yield self._repeat(last, rank - 1, time)
            if places:
                time = heappop(places)
                is_damaged = frame.is_corrupt or time in self._marred
                self._marred.discard(time)
                yield (last := Decoded(rank, time, frame, aspect(frame), is_damaged))
                rank += 1
            self._failed &= not frame.key_frame
        while last and places:
            yield self._repeat(last, rank, heappop(places))
            rank += 1

    def _knows_its_place(self, frame: av.VideoFrame, is_first: bool) -> bool:
        """Some files give reordered frames the times of decoding, so order counts for more."""
        if frame.key_frame or not self._decoder.has_b_frames:
            return True
        return self._packets.reorders_times and (is_first or self._failed or frame.interlaced_frame)

    def _repeat(self, last: Decoded, rank: int, time: int) -> Decoded:
        # A second field has a packet but no frame, and so has a frame that MPEG-4 left uncoded.
        is_usual = last.frame.interlaced_frame or self._decoder.name == "mpeg4"
        is_lost = self._failed or not is_usual
        return replace(last, rank=rank, time=time, is_damaged=is_lost, is_stand_in=is_lost)
