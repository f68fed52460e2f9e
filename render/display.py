"""Shows a whole result: all its layers, and those of a second model beside them."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.result import Form, ModelOutput, Result
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.render.effects import EffectPainter
from maskscope.render.gl_objects import RGBA8, StagingBuffer, Target, Texture
from maskscope.render.layer_display import LayerDisplay
from maskscope.render.program_cache import ProgramCache
from maskscope.render.style import BesideView, Effect, Rgb, Style, Subject, View, default_hidden
from maskscope.render.styler import Backdrop, line_width_for

Rect = tuple[float, float, float, float]  # left, top, right, bottom
_MIPMAPS_BELOW = 0.6
_LAYERED_VIEWS = View.OVERLAY, View.OUTLINE, View.MASK  # the others show the first layer alone
_SOFT_GAIN, _HARD_GAIN = 4.0, 1000.0


class Display(LayerDisplay):
    """As a `LayerDisplay` it stands for the first layer, which the mouse and the exports read."""

    def __init__(self, context: GlContext, gpu: Gpu | None, meter: Meter, route: str) -> None:
        super().__init__(context, gpu, meter, route)
        self.further: dict[str, LayerDisplay] = {}  # the other layers, by name
        self.beside: Display | None = None
        self.styled: Texture = self._styler.styled  # what was drawn last
        self._programs = ProgramCache(context)
        self._effects = EffectPainter(self.textures, self._programs)
        self._background = Texture(context, RGBA8)
        self._background_of: Rgb | Path | None = None
        self._both: Target | None = None
        self._staging = None if context.is_software else StagingBuffer(context)
        self._drawn: Style | None = None
        self._has_mipmaps = False

    @property
    def _others(self) -> list[LayerDisplay]:
        return [*self.further.values(), *filter(None, [self.beside])]

    @property
    def hides_all(self) -> bool:
        """Whether the effects cover the whole picture, since a live frame lacks a mask."""
        return self._effects.hides_all

    def unused_effects(self, style: Style) -> list[tuple[Subject, Effect]]:
        """Returns those that have not covered a pixel of any frame."""
        return [each for each in style.effects.by_subject if each[0] not in self._effects.covered]

    def switch_route(self, name: str) -> None:
        super().switch_route(name)
        for other in self._others:
            other.switch_route(name)

    def present(self, result: Result, taken_ids: int = 0) -> None:
        self.textures.meter.frame = result.record
        super().present(result, taken_ids)
        self._drawn = None
        self._effects.forget_frame()
        parts = self.textures.context, self._gpu, self.textures.meter, self.route
        layers, taken_ids = list(result.output.layers.items())[1:], self.content.last_id
        for gone in self.further.keys() - dict(layers).keys():
            self.further.pop(gone).close()
        for name, layer in layers:
            self.further[name] = each = self.further.pop(name, None) or LayerDisplay(*parts)
            each.present(result.with_output(ModelOutput.of(layer)), taken_ids)
            taken_ids = max(taken_ids, each.content.last_id)
        if result.beside:
            self.beside = self.beside or Display(*parts)
            result.beside.record = result.record
            self.beside.present(result.beside)
        elif beside := self.beside:
            self.beside = None
            beside.close()

    def poll(self) -> None:
        super().poll()
        for other in self._others:
            other.poll()

    @property
    def settled(self) -> bool:
        return super().settled and all(other.settled for other in self._others)

    def set_background(self, origin: Rgb | Path, rgba: HostArray) -> None:
        """Takes the pixels of a style's background. A file is black until they have come."""
        self._background.reshape((rgba.shape[1], rgba.shape[0]))
        self._background.write(rgba)
        self._background.make_mipmaps()
        self.textures.meter.count(Traffic.TO_DEVICE, rgba.nbytes)
        self._background_of, self._drawn = origin, None

    def draw(self, style: Style) -> None:
        if self._drawn == style:
            return
        if (origin := style.background) and origin != self._background_of:
            rgb = (0, 0, 0) if isinstance(origin, Path) else origin
            self.set_background(origin, np.array([[[*rgb, 255]]], np.uint8))
        self._drawn, self._has_mipmaps, wanted = None, False, style
        backdrop = Backdrop(self._effects.paint(style, self.content, self.frame), self._background)
        if self.beside and style.beside == BesideView.DIFFERENCE:
            style = replace(style, field_opacity=1.0)
        if backdrop.texture is not self.textures.picture:  # a model's picture would show it all
            style = replace(style, field_opacity=0.0)
        if self.beside and style.beside:
            self.styled = self._draw_both(style, backdrop, style.beside, self.beside)
        else:
            self.styled = self._draw_layers(style, backdrop)
        self._drawn = wanted

    def _draw_layers(self, style: Style, backdrop: Backdrop) -> Texture:
        """Maps of values lie at the bottom, since they are opaque, and the first layer on top."""
        is_judged = self.content.has_verdicts and style.shows_verdicts
        is_layered = (style.view in _LAYERED_VIEWS or self.content.is_field) and not is_judged
        layers = [*self.further.values(), self] if is_layered else [self]
        for each in sorted(layers, key=lambda each: not each.content.is_field):
            own = style
            if each is not self:
                own = replace(style, hidden=style.hidden | {0}, background=None)
            backdrop = backdrop._replace(texture=each.draw_layer(own, backdrop), is_styled=True)
        return backdrop.texture

    def _draw_both(
        self, style: Style, backdrop: Backdrop, view: BesideView, beside: "Display"
    ) -> Texture:
        width, height = self.textures.picture.size
        if view == BesideView.DIFFERENCE:
            style = replace(style, view=View.MASK, preview=None, shows_verdicts=False)
        theirs = style
        if (beside.content.names or self.content.names) != self.content.names:
            theirs = replace(style, hidden=default_hidden(beside.content.names))
        first, second = self._draw_layers(style, backdrop), beside._draw_layers(theirs, backdrop)
        is_soft = any(d.content.is_field or d.content.form == Form.MATTE for d in (self, beside))
        self._both = self._both or Target(self.textures.context)
        self._programs.fill(
            self._both,
            (width * (1 + (view == BesideView.HALVES)), height),
            "beside.frag",
            view.name,
            picture=backdrop.texture,
            first=first,
            second=second,
            divide=width if view == BesideView.HALVES else round(style.wipe * width),
            line_width=line_width_for((width, height)),
            gain=_SOFT_GAIN if is_soft else _HARD_GAIN,
        )
        return self._both

    def size_in(self, style: Style) -> tuple[int, int]:
        """Returns the size that the styled picture will have."""
        width, height = self.textures.picture.size
        return width * (2 if self.beside and style.beside == BesideView.HALVES else 1), height

    def finish(self) -> None:
        """Waits for the GPU: for benchmarks and screenshots, not for the window's loop."""
        self.textures.context.enter().glFinish()
        self.poll()

    def read(self) -> HostArray:
        """Returns the styled picture as RGBA."""
        pixels = self.styled.read(self._staging)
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
        styled = self.styled
        zoom = (right - left) / styled.size[0]
        gl = styled.bind()
        if zoom < _MIPMAPS_BELOW and not self._has_mipmaps:
            styled.make_mipmaps()
            self._has_mipmaps = True
        shrink = gl.GL_LINEAR_MIPMAP_LINEAR if zoom < _MIPMAPS_BELOW else gl.GL_LINEAR
        gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, shrink)
        gl.glViewport(x0, framebuffer_height - y1, x1 - x0, y1 - y0)
        self._programs.get("place.frag").run(
            styled=styled,
            corner=(left, framebuffer_height - top),
            extent=(right - left, top - bottom),
            zoom=float(zoom),
        )

    def close(self) -> None:
        with ExitStack() as steps:
            steps.callback(super().close)
            for other in self._others:
                steps.callback(other.close)
            steps.callback(self._programs.close)
            steps.callback(self._effects.close)
            for gl_object in filter(None, (self._background, self._both, self._staging)):
                steps.callback(gl_object.close)
