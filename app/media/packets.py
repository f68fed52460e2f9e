"""Reads a video's packets in decoding order, counts them, and removes timestamp resets."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any

import av
from av.container import InputContainer

from maskscope.app.media.container import as_fraction, rate_of, video_in
from maskscope.app.media.demuxing import TruncatedError, has_table, video_packets

_VP8_SHOWN = 0x10
_SUSPECT_PACKETS = 4  # MPEG-TS marks the packet before a gap, and its parser lags


@dataclass(frozen=True, slots=True)
class KeyFrame:
    """A key frame, where decoding can start."""

    raw_index: int  # how many frames' packets come before it
    position: int
    stamp: int  # the container's timestamp; the decoding time if it comes from a table
    shift: int = 0  # the offset added to timestamps here, to undo resets


@dataclass(frozen=True, slots=True)
class TimedPacket:
    packet: "av.Packet[Any]"
    time: int | None  # None unless it holds a frame to show
    key: KeyFrame | None
    follows_gap: bool  # the container lost what came before it


class Packets:
    """Iterates over a container's video packets, and seeks among them. It owns the container."""

    def __init__(self, container: InputContainer, label: str) -> None:
        with ExitStack() as rollback:
            rollback.callback(container.close)
            self.container, self.stream = container, video_in(container, label)
            rollback.pop_all()
        self.raw_index = 0
        self.time_base = as_fraction(self.stream.time_base) or Fraction(1)
        self.has_table = has_table(container, self.stream)
        # Until a reordered time is seen, B-frames may carry decoding times, as they do in AVI.
        self.reorders_times = False
        kind, self._codec = container.format.name, self.stream.codec_context.name
        flags: Any = container.format.flags
        self._is_avi = kind == "avi"
        # A program stream times only some frames, and FFmpeg infers the rest for MPEG-2 alone.
        self._is_untimed = bool(flags & av.format.Flags.no_timestamps.value) or (
            kind == "mpeg" and self._codec not in ("mpeg1video", "mpeg2video")
        )
        self._times_may_reset = (
            bool(flags & av.format.Flags.ts_discont.value) and not self._is_untimed
        )
        self._seeks_bytes = self._is_untimed or kind in ("mpegts", "mpeg")  # time seeks land late
        self._knows_positions = self._seeks_bytes or self._is_avi or self.has_table
        self._step = max(1, round(1 / (rate_of(self.stream) * self.time_base)))
        self._shift = 0
        self._raw = video_packets(container, self.stream)

    def __iter__(self) -> Iterator[TimedPacket]:
        """Yields the packets from the start, or from the last `move_to`."""
        latest: int | None = None
        last_dts: int | None = None
        was_off_index, suspect_left = False, 0
        for packet, skipped in self._raw:
            if (stamp := self._stamp(packet, self.raw_index)) is None:
                stamp = 0 if latest is None else latest + self._step - self._shift
            advance = None if packet.dts is None or last_dts is None else packet.dts - last_dts
            if self._times_may_reset and latest is not None and (advance or 0) < 0:
                self._shift = latest + self._step - stamp
            packet.pts = time = stamp + self._shift
            latest, last_dts = time if latest is None else latest, packet.dts
            # Joined recordings look like a gap too, but no time is missing from them.
            suspect_left = (
                _SUSPECT_PACKETS if skipped or packet.is_corrupt else max(suspect_left - 1, 0)
            )
            is_late = (time - latest if advance is None else advance) > 1.5 * self._step
            is_off_index, is_shown = self._is_off_index(packet), self._is_shown(packet)
            follows_gap = (suspect_left > 0 and is_late) or is_off_index > was_off_index
            key = self._key(packet, stamp)
            self.reorders_times |= time < latest and is_shown
            latest, was_off_index = max(latest, time), is_off_index
            self.raw_index += is_shown
            yield TimedPacket(packet, time if is_shown else None, key, follows_gap)

    def _stamp(self, packet: "av.Packet[Any]", raw_index: int) -> int | None:
        if self._is_untimed:
            return raw_index * self._step
        return packet.dts if self._is_avi else packet.pts  # FFmpeg's guesses for AVI are wrong

    def _is_off_index(self, packet: "av.Packet[Any]") -> bool:
        """Returns whether an AVI packet is out of step with the file's index.

        An AVI's timestamps are counted, so after a gap they no longer match the index.
        """
        if not self._is_avi or packet.dts is None or packet.pos is None:
            return False
        entries = self.stream.index_entries
        found = entries.search_timestamp(packet.dts, any_frame=True)
        if found < 0 or (entry := entries[found]).timestamp != packet.dts:
            return False
        return packet.pos - entry.pos > 8  # a chunk's header

    def _key(self, packet: "av.Packet[Any]", stamp: int) -> KeyFrame | None:
        findable = packet.pos is not None if self._knows_positions else not self._shift
        if packet.is_keyframe and findable:
            return KeyFrame(self.raw_index, packet.pos or 0, stamp, self._shift)
        return None

    def _is_shown(self, packet: "av.Packet[Any]") -> bool:
        """Returns False for frames that an edit list cuts, and VP8's reference-only frames."""
        is_hidden = self._codec == "vp8" and not memoryview(packet)[0] & _VP8_SHOWN
        return not (packet.is_discard or is_hidden)

    def move_to(self, key: KeyFrame, via: KeyFrame) -> bool:
        """Seeks to `via`, and reads on to `key`. If it returns False, the position is unknown."""
        with suppress(TruncatedError, av.FFmpegError):
            if self._seeks_bytes:
                self.container.seek(via.position, unsupported_byte_offset=True)
            else:
                self.container.seek(via.stamp, stream=self.stream)
            raw = video_packets(self.container, self.stream)
            for packet in (packet for packet, _ in raw if packet.is_keyframe):
                stamp = packet.dts if self.has_table else self._stamp(packet, key.raw_index)
                here, there = (
                    (packet.pos, key.position) if self._knows_positions else (stamp, key.stamp)
                )
                if here == there and stamp is not None and (stamp == key.stamp or self._is_avi):
                    self.raw_index, self._shift = key.raw_index, key.shift + key.stamp - stamp
                    self._raw = chain([(packet, False)], raw)
                    return True
                if here is not None and here > there:
                    break
        return False

    def close(self) -> None:
        self.container.close()
