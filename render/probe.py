"""Reads what the layer holds at one pixel, without waiting for the GPU."""

import ctypes
import math
import struct
from dataclasses import dataclass
from typing import Any

from maskscope.interop.frames.result import Form
from maskscope.interop.gl.context import GlObject
from maskscope.interop.profiling.meter import Traffic
from maskscope.render.gl_objects import Fence, Target
from maskscope.render.program_cache import ProgramCache
from maskscope.render.textures import Content, FrameTextures

_BYTES = 4


@dataclass(frozen=True)
class Sample:
    point_xy_px: tuple[int, int]
    form: Form
    non_finite: bool
    label: int = 0
    level: float = 0.0  # the top probability, a matte's opacity, or a scalar map's value
    rgb: tuple[int, ...] = ()  # for an output picture


def _unpacked(point: tuple[int, int], form: Form, data: bytes) -> Sample:
    if form == Form.SCALAR:
        (value,) = struct.unpack("<f", data)
        return Sample(point, form, not math.isfinite(value), level=value)
    if form == Form.PICTURE:
        return Sample(point, form, data[3] < 250, rgb=tuple(data[:3]))
    label, level, broken = struct.unpack("<HBB", data)
    return Sample(point, form, broken > 0, label, level / 255)


class Probe(GlObject):
    def __init__(self, textures: FrameTextures) -> None:
        super().__init__(textures.context)
        gl = self.enter()
        self._textures = textures
        self._target = Target(self.context)
        self._programs = ProgramCache(self.context)
        self._buffer = int(gl.glGenBuffers(1))
        self._fence: Fence | None = None
        self._asked = (0, 0), Form.SCORES

    @property
    def busy(self) -> bool:
        return self._fence is not None

    def ask(self, point_xy_px: tuple[int, int], content: Content) -> None:
        """Starts reading one pixel, which `answer` returns later. Call it only while not `busy`."""
        gl, textures, form = self.enter(), self._textures, content.form
        assert form is not None
        self._asked = point_xy_px, form
        program = self._programs.get("probe.frag", form.name)
        self._target.draw_into((1, 1))
        program.run(**textures.uniforms(content), point=point_xy_px)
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
        data = bytes(gl.glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, _BYTES))
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, 0)
        return _unpacked(*self._asked, data)

    def _delete(self, gl: Any) -> None:
        if self._fence:
            self._fence.close()
        gl.glDeleteBuffers(1, [self._buffer])
        self._programs.close()
        self._target.close()
