"""Writes frames to a pipe or a virtual camera, on a thread of its own and at a steady rate."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from maskscope.app.media.frame_converter import FrameConverter
from maskscope.app.media.frames import LIMITED_RANGE
from maskscope.app.media.send_target import SendTarget
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import explain

_POLL_S = 0.05
_STUCK_S = 0.5  # a write that takes longer is left to its thread
_FASTER = 0.02  # than it says, that a camera may run without its frames being held back
_MATRIX = "ITU601"  # neither format names one, and their readers then assume this


class Sender:
    """Takes ownership of the target. All frames get the first one's size.

    With `drops` it keeps only the newest frame, and repeats the last when none comes in time.
    """

    def __init__(self, target: SendTarget, rate: float, drops: bool) -> None:
        self.target, self.sent, self.dropped = target, 0, 0
        self.has_reader = False
        self.error: str | None = None  # why it has ended
        self.converter: FrameConverter | None = None
        is_whole = drops and abs(round(rate) - rate) < _FASTER * rate  # a live rate is measured
        self._rate = Fraction(round(rate) if is_whole else rate).limit_denominator(1001)
        self._drops = drops
        self._state, self._is_closing = threading.Condition(), False
        self._next: HostArray | None = None
        self._last: av.VideoFrame | None = None
        self._is_writing = False
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)
        self._thread.start()

    def put(self, rgba: HostArray) -> None:
        """Never waits. Without `drops`, call it only once the frame before has been taken."""
        with self._state:
            size = rgba.shape[1], rgba.shape[0]
            self.converter = self.converter or FrameConverter(size, "yuv420p", _MATRIX)
            self.dropped += self._next is not None
            self._next = rgba
            self._state.notify_all()

    def wait(self, is_stopped: Callable[[], bool], until_written: bool = False) -> None:
        """Returns once the last frame has been taken or written, or the sending has ended."""
        with self._state:
            while self._next is not None or (until_written and self._is_writing):
                if self.error or is_stopped():
                    return
                self._state.wait(_POLL_S)

    def _run(self) -> None:
        with closing(self.target):
            while not (self._is_closing or self.error):
                try:
                    with self.target.opened() as container:
                        if container is not None:
                            self.has_reader = True
                            self._send(container)
                except (OSError, av.FFmpegError) as error:
                    may_return = self._drops and self.target.takes_new_readers
                    if not (may_return and isinstance(error, BrokenPipeError)):
                        self.error = self.target.explain(error)
                except Exception as error:
                    self.error = explain(error)
                with self._state:
                    self.has_reader = self._is_writing = False
                    self._state.wait_for(lambda: self._is_closing, _POLL_S)

    def _send(self, container: OutputContainer) -> None:
        """Writes each frame at once if it is due, and repeats one that is a whole frame late."""
        period, due, count = float(1 / self._rate), time.monotonic(), 0
        is_paced, stream = self._drops or self.target.is_camera, None
        while frame := self._take(due if is_paced else 0, due + period):
            stream = stream or self._add_stream(container, frame)
            frame.pts, frame.time_base, count = count, 1 / self._rate, count + 1
            began = time.monotonic()
            container.mux(stream.encode(frame))
            # After a stall it goes on from now, and does not catch up in a burst.
            due = max(due + period * (1 - _FASTER * (began < due + period / 4)), began - period)
            with self._state:
                self.sent, self._is_writing = self.sent + 1, False
                self._state.notify_all()

    def _add_stream(self, container: OutputContainer, frame: av.VideoFrame) -> Any:
        stream = container.add_stream("rawvideo", self._rate)
        stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, "yuv420p"
        stream.codec_context.color_range = LIMITED_RANGE
        return stream

    def _take(self, earliest: float, latest: float) -> av.VideoFrame | None:
        """Returns the frame to write, or None on closing."""
        with self._state:
            self._state.wait_for(lambda: self._is_closing, earliest - time.monotonic())
            patience = latest - time.monotonic() if self._drops and self._last else None
            self._state.wait_for(lambda: self._is_closing or self._next is not None, patience)
            if self._is_closing:
                return None
            rgba, self._next, self._is_writing = self._next, None, True
            self._state.notify_all()
        if rgba is not None:
            assert self.converter is not None
            self._last = self.converter.convert(rgba)
        return self._last

    def close(self, waits: bool = True) -> None:
        with self._state:
            self._is_closing = True
            self._state.notify_all()
        self._thread.join(_STUCK_S * waits)
