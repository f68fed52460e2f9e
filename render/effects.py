"""Blurs, pixelates or fills objects in the picture, before anything else is drawn from it."""

from collections.abc import Sequence

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.detection_table import Detection, Found
from maskscope.interop.profiling.meter import Traffic
from maskscope.render.effect_cover import BRIDGED_FRAMES, CoverMaker, code_of, whole_cover
from maskscope.render.gl_objects import RGBA8, Target, Texture
from maskscope.render.program_cache import ProgramCache
from maskscope.render.style import Effect, Style, Subject, default_hidden
from maskscope.render.textures import Content, FrameTextures

_CELLS = 320  # along the picture's longer side, at most


def _names_by_id(style: Style, content: Content) -> dict[int, str]:
    return dict(style.categories) or dict(enumerate(content.names))


def _add_overlaps(
    labels: HostArray,
    codes: HostArray,
    found: Sequence[Detection],
    effects: list[Effect | None],
    cell_px: int,
) -> None:
    """Gives a detection the cells of its box that a better one without an effect has taken."""
    boxes = np.array([each.pixel_box for each in found]).reshape(-1, 4)
    is_spared = np.array([effects[each.class_id] is None for each in found], bool)
    for n, each in enumerate(found):
        if effect := effects[each.class_id]:
            better = boxes[:n][is_spared[:n]]
            low, high = (
                np.maximum(better[:, :2], boxes[n, :2]),
                np.minimum(better[:, 2:], boxes[n, 2:]),
            )
            cells = np.hstack([low // cell_px, -(-high // cell_px)])[(low < high).all(axis=1)]
            for left, top, right, bottom in cells:
                is_free = codes[place := np.s_[top:bottom, left:right]] == 0
                labels[place][is_free], codes[place][is_free] = n + 1, code_of(effect)


def _effects_by_id(style: Style, content: Content) -> list[Effect | None]:
    """Returns the effect of each of the content's ids."""
    names, background = _names_by_id(style, content), default_hidden(content.names)
    return [
        style.effects.on(id - content.has_boxes, names.get(id, ""), id in background)
        for id in content.ids
    ]


class EffectPainter:
    """It belongs to the GL thread."""

    def __init__(self, textures: FrameTextures, programs: ProgramCache) -> None:
        self._textures, self._programs, context = textures, programs, textures.context
        self._codes, self._cover = Texture(context, RGBA8), Texture(context, RGBA8)
        self._cells, self._halved, self._painted = (Target(context) for _ in range(3))
        self._maker: tuple[object, CoverMaker] | None = None  # with what it was made for
        self._last_seen: dict[int, int] = {}  # the frame, by id
        self._painted_for: object = None
        self.hides_all = False  # since a live frame lacks a mask
        self.covered: set[Subject] = set()  # all that have had a pixel so far

    def forget_frame(self) -> None:
        self._painted_for = None

    def paint(self, style: Style, content: Content, frame: int) -> Texture:
        """Returns the picture with its effects."""
        textures, size = self._textures, self._textures.picture.size
        if not style.effects or (content.lacks_masks and not style.is_live):
            self.hides_all = False
            return textures.picture
        wanted = style.effects, style.categories, style.is_live, style.expected
        if wanted == self._painted_for:
            return self._painted
        with textures.stage("effects"):
            cell_px = -(-max(size) // _CELLS)
            cover = self._make_cover(style, content, frame, cell_px)
            self._cover.reshape((cover.shape[1], cover.shape[0]))
            self._cover.write(cover)
            textures.meter.count(Traffic.TO_DEVICE, cover.nbytes)
            half, fill = (max(size[0] // 2, 1), max(size[1] // 2, 1)), self._programs.fill
            fill(self._halved, half, "copy.frag", picture=textures.picture)
            self._halved.make_mipmaps()
            read = {"picture": textures.picture, "halved": self._halved, "cover": self._cover}
            fill(self._painted, size, "effects.frag", **read, cell_px=cell_px)
        self._painted_for = wanted
        return self._painted

    def _make_cover(self, style: Style, content: Content, frame: int, cell_px: int) -> HostArray:
        size, effects = self._textures.picture.size, _effects_by_id(style, content)
        cells = self._read_cells(content, effects, cell_px)
        labels, codes = cells[..., 0] + 256 * cells[..., 1].astype(np.int32), cells[..., 2]
        numbers: Sequence[int] = range(len(effects))  # each label's place in the content's ids
        if content.has_boxes and any(effects):
            found = Found.of(self._textures.cells.read()).detections
            numbers = [0, *(each.class_id for each in found)]
            _add_overlaps(labels, codes, found, effects, cell_px)
        seen = {content.ids[numbers[label]] for label in np.unique(labels[codes > 0])}
        self._note_covered(style, content, seen)
        if not self._maker or self._maker[0] != (style.effects, size):
            self._maker = (style.effects, size), CoverMaker(style.effects, cell_px)
        cover = self._maker[1].cover(frame, labels, codes)
        self.hides_all = content.lacks_masks
        if style.is_live and style.expected:
            self.hides_all |= self._has_lost_one(style, seen, frame)
        return whole_cover(size, style.effects) if self.hides_all else cover

    def _note_covered(self, style: Style, content: Content, ids: set[int]) -> None:
        names = _names_by_id(style, content)
        for id in ids:
            self.covered |= {None, id - content.has_boxes, names.get(id, "").casefold()}

    def _read_cells(
        self, content: Content, effects: list[Effect | None], cell_px: int
    ) -> HostArray:
        """Returns two bytes of a label with an effect for each cell, and that effect's code."""
        textures, (width, height) = self._textures, self._textures.picture.size
        size = -(-width // cell_px), -(-height // cell_px)
        if not any(effects):
            return np.zeros((*size[::-1], 4), np.uint8)
        codes = np.array([code_of(effect) if effect else 0 for effect in effects])
        self._codes.reshape((len(codes), 1))
        self._codes.write(np.repeat(codes[None, :, None], 4, axis=2))
        frame, shader = textures.uniforms(content), ("effect_cells.frag", *content.flags)
        self._programs.fill(
            self._cells, size, *shader, **frame, palette=self._codes, cell_px=cell_px
        )
        cells = self._cells.read()
        textures.meter.count(Traffic.TO_HOST, cells.nbytes)
        return cells

    def _has_lost_one(self, style: Style, seen: set[int], frame: int) -> bool:
        """Returns whether an expected object has been without a mask for longer than is bridged."""
        categories, before = dict(style.categories), self._last_seen
        due = [id for id in style.expected if style.effects.on(id, categories.get(id, ""))]
        self._last_seen = {id: frame if id in seen else before.get(id, -1) for id in due}
        recent = range(max(frame - BRIDGED_FRAMES, 0), frame + 1)
        return any(last not in recent for last in self._last_seen.values())

    def close(self) -> None:
        for texture in (self._codes, self._cover, self._cells, self._halved, self._painted):
            texture.close()
