"""Draws one lane of the timeline. Its kinds of ranges differ in place or shape, not just colour."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui

from maskscope.app.ui import theme, widgets
from maskscope.app.ui.timeline_axis import Axis
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.prompts import Scene, TrackedObject

_COLUMN_EM = 0.2
_RUN = re.compile(b"\x01+")


@dataclass(frozen=True, eq=False)
class RangeKind:
    """A kind of range: the frames that have a `mark`, or those that `ranges` gives for an object.

    `top` and `bottom` are shares of the lane's height.
    """

    legend: str
    colour: ImVec4 | None  # else the object's
    top: float
    bottom: float
    mark: int = 0
    ranges: Callable[[Scene, TrackedObject], Iterable[range]] | None = None
    is_diamond: bool = False  # one in the middle of each range, in place of a bar


def _prompted(_: Scene, tracked: TrackedObject) -> Iterable[range]:
    return (range(frame, frame + 1) for frame, prompt in tracked.prompts.items() if not prompt.mask)


# Later kinds are drawn over earlier ones.
KINDS = (
    RangeKind("In colour: tracked", None, 0.18, 0.68, Mark.TRACKED.value),
    RangeKind("Grey: outdated", theme.STALE, 0.18, 0.68, Mark.OUTDATED.value),
    RangeKind("Yellow, below: doubtful (D)", theme.WARNING, 0.74, 0.94, Mark.DOUBTFUL.value),
    RangeKind("Green, below: reviewed", theme.FINE, 0.74, 0.94, ranges=lambda _, o: o.reviewed),
    RangeKind("White, below: locked", theme.TEXT, 0.72, 0.96, ranges=lambda _, o: o.locked),
    RangeKind("", theme.STAGE, 0.18, 0.68, ranges=lambda _, o: o.absent),
    RangeKind("A thin line: absent", theme.DIM, 0.4, 0.48, ranges=lambda _, o: o.absent),
    RangeKind("White, above: drawn", theme.TEXT, 0.04, 0.36, ranges=lambda _, o: o.drawn),
    RangeKind("Diamonds: prompted", theme.TEXT, 0.08, 0.78, ranges=_prompted, is_diamond=True),
)
LEGEND = "\n".join(kind.legend for kind in KINDS if kind.legend)
_Shape = tuple[ImVec2, ImVec2, int] | tuple[ImVec2, float, int, int]  # a bar, or a diamond


@cache
def _table(mark: int) -> bytes:
    return bytes(bool(value & mark) for value in range(256))


class Lane:
    """Keeps its shapes between redraws, and makes anew only those that have changed.

    Frames are pooled into columns, so the cost does not grow with the clip. The columns are plain
    bytes, because NumPy gives up the GIL, which costs the tracker more than the work does.
    """

    def __init__(self) -> None:
        self._layout: object = None
        self._scene: Scene | None = None
        self._columns = bytearray()
        self._shapes: dict[RangeKind, tuple[object, list[_Shape]]] = {}  # with what they show

    def draw(
        self,
        scene: Scene,
        tracked: TrackedObject | None,
        marks: tuple[HostArray, range],
        axis: Axis,
        top: float,
        height: float,
    ) -> None:
        """Without an object, it shows only the marks. They come with the frames that changed."""
        (values, changed), rgb = marks, tracked.colour if tracked else None
        if self._layout != (layout := (axis, top, height, rgb)):
            self._layout, self._scene, self._shapes, changed = layout, None, {}, axis.frames
            count = max(int(axis.width / widgets.em(_COLUMN_EM)), 1)
            self._columns = bytearray(min(len(axis.frames), count))
        has_new_marks = bool(changed) and self._pool(values, changed, axis.frames)
        is_new_scene, self._scene = scene is not self._scene, scene
        draw = imgui.get_window_draw_list()
        for kind in KINDS:
            if has_new_marks if kind.mark else is_new_scene:
                self._update(kind, scene, tracked, axis, top, height)
            add: Callable[..., None] = (
                draw.add_ngon_filled if kind.is_diamond else draw.add_rect_filled
            )
            for shape in self._shapes[kind][1] if kind in self._shapes else ():
                add(*shape)

    def _pool(self, marks: HostArray, changed: range, frames: range) -> bool:
        """Updates the columns that hold the changed frames, and returns whether any differs."""
        count, span = len(self._columns), len(frames)
        start, stop = max(changed.start - frames.start, 0), min(changed.stop - frames.start, span)
        if start >= stop:
            return False
        first, last = start * count // span, (stop - 1) * count // span
        edges = frames.start - (-np.arange(first, last + 2) * span // count)
        pooled = np.bitwise_or.reduceat(marks[: edges[-1]], edges[:-1]).tobytes()
        differs = pooled != self._columns[first : last + 1]
        self._columns[first : last + 1] = pooled
        return differs

    def _update(
        self,
        kind: RangeKind,
        scene: Scene,
        tracked: TrackedObject | None,
        axis: Axis,
        top: float,
        height: float,
    ) -> None:
        ranges = tuple(kind.ranges(scene, tracked)) if kind.ranges and tracked else ()
        flags = self._columns.translate(_table(kind.mark)) if kind.mark else b""
        if kind in self._shapes and self._shapes[kind][0] == (flags, ranges):
            return
        step, frames = axis.width / len(self._columns), axis.frames
        spans = [
            (axis.left + m.start() * step, axis.left + m.end() * step) for m in _RUN.finditer(flags)
        ]
        spans += [
            (axis.x_of(max(each.start, frames.start)), axis.x_of(min(each.stop, frames.stop)))
            for each in ranges
            if each.start < frames.stop and each.stop > frames.start
        ]
        own = theme.of_rgb(tracked.colour) if tracked else theme.BRIGHT
        ink = imgui.get_color_u32(own if kind.colour is None else kind.colour)
        upper, lower = round(top + kind.top * height), round(top + kind.bottom * height)
        shapes: list[_Shape] = []
        if kind.is_diamond:
            radius, dark = (lower - upper) / 2, imgui.get_color_u32(theme.STAGE)
            for column in {round((left + right) / 4) for left, right in spans}:
                at = ImVec2(2 * column, upper + radius)
                shapes += [(at, radius * 1.25, dark, 4), (at, radius * 0.85, ink, 4)]
        else:
            shapes += [
                (ImVec2(left, upper), ImVec2(max(right, left + 2), lower), ink)
                for left, right in spans
            ]
        self._shapes[kind] = (flags, ranges), shapes
