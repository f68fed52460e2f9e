"""Hands one clip's results to the sinks, and has them encoded on other threads."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import compress
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from maskscope.app.exports.kinds import ExportKind
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink, Track
from maskscope.app.runtime.output_problems import OutputProblems
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.result import MAX_CLASSES, Detections, Form, Layer, Result, Scores
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.stdout_path import STDOUT
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.render.decode_detections import instances, labels_of
from maskscope.render.display import Display
from maskscope.render.masks import Counts, Masks
from maskscope.render.readback import Readback
from maskscope.render.style import Style, default_hidden

_THREADS = min(os.cpu_count() or 1, 8)
_MAX_PENDING = _THREADS + 2


def open_sinks(outputs: Outputs, stack: ExitStack) -> dict[ExportKind, Sink]:
    """Opens a sink for each output, which the stack closes."""
    sinks = {}
    for kind, path in outputs.kinds.items():
        sink: Sink = resolve_name(f"{__package__}.sinks.{kind.sink}")(path, outputs)
        sinks[kind] = stack.enter_context(closing(sink))
    return sinks


def describe_kept(sinks: Mapping[ExportKind, Sink]) -> list[str]:
    """Returns clauses on what the closed sinks of an export that ended early have left."""
    kept = (s for kind, s in sinks.items() if not (kind.has_frame_files or kind.is_stream))
    files = [sink for sink in kept if sink.path != STDOUT]
    clauses = ["their pictures are whole"] * any(kind.has_frame_files for kind in sinks)
    if written := [str(sink.path) for sink in files if sink.is_written]:
        clauses.append(f"what could be written is in {' and '.join(written)}")
    if unwritten := [str(sink.path) for sink in files if not sink.is_written]:
        clauses.append(f"nothing was written to {' or '.join(unwritten)}")
    return clauses


def _tracks_of(
    scores: Scores | Detections | None, objects: tuple[TrackedObject, ...]
) -> dict[int, Track]:
    if isinstance(scores, Detections):
        return _classes_of(scores)
    if scores is None or scores.ids:
        return {tracked.id: Track(tracked.category, tracked.key) for tracked in objects}
    names, background = dict(enumerate(scores.names)), default_hidden(scores.names)
    labels = {n: names.get(n) or f"class {n}" for n in range(scores.classes) if n not in background}
    is_map = scores.form == Form.LABELS
    return {n: Track(name, name, not is_map or bool(names.get(n))) for n, name in labels.items()}


def _classes_of(detections: Detections) -> dict[int, Track]:
    names, is_counted = dict(enumerate(detections.names)), detections.classes < MAX_CLASSES - 1
    labels = {n: names.get(n) or f"class {n}" for n in range(detections.classes)}
    return {
        n: Track(name, name, bool(names.get(n)) or (is_counted and not names))
        for n, name in labels.items()
    }


def _overlapping(scores: Scores | None) -> dict[int, Bitmap]:
    """Returns the drawn masks whose box meets that of another, by id."""
    if scores is None or len(scores.drawn) < 2:
        return {}
    boxes = np.array([bitmap.box for bitmap in scores.drawn.values()])
    begins_before = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=-1)
    meets = (begins_before & begins_before.T).sum(axis=1) > 1
    return {scores.ids[label]: bitmap for label, bitmap in compress(scores.drawn.items(), meets)}


class _Encoded(NamedTuple):
    counts: Counts | None
    by_sink: dict[Sink, Any]


class _Pending(NamedTuple):
    frame: Frame
    layer: Layer | None  # for its form; its values are gone
    encoded: "Future[_Encoded]"


class ClipWriter:
    """Writes one clip's frames to the sinks.

    It belongs to one thread, which is the display's if it draws. `finish` may run on another.
    """

    def __init__(
        self,
        outputs: Outputs,
        sinks: Mapping[ExportKind, Sink],
        clip: Clip,
        gpu: Gpu | None,
        meter: Meter,
    ) -> None:
        self.written, self.last_written = 0, -1  # up to the first failure
        self._problems, self._new_problems = OutputProblems(), list[str]()
        self.clip, self._every, self._sinks = clip, outputs.every, list(sinks.values())
        self._needs_picture, self._needs_masks = outputs.needs_picture, outputs.needs_masks
        self._drawing = [sink for kind, sink in sinks.items() if kind.needs_gl]
        for sink in self._sinks:
            sink.begin_clip(clip)
        self._due, self._tracks = 0, tuple[object, Mapping[int, Track]]((None, {}))
        self._pending: deque[_Pending] = deque()
        self._parts = parts = ExitStack()
        readback = Readback(gpu, meter, Traffic.EXPORT, _MAX_PENDING)
        self._readback = parts.enter_context(closing(readback))
        self._encoders = parts.enter_context(ThreadPoolExecutor(_THREADS, "encoder"))
        self._ordered_encoders = {
            sink: parts.enter_context(ThreadPoolExecutor(1, "ordered encoder"))
            for sink in self._sinks
            if sink.encodes_in_order
        }

    def wants(self, result: Result) -> bool:
        """Returns whether to write the frame, given `--every`. Call it once for each result.

        Substitutes for lost frames are left out.
        """
        if result.picture.index < self._due:
            return False
        self._due = result.picture.index + self._every
        return not result.picture.is_substitute

    @property
    def has_room(self) -> bool:
        """Whether `add` would return without waiting."""
        self._collect(len(self._pending))
        return len(self._pending) < _MAX_PENDING

    def add(
        self,
        result: Result,
        objects: tuple[TrackedObject, ...],
        display: Display | None,
        style: Style,
    ) -> None:
        """Starts writing a frame. If an output needs GL, the display must hold the result."""
        self._collect(_MAX_PENDING - 1)
        picture, scores, layer = result.picture, result.scores, result.scores or result.detections
        stem, tracks = picture.stem or f"{picture.index:05}", self._tracks_for(layer, objects)
        frame = Frame(
            picture.index, stem, picture.timestamp, layer is not None, tracks, _overlapping(scores)
        )
        if result.detections:  # whole masks are made on the host, from their small maps
            layer = self._readback.detections(result) if self._needs_masks else None
        images = [result.rgba] if self._needs_picture else []
        download = self._readback.begin(result, images, scores if self._needs_masks else None)
        drawn = {sink: sink.draw(frame, display, style) for sink in self._drawing if display}
        encoded = self._encoders.submit(self._encode, frame, layer, picture.size, download, drawn)
        for sink, thread in self._ordered_encoders.items():
            encoded = thread.submit(self._encode_in_order, sink, frame, encoded)
        self._pending.append(_Pending(frame, layer, encoded))

    def _tracks_for(
        self, layer: Scores | Detections | None, objects: tuple[TrackedObject, ...]
    ) -> Mapping[int, Track]:
        ids = layer.ids if isinstance(layer, Scores) else ()
        key = layer and (ids, layer.names, layer.classes, layer.form), objects
        if key != self._tracks[0]:
            self._tracks = key, _tracks_of(layer, objects)
        return self._tracks[1]

    def _encode(
        self,
        frame: Frame,
        layer: Layer | None,
        size: tuple[int, int],
        download: Callable[[], Any],
        drawn: Mapping[Sink, Any],
    ) -> _Encoded:
        (images, masks), found = download(), None
        counts: Counts | None
        if isinstance(layer, Detections):
            found = list(instances(layer))
            ids, counts = labels_of(found, size), Counts.of_table(np.asarray(layer.table))
        elif isinstance(layer, Scores) and isinstance(masks, Masks):
            ids, counts = layer.ids_of(masks.labels, may_share=True), masks.counts
        else:
            ids, counts = np.zeros(size[::-1], np.uint8), None
        pixels = Pixels(images[0] if images else None, ids, instances=found)
        by_sink = {s: s.encode(frame, replace(pixels, drawn=drawn.get(s))) for s in self._sinks}
        return _Encoded(counts, by_sink)

    @staticmethod
    def _encode_in_order(sink: Sink, frame: Frame, earlier: "Future[_Encoded]") -> _Encoded:
        encoded = earlier.result()
        encoded.by_sink[sink] = sink.encode_in_order(frame, encoded.by_sink[sink])
        return encoded

    def take_warnings(self) -> list[str]:
        new, self._new_problems = self._new_problems, []
        return [*new, *(warning for sink in self._sinks for warning in sink.take_warnings())]

    def _collect(self, leave: int) -> None:
        """Appends the frames that are encoded, and waits for more until only `leave` remain."""
        while self._pending and (len(self._pending) > leave or self._pending[0].encoded.done()):
            frame, layer, future = self._pending[0]
            counts, by_sink = future.result()
            for sink in self._sinks:
                sink.append(frame, by_sink[sink])
            self._new_problems += self._problems.note(counts, layer, frame.index)
            self._pending.popleft()
            self.written, self.last_written = self.written + 1, frame.index

    def finish(self, end: int | None = None) -> None:
        """Ends the clip. `end` is the number of the frame after its last, where that is known."""
        self._collect(0)
        lasts = max(1, min(self._every, end - self.last_written)) if end else self._every
        for sink in self._sinks:
            sink.end_clip(lasts)

    def close(self) -> None:
        """Writes and counts the frames that are under way."""
        with self._parts, suppress(Exception):  # the first failure was the one to report
            self._collect(0)
