"""Reads the class and confidence at one pixel, without waiting for the GPU."""

import ctypes
from dataclasses import dataclass
from typing import Any

from maskscope.interop.gl import GlObject
from maskscope.interop.meter import Traffic
from maskscope.render.gl_objects import Fence, Program, Target
from maskscope.render.textures import FrameTextures

_BYTES = 4


@dataclass(frozen=True)
class Sample:
    point_xy_px: tuple[int, int]
    label: int
    confidence: float
    non_finite: bool


class Probe(GlObject):
    def __init__(self, textures: FrameTextures) -> None:
        super().__init__(textures.context)
        gl = self.enter()
        self._textures = textures
        self._target = Target(self.context)
        self._program = Program(self.context, "probe.frag")
        self._buffer = int(gl.glGenBuffers(1))
        self._fence: Fence | None = None
        self._point = (0, 0)

    @property
    def busy(self) -> bool:
        return self._fence is not None

    def ask(self, point_xy_px: tuple[int, int]) -> None:
        """Only while not `busy`."""
        gl, textures = self.enter(), self._textures
        self._point = point_xy_px
        self._target.draw_into((1, 1))
        self._program.run(labels=textures.labels, cells=textures.cells, point=point_xy_px)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, self._buffer)
        gl.glBufferData(gl.GL_PIXEL_PACK_BUFFER, _BYTES, None, gl.GL_STREAM_READ)
        gl.glReadPixels(0, 0, 1, 1, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, ctypes.c_void_p(0))
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        self._fence = Fence(self.context)
        textures.meter.count(Traffic.COUNTERS, _BYTES)

    def answer(self) -> Sample | None:
        gl = self.enter()
        if not (self._fence and self._fence.passed()):
            return None
        self._fence.close()
        self._fence = None
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, self._buffer)
        low, high, confidence, broken = bytes(
            gl.glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, _BYTES)
        )
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        return Sample(self._point, high << 8 | low, confidence / 255, broken > 0)

    def _delete(self, gl: Any) -> None:
        if self._fence:
            self._fence.close()
        gl.glDeleteBuffers(1, [self._buffer])
        self._program.close()
        self._target.close()
