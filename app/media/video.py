"""Reads a video file, with frame-exact seeking."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from fractions import Fraction

import av
from av.container import InputContainer

from maskscope.app.media.container import STALLED_READ_S, frames_near, rate_of, video_in
from maskscope.app.media.decode_ahead import DecodeAhead
from maskscope.app.media.decoding import Decoded, Decoding, Start, slot_times
from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.frame_reader import FrameReader, VideoFile
from maskscope.app.media.frames import orientation_of, samples_of, scaled, to_picture
from maskscope.app.media.key_index import KeyIndex
from maskscope.app.media.levels import FileSource, survey_indices, survey_size
from maskscope.app.media.nvdec import Nvdec
from maskscope.app.media.packets import Packets
from maskscope.app.media.read_pattern import ReadPattern
from maskscope.app.media.samples import Samples
from maskscope.app.media.source import CPU_DECODER, GPU_DECODER, WaitInterruptedError
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import CudaError, InputError, MaskscopeError, UnavailableError
from maskscope.interop.system.urls import is_url

_HELD_PIXELS = 100_000_000  # by each decoder; about 48 frames of 1080p
_GPU_BYTES_PER_DECODER = 1 << 30  # must be free, which is about four times what one takes


class VideoSource(FileSource):
    """A video file or URL. `label` names it in messages, and `opener` opens it for each pass."""

    is_compressed_video = True

    def __init__(self, name: str, label: str, opener: Callable[[], InputContainer]) -> None:
        self._label, self._opener = label, opener
        self._gpu: Gpu | None = None  # while NVDEC decodes
        self._meter, self._decoding = Meter(), threading.Lock()
        packets = self._open()
        super().__init__(name, rate_of(packets.stream))
        with ExitStack() as rollback:
            rollback.callback(packets.close)
            frames = iter(Decoding(packets, Start.FILE))
            try:
                first = next(frames)
            except (StopIteration, TruncatedError):
                hint = (
                    "its server may not allow seeking" if is_url(label) else "it may be truncated"
                )
                raise InputError(f"{label} gives no frame that can be decoded; {hint}.") from None
            rollback.pop_all()
        self._first_time = first.time
        self._orientation = orientation_of(first.frame)
        samples = samples_of(first.frame)
        self.has_levels = samples is not None
        self._bits = first.frame.format.components[0].bits
        self._has_raw_values = bool(samples and (samples.may_be_measurements or samples.is_linear))
        if any(component.is_alpha for component in first.frame.format.components):
            self.nvdec_error = f"NVDEC would leave out the alpha of {name}."
        seconds = (packets.container.duration or 0) / av.time_base
        self._estimated_length = round(seconds * self.rate) or packets.stream.frames or None
        self._held = max(_HELD_PIXELS // (first.frame.width * first.frame.height), 1)
        self._rewind_cache: dict[int, Decoded] = {}
        self._interrupted = self._is_closed = False
        self._video = VideoFile(name, label, self._open, KeyIndex(self._open), first.raw_index)
        self._reader = FrameReader(self._video, packets, self._check_interrupt, self._on_damage)
        self._pattern, self._ahead = ReadPattern(), DecodeAhead(self._video, None, self._held)
        self._reader.go_on_from(first, frames)
        self._check_size(packets)

    @property
    def length(self) -> int | None:
        count = self._video.keys.count
        return self._reader.length or (
            count - self._video.first_raw_index if count else self._estimated_length
        )

    @property
    def time_base(self) -> Fraction:
        return self._reader.packets.time_base

    def open_again(self) -> tuple[InputContainer, float]:
        """Opens the file again for its other streams, and returns it with frame 0's time."""
        return self._opener(), float(self._first_time * self.time_base)

    def _open(self) -> Packets:
        packets = Packets(self._opener(), self._label)
        packets.stream.codec_context.thread_type = "AUTO"
        return packets

    def _check_size(self, packets: Packets) -> None:
        if not packets.has_table:
            return
        entries, size = packets.stream.index_entries, packets.container.size
        if size and (last := entries[len(entries) - 1]).pos + last.size > size:
            self._warn(
                f"{self._label} is truncated: it has {size:,} of at least "
                f"{last.pos + last.size:,} bytes; playing what is there."
            )

    def _seconds(self, time: int) -> float:
        base = self.time_base
        return (time - self._first_time) * base.numerator / base.denominator

    def timestamps(self, frames: Sequence[int]) -> Iterator[float]:
        with closing(self._open()) as packets:
            slots = enumerate(slot_times(packets), -self._video.first_raw_index)
            for frame in frames:
                if (time := next((t for index, t in slots if index == frame), None)) is None:
                    return
                yield self._seconds(time)

    def _on_damage(self, decoded: Decoded, index: int) -> None:
        self._note_damage(
            f"{self._label} is damaged at frame {index} "
            f"({self._seconds(decoded.time):.2f} s); going on with what can be decoded."
        )

    def picture(self, index: int) -> Picture | None:
        with self._decoding:
            try:
                return self._picture(index)
            except (UnavailableError, CudaError) as error:
                self._give_up_nvdec(error)
                self._decode_with(None)
                return self._picture(index)

    def _picture(self, index: int) -> Picture | None:
        if (decoded := self._read(index)) is None:
            return None
        return to_picture(
            decoded.frame,
            self._orientation,
            decoded.aspect,
            self._reader.nvdec,
            self._levels_of(decoded.frame, index) if self.has_levels else None,
            timestamp=self._seconds(decoded.time),
            index=index,
            is_substitute=decoded.is_substitute,
        )

    def _levels_of(self, frame: av.VideoFrame, index: int) -> Levels | None:
        if self._has_raw_values and (samples := samples_of(frame)):
            return self._levels_for(samples, index)
        if (levels := self.levels) and self._gpu and frame.sw_format:  # it may give 12 bits as 16
            return scaled(levels, 2 ** (frame.sw_format.components[0].bits - self._bits))
        return levels

    def _survey(self, pixels: int) -> Iterator[Samples]:
        with self._opener() as container:
            stream, length = video_in(container, self._label), self._estimated_length
            indices = survey_indices(length, pixels) if length else range(survey_size(pixels))
            yield from filter(None, map(samples_of, frames_near(stream, indices)))

    def _read(self, index: int) -> Decoded | None:
        """Returns the frame, from the decoders that work ahead if they have been started."""
        ahead, decoded = self._ahead, None
        if not self._pattern.begin(index):
            ahead.stop()
        if index in ahead.frames and not (decoded := ahead.take(index, self._check_interrupt)):
            ahead.stop()
            if not ahead.has_failed:
                self._reader.length = ahead.length
                return None
        decoded = decoded or self._find(index)
        self._pattern.end(index)
        if not (ahead.frames or ahead.has_failed or is_url(self._label)):
            self._consider_decoding_ahead(index)
        return decoded

    def _consider_decoding_ahead(self, index: int) -> None:
        decoders, direction = self._pattern.decoders_ahead(bool(self._gpu)), self._pattern.direction
        if not decoders:
            return
        self._pattern.forget()
        if self._gpu:
            decoders = min(decoders, self._gpu.free_bytes() // _GPU_BYTES_PER_DECODER)
        if decoders > (direction > 0):
            beyond = min([index, *self._rewind_cache]) if direction < 0 else index
            self._ahead.start(beyond, direction, decoders, self._reader.packets.reorders_times)

    def _find(self, index: int) -> Decoded | None:
        reader, cache = self._reader, self._rewind_cache
        if index == reader.position - 1 or index in cache:
            return cache.get(index, reader.last)

        def keep(passed: Decoded, number: int) -> None:
            if index - number <= self._held:
                cache[number] = passed

        cache.clear()
        # Playing backwards would otherwise decode from the key frame for every frame.
        return reader.find(index, keep if index < reader.position else None)

    def _change_decoder(self, gpu: Gpu | None) -> None:
        """Switches decoders. NVDEC must first reproduce the frame that software just decoded."""
        with self._decoding, suppress(WaitInterruptedError):  # only closing interrupts it
            if self._is_closed or bool(gpu) == bool(self._gpu):
                return
            if gpu is None:
                self._decode_with(None)
                self.decoder = CPU_DECODER
                return
            reader = self._reader
            index, exact = reader.position - 1 if reader.last else 0, reader.length
            if (expected := self._find_uninterrupted(index)) is None:
                return
            try:
                self._decode_with(gpu, nvdec := Nvdec(gpu, reader.packets.stream.codec_context))
                decoded = self._find_uninterrupted(index)
                nvdec.require_same_picture(decoded.frame if decoded else None, expected.frame)
            except MaskscopeError as error:
                self._give_up_nvdec(error)
                if self._gpu:
                    self._decode_with(None)
                reader.length = exact
            else:
                nvdec.set_meter(self._meter)
                self.decoder = GPU_DECODER

    def _find_uninterrupted(self, index: int) -> Decoded | None:
        while not self._is_closed:
            with suppress(WaitInterruptedError):
                return self._find(index)
        raise WaitInterruptedError

    def _decode_with(self, gpu: Gpu | None, nvdec: Nvdec | None = None) -> None:
        self._rewind_cache.clear()
        self._gpu, ahead = gpu, self._ahead
        self._ahead = DecodeAhead(self._video, gpu, self._held)
        try:
            ahead.close()
        finally:
            self._reader.use_decoder(nvdec)

    def set_meter(self, meter: Meter) -> None:
        self._meter = meter
        if nvdec := self._reader.nvdec:
            nvdec.set_meter(meter)

    def interrupt(self) -> None:
        self._interrupted = True
        self._video.keys.wake()
        self._ahead.wake()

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
                self._reader.close()
            finally:
                self._decoding.release()
        self._video.keys.close()
