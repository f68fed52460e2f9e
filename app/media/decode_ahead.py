"""Decodes the frames that come next with further decoders, each on a thread of its own.

Going forwards, they take turns at the stretches between key frames. Going backwards, each decodes
from a key frame up to a run of frames that it can hold, while the runs after it are played.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from maskscope.app.media.decoding import Decoded
from maskscope.app.media.frame_reader import FrameReader, VideoFile
from maskscope.app.media.nvdec import Nvdec
from maskscope.app.media.source import WaitInterruptedError
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.system.errors import InputError, MaskscopeError

_LEADING_FRAMES = 8  # after an open GOP's key frame, which need the key frame before
_NO_END = 1 << 31


def _entries(video: VideoFile, frames: range) -> list[int]:
    """Returns those of the frames that are quick to reach, since a key frame is just before."""
    shift = video.first_raw_index - _LEADING_FRAMES
    return [key - shift for key in video.keys.within(frames.start + shift, frames.stop + shift)]


def forward_segments(video: VideoFile, start: int, held: int) -> Iterator[range]:
    """Divides the frames from the first key frame after `start` on, into more than `held` each."""
    entries = _entries(video, range(start + held + _LEADING_FRAMES, _NO_END))
    if not entries:
        return
    first = entries[0]
    for entry in entries:
        if entry - first > held:
            yield range(first, entry)
            first = entry
    yield range(first, _NO_END)


def backward_segments(video: VideoFile, stop: int, held: int) -> Iterator[range]:
    """Divides the frames before `stop`, from the last, into at most `held` each."""
    while stop > 0:
        start = max(stop - held, 0)
        start = min(_entries(video, range(start, stop)), default=start) if start else 0
        yield range(start, stop)
        stop = start


def _refuse_damage(_: Decoded, index: int) -> None:
    raise InputError(f"Frame {index} is damaged.")


class DecodeAhead:
    """Decodes segments of frames before they are taken. One thread drives it, and takes in order.

    Each decoder holds at most `held` frames. They all give up at anything unusual, and leave it to
    the source's own decoder to meet and report.
    """

    def __init__(self, video: VideoFile, gpu: Gpu | None, held: int) -> None:
        self.frames = range(0)  # those that it is to deliver
        self.length: int | None = None  # of the video, once a decoder has reached its end
        self.has_failed = False
        self._video, self._gpu, self._held = video, gpu, held
        self._state = threading.Condition()
        self._segments: Iterator[range] = iter(())
        self._decoded: list[dict[int, Decoded]] = []  # by each thread
        self._threads: list[threading.Thread] = []
        self._readers: list[FrameReader] = []  # kept, since NVDEC is slow to open and to close

    def start(self, index: int, direction: int, decoders: int, reorders_times: bool) -> None:
        """Starts on the frames beyond `index`, if there are any that it can reach sooner."""
        plan = forward_segments if direction > 0 else backward_segments
        segments = plan(self._video, index, self._held)
        if (first := next(segments, None)) is None:
            return
        self.frames = range(first.start, _NO_END) if direction > 0 else range(first.stop)
        self._segments, self._decoded = chain([first], segments), [{} for _ in range(decoders)]
        for own in self._decoded:
            how = own, reorders_times
            thread = threading.Thread(target=self._run, args=how, name="decoder", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _run(self, own: dict[int, Decoded], reorders_times: bool) -> None:
        has_failed = True
        try:
            with suppress(MaskscopeError), self._reader() as reader:
                reader.packets.reorders_times |= reorders_times
                with suppress(WaitInterruptedError):
                    while (segment := self._next_segment()) and self._decode(reader, segment, own):
                        pass
                has_failed = False
        finally:
            self.has_failed |= has_failed
            self.wake()

    @contextmanager
    def _reader(self) -> Iterator[FrameReader]:
        with self._state:
            reader = self._readers.pop() if self._readers else None
        video = self._video
        reader = reader or FrameReader(video, video.open_packets(), self._check, _refuse_damage)
        try:
            if self._gpu and not reader.nvdec:
                reader.use_decoder(Nvdec(self._gpu, reader.packets.stream.codec_context))
            yield reader
        finally:
            self._readers.append(reader)

    def _next_segment(self) -> range | None:
        with self._state:
            return next(self._segments, None)

    def _decode(self, reader: FrameReader, segment: range, own: dict[int, Decoded]) -> bool:
        """Decodes a segment into `own`, and returns whether the video goes on after it."""
        for index in segment:
            decoded = reader.find(index)
            with self._state:
                self._state.wait_for(lambda: len(own) < self._held or not self.frames)
                self._state.notify_all()
                if decoded is None:
                    self.length = reader.length
                    return False
                own[index] = decoded
        return True

    def _check(self) -> None:
        if not self.frames:
            raise WaitInterruptedError

    def take(self, index: int, check_interrupt: Callable[[], None]) -> Decoded | None:
        """Waits for one of `frames`. Returns None past the end, or after a failure.

        `check_interrupt` may end the wait by raising. It is called again after each `wake`.
        """
        with self._state:
            while not (self.has_failed or index >= (self.length or _NO_END)):
                for own in self._decoded:
                    if index in own:
                        self._state.notify_all()
                        return own.pop(index)
                check_interrupt()
                self._state.wait()
        return None

    def wake(self) -> None:
        with self._state:
            self._state.notify_all()

    def stop(self) -> None:
        if not self._threads:
            return
        self.frames = range(0)
        self.wake()
        self._video.keys.wake()
        while self._threads:
            self._threads.pop().join()
        self._decoded = []

    def close(self) -> None:
        self.stop()
        while self._readers:
            self._readers.pop().close()
