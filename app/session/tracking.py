"""Connects the editor to playback: each change shows on the frame that the user sees."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.editor import Editor
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.history import Mark
from maskscope.models.tracking.prompts import Box, Point, TrackedObject


def stretches(marks: HostArray, mark: Mark) -> HostArray:
    """A row for each unbroken run of `mark`: where it starts, and where it has ended."""
    edges = np.diff(marks & mark.value > 0, prepend=False, append=False)
    return np.flatnonzero(edges).reshape(-1, 2)


def backward_passes(
    annotations: Annotations, objects: Iterable[TrackedObject], start: int
) -> Iterator[tuple[Picture, Annotations]]:
    """Frames before a first anchor are tracked back from it. Gives its picture, and for whom."""
    groups: dict[int, list[TrackedObject]] = {}
    for tracked in objects:
        marks = annotations.history.marks(
            replace(annotations.scene, objects=(tracked,)), tracked.anchors[0]
        )
        if (marks[start:] & (Mark.TRACKED | Mark.OUTDATED) != Mark.TRACKED).any():
            groups.setdefault(tracked.anchors[0], []).append(tracked)
    for frame, group in groups.items():
        scene = replace(annotations.scene, objects=tuple(group))
        yield group[0].prompts[frame].picture, replace(annotations, scene=scene)


class Tracking:
    """Of one source. Belongs to the GL thread. `refuse` gets the reason for a refused change."""

    def __init__(self, editor: Editor, pipeline: Pipeline, refuse: Callable[[str], None]) -> None:
        self.editor = editor
        self._pipeline, self._refuse = pipeline, refuse
        self._hovered: object = None
        self._preview_is_due = False

    def edit(self, change: Callable[[Editor], int | None]) -> None:
        """If `change` gives a frame, playback goes there to show what happened."""
        try:
            frame = change(self.editor)
        except InputError as error:
            self._refuse(str(error))
            return
        self.editor.annotations.hover = self._hovered = None
        self._pipeline.refresh()
        if frame is not None and frame != self._pipeline.position().index:
            self._pipeline.seek(frame)

    def add(self, picture: Picture, shape: Point | Box, as_new_object: bool = False) -> None:
        if as_new_object:
            self.editor.select(None)
        self.edit(lambda editor: editor.add(picture, shape))

    def hover(self, picture: Picture, shape: Point | Box | None) -> None:
        """Call on every redraw. A correction has no preview: it would need the memory bank."""
        editor = self.editor
        if (hovered := (id(picture), shape, editor.selected)) != self._hovered:
            self._hovered, prompt = hovered, None
            with suppress(InputError):
                prompt = editor.prompt_with(picture, shape) if shape else None
            editor.annotations.hover = prompt if prompt and not prompt.is_correction else None
            self._preview_is_due = editor.annotations.hover is not None
        # One at a time: a new request would cancel the one that is under way.
        if self._preview_is_due and self._pipeline.position().finished:
            self._preview_is_due = False
            self._pipeline.refresh()

    def marks(self, length: int) -> HostArray:
        return self.editor.annotations.history.marks(self.editor.annotations.scene, length)

    def go_to_doubt(self) -> None:
        """To the start of the next stretch of doubtful frames, and round again from the end."""
        position = self._pipeline.position()
        length = position.source.length if position.source else None
        starts = stretches(self.marks(length or 0), Mark.DOUBTFUL)[:, 0].tolist()
        if not starts:
            self._refuse("No tracked frame is doubtful.")
            return
        self._pipeline.pause()
        self._pipeline.seek(next((f for f in starts if f > position.index), starts[0]))
