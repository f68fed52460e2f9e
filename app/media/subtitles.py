"""Copies a video's subtitles, its chapters and the names of its tracks into its export."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from maskscope.app.media.container import all_packets, as_fraction

_COPIED = {
    "mp4": ("mov_text",),
    "mov": ("mov_text",),
    "matroska": ("subrip", "ass", "dvd_subtitle", "hdmv_pgs_subtitle"),
    "webm": ("webvtt",),
}


def copy_labels(stream: Stream, copy: Stream) -> None:
    """Gives the copy the track's language and title, and says whether players should choose it."""
    tags = {key: text for key, text in stream.metadata.items() if key in ("language", "title")}
    copy.metadata.update(tags)
    copy.disposition = stream.disposition


def copy_chapters(source: InputContainer, start_s: float, target: OutputContainer) -> None:
    chapters = source.chapters()
    for chapter in chapters:
        ticks = round(start_s / (as_fraction(chapter["time_base"]) or 1))
        chapter["start"] = max(chapter["start"] - ticks, 0)
        chapter["end"] = max(chapter["end"] - ticks, chapter["start"])
    target.set_chapters(chapters)


def takes_subtitles(kind: str, stream: Stream) -> bool:
    """Returns whether that kind of container holds them as they are."""
    decoder = stream.codec_context
    return bool(decoder) and decoder.codec.canonical_name in _COPIED[kind]


class SubtitleTrack:
    """Copies one subtitle track of `source` into `target`, whose time begins at `start_s`."""

    def __init__(
        self, stream: Stream, source: InputContainer, start_s: float, target: OutputContainer
    ) -> None:
        self._target, self._out = target, target.add_stream_from_template(stream)
        copy_labels(stream, self._out)
        self._tick = as_fraction(stream.time_base) or Fraction(1)
        self._packets = self._read(source, stream.index, round(start_s / self._tick))
        self._next = next(self._packets, None)

    def _read(self, source: InputContainer, index: int, zero: int) -> "Iterator[av.Packet[Any]]":
        last = -1
        with suppress(av.FFmpegError):  # the video's own reader reports the damage
            for packet in all_packets(source):
                if packet.stream_index == index and packet.pts is not None:
                    packet.pts = packet.dts = last = max(packet.pts - zero, last + 1)
                    yield packet

    def write_until(self, seconds: float) -> None:
        while (packet := self._next) and (packet.pts or 0) * self._tick < seconds:
            packet.stream = self._out
            self._target.mux(packet)
            self._next = next(self._packets, None)
