"""Adds a video's audio to its export: copied if the container allows, or else encoded anew."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from maskscope.app.media.container import all_packets, as_fraction
from maskscope.app.media.subtitles import copy_labels

_COPIED = {
    "mp4": ("aac", "mp3", "ac3", "eac3"),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_s16le", "pcm_s24le"),
    "matroska": ("aac", "mp3", "ac3", "eac3", "opus", "vorbis", "flac"),
    "webm": ("opus", "vorbis"),
}
_AAC_RATES = (48000, 44100, 32000, 24000, 22050, 16000, 8000)
_OPUS_RATES = (48000,)
_SEEK_MARGIN_S = 2.0
_NOTICEABLE_S = 0.2  # a step back in time that is smaller is only an overlap of packets


def start_of(stream: av.AudioStream) -> float:
    """Returns the time at which the track begins, or infinity if the file does not say."""
    tick = as_fraction(stream.time_base)
    return math.inf if stream.start_time is None or not tick else float(stream.start_time * tick)


class AudioTrack:
    """Copies or converts one audio track of `source` into `target`, from `start_s` on.

    In joined recordings the times start anew. `shifts_s` has the video's offset after each reset.
    """

    def __init__(
        self,
        stream: av.AudioStream,
        source: InputContainer,
        start_s: float,
        target: OutputContainer,
        kind: str,
        shifts_s: Iterable[float],
    ) -> None:
        self.is_damaged = self.is_mixed_down = False
        self._stream = stream
        self._start_s, self._target = start_s, target
        decoder = stream.codec_context
        self._is_copied = decoder.codec.canonical_name in _COPIED[kind]
        self._out: Any
        if self._is_copied:
            self._out = target.add_stream_from_template(stream)
        else:
            codec, rates = ("libopus", _OPUS_RATES) if kind == "webm" else ("aac", _AAC_RATES)
            rate = decoder.sample_rate if decoder.sample_rate in rates else rates[0]
            is_mono = decoder.channels == 1
            self._out = target.add_stream(codec, rate)
            self._out.codec_context.layout = "mono" if is_mono else "stereo"
            self._out.codec_context.bit_rate = 96_000 if is_mono else 192_000
        copy_labels(stream, self._out)
        self._resampler, self._form = av.AudioResampler(), ("", "", 0)
        self._tick = as_fraction(stream.time_base) or Fraction(1)
        self._packets = self._read(source, iter(shifts_s))
        self._next = next(self._packets, None)
        self._last_dts: int | None = None

    def _read(
        self, source: InputContainer, shifts_s: Iterator[float]
    ) -> "Iterator[av.Packet[Any]]":
        flags: Any = source.format.flags
        may_reset = bool(flags & av.format.Flags.ts_discont.value)
        is_far = self._start_s - (source.start_time or 0) / av.time_base > 2 * _SEEK_MARGIN_S
        shift_s, last_s = 0.0, -math.inf
        try:
            if is_far and not may_reset:
                source.seek(round((self._start_s - _SEEK_MARGIN_S) * av.time_base))
            for packet in all_packets(source):
                if packet.stream_index != self._stream.index or packet.pts is None:
                    continue
                if (seconds := float(packet.pts * self._tick)) < last_s - _NOTICEABLE_S:
                    shift_s = next(shifts_s, shift_s) if may_reset else shift_s
                last_s = seconds
                packet.pts = packet.dts = packet.pts + round((shift_s - self._start_s) / self._tick)
                # A decoder needs the packet before the first, which the container then hides.
                if packet.pts + (1 + self._is_copied) * (packet.duration or 0) > 0:
                    yield packet
        except av.FFmpegError:
            self.is_damaged = True

    def write_until(self, seconds: float) -> None:
        while (packet := self._next) and (packet.pts or 0) * self._tick < seconds:
            # TrueHD's packets are shorter than Matroska's ticks, so two may share a time.
            if self._last_dts is None or (packet.dts or 0) >= self._last_dts + self._is_copied:
                self._last_dts = packet.dts
                self._copy(packet) if self._is_copied else self._convert(packet)
            elif (self._last_dts - (packet.dts or 0)) * self._tick > _NOTICEABLE_S:
                self.is_damaged = True
            self._next = next(self._packets, None)

    def _copy(self, packet: "av.Packet[Any]") -> None:
        packet.stream = self._out
        self._target.mux(packet)

    def _convert(self, packet: "av.Packet[Any] | None") -> None:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self.is_damaged = True
            return
        encoder = self._out.codec_context
        for frame in frames:
            # A broadcast changes its channels and rate on the way, and a resampler takes one form.
            if (form := (frame.format.name, frame.layout.name, frame.rate)) != self._form:
                self._encode(self._resampler.resample(None))
                self._resampler = av.AudioResampler(encoder.format, encoder.layout, encoder.rate)
                self._form = form
                self.is_mixed_down |= frame.layout.nb_channels > encoder.layout.nb_channels
            self._encode(self._resampler.resample(frame))

    def _encode(self, frames: Iterable[av.AudioFrame | None]) -> None:
        for frame in filter(None, frames):
            if frame.pts is not None:
                frame.pts = round(
                    frame.pts * (as_fraction(frame.time_base) or self._tick) * frame.rate
                )
            frame.time_base = Fraction(1, frame.rate)
            self._target.mux(self._out.encode(frame))

    def finish(self, seconds: float) -> None:
        self.write_until(seconds)
        if not self._is_copied:
            if self._next is None:
                self._convert(None)
            self._encode(self._resampler.resample(None))
            self._target.mux(self._out.encode())
