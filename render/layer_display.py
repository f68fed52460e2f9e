"""Turns a result's first layer into a styled picture, with a route, a styler and a probe."""

from contextlib import ExitStack
from dataclasses import replace

from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import PREVIEW, Result
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.render.gl_objects import Texture
from maskscope.render.masks import Counts
from maskscope.render.probe import Probe, Sample
from maskscope.render.route_check import open_route
from maskscope.render.style import Style
from maskscope.render.styler import Backdrop, Styler
from maskscope.render.textures import Content, FrameTextures


class LayerDisplay:
    """Shows one layer. It belongs to the GL thread; close it before its GPU and its context."""

    def __init__(self, context: GlContext, gpu: Gpu | None, meter: Meter, route: str) -> None:
        self._gpu = gpu
        with ExitStack() as parts:
            self.textures = FrameTextures(context, meter)
            parts.callback(self.textures.close)
            self._styler = Styler(self.textures)
            parts.callback(self._styler.close)
            self._probe = Probe(self.textures)
            parts.callback(self._probe.close)
            self._route = open_route(route, self.textures, gpu)
            parts.callback(lambda: self._route.close())
            self._parts = parts.pop_all()
        self.route = route
        self.picture: Picture | None = None
        self.content = Content()
        self.counts: Counts | None = None
        self._counting = False
        self._sample: Sample | None = None
        self._asked: tuple[int, int] | None = None

    @property
    def classes(self) -> int:
        return len(self.content.ids)

    @property
    def frame(self) -> int:
        return self.picture.index if self.picture else 0

    def switch_route(self, name: str) -> None:
        previous, self._route = self._route, open_route(name, self.textures, self._gpu)
        self.route, self._counting = name, False
        previous.close()

    def present(self, result: Result, taken_ids: int = 0) -> None:
        """Fills the textures. The caller may release the result at once.

        The ids up to `taken_ids` belong to other layers, so this one's follow them.
        """
        self.textures.context.require_owner()
        self._collect_counts()  # before the next frame's overwrite them
        self._route.present(result)
        if result.verdicts is not None:
            self.textures.verdicts.reshape(result.picture.size)
            self.textures.verdicts.write(result.verdicts)
            self.textures.meter.count(Traffic.EXPORT, result.verdicts.nbytes)
        before, self.content = self.content, Content.of(result, taken_ids)
        if (before.form, before.ids) != (self.content.form, self.content.ids):
            self.counts = self._sample = None
        self.picture, self._counting = result.picture, result.layer is not None
        self._asked = None

    def poll(self) -> None:
        """Collects what the GPU has finished: timings and `counts`."""
        self.textures.timer.poll()
        self._route.poll()
        self._collect_counts()

    def _collect_counts(self) -> None:
        if self._counting and (counts := self._route.counts()):
            self.counts, self._counting = counts, False

    @property
    def settled(self) -> bool:
        """False while counts or a sample are still on their way."""
        return not (self._counting or self._probe.busy)

    def sample(self, point_xy_px: tuple[int, int] | None) -> Sample | None:
        """Asks for the value at a point, and returns the newest answer. Call on every redraw.

        The answer may be for an earlier point.
        """
        answer, content = self._probe.answer(), self.content
        is_outside = point_xy_px and content.placement and not content.placement.covers(point_xy_px)
        if point_xy_px is None or content.form is None or is_outside:
            self._sample = self._asked = None
            return None
        is_known = answer and (content.has_boxes or answer.label < max(self.classes, 1))
        if answer and answer.form == content.form and is_known:
            self._sample = answer
        if self._asked != point_xy_px and not self._probe.busy:
            self._probe.ask(point_xy_px, content)
            self._asked = point_xy_px
        return self._sample

    def draw_layer(self, style: Style, backdrop: Backdrop) -> Texture:
        if style.preview and PREVIEW not in self.content.images:
            style = replace(style, preview=None)
        self._styler.draw(style, self.content, backdrop, self.frame)
        return self._styler.styled

    def close(self) -> None:
        self._parts.close()
