"""Draws the frame's textures in a style, at the picture's own size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maskscope.interop.frames.detection_table import MAX_DETECTIONS
from maskscope.interop.frames.result import Form
from maskscope.render.gl_objects import (
    RGBA8,
    RGBA16F,
    VIEWPORT,
    Program,
    Target,
    Texture,
    Triangles,
    Uniform,
)
from maskscope.render.palette import palette_for
from maskscope.render.style import Style, View
from maskscope.render.textures import Content, FrameTextures

_BLUR_SIDE = 320  # blurring at one small size looks the same for every source, and is cheap
_PIXELS_PER_OUTLINE = 640
_BOX_LINES = Triangles("boxes.vert", 8 * MAX_DETECTIONS)


class Backdrop(NamedTuple):
    """What a layer is drawn over."""

    texture: Texture
    is_styled: bool = False  # it shows other layers already


def line_width_for(size: tuple[int, int]) -> int:
    return max(1, round(max(size) / _PIXELS_PER_OUTLINE))


def _flags(style: Style, content: Content, backdrop: Backdrop | None) -> tuple[str, ...]:
    """Returns the macros that select the variant of style.frag."""
    if content.form is None:
        return ()
    over = ("OVER_LAYERS",) if backdrop and backdrop.is_styled else ()
    if content.is_field:
        return "HAS_LAYER", content.form.name, *over
    view = View.OVERLAY if content.why_not_view(style.view) else style.view
    name = "VERDICTS" if content.has_verdicts and style.shows_verdicts else view.name
    bare = () if backdrop or "picture" in content.images else ("BARE",)
    return "HAS_LAYER", "HAS_MASKS", content.form.name, f"VIEW_{name}", *bare, *over


class Styler:
    """Draws the frame into `styled`, with straight alpha. It belongs to the GL thread."""

    def __init__(self, textures: FrameTextures) -> None:
        context = textures.context
        self._textures = textures
        self.styled = Target(context)
        self._palette = Texture(context, RGBA8)
        self._palette_of: object = None
        self._blurs = Target(context, RGBA16F), Target(context, RGBA16F)
        self._programs: dict[tuple[str, ...], Program] = {}

    def _program(self, file: str, *flags: str, triangles: Triangles = VIEWPORT) -> Program:
        if (key := (file, *flags)) not in self._programs:
            macros = dict.fromkeys(flags, 1)
            self._programs[key] = Program(self._textures.context, file, triangles, **macros)
        return self._programs[key]

    def draw(self, style: Style, content: Content, backdrop: Backdrop | None = None) -> None:
        textures, size = self._textures, self._textures.picture.size
        program = self._program("style.frag", *(flags := _flags(style, content, backdrop)))
        pixel, line_width = (1 / size[0], 1 / size[1]), line_width_for(size)
        box_flags = [Form.BOXES.name] * content.has_boxes
        if content.has_boxes:  # the model leaves out the classes that are not wanted
            style = replace(style, hidden=frozenset(), colours=())
        frame = {**textures.uniforms(content), "palette": self._palette}
        frame |= {"picture": backdrop.texture} if backdrop else {}
        with textures.stage("draw"):
            if content.ids:
                self._load_palette(content.ids, style)
                if style.view == View.BLUR:
                    self._blur_background(frame, box_flags)
            self.styled.draw_into(size)
            program.run(
                **frame,
                limits=textures.limits,
                verdicts=textures.verdicts,
                blurred=self._blurs[0],
                pixel=pixel,
                preview=textures.preview,
                preview_colour=(*(c / 255 for c in style.preview), 1.0)
                if style.preview
                else (0.0,) * 4,
                opacity=float(style.field_opacity if content.is_field else style.opacity),
                line_width=line_width,
            )
            if content.has_boxes and ("VIEW_OVERLAY" in flags or "VIEW_OUTLINE" in flags):
                lines = self._program("boxes.frag", *box_flags, triangles=_BOX_LINES)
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

    def _blur_background(self, frame: dict[str, Uniform], flags: list[str]) -> None:
        width, height = self._textures.picture.size
        scale = min(1.0, _BLUR_SIDE / max(width, height))
        small = max(1, round(width * scale)), max(1, round(height * scale))
        first, second = self._blurs
        first.draw_into(small)
        self._program("background.frag", *flags).run(**frame, pixel=(1 / small[0], 1 / small[1]))
        second.draw_into(small)
        self._program("blur.frag").run(source=first, stride=(1 / small[0], 0.0))
        first.draw_into(small)
        self._program("blur.frag").run(source=second, stride=(0.0, 1 / small[1]))

    def close(self) -> None:
        for gl_object in (*self._programs.values(), *self._blurs, self._palette, self.styled):
            gl_object.close()
