"""Draws the frame's textures in a style, at the picture's own size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maskscope.interop.frames.detection_table import MAX_DETECTIONS
from maskscope.render.gl_objects import RGBA8, RGBA16F, Target, Texture, shrunk
from maskscope.render.matte import Matte
from maskscope.render.palette import palette_for
from maskscope.render.program import Triangles, Uniform
from maskscope.render.program_cache import ProgramCache
from maskscope.render.style import Style, View
from maskscope.render.textures import Content, FrameTextures

_BLUR_SIDE = 320  # blurring at one small size looks the same for every source, and is cheap
_BLUR_SIGMA = 4.0
_PIXELS_PER_OUTLINE = 640
_BOX_LINES = Triangles("boxes.vert", 8 * MAX_DETECTIONS)


class Backdrop(NamedTuple):
    """What a layer is drawn over."""

    texture: Texture
    background: Texture  # for a style that has one
    is_styled: bool = False  # it shows other layers already


def line_width_for(size: tuple[int, int]) -> int:
    return max(1, round(max(size) / _PIXELS_PER_OUTLINE))


def _flags(style: Style, content: Content, backdrop: Backdrop, is_bare: bool) -> tuple[str, ...]:
    """Returns the macros that select the variant of style.frag."""
    is_blank = content.found_nothing or (content.lacks_masks and style.is_live)
    if content.form is None and not (is_blank and style.needs_matte):
        return ()
    flags = ("HAS_LAYER", *content.flags, *["OVER_LAYERS"] * backdrop.is_styled)
    if content.is_field:
        return flags
    if content.has_verdicts and style.shows_verdicts:
        return *flags, "HAS_MASKS", "VIEW_VERDICTS"
    view = View.OVERLAY if content.why_not_view(style.view) else style.view
    optional = {
        "BARE": is_bare,
        "USES_MATTE": style.needs_matte,
        "HAS_MATTE": style.needs_matte and style.edges,
        "REFINED": style.needs_matte and style.edges.refine,
        "HAS_BACKGROUND": style.replaces_background,
    }
    return *flags, "HAS_MASKS", f"VIEW_{view.name}", *filter(optional.get, optional)


def _gain_to_fill(size: tuple[int, int], background: Texture) -> tuple[float, float]:
    wider = size[0] / size[1] * background.size[1] / background.size[0]
    return min(wider, 1.0), min(1 / wider, 1.0)


class Styler:
    """Draws the frame into `styled`, with straight alpha. It belongs to the GL thread."""

    def __init__(self, textures: FrameTextures) -> None:
        context = textures.context
        self._textures = textures
        self.styled = Target(context)
        self._palette = Texture(context, RGBA8)
        self._palette_of: object = None
        self._blurs = Target(context, RGBA16F), Target(context, RGBA16F)
        self._programs = ProgramCache(context)
        self._matte = Matte(context, self._programs)

    def draw(self, style: Style, content: Content, backdrop: Backdrop, index: int) -> None:
        textures, size = self._textures, self._textures.picture.size
        is_bare = backdrop.texture is textures.picture and "picture" not in content.images
        flags = _flags(style, content, backdrop, is_bare)
        pixel, line_width = (1 / size[0], 1 / size[1]), line_width_for(size)
        if content.has_boxes:  # the model leaves out the classes that are not wanted
            style = replace(style, hidden=frozenset(), colours=())
        frame = textures.uniforms(content) | {"palette": self._palette, "picture": backdrop.texture}
        if content.ids:
            self._load_palette(content.ids, style)
        matte = {}
        if "HAS_MATTE" in flags:
            with textures.stage("edges"):
                matte = self._matte.draw(style, index, frame, content.flags, size)
        with textures.stage("draw"):
            if "VIEW_BLUR" in flags:
                self._blur_background(frame, content.flags)
            self._programs.fill(
                self.styled,
                size,
                "style.frag",
                *flags,
                **frame,
                **matte,
                limits=textures.limits,
                verdicts=textures.verdicts,
                blurred=self._blurs[0],
                background=backdrop.background,
                background_gain=_gain_to_fill(size, backdrop.background),
                pixel=pixel,
                preview=textures.preview,
                preview_colour=(*(c / 255 for c in style.preview), 1.0)
                if style.preview
                else (0.0,) * 4,
                opacity=float(style.field_opacity if content.is_field else style.opacity),
                line_width=line_width,
            )
            if content.has_boxes and ("VIEW_OVERLAY" in flags or "VIEW_OUTLINE" in flags):
                lines = self._programs.get("boxes.frag", *content.flags, triangles=_BOX_LINES)
                self.styled.draw_into(size)
                lines.run(**frame, pixel=pixel, line_width=line_width)

    def _load_palette(self, ids: Sequence[int], style: Style) -> None:
        if self._palette_of != (ids, style.hidden, style.colours):
            rgb, own = palette_for(max(ids))[list(ids)], dict(style.colours)
            for label, number in enumerate(ids):
                rgb[label] = own.get(number, rgb[label])
            shown = np.isin(ids, list(style.hidden), invert=True)
            self._palette.reshape((len(ids), 1))
            self._palette.write(np.column_stack([rgb, shown * 255])[None])
            self._palette_of = ids, style.hidden, style.colours

    def _blur_background(self, frame: dict[str, Uniform], flags: Sequence[str]) -> None:
        small, (first, second) = shrunk(self._textures.picture.size, _BLUR_SIDE), self._blurs
        pixel, fill = (1 / small[0], 1 / small[1]), self._programs.fill
        fill(first, small, "background.frag", *flags, **frame, pixel=pixel)
        fill(second, small, "blur.frag", source=first, stride=(pixel[0], 0.0), sigma=_BLUR_SIGMA)
        fill(first, small, "blur.frag", source=second, stride=(0.0, pixel[1]), sigma=_BLUR_SIGMA)

    def close(self) -> None:
        for part in (self._programs, self._matte, *self._blurs, self._palette, self.styled):
            part.close()
