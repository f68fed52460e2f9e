"""Carries what a video has besides its pictures into its export."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

import av
from av.container import InputContainer, OutputContainer

from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.packets import Packets
from maskscope.app.media.sound import AudioTrack, start_of
from maskscope.app.media.subtitles import SubtitleTrack, copy_chapters, takes_subtitles
from maskscope.app.media.video import VideoSource

_LEAST_LEAD_S = 0.1  # sound that starts less early is only its encoder's delay


class SideTracks:
    """Writes the sound, and with `is_whole` the subtitles and chapters too. `parts` closes them.

    `start_s` is the source's time at which the export begins: a whole clip's sound may put it back.
    """

    def __init__(
        self,
        source: VideoSource,
        start_s: float,
        is_whole: bool,
        target: OutputContainer,
        kind: str,
        parts: ExitStack,
    ) -> None:
        self._source, self._parts, self._is_whole = source, parts, is_whole
        container, zero_s = source.open_again()
        with closing(container):
            streams = container.streams
            sounds = [track for track in streams.audio if track.codec_context]
            texts = [t for t in streams.subtitles if is_whole and takes_subtitles(kind, t)]
            self._has_dropped_sound = len(sounds) < len(streams.audio)
            self._has_dropped_subtitles = len(texts) < len(streams.subtitles)
            first_s = min(map(start_of, sounds), default=math.inf) - zero_s
            self.start_s = first_s if is_whole and first_s < start_s - _LEAST_LEAD_S else start_s
            zero_s += self.start_s
            if is_whole:
                copy_chapters(container, zero_s, target)
            self._sounds: list[AudioTrack] = []
            self._texts: list[SubtitleTrack] = []
            for number in map(list(streams.audio).index, sounds):
                own = self._open()
                self._sounds.append(
                    AudioTrack(own.streams.audio[number], own, zero_s, target, kind, self._shifts())
                )
            for text in texts:
                own = self._open()
                self._texts.append(SubtitleTrack(own.streams[text.index], own, zero_s, target))

    def _open(self) -> InputContainer:
        """Opens the source anew, so that each track reads at its own pace."""
        return self._parts.enter_context(closing(self._source.open_again()[0]))

    def _shifts(self) -> Iterator[float]:
        """Yields what is added to the video's times after each reset. It reads only when asked."""
        packets, shift = Packets(self._open(), self._source.name), 0
        with suppress(TruncatedError, av.FFmpegError):
            for timed in packets:
                if timed.key and timed.key.shift != shift:
                    yield float((shift := timed.key.shift) * packets.time_base)

    @property
    def losses(self) -> list[str]:
        """A clause for each thing that the export lacks so far."""
        hint = (
            "its format cannot hold them as they are"
            if self._is_whole
            else "only a whole clip keeps them"
        )
        clauses = {
            "sound that cannot be decoded is left out": self._has_dropped_sound,
            f"the subtitles are left out, since {hint}": self._has_dropped_subtitles,
            "the sound is damaged, so some of it is missing": any(
                sound.is_damaged for sound in self._sounds
            ),
            "the sound is mixed down to fewer channels, since it had to be encoded anew": any(
                sound.is_mixed_down for sound in self._sounds
            ),
        }
        return [clause for clause, applies in clauses.items() if applies]

    def write_until(self, seconds: float) -> None:
        for sound in self._sounds:
            sound.write_until(seconds)
        for text in self._texts:
            text.write_until(seconds)

    def finish(self, seconds: float) -> None:
        """Ends the tracks with the pictures, at `seconds`, unless the clip is whole."""
        for text in self._texts:
            text.write_until(math.inf)
        for sound in self._sounds:
            sound.finish(math.inf if self._is_whole else seconds)
