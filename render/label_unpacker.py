"""Copies labels from a pixel buffer into their texture with a compute shader.

NVIDIA's driver would draw them, which takes ten times as long on its data-centre GPUs.
"""

from typing import Any

from maskscope.interop.gl.context import GlContext, GlObject
from maskscope.render.gl_objects import Texture
from maskscope.render.program import ComputeProgram


class LabelUnpacker(GlObject):
    def __init__(self, context: GlContext) -> None:
        self._program = ComputeProgram(context, "unpack.frag", INTEGERS=1)
        super().__init__(context)
        gl = self.enter()
        self._view = int(gl.glGenTextures(1))
        self.max_bytes = int(gl.glGetIntegerv(gl.GL_MAX_TEXTURE_BUFFER_SIZE))  # that it can reach

    def fill(self, labels: Texture, buffer: int, offset: int, pitch: int) -> None:
        """Takes a buffer's name, and where the rows lie in it, in bytes."""
        gl, size = self.enter(), labels.kind.pixel_bytes
        gl.glActiveTexture(gl.GL_TEXTURE0)
        gl.glBindTexture(gl.GL_TEXTURE_BUFFER, self._view)
        gl.glTexBuffer(gl.GL_TEXTURE_BUFFER, getattr(gl, labels.kind.internal), buffer)
        self._program.fill(labels, first=offset // size, pitch=pitch // size)

    def _delete(self, gl: Any) -> None:
        gl.glDeleteTextures([self._view])
        self._program.close()
