"""Provides the base of cameras and streams, which keep sending whether or not they are read."""

import math
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from maskscope.app.media.clock import PlayClock, measured_rate
from maskscope.app.media.container import SEGMENTED, STALLED_READ_S, all_packets, rate_of, video_in
from maskscope.app.media.frames import orientation_of
from maskscope.app.media.live_decoder import LiveDecoder
from maskscope.app.media.source import CPU_DECODER, GPU_DECODER, Source, WaitInterruptedError
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Orientation, Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import CudaError, InputError, UnavailableError, explain

_RATE_WINDOW = 60  # how many pictures the frame rate is measured over
_LEAST_RATE_WINDOW = 12
_NOTICEABLE_S = 2.0
_POLL_S = 0.002
_MAX_LAG_S = 10.0
_BACKLOG_PIXELS = 400_000_000  # about 190 frames of 1080p


@dataclass(frozen=True)
class Timeouts:
    """The time limits and retry delays of a live source, in seconds."""

    opening: float = 10.0
    reading: float = 5.0
    key_frame: float = 20.0  # the wait for a picture while packets are arriving
    first_retry: float = 0.5  # doubled after each failure
    longest_retry: float = 8.0
    give_up_after: float | None = None  # the wait for a lost source to return; None never gives up


class LiveSource(Source):
    """Receives on a thread of its own and keeps only the newest picture, so no lag builds up.

    Once it has worked, it connects again whenever it is lost. Frames are numbered as they are read.
    """

    live = True

    def __init__(self, name: str, timeouts: Timeouts) -> None:
        super().__init__(name, 0.0)
        self.mirrored = False
        self._timeouts = timeouts
        self._meter = Meter()
        self._gpu: Gpu | None = None  # the GPU to decode on, if any
        self._state = threading.Condition()
        self._queue: deque[Picture] = deque(maxlen=1)
        self._has_ended = False
        self._clock_offset = self._last_time = 0.0
        self.has_overflowed = False  # a recording ended because its reader fell behind
        self._times: deque[float] = deque(maxlen=_RATE_WINDOW)
        self._began = self._last_arrival = time.monotonic()
        self._received = self._read_up_to = self._count = 0
        self._lost_reason: str | None = None  # why it was lost, until the next picture
        self._interrupted = self._reconnecting = self._closing = False
        self._is_consecutive = False  # no pause or seek since the last read
        self._thread = threading.Thread(target=self._stay_connected, name="receiver", daemon=True)

    @abstractmethod
    def _connect(self) -> InputContainer:
        """Opens the camera or stream, or raises `InputError`."""

    @abstractmethod
    def _disconnect_reason(self, error: av.FFmpegError | None) -> str:
        """Returns a sentence on why the connection was lost. `error` is None if it just ended."""

    def _detach(self, packet: "av.Packet[Any]") -> "av.Packet[Any]":
        """Returns the packet in a form that may outlive its container."""
        return packet

    # The reader's side

    @property
    def stall_reason(self) -> str | None:
        if self._lost_reason:
            return f"Reconnecting to {self.name}"
        silence = time.monotonic() - self._last_arrival
        return f"No picture for {silence:.0f} s" if silence > _NOTICEABLE_S else None

    @property
    def backlog(self) -> int:
        """The number of pictures that wait to be read."""
        return len(self._queue)

    def set_meter(self, meter: Meter) -> None:
        self._meter = meter

    def _change_decoder(self, gpu: Gpu | None) -> None:
        """Asks the receiver to switch decoders at the next packet, or after reconnecting."""
        wanted = GPU_DECODER if gpu else CPU_DECODER

        def is_settled() -> bool:
            return bool(self._closing or self.decoder == wanted or self.nvdec_error)

        with self._state:
            self._gpu = gpu
            if not self._state.wait_for(is_settled, self._timeouts.reading):
                self._warn(f"The {wanted} decoder takes over at the next key frame of {self.name}.")

    def interrupt(self) -> None:
        with self._state:
            self._interrupted, self._is_consecutive = True, False
            self._state.notify_all()

    def record(self, drops: bool) -> None:
        """Restarts frame numbers at 0. Unless `drops` is set, every picture is queued."""
        with self._state:
            self._queue, self._count = deque(maxlen=1 if drops else None), 0
            self._is_consecutive = False

    def end(self) -> None:
        """Ends the source, from any thread. `picture` returns what is queued, then None."""
        with self._state:
            self._has_ended = True
            self._state.notify_all()

    def picture(self, index: int) -> Picture | None:
        with self._state:
            if (picture := self._await_picture()) is None:
                return None
            # Frames that pass during a pause were not wanted, so they do not count as dropped.
            if self._is_consecutive and self._queue.maxlen:
                self._meter.dropped(self._received - self._read_up_to - 1)
            self._read_up_to, self._is_consecutive = self._received, True
            self._count += 1
        orientation = replace(
            picture.orientation, flip_x=picture.orientation.flip_x ^ self.mirrored
        )
        return replace(picture, index=self._count - 1, orientation=orientation)

    def _await_picture(self) -> Picture | None:
        timeouts = self._timeouts
        limit = timeouts.give_up_after if self._received else timeouts.opening + timeouts.key_frame
        while not self._queue:
            if self._has_ended:
                return None
            if self._lost_reason and not self._received:
                raise InputError(self._lost_reason)
            if self._interrupted:
                self._interrupted = False
                raise WaitInterruptedError
            left = None if limit is None else self._last_arrival + limit - time.monotonic()
            if left is not None and left <= 0:
                cause = self._lost_reason or "Check that it is sending."
                raise InputError(f"{self.name} gave no picture for {limit:g} s. {cause}")
            self._state.wait(left)
        return self._queue.popleft()

    def close(self) -> None:
        with self._state:
            self._closing = True
            self._state.notify_all()
        self._thread.join(STALLED_READ_S)

    # The receiver's side

    def _reconnect(self) -> None:
        """Asks the receiver to reconnect. Any thread may call it."""
        with self._state:
            self._reconnecting = True
            self._state.notify_all()

    def _should_disconnect(self) -> bool:
        return self._closing or self._reconnecting

    def _stay_connected(self) -> None:
        delay = self._timeouts.first_retry
        while not self._closing:
            self._reconnecting, before = False, self._received
            try:
                with closing(self._connect()) as container:
                    cause = self._receive(container)
            except Exception as error:
                cause = explain(error)
            with self._state:
                if self._should_disconnect():
                    continue
                is_new_cause, self._lost_reason = self._lost_reason != cause, cause
                self._times.clear()
                self._state.notify_all()
                if not self._received:
                    return
                if is_new_cause:
                    self._warn(f"{cause} Trying again.")
                if self._received > before:
                    delay = self._timeouts.first_retry
                self._state.wait_for(self._should_disconnect, delay)
                delay = min(2 * delay, self._timeouts.longest_retry)

    def _receive(self, container: InputContainer) -> str:
        """Publishes pictures until the connection ends, and returns the reason."""
        stream = video_in(container, self.name)
        decoder, clock = LiveDecoder(stream), PlayClock()
        self.rate = rate_of(stream)
        orientation: Orientation | None = None
        flags: Any = container.format.flags
        is_timed = not flags & av.format.Flags.no_timestamps.value
        try:
            for frame in self._frames(container, stream, decoder):
                if orientation is None and frame.is_corrupt:
                    continue  # it began between two key frames
                orientation = orientation or orientation_of(frame)
                if container.format.name in SEGMENTED and frame.pts is not None:
                    now = time.monotonic()
                    with self._state:
                        self._state.wait_for(
                            self._should_disconnect, clock.due(frame.time, now) - now
                        )
                stream_time = frame.time if is_timed and frame.pts is not None else None
                self._publish(decoder.picture(frame, orientation, self._meter), stream_time)
        except av.FFmpegError as error:
            return self._disconnect_reason(error)
        finally:
            decoder.close()
        return self._disconnect_reason(None)

    def _decode(self, decoder: LiveDecoder, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
        try:
            frames = decoder.decode(packet, self._gpu)
        except (UnavailableError, CudaError) as error:
            self._gpu = None
            self._give_up_nvdec(error)
            frames = decoder.decode(packet, None)
        if frames:  # publishing them wakes whoever waits for this
            self.decoder = GPU_DECODER if decoder.is_on_gpu else CPU_DECODER
        return frames

    def _frames(
        self, container: InputContainer, stream: VideoStream, decoder: LiveDecoder
    ) -> Iterator[av.VideoFrame]:
        connected = time.monotonic()
        while True:
            try:
                for packet in map(self._detach, all_packets(container)):
                    if self._should_disconnect():
                        return
                    if packet.stream_index == stream.index:
                        yield from self._decode(decoder, packet)
                    silence = time.monotonic() - max(connected, self._last_arrival)
                    if silence > self._timeouts.key_frame:
                        raise InputError(f"{self.name} sends no picture that can be decoded.")
            except av.BlockingIOError:  # AVFoundation has no frame yet
                if self._should_disconnect():
                    return
                time.sleep(_POLL_S)
            else:
                return

    def _time_of(self, stream_time: float | None, arrival: float) -> float:
        """Returns a picture's timestamp, by the stream's own clock while that runs steadily.

        The arrival time is only a fallback, because a network delivers in bursts.
        """
        seconds = arrival if stream_time is None else stream_time + self._clock_offset
        if not self._received or seconds <= self._last_time or abs(seconds - arrival) > _MAX_LAG_S:
            seconds = max(arrival, self._last_time)
            self._clock_offset = seconds - (stream_time or 0)
        self._last_time = seconds
        return seconds

    def _publish(self, picture: Picture, stream_time: float | None) -> None:
        now = time.monotonic()
        with self._state:
            if len(self._queue) * math.prod(picture.stored_size) > _BACKLOG_PIXELS:
                self.has_overflowed |= not self._has_ended
                self._has_ended = True
            if self._has_ended:
                self._last_arrival = now
                return
            if not self._received:
                self._began = now
            self._times.append(seconds := self._time_of(stream_time, now - self._began))
            self._queue.append(replace(picture, timestamp=seconds))
            self._received, self._last_arrival, self._lost_reason = self._received + 1, now, None
            # A stated rate can be wrong, and without timestamps it is FFmpeg's guess.
            if len(self._times) >= (_LEAST_RATE_WINDOW if stream_time is None else _RATE_WINDOW):
                self.rate = measured_rate(list(self._times)) or self.rate
            self._state.notify_all()
