"""Measures stage times, frame times and the bytes copied to or from the host."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from maskscope.interop.profiling import nvtx

# A model's own time, and what the stages are called for a second model beside it.
BESIDE_STAGES = {stage: f"beside_{stage}" for stage in ("inference", "encoder", "tracking")}
# In the order in which a frame passes through them.
STAGES = (
    "read",
    "upload",
    "colour",
    "preprocess",
    "inference",
    "detections",
    "encoder",
    "tracking",
    "preview",
    "detector",
    *BESIDE_STAGES.values(),
    "result_upload",
    "masks",
    "download",
    "textures",
    "effects",
    "edges",
    "draw",
)
RECENT_FRAMES = 120
_MAX_SWITCHES = 2
_SAME_SWITCH_S = 1.0  # the decoder follows the backend a few frames later
_MAX_TRACED_FRAMES = 20_000
# Timing each of 400 frames a second would slow them, so past a rate only a few are timed.
_FAST_RATE, _RATE_FROM, _TIMED_WHEN_FAST = 75, 8, 20


class Clock(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"
    GL = "gl"


class Traffic(StrEnum):
    TO_DEVICE = "to_device"  # pixels and scores on the way to the screen
    TO_HOST = "to_host"
    COUNTERS = "counters"  # for the legend and the cursor
    TRACKING = "tracking"  # prompts, and masks to and from the history
    EXPORT = "export"  # exports, screenshots and self-checks


@dataclass(frozen=True)
class Percentiles:
    """The median and the 99th percentile of a time, in milliseconds."""

    p50: float
    p99: float


class Span(NamedTuple):
    stage: str
    clock: Clock
    milliseconds: float
    began: float | None  # on the meter's clock; the GPU's are known only in a trace
    thread: str


@dataclass(eq=False, slots=True)
class FrameRecord:
    """The timings of one frame. The GPU's spans arrive some time after it was shown."""

    index: int
    is_timed: bool = True
    arrived: float = 0.0  # when the source delivered it
    shown: float = 0.0
    frame_time_ms: float | None = None  # since the one before, during playback
    follows_switch: bool = False
    spans: list[Span] = field(default_factory=list)

    @property
    def latency_ms(self) -> float:
        return (self.shown - self.arrived) * 1e3


@dataclass(frozen=True)
class Report:
    frames: int
    dropped: int
    skipped: int  # that were run, but replaced by a newer result before they were shown
    frame_times_ms: tuple[float, ...]
    latency: Percentiles | None
    stages: dict[str, tuple[Clock, Percentiles]]  # where each one's work is done
    host_stages: dict[str, Percentiles]  # what each one takes of its thread's time
    bytes_per_frame: dict[Traffic, float]
    exact_share: float | None  # of the tracked masks, those that had exact memory attention

    def model_ms(self, is_beside: bool = False) -> float | None:
        """Returns the sum of the medians of a model's own stages, without any preprocessing."""
        names = BESIDE_STAGES.values() if is_beside else BESIDE_STAGES
        times = [self.stages[name][1].p50 for name in names if name in self.stages]
        return sum(times) if times else None


@dataclass(frozen=True)
class Switch:
    """The setup that ran before a switch of model, backend, route or decoder, with its figures."""

    setup: str
    report: Report


def _percentiles(samples: Iterable[float]) -> Percentiles:
    """Returns the percentiles, by the nearest-rank method."""
    ranked = sorted(samples)
    return Percentiles(*(ranked[math.ceil(share * len(ranked)) - 1] for share in (0.5, 0.99)))


class _Thread(threading.local):
    frame: FrameRecord | None = None

    def __init__(self) -> None:
        self.renamed: Mapping[str, str] = {}
        self.name = threading.current_thread().name


class _NvtxRange:
    """Marks a block as an NVTX range, for NVIDIA's profilers."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        nvtx.push(self._name)

    def __exit__(self, *_: object) -> None:
        nvtx.pop()


_UNTIMED = {name: _NvtxRange(name) for name in STAGES}


class Meter:
    """Collects timings and byte counts from any thread, keeping each time's last `samples`."""

    def __init__(
        self,
        samples: int | None = 240,
        now: Callable[[], float] = time.perf_counter,
        tracing: bool = False,
    ) -> None:
        self.now, self.is_tracing = now, tracing
        self.setup = ""  # describes what runs; the next `Switch` records it
        self.traced: deque[FrameRecord] = deque(maxlen=_MAX_TRACED_FRAMES)
        self._samples = samples
        self._lock = threading.RLock()
        self._thread = _Thread()
        self.reset()

    def reset(self) -> None:
        with self._lock:
            self.switches: tuple[Switch, ...] = ()
            self._recent: deque[FrameRecord] = deque(maxlen=RECENT_FRAMES)
            self._has_switched, self._switched_at = False, -math.inf
            self._clear_figures()

    def _clear_figures(self) -> None:
        self._times: dict[tuple[str, Clock], deque[float]] = {}
        self._frame_times: deque[float] = deque(maxlen=self._samples)
        self._latencies: deque[float] = deque(maxlen=self._samples)
        self._bytes: Counter[Traffic] = Counter()
        self._frames = self._dropped = self._skipped = self._just_skipped = 0
        self._exact_masks = self._tracked_masks = 0
        self._begun: deque[float] = deque(maxlen=_RATE_FROM)
        self._last_timed = -math.inf
        self._last_shown: float | None = None

    def switch(self) -> None:
        """Starts new figures for a new setup, and keeps those of playback so far for comparison."""
        with self._lock:
            if self._frame_times and self.now() - self._switched_at > _SAME_SWITCH_S:
                newest = Switch(self.setup, self.report())
                self.switches = (newest, *self.switches)[:_MAX_SWITCHES]
                self._has_switched, self._switched_at = True, self.now()
            self._clear_figures()

    def begin(self, index: int) -> FrameRecord:
        """Returns a new record, which becomes this thread's `frame`."""
        now, begun = self.now(), self._begun
        is_fast = len(begun) == _RATE_FROM and 0 < now - begun[0] < _RATE_FROM / _FAST_RATE
        is_timed = self.is_tracing or not is_fast or now - self._last_timed >= 1 / _TIMED_WHEN_FAST
        begun.append(now)
        if is_timed:
            self._last_timed = now
        self._thread.frame = record = FrameRecord(index, is_timed)
        return record

    @property
    def frame(self) -> FrameRecord | None:
        """The record of the frame that this thread is working on."""
        return self._thread.frame

    @frame.setter
    def frame(self, record: FrameRecord | None) -> None:
        self._thread.frame = record

    def record(
        self,
        stage: str,
        clock: Clock,
        milliseconds: float,
        frame: FrameRecord | None = None,
        began: float | None = None,
    ) -> None:
        with self._lock:
            if (times := self._times.get((stage, clock))) is None:
                self._times[stage, clock] = times = deque(maxlen=self._samples)
            times.append(milliseconds)
        if frame:
            frame.spans.append(Span(stage, clock, milliseconds, began, self._thread.name))

    @contextmanager
    def renaming(self, stages: Mapping[str, str]) -> Iterator[None]:
        """Gives other names to some of the stages that this thread begins in the block."""
        self._thread.renamed = stages
        try:
            yield
        finally:
            self._thread.renamed = {}

    def name_of(self, stage: str) -> str:
        return self._thread.renamed.get(stage, stage)

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Times a block on the host, if this thread's frame is one to be timed."""
        frame, name = self._thread.frame, self.name_of(name)
        return _UNTIMED[name] if frame and not frame.is_timed else self._timed(name, frame)

    @contextmanager
    def _timed(self, name: str, frame: FrameRecord | None) -> Iterator[None]:
        with _UNTIMED[name]:
            began = self.now()
            yield
            self.record(name, Clock.CPU, (self.now() - began) * 1e3, frame, began)

    def count(self, traffic: Traffic, size: int) -> None:
        with self._lock:
            self._bytes[traffic] += size

    def count_attention(self, exact_masks: int, tracked_masks: int) -> None:
        with self._lock:
            self._exact_masks += exact_masks
            self._tracked_masks += tracked_masks

    def dropped(self, frames: int = 1) -> None:
        with self._lock:
            self._dropped += frames

    def skipped(self) -> None:
        """Counts a frame that was run but not shown. It shares the next shown frame's time."""
        with self._lock:
            self._skipped += 1
            self._just_skipped += 1

    def shown(self, frame: FrameRecord) -> None:
        frame.shown, self.frame = self.now(), None
        with self._lock:
            self._frames += 1
            self._latencies.append(frame.latency_ms)
            if self._last_shown is not None:
                frame.frame_time_ms = (
                    (frame.shown - self._last_shown) * 1e3 / (self._just_skipped + 1)
                )
                frame.follows_switch, self._has_switched = self._has_switched, False
                self._frame_times.append(frame.frame_time_ms)
                self._recent.append(frame)
            self._last_shown, self._just_skipped = frame.shown, 0
            if self.is_tracing:
                self.traced.append(frame)

    def interrupt(self) -> None:
        """Notes a pause or a seek, so that the gap does not count as a slow frame."""
        with self._lock:
            self._last_shown = None

    def recent(self) -> list[FrameRecord]:
        """Returns the last frames of playback, including those from before a switch."""
        with self._lock:
            return list(self._recent)

    def report(self) -> Report:
        with self._lock:
            times = {key: list(samples) for key, samples in self._times.items()}
            frames, dropped, latencies = self._frames, self._dropped, list(self._latencies)
            frame_times, skipped = tuple(self._frame_times), self._skipped
            traffic = {kind: self._bytes[kind] / max(frames + skipped, 1) for kind in Traffic}
            exact = self._exact_masks / self._tracked_masks if self._tracked_masks else None
        percentiles = [
            (n, c, _percentiles(times[n, c])) for n in STAGES for c in Clock if (n, c) in times
        ]
        stages = {
            name: (clock, times_ms) for name, clock, times_ms in percentiles
        }  # the CPU's come first
        on_host = {name: times_ms for name, clock, times_ms in percentiles if clock is Clock.CPU}
        latency = _percentiles(latencies) if latencies else None
        return Report(
            frames, dropped, skipped, frame_times, latency, stages, on_host, traffic, exact
        )
