"""Reads a video file, with frame-exact seeking."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction

import av
from av.container import InputContainer

from maskscope.app.media.container import STALLED_READ_S, frames_near, rate_of, video_in
from maskscope.app.media.decoding import Decoded, Decoding, Start
from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.frames import orientation_of, samples_of, scaled, to_picture
from maskscope.app.media.key_index import KeyIndex
from maskscope.app.media.levels import FileSource, survey_indices, survey_size
from maskscope.app.media.nvdec import Nvdec
from maskscope.app.media.packets import Packets
from maskscope.app.media.samples import Samples
from maskscope.app.media.source import CPU_DECODER, GPU_DECODER, WaitInterruptedError
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import CudaError, InputError, MaskscopeError, UnavailableError
from maskscope.interop.system.urls import is_url

_REWIND_PIXELS = 100_000_000  # about 48 frames of 1080p
_KEYS_TRIED = 4
_UNKNOWN_POSITION = 1 << 62  # as the position, it makes every request seek


class VideoSource(FileSource):
    """A video file or URL. `label` names it in messages, and `opener` opens it for each pass."""

    is_compressed_video = True

    def __init__(self, name: str, label: str, opener: Callable[[], InputContainer]) -> None:
        self._label, self._opener = label, opener
        self._nvdec: Nvdec | None = None
        self._meter, self._decoding = Meter(), threading.Lock()
        self._packets = packets = self._open()
        super().__init__(name, rate_of(packets.stream))
        with ExitStack() as rollback:
            rollback.callback(packets.close)
            self._frames: Iterator[Decoded] = self._start(Start.FILE)
            try:
                first = next(self._frames)
            except (StopIteration, TruncatedError):
                hint = (
                    "its server may not allow seeking" if is_url(label) else "it may be truncated"
                )
                raise InputError(f"{label} gives no frame that can be decoded; {hint}.") from None
            rollback.pop_all()
        # A recording may start anywhere, so the first frame that decodes is frame 0.
        self._first_raw_index, self._first_time = first.raw_index, first.time
        self._orientation = orientation_of(first.frame)
        samples = samples_of(first.frame)
        self.has_levels = samples is not None
        self._bits = first.frame.format.components[0].bits
        self._has_raw_values = bool(samples and (samples.may_be_measurements or samples.is_linear))
        if any(component.is_alpha for component in first.frame.format.components):
            self.nvdec_error = f"NVDEC would leave out the alpha of {name}."
        seconds = (packets.container.duration or 0) / av.time_base
        self._estimated_length = round(seconds * self.rate) or packets.stream.frames or None
        self._exact_length: int | None = None
        self._last: Decoded | None = None
        self._next = 0  # the number of the frame that `_decode` gives next
        self._rewind_cache: dict[int, Decoded] = {}
        self._in_damage = self._is_broken = self._interrupted = self._is_closed = False
        self._keys = KeyIndex(self._open)
        self._advance_to(first)
        self._check_size()

    @property
    def length(self) -> int | None:
        count = self._keys.count
        return self._exact_length or (
            count - self._first_raw_index if count else self._estimated_length
        )

    @property
    def time_base(self) -> Fraction:
        return self._packets.time_base

    def open_again(self) -> tuple[InputContainer, float]:
        """Opens the file again for its other streams, and returns it with frame 0's time."""
        return self._opener(), float(self._first_time * self.time_base)

    def _open(self) -> Packets:
        packets = Packets(self._opener(), self._label)
        packets.stream.codec_context.thread_type = "AUTO"
        return packets

    def _check_size(self) -> None:
        if not self._packets.has_table:
            return
        entries, size = self._packets.stream.index_entries, self._packets.container.size
        if size and (last := entries[len(entries) - 1]).pos + last.size > size:
            self._warn(
                f"{self._label} is truncated: it has {size:,} of at least "
                f"{last.pos + last.size:,} bytes; playing what is there."
            )

    def _seconds(self, decoded: Decoded) -> float:
        base = self._packets.time_base
        return (decoded.time - self._first_time) * base.numerator / base.denominator

    def _advance_to(self, decoded: Decoded) -> None:
        number = decoded.raw_index - self._first_raw_index
        if self._nvdec:
            self._nvdec.require_gpu_frames([decoded.frame])
            if decoded.is_damaged:
                raise UnavailableError(f"NVDEC cannot decode frame {number} of {self.name}.")
        self._last, self._next = decoded, number + 1
        # Damage lasts until the next intact key frame, and is reported once.
        if decoded.is_damaged and not self._in_damage:
            self._note_damage(
                f"{self._label} is damaged at frame {number} "
                f"({self._seconds(decoded):.2f} s); going on with what can be decoded."
            )
        self._in_damage = decoded.is_damaged or (self._in_damage and not decoded.frame.key_frame)

    def _decode(self) -> Decoded | None:
        at, self._next, self._last = self._next, _UNKNOWN_POSITION, None
        try:
            decoded = next(self._frames)
        except StopIteration:
            self._exact_length = at
            return None
        except TruncatedError as error:
            if error.cause:
                self._is_broken = True
                fault = f"cannot be read at frame {at} ({error.cause}); try again"
            else:
                self._exact_length = at
                fault = (
                    f"is truncated: decoding breaks off at frame {at}; copy or download it again"
                )
            raise InputError(f"{self._label} {fault}.") from None
        self._advance_to(decoded)
        return decoded

    def picture(self, index: int) -> Picture | None:
        with self._decoding:
            try:
                return self._picture(index)
            except (UnavailableError, CudaError) as error:
                self._give_up_nvdec(error)
                self._decode_with(None)
                return self._picture(index)

    def _picture(self, index: int) -> Picture | None:
        if (decoded := self._find(index)) is None:
            return None
        return to_picture(
            decoded.frame,
            self._orientation,
            decoded.aspect,
            self._nvdec,
            self._levels_of(decoded.frame, index) if self.has_levels else None,
            timestamp=self._seconds(decoded),
            index=index,
            is_substitute=decoded.is_substitute,
        )

    def _levels_of(self, frame: av.VideoFrame, index: int) -> Levels | None:
        if self._has_raw_values and (samples := samples_of(frame)):
            return self._levels_for(samples, index)
        if (levels := self.levels) and self._nvdec and frame.sw_format:  # it may give 12 bits as 16
            return scaled(levels, 2 ** (frame.sw_format.components[0].bits - self._bits))
        return levels

    def _survey(self, pixels: int) -> Iterator[Samples]:
        with self._opener() as container:
            stream, length = video_in(container, self._label), self._estimated_length
            indices = survey_indices(length, pixels) if length else range(survey_size(pixels))
            yield from filter(None, map(samples_of, frames_near(stream, indices)))

    def _find(self, index: int) -> Decoded | None:
        decoded = self._last if index == self._next - 1 else self._rewind_cache.get(index)
        if decoded is None:
            self._check_interrupt()
            self._rewind_cache.clear()
            going_back = index < self._next
            if index != self._next:
                self._seek(index)
            while self._next <= index:
                self._check_interrupt()
                # Playing backwards would otherwise decode from the key frame for every frame.
                if going_back and (previous := self._last):
                    pixels = previous.frame.width * previous.frame.height
                    if (index - self._next) * pixels < _REWIND_PIXELS:
                        self._rewind_cache[self._next - 1] = previous
                if self._decode() is None:
                    return None
            decoded = self._last
        return decoded

    def _change_decoder(self, gpu: Gpu | None) -> None:
        """Switches decoders. NVDEC must first reproduce the frame that software just decoded."""
        with self._decoding, suppress(WaitInterruptedError):  # only closing interrupts it
            if self._is_closed or bool(gpu) == bool(self._nvdec):
                return
            if gpu is None:
                self._decode_with(None)
                self.decoder = CPU_DECODER
                return
            index, exact = self._next - 1 if self._last else 0, self._exact_length
            if (expected := self._find_uninterrupted(index)) is None:
                return
            try:
                self._decode_with(nvdec := Nvdec(gpu, self._packets.stream.codec_context))
                decoded = self._find_uninterrupted(index)
                nvdec.require_same_picture(decoded.frame if decoded else None, expected.frame)
            except MaskscopeError as error:
                self._give_up_nvdec(error)
                if self._nvdec:
                    self._decode_with(None)
                self._exact_length = exact
            else:
                nvdec.set_meter(self._meter)
                self.decoder = GPU_DECODER

    def _find_uninterrupted(self, index: int) -> Decoded | None:
        while not self._is_closed:
            with suppress(WaitInterruptedError):
                return self._find(index)
        raise WaitInterruptedError

    def _decode_with(self, nvdec: Nvdec | None) -> None:
        self._frames, self._next, self._last, self._rewind_cache = (
            iter(()),
            _UNKNOWN_POSITION,
            None,
            {},
        )
        previous, self._nvdec = self._nvdec, nvdec
        if previous:
            previous.close()

    def _start(self, start: Start) -> Iterator[Decoded]:
        return iter(Decoding(self._packets, start, self._nvdec.decoder if self._nvdec else None))

    def set_meter(self, meter: Meter) -> None:
        self._meter = meter
        if nvdec := self._nvdec:
            nvdec.set_meter(meter)

    def _seek(self, index: int) -> None:
        """Moves to `index` or before it."""
        raw_index = index + self._first_raw_index
        # Where times may be those of decoding, only the frames before a key frame tell its number.
        needs_preroll = (
            self._packets.stream.codec_context.has_b_frames and not self._packets.reorders_times
        )
        keys = self._keys.before(raw_index, _KEYS_TRIED, self._check_interrupt)
        keys = [key for key in keys if key.raw_index > self._first_raw_index][needs_preroll:]
        if self._next <= index and not (
            keys and keys[0].raw_index > self._next + self._first_raw_index
        ):
            return  # no key frame lies between here and there
        self._next, self._last, self._in_damage = _UNKNOWN_POSITION, None, False
        if self._is_broken:
            self._reopen()
        for n, key in enumerate(keys):
            # Some containers land late, so the key frame before is tried as a target too.
            arrived = any(self._packets.move_to(key, via) for via in keys[n : n + 2])
            if arrived and self._start_after_seek(
                raw_index, Start.PREROLL if needs_preroll else Start.KEY
            ):
                return
        self._reopen()
        self._frames, self._next = self._start(Start.FILE), 0

    def _reopen(self) -> None:
        packets, self._is_broken = self._open(), False
        self._packets.close()
        self._packets = packets

    def _start_after_seek(self, raw_index: int, start: Start) -> bool:
        """Starts decoding after a seek, and returns whether the wanted frame can be reached.

        The key frame may come after that frame, or be damaged itself.
        """
        self._frames = self._start(start)
        try:
            decoded = next(self._frames)
        except (StopIteration, TruncatedError):
            return False
        if decoded.raw_index > raw_index:
            return False
        self._advance_to(decoded)
        return True

    def interrupt(self) -> None:
        self._interrupted = True
        self._keys.wake()

    def _check_interrupt(self) -> None:
        if self._interrupted:
            self._interrupted = False
            raise WaitInterruptedError

    def close(self) -> None:
        self._is_closed = True
        self.interrupt()
        if self._decoding.acquire(timeout=STALLED_READ_S):  # else its server hangs in mid-read
            try:
                self._decode_with(None)
                self._packets.close()
            finally:
                self._decoding.release()
        self._keys.close()
