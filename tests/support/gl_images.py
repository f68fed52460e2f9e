"""Textures and buffers of each kind that can be a model's input."""

import numpy as np

from maskscope.interop.gl.images import GlBuffer, GlTexture

KINDS = {
    "GL_RGBA8": (4, np.uint8),
    "GL_RGBA16F": (4, np.float16),
    "GL_RGBA32F": (4, np.float32),
    "GL_RGB32F": (3, np.float32),
    "buffer": (3, np.float32),
}


class Scene:
    """A user's texture or buffer, made with plain GL."""

    def __init__(self, gl, kind, size):
        self.gl, self.kind, self.size = gl, kind, size
        self._random = np.random.default_rng(0)
        if kind == "buffer":
            self.image = GlBuffer(int(gl.glGenBuffers(1)), size)
            gl.glBindBuffer(gl.GL_ARRAY_BUFFER, self.image.name)
            gl.glBufferData(gl.GL_ARRAY_BUFFER, 12 * size[0] * size[1], None, gl.GL_DYNAMIC_DRAW)
        else:
            self.image = GlTexture(int(gl.glGenTextures(1)))
            gl.glBindTexture(gl.GL_TEXTURE_2D, self.image.name)
            internal = getattr(gl, kind)
            gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, internal, *size, 0, gl.GL_RGB, gl.GL_FLOAT, None)

    def paint(self):
        gl, (channels, dtype) = self.gl, KINDS[self.kind]
        shape = (*self.size[::-1], channels)
        if dtype == np.uint8:
            pixels, element = self._random.integers(0, 256, shape, dtype), gl.GL_UNSIGNED_BYTE
        else:
            pixels, element = (
                self._random.uniform(-2, 3, shape).astype(dtype).astype("f4"),
                gl.GL_FLOAT,
            )
            pixels[0, 0] = -0.5
        if self.kind == "buffer":
            gl.glBindBuffer(gl.GL_ARRAY_BUFFER, self.image.name)
            gl.glBufferSubData(gl.GL_ARRAY_BUFFER, 0, pixels.nbytes, pixels)
        else:
            layout = gl.GL_RGB if channels == 3 else gl.GL_RGBA
            gl.glBindTexture(gl.GL_TEXTURE_2D, self.image.name)
            gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *self.size, layout, element, pixels)
        return pixels[..., :3]
