"""Decodes a video's frames by number, with one decoder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from maskscope.app.media.decoding import Decoded, Decoding, Start
from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.key_index import KeyIndex
from maskscope.app.media.nvdec import Nvdec
from maskscope.app.media.packets import Packets
from maskscope.interop.system.errors import InputError, UnavailableError

_KEYS_TRIED = 4
_UNKNOWN_POSITION = 1 << 62  # as the position, it makes every request seek


@dataclass(frozen=True)
class VideoFile:
    """What all readers of one video share."""

    name: str
    label: str  # the whole path or URL
    open_packets: Callable[[], Packets]
    keys: KeyIndex
    first_raw_index: int  # a recording may start anywhere, so the first frame that decodes is 0


class FrameReader:
    """Finds frames by decoding on, or by seeking. It owns its packets and its NVDEC decoder.

    `check_interrupt` may end a search by raising. `on_damage` gets the first frame of each
    damaged stretch, with its number.
    """

    def __init__(
        self,
        video: VideoFile,
        packets: Packets,
        check_interrupt: Callable[[], None],
        on_damage: Callable[[Decoded, int], None],
    ) -> None:
        self._video, self.packets = video, packets
        self._check_interrupt, self._on_damage = check_interrupt, on_damage
        self.nvdec: Nvdec | None = None
        self.length: int | None = None  # once the end has been reached
        self.last: Decoded | None = None
        self.position = _UNKNOWN_POSITION  # the number of the frame after `last`
        self._frames: Iterator[Decoded] = iter(())
        self._in_damage = self._is_broken = False

    def go_on_from(self, first: Decoded, frames: Iterator[Decoded]) -> None:
        """Takes over a decoding of its packets that has begun."""
        self._frames = frames
        self._advance_to(first)

    def use_decoder(self, nvdec: Nvdec | None) -> None:
        self._frames, self.position, self.last = iter(()), _UNKNOWN_POSITION, None
        previous, self.nvdec = self.nvdec, nvdec
        if previous:
            previous.close()

    def find(
        self, index: int, on_passing: Callable[[Decoded, int], None] | None = None
    ) -> Decoded | None:
        """Returns the frame, or None past the end. `on_passing` gets those decoded on the way."""
        if index != self.position - 1:
            self._check_interrupt()
            if index != self.position:
                self._seek(index)
            while self.position <= index:
                self._check_interrupt()
                if on_passing and self.last:
                    on_passing(self.last, self.position - 1)
                if not self._decode():
                    break
        return self.last

    def _advance_to(self, decoded: Decoded) -> None:
        number = decoded.raw_index - self._video.first_raw_index
        if self.nvdec:
            self.nvdec.require_gpu_frames([decoded.frame])
            if decoded.is_damaged:
                raise UnavailableError(f"NVDEC cannot decode frame {number} of {self._video.name}.")
        self.last, self.position = decoded, number + 1
        # Damage lasts until the next intact key frame.
        if decoded.is_damaged and not self._in_damage:
            self._on_damage(decoded, number)
        self._in_damage = decoded.is_damaged or (self._in_damage and not decoded.frame.key_frame)

    def _decode(self) -> bool:
        at, self.position, self.last = self.position, _UNKNOWN_POSITION, None
        try:
            decoded = next(self._frames)
        except StopIteration:
            self.length = at
            return False
        except TruncatedError as error:
            if error.cause:
                self._is_broken = True
                fault = f"cannot be read at frame {at} ({error.cause}); try again"
            else:
                self.length = at
                fault = (
                    f"is truncated: decoding breaks off at frame {at}; copy or download it again"
                )
            raise InputError(f"{self._video.label} {fault}.") from None
        self._advance_to(decoded)
        return True

    def _start(self, start: Start) -> None:
        decoder = self.nvdec.decoder if self.nvdec else None
        self._frames = iter(Decoding(self.packets, start, decoder))

    def _seek(self, index: int) -> None:
        """Moves to `index` or before it."""
        first = self._video.first_raw_index
        raw_index = index + first
        # Where times may be those of decoding, only the frames before a key frame tell its number.
        needs_preroll = (
            self.packets.stream.codec_context.has_b_frames and not self.packets.reorders_times
        )
        keys = self._video.keys.before(raw_index, _KEYS_TRIED, self._check_interrupt)
        keys = [key for key in keys if key.raw_index > first][needs_preroll:]
        if self.position <= index and not (keys and keys[0].raw_index > self.position + first):
            return  # no key frame lies between here and there
        self.position, self.last, self._in_damage = _UNKNOWN_POSITION, None, False
        if self._is_broken:
            self._reopen()
        for n, key in enumerate(keys):
            # Some containers land late, so the key frame before is tried as a target too.
            arrived = any(self.packets.move_to(key, via) for via in keys[n : n + 2])
            if arrived and self._start_after_seek(
                raw_index, Start.PREROLL if needs_preroll else Start.KEY
            ):
                return
        self._reopen()
        self._start(Start.FILE)
        self.position = 0

    def _reopen(self) -> None:
        packets, self._is_broken = self._video.open_packets(), False
        self.packets.close()
        self.packets = packets

    def _start_after_seek(self, raw_index: int, start: Start) -> bool:
        """Starts decoding after a seek, and returns whether the wanted frame can be reached.

        The key frame may come after that frame, or be damaged itself.
        """
        self._start(start)
        try:
            decoded = next(self._frames)
        except (StopIteration, TruncatedError):
            return False
        if decoded.raw_index > raw_index:
            return False
        self._advance_to(decoded)
        return True

    def close(self) -> None:
        try:
            self.use_decoder(None)
        finally:
            self.packets.close()
