"""Copies a texture of three channels, which CUDA cannot register, into a buffer, which it can.

A shader does it: NVIDIA's driver serves glGetTexImage and glReadPixels for RGB32F from the host.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.gl.context import restore_program
from maskscope.interop.gl.images import packing_into, texture_bound
from maskscope.interop.system.errors import MaskscopeError

_SHADER = Path(__file__).with_name("texture_copier.vert")
_RUN = 16  # texels per vertex


def _one(names: Any) -> int:
    return int(np.ravel(names)[0])


def _program(gl: Any) -> int:
    program, shader = gl.glCreateProgram(), gl.glCreateShader(gl.GL_VERTEX_SHADER)
    gl.glShaderSource(shader, _SHADER.read_text("utf-8"))
    gl.glCompileShader(shader)
    gl.glAttachShader(program, shader)
    gl.glDeleteShader(shader)
    names = ctypes.cast(
        (ctypes.c_char_p * 1)(b"rgb"), ctypes.POINTER(ctypes.POINTER(ctypes.c_char))
    )
    gl.glTransformFeedbackVaryings(program, 1, names, gl.GL_INTERLEAVED_ATTRIBS)
    gl.glLinkProgram(program)
    if not gl.glGetProgramiv(program, gl.GL_LINK_STATUS):
        raise MaskscopeError(f"{_SHADER.name} fails: {gl.glGetProgramInfoLog(program)!r}")
    return int(program)


class TextureCopier:
    """Copies an RGB32F texture into `buffer`, and preserves GL's state.

    Its owner, a `GlObject`, calls `enter` before each use.
    """

    def __init__(self, gl: Any, texture: int, pixels: int) -> None:
        self._gl, self._texture, self._runs = gl, texture, -(-pixels // _RUN)
        self._program = _program(gl)
        self.buffer, self._vertices = _one(gl.glGenBuffers(1)), _one(gl.glGenVertexArrays(1))
        self._feedback = _one(gl.glGenTransformFeedbacks(1))
        with packing_into(gl, self.buffer):
            gl.glBufferData(
                gl.GL_PIXEL_PACK_BUFFER, 12 * _RUN * self._runs, None, gl.GL_STREAM_COPY
            )
        # The texture's own filter may want mipmaps that it lacks, and it would then read as black.
        self._sampler = _one(gl.glGenSamplers(1))
        gl.glSamplerParameteri(self._sampler, gl.GL_TEXTURE_MIN_FILTER, gl.GL_NEAREST)
        # Nothing is drawn, but GL wants a complete framebuffer all the same.
        self._framebuffer, self._renderbuffer = (
            _one(gl.glGenFramebuffers(1)),
            _one(gl.glGenRenderbuffers(1)),
        )
        with self._bound():
            gl.glRenderbufferStorage(gl.GL_RENDERBUFFER, gl.GL_RGBA8, 1, 1)
            gl.glFramebufferRenderbuffer(
                gl.GL_DRAW_FRAMEBUFFER,
                gl.GL_COLOR_ATTACHMENT0,
                gl.GL_RENDERBUFFER,
                self._renderbuffer,
            )
            gl.glBindBufferBase(gl.GL_TRANSFORM_FEEDBACK_BUFFER, 0, self.buffer)

    @contextmanager
    def _bound(self) -> Iterator[None]:
        gl, feedback = self._gl, self._gl.GL_TRANSFORM_FEEDBACK
        unit = _one(gl.glGetIntegerv(gl.GL_ACTIVE_TEXTURE)) - gl.GL_TEXTURE0
        bindings: tuple[tuple[str, Callable[..., None], tuple[Any, ...], int], ...] = (
            ("GL_CURRENT_PROGRAM", restore_program, (gl,), self._program),
            ("GL_VERTEX_ARRAY_BINDING", gl.glBindVertexArray, (), self._vertices),
            ("GL_SAMPLER_BINDING", gl.glBindSampler, (unit,), self._sampler),
            (
                "GL_RENDERBUFFER_BINDING",
                gl.glBindRenderbuffer,
                (gl.GL_RENDERBUFFER,),
                self._renderbuffer,
            ),
            (
                "GL_DRAW_FRAMEBUFFER_BINDING",
                gl.glBindFramebuffer,
                (gl.GL_DRAW_FRAMEBUFFER,),
                self._framebuffer,
            ),
            (
                "GL_TRANSFORM_FEEDBACK_BUFFER_BINDING",
                gl.glBindBuffer,
                (gl.GL_TRANSFORM_FEEDBACK_BUFFER,),
                self.buffer,
            ),
            (
                "GL_TRANSFORM_FEEDBACK_BINDING",
                gl.glBindTransformFeedback,
                (feedback,),
                self._feedback,
            ),
        )
        with ExitStack() as undo:
            for state, bind, target, name in bindings:
                undo.callback(partial(bind, *target), _one(gl.glGetIntegerv(getattr(gl, state))))
                bind(*target, name)
            if not gl.glIsEnabled(gl.GL_RASTERIZER_DISCARD):
                undo.callback(gl.glDisable, gl.GL_RASTERIZER_DISCARD)
                gl.glEnable(gl.GL_RASTERIZER_DISCARD)
            gl.glUniform1i(gl.glGetUniformLocation(self._program, "image"), unit)
            yield

    def fill(self) -> None:
        gl = self._gl
        with self._bound(), texture_bound(gl, self._texture):
            gl.glBeginTransformFeedback(gl.GL_POINTS)
            gl.glDrawArrays(gl.GL_POINTS, 0, self._runs)
            gl.glEndTransformFeedback()

    def delete(self) -> None:
        gl = self._gl
        gl.glDeleteProgram(self._program)
        for delete, name in (
            (gl.glDeleteTransformFeedbacks, self._feedback),
            (gl.glDeleteBuffers, self.buffer),
            (gl.glDeleteVertexArrays, self._vertices),
            (gl.glDeleteSamplers, self._sampler),
            (gl.glDeleteFramebuffers, self._framebuffer),
            (gl.glDeleteRenderbuffers, self._renderbuffer),
        ):
            delete(1, [name])
