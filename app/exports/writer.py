"""Takes one clip's results, and writes every output from them on other threads."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maskscope.app.exports.coco import Coco
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.rle import Changes
from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.app.media.video_writer import VideoWriter
from maskscope.app.media.writers import write_cutout, write_mask, write_picture
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.result import Result, Scores
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.render.display import Display
from maskscope.render.masks import Counts, Masks
from maskscope.render.readback import Readback
from maskscope.render.style import Style, View, default_hidden

_THREADS = min(os.cpu_count() or 1, 8)
_UNDER_WAY = _THREADS + 2


def categories_of(scores: Scores | None, objects: tuple[TrackedObject, ...]) -> dict[int, str]:
    """By id, and without the background."""
    if scores is None or scores.ids:
        return {tracked.id: tracked.category for tracked in objects}
    names, background = dict(enumerate(scores.names)), default_hidden(scores.names)
    return {n: names.get(n) or f"class {n}" for n in range(scores.classes) if n not in background}


@dataclass(frozen=True)
class _Frame:
    index: int
    stem: str
    size: tuple[int, int]
    scores: Scores | None  # for its ids and its form; its values are gone
    categories: Mapping[int, str]


_Encoded = tuple[Changes | None, Counts | None]


class ClipWriter:
    """Belongs to one thread, which is the display's if it draws. `finish` may run on another."""

    def __init__(
        self,
        outputs: Outputs,
        source: Source,
        gpu: Gpu | None,
        meter: Meter,
        coco: Coco | None,
        folder_name: str = "",
    ) -> None:
        """`folder_name` is that of its pictures, in a data set of several clips."""
        self.written, self.last_written = 0, -1  # up to the first failure
        self.first_broken: tuple[Counts, Scores, int] | None = None  # scores with NaN
        self._outputs, self._source, self._coco = outputs, source, coco
        self._prefix = folder_name and f"{folder_name}/"
        self._due, self._named = 0, tuple[object, Mapping[int, str]]((None, {}))
        self._jobs: deque[tuple[_Frame, Future[_Encoded], Future[None] | None]] = deque()
        self._parts = parts = ExitStack()
        readback = Readback(gpu, meter, Traffic.EXPORT, _UNDER_WAY)
        self._readback = parts.enter_context(closing(readback))
        video = VideoWriter(outputs.video, source) if outputs.video else None
        self.video = video and parts.enter_context(closing(video))
        self._encoders = parts.enter_context(ThreadPoolExecutor(_THREADS, "encoder"))
        self._video_thread = parts.enter_context(ThreadPoolExecutor(1, "video"))

    def wants(self, result: Result) -> bool:
        """Ask once for each. It thins them out, and passes over stand-ins."""
        if result.picture.index < self._due:
            return False
        self._due = result.picture.index + self._outputs.every
        return not result.picture.is_substitute

    @property
    def has_room(self) -> bool:
        """So that `add` would not wait."""
        self._collect(len(self._jobs))
        return len(self._jobs) < _UNDER_WAY

    def add(
        self,
        result: Result,
        objects: tuple[TrackedObject, ...],
        display: Display | None,
        style: Style,
    ) -> None:
        """The display has been presented with the result."""
        self._collect(_UNDER_WAY - 1)
        outputs, picture, scores = self._outputs, result.picture, result.scores
        stem = picture.stem or f"{picture.index:05}"
        frame = _Frame(picture.index, stem, picture.size, scores, self._categories(scores, objects))
        images = [result.rgba] if outputs.images else []
        collect = self._readback.begin(result, images, scores if outputs.needs_masks else None)
        cutout = filmed = None
        if display and outputs.cutout:
            display.draw(replace(style, view=View.CUTOUT, preview=None, shows_verdicts=False))
            cutout = display.read()
            if scores is None:
                cutout[...] = 0
        if display and self.video:
            display.draw(replace(style, preview=None))
            filmed = self._video_thread.submit(self.video.add, display.read(), picture.timestamp)
        encoded = self._encoders.submit(self._encode, frame, collect, cutout)
        self._jobs.append((frame, encoded, filmed))

    def _categories(
        self, scores: Scores | None, objects: tuple[TrackedObject, ...]
    ) -> Mapping[int, str]:
        key = scores and (scores.ids, scores.names, scores.classes), objects
        if key != self._named[0]:
            is_first, self._named = self._named[0] is None, (key, categories_of(scores, objects))
            if self._coco and is_first:
                self._coco.begin_clip(
                    self._prefix[:-1] or self._source.name, self._named[1].values()
                )
        return self._named[1]

    def _encode(
        self, frame: _Frame, collect: Callable[[], Any], cutout: HostArray | None
    ) -> _Encoded:
        outputs, (images, masks) = self._outputs, collect()
        if outputs.images:
            write_picture(outputs.images / f"{frame.stem}.{outputs.image_format}", images[0])
        if outputs.cutout and cutout is not None:
            write_cutout(outputs.cutout / f"{frame.stem}.png", cutout)
        if frame.scores and isinstance(masks, Masks):
            ids, counts = frame.scores.ids_of(masks.labels, may_share=True), masks.counts
        else:
            ids, counts = np.zeros(frame.size[::-1], np.uint8), None
        if outputs.masks:
            write_mask(outputs.masks / f"{frame.stem}.png", ids)
        return Changes.of(ids) if self._coco else None, counts

    def _collect(self, leave: int) -> None:
        """In order: all that is done, and as much more as it must."""
        while self._jobs:
            frame, encoded, filmed = self._jobs[0]
            if len(self._jobs) <= leave and not (encoded.done() and (not filmed or filmed.done())):
                return
            changes, counts = encoded.result()
            if filmed:
                filmed.result()
            if self._coco and changes:
                self._coco.add(self._file_name(frame), frame.index, changes, frame.categories)
            if counts and counts.non_finite and frame.scores and not self.first_broken:
                self.first_broken = counts, frame.scores, frame.index
            self._jobs.popleft()
            self.written, self.last_written = self.written + 1, frame.index

    def _file_name(self, frame: _Frame) -> str:
        if isinstance(self._source, PictureSource) and not self._outputs.images:
            return self._prefix + self._source.paths[frame.index].name
        return f"{self._prefix}{frame.stem}.{self._outputs.image_format}"

    def finish(self, end: int | None = None) -> None:
        """`end` is the number of the frame after the clip's last, where that is known."""
        self._collect(0)
        if self.video:
            every = self._outputs.every
            self.video.finish(max(1, min(every, end - self.last_written)) if end else every)

    def close(self) -> None:
        """What is under way is still written, and counted."""
        with self._parts, suppress(Exception):  # the first failure was the one to tell
            self._collect(0)
