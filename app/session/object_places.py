"""Finds where the objects are in the picture that is shown, so that their names can follow them."""

import ctypes
from contextlib import ExitStack

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.profiling.meter import Traffic
from maskscope.render.display import Display
from maskscope.render.gl_objects import Fence, Target
from maskscope.render.textures import Content

Region = tuple[int, int, int, int]  # left, top, right, bottom, in the picture's pixels
_GRID = 192, 128
_WHILE_PLAYING_S = 0.05  # between two looks, which the eye takes for steady motion


def tops(labels: HostArray) -> dict[int, tuple[int, int]]:
    """Returns for each label but 0 the column and row of a cell in the middle of its upper edge.

    It is the edge's nearest cell to a point above the label's bulk, so a speck does not draw it.
    """
    flat, width = labels.ravel(), labels.shape[1]
    cells = np.flatnonzero(flat != 0)
    own, (rows, columns) = flat[cells].astype(np.intp), np.divmod(cells, width)
    area = np.bincount(own).clip(1)
    x, y, square = (np.bincount(own, values) / area for values in (columns, rows, rows * rows))
    y -= 2 * np.sqrt((square - y * y).clip(0))
    on_edge = (rows == 0) | (flat[cells - width] != own)
    own, rows, columns = own[on_edge], rows[on_edge], columns[on_edge]
    nearest_last = np.argsort(-np.hypot(columns - x[own], rows - y[own]), kind="stable")
    best = np.zeros(len(area), np.intp)
    best[own[nearest_last]] = nearest_last
    best = best[found := np.unique(own)]
    places = zip(columns[best].tolist(), rows[best].tolist(), strict=True)
    return dict(zip(found.tolist(), places, strict=True))


class ObjectPlaces:
    """Reads a small copy of the label texture, without waiting for the GPU.

    That costs the same for any number of objects, whereas their masks would each need inflating.
    It belongs to the GL thread.
    """

    def __init__(self, display: Display) -> None:
        self.by_id: dict[int, tuple[float, float]] = {}  # in pixels; a new dict for each answer
        self._display, self._context = display, display.textures.context
        self._fence: Fence | None = None
        self._asked: tuple[Content, Region] = Content(), (0, 0, 0, 0)
        self._due = 0.0
        gl = self._context.enter()
        with ExitStack() as parts:
            self._small = Target(self._context, display.textures.labels.kind)
            parts.callback(self._small.close)
            self._buffer, self._framebuffer = int(gl.glGenBuffers(1)), int(gl.glGenFramebuffers(1))
            parts.callback(gl.glDeleteBuffers, 1, [self._buffer])
            parts.callback(gl.glDeleteFramebuffers, 1, [self._framebuffer])
            self._parts = parts.pop_all()

    @property
    def is_settled(self) -> bool:
        return self._fence is None

    def update(self, region: Region | None, is_playing: bool = False) -> None:
        """Looks within that part of the picture, or with None nowhere. Call on every redraw."""
        if self._fence and self._fence.passed():
            self._fence.close()
            self._fence = None
            self._read()
        content = self._display.content
        if region is None or len(content.ids) < 2:
            self.by_id, self._asked = {}, (Content(), self._asked[1])
        elif not self._fence and (content is not self._asked[0] or region != self._asked[1]):
            now = self._display.textures.meter.now()
            if not is_playing or now >= self._due:
                self._asked, self._due = (content, region), now + _WHILE_PLAYING_S
                self._ask(region)

    def _ask(self, region: Region) -> None:
        gl, textures = self._context.enter(), self._display.textures
        kind, source = textures.labels.kind, gl.GL_READ_FRAMEBUFFER
        self._small.reshape(_GRID, kind)
        self._small.draw_into(_GRID)
        gl.glBindFramebuffer(source, self._framebuffer)
        gl.glFramebufferTexture2D(
            source, gl.GL_COLOR_ATTACHMENT0, gl.GL_TEXTURE_2D, textures.labels.name, 0
        )
        gl.glBlitFramebuffer(*region, 0, 0, *_GRID, gl.GL_COLOR_BUFFER_BIT, gl.GL_NEAREST)
        self._small.draw_into(_GRID)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, self._buffer)
        gl.glBufferData(gl.GL_PIXEL_PACK_BUFFER, self._bytes, None, gl.GL_STREAM_READ)
        transfer = getattr(gl, kind.layout), getattr(gl, kind.element)
        gl.glReadPixels(0, 0, *_GRID, *transfer, ctypes.c_void_p(0))
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        self._fence = Fence(self._context)
        textures.meter.count(Traffic.COUNTERS, self._bytes)

    @property
    def _bytes(self) -> int:
        return _GRID[0] * _GRID[1] * np.dtype(self._small.kind.dtype).itemsize

    def _read(self) -> None:
        gl, (content, (left, top, right, bottom)) = self._context.enter(), self._asked
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, self._buffer)
        data = gl.glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, self._bytes)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        labels = np.frombuffer(data, self._small.kind.dtype).reshape(_GRID[::-1])
        across, down = (right - left) / _GRID[0], (bottom - top) / _GRID[1]
        self.by_id = {
            content.ids[label]: (left + (column + 0.5) * across, top + row * down)
            for label, (column, row) in tops(labels).items()
            if label < len(content.ids)
        }

    def close(self) -> None:
        self._context.enter()
        if self._fence:
            self._fence.close()
        self._parts.close()
