"""Turns results into a styled picture, by combining the route, the styler and the probe."""

from contextlib import ExitStack
from dataclasses import replace

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import PREVIEW, Result
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.render.gl_objects import Program, Texture
from maskscope.render.masks import Counts
from maskscope.render.probe import Probe, Sample
from maskscope.render.route_check import open_route
from maskscope.render.style import Style
from maskscope.render.styler import Styler
from maskscope.render.textures import Content, FrameTextures

Rect = tuple[float, float, float, float]  # left, top, right, bottom
_MIPMAPS_BELOW = 0.6


class Display:
    """Shows results. It belongs to the GL thread; close it before its GPU and its context."""

    def __init__(self, context: GlContext, gpu: Gpu | None, meter: Meter, route: str) -> None:
        self._gpu = gpu
        with ExitStack() as parts:
            self.textures = FrameTextures(context, meter)
            parts.callback(self.textures.close)
            self._styler = Styler(self.textures)
            parts.callback(self._styler.close)
            self._probe = Probe(self.textures)
            parts.callback(self._probe.close)
            self._placer = Program(context, "place.frag")
            parts.callback(self._placer.close)
            self._route = open_route(route, self.textures, gpu)
            parts.callback(lambda: self._route.close())
            self._parts = parts.pop_all()
        self.route = route
        self.picture: Picture | None = None
        self.content = Content()
        self.counts: Counts | None = None
        self._counting = False
        self._drawn: Style | None = None
        self._has_mipmaps = False
        self._sample: Sample | None = None
        self._asked: tuple[int, int] | None = None

    @property
    def classes(self) -> int:
        return len(self.content.ids)

    @property
    def styled(self) -> Texture:
        return self._styler.styled

    def switch_route(self, name: str) -> None:
        previous, self._route = self._route, open_route(name, self.textures, self._gpu)
        self.route, self._counting = name, False
        previous.close()

    def present(self, result: Result) -> None:
        """Fills the textures. The caller may release the result at once."""
        self.textures.context.require_owner()
        self.textures.meter.frame = result.record
        self._collect_counts()  # before the next frame's overwrite them
        self._route.present(result)
        if result.verdicts is not None:
            self.textures.verdicts.reshape(result.picture.size)
            self.textures.verdicts.write(result.verdicts)
            self.textures.meter.count(Traffic.EXPORT, result.verdicts.nbytes)
        before, self.content = self.content, Content.of(result)
        if (before.form, before.ids) != (self.content.form, self.content.ids):
            self.counts = self._sample = None
        self.picture, self._counting = result.picture, result.layer is not None
        self._drawn = self._asked = None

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

    def draw(self, style: Style) -> None:
        if style.preview and PREVIEW not in self.content.images:
            style = replace(style, preview=None)
        if self._drawn != style:
            self._styler.draw(style, self.content)
            self._drawn, self._has_mipmaps = style, False

    def finish(self) -> None:
        """Waits for the GPU: for benchmarks and screenshots, not for the window's loop."""
        self.textures.context.enter().glFinish()
        self.poll()

    def read(self) -> HostArray:
        """Returns the styled picture as RGBA."""
        pixels = self._styler.styled.read()
        self.textures.meter.count(Traffic.EXPORT, pixels.nbytes)
        return pixels

    def place(
        self, rect: Rect, clip: Rect, pixels_per_unit: float, framebuffer_height: int
    ) -> None:
        """Puts the styled picture on the bound framebuffer, with coordinates from its top left."""
        left, top, right, bottom = (edge * pixels_per_unit for edge in rect)
        clip_px = [edge * pixels_per_unit for edge in clip]
        x0, y0 = round(max(left, clip_px[0])), round(max(top, clip_px[1]))
        x1, y1 = round(min(right, clip_px[2])), round(min(bottom, clip_px[3]))
        if x1 <= x0 or y1 <= y0:
            return
        styled = self._styler.styled
        zoom = (right - left) / styled.size[0]
        gl = styled.bind()
        if zoom < _MIPMAPS_BELOW and not self._has_mipmaps:
            gl.glGenerateMipmap(gl.GL_TEXTURE_2D)
            self._has_mipmaps = True
        shrink = gl.GL_LINEAR_MIPMAP_LINEAR if zoom < _MIPMAPS_BELOW else gl.GL_LINEAR
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, shrink)
        gl.glViewport(x0, framebuffer_height - y1, x1 - x0, y1 - y0)
        self._placer.run(
            styled=styled,
            corner=(left, framebuffer_height - top),
            extent=(right - left, top - bottom),
            zoom=float(zoom),
        )

    def close(self) -> None:
        self._parts.close()
