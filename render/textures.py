"""The textures that hold a frame, whichever route fills them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import NamedTuple

from maskscope.interop.frames.detection_table import TABLE_SHAPE
from maskscope.interop.frames.result import (
    MODEL_INPUT,
    PREVIEW,
    Detections,
    Field,
    Form,
    NoLayer,
    Result,
)
from maskscope.interop.frames.sampling import Placement
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Clock, Meter
from maskscope.interop.profiling.timers import GpuTimer
from maskscope.render.gl_objects import R8UI, R16F, R16UI, R32F, RG8, RGBA8, Texture, TimerQuery
from maskscope.render.masks import label_dtype
from maskscope.render.program import Uniform
from maskscope.render.style import View


class Content(NamedTuple):
    """Describes what the textures hold besides the picture."""

    form: Form | None = None
    ids: Sequence[int] = ()  # of each label; for detections, each class's number plus 1
    names: tuple[str, ...] = ()
    placement: Placement | None = None
    images: tuple[str, ...] = ()  # as `Result.images` names them
    has_verdicts: bool = False
    without_layer: NoLayer = NoLayer.NOT_COMPUTED

    @classmethod
    def of(cls, result: Result, taken_ids: int = 0) -> "Content":
        layer, scores, detections = result.layer, result.scores, result.detections
        ids = (scores.ids or range(scores.classes)) if scores else ()
        ids = range(1, detections.classes + 1) if detections else ids
        return cls(
            layer.form if layer else None,
            [id and id + taken_ids for id in ids] if taken_ids else ids,
            detections.names_from_background if detections else scores.names if scores else (),
            layer.placement if layer else None,
            tuple(result.images),
            result.verdicts is not None,
            result.output.without_layer,
        )

    @property
    def last_id(self) -> int:
        return self.ids[-1] if self.ids else 0

    @property
    def is_field(self) -> bool:
        return self.form in (Form.SCALAR, Form.PICTURE)

    @property
    def has_boxes(self) -> bool:
        return self.form in (Form.BOXES, Form.INSTANCES)

    @property
    def flags(self) -> tuple[str, ...]:
        """The macros with which frame.glsl reads it."""
        return (self.form.name if self.form else "BLANK",)

    @property
    def found_nothing(self) -> bool:
        return self.form is None and self.without_layer == NoLayer.NOTHING_FOUND

    @property
    def lacks_masks(self) -> bool:
        """Whether there are none because no model has looked for any."""
        return not (self.ids or self.found_nothing)

    @property
    def awaits_prompt(self) -> bool:
        return self.form is None and self.without_layer == NoLayer.NO_PROMPT

    def why_not_view(self, view: View) -> str:
        """Returns the reason why it cannot be drawn in that view, or an empty string."""
        if self.is_field and view != View.OVERLAY:
            return "This output has no classes, so only the overlay can show it."
        if self.form == Form.LABELS and view == View.CONFIDENCE:
            return "A label map holds no probabilities."
        return ""


class FrameTextures:
    """Owns the textures of one frame.

    `labels` and `cells` hold `Masks`, and `shades` and `limits` hold `Shades`.
    """

    def __init__(self, context: GlContext, meter: Meter) -> None:
        self.context = context
        self.meter = meter
        self.picture, self.model_input = Texture(context, RGBA8), Texture(context, RGBA8)
        self.labels, self.cells = Texture(context, R8UI), Texture(context, RG8)
        self.shades, self.limits = Texture(context, R32F), Texture(context, R32F)
        self.preview, self.verdicts = Texture(context, R16F), Texture(context, R8UI)
        self._images = {
            "picture": self.picture,
            PREVIEW: self.preview,
            MODEL_INPUT: self.model_input,
        }
        self.timer = GpuTimer(meter, Clock.GL, self._new_query)
        self._queries: list[TimerQuery] = []

    def _new_query(self) -> TimerQuery:
        self._queries.append(TimerQuery(self.context, self.meter.now))
        return self._queries[-1]

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Times GL work on a frame."""
        frame = self.meter.frame
        if self.context.is_software and (frame is None or frame.is_timed):
            return self._in_software(name)
        # Apple's GL has no timestamps, so there it is only the time to issue the work.
        return self.meter.stage(name) if sys.platform == "darwin" else self.timer.stage(name)

    @contextmanager
    def _in_software(self, name: str) -> Iterator[None]:
        """Times the block on the host.

        A software rasteriser's queries miss uploads, and their first answer is nonsense.
        """
        gl = self.context.enter()
        gl.glFinish()
        with self.meter.stage(name):
            yield
            gl.glFinish()

    def reshape_for(self, result: Result) -> list[Texture]:
        """Sizes and returns the textures to fill: those of `result.images`, then a layer's two."""
        images, layer = [], result.layer
        self.picture.reshape(result.picture.size)  # it gives the size, even if it stays empty
        for name, image in result.images.items():
            images.append(self._images[name])
            images[-1].reshape((image.shape[1], image.shape[0]))
        if layer is None:
            return images
        if isinstance(layer, Field):
            self.shades.reshape(layer.size, RGBA8 if layer.form == Form.PICTURE else R32F)
            self.limits.reshape((2, 1))
            return [*images, self.shades, self.limits]
        if isinstance(layer, Detections):
            self.labels.reshape(result.picture.size, R8UI)
            self.cells.reshape(TABLE_SHAPE[::-1], R32F)
            return [*images, self.labels, self.cells]
        narrow = label_dtype(layer.classes).itemsize == 1
        self.labels.reshape(result.picture.size, R8UI if narrow else R16UI)
        self.cells.reshape(layer.size, RG8)
        return [*images, self.labels, self.cells]

    def uniforms(self, content: Content) -> dict[str, Uniform]:
        """Returns the uniforms of frame.glsl, except for the palette."""
        region, to_layer = _geometry(content.placement, self.picture.size)
        return {
            "picture": self.picture,
            "labels": self.labels,
            "cells": self.cells,
            "shades": self.shades,
            "region": region,
            "to_layer": to_layer,
        }

    def close(self) -> None:
        layers = self.labels, self.cells, self.shades, self.limits, self.verdicts
        for gl_object in (*self._queries, *layers, *self._images.values()):
            gl_object.close()


@lru_cache(maxsize=4)
def _geometry(
    placement: Placement | None, size: tuple[int, int]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Returns the layer's region, and the gain and offset into it, in texture coordinates."""
    axes = []
    for span, pixels in zip(placement or Placement.over(size), size, strict=True):
        low, high = span.start / pixels, (span.start + span.length) / pixels
        gain = span.content / span.whole / (high - low)
        axes.append((low, high, gain, span.offset / span.whole - low * gain))
    low_xy, high_xy, gain_xy, offset_xy = zip(*axes, strict=True)
    return (*low_xy, *high_xy), (*gain_xy, *offset_xy)
