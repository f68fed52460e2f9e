"""Describes a caller's GL textures and buffers, and inspects them without changing GL's state."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskscope.interop.system.errors import InputError

_FORMATS = {
    "GL_RGBA8": (4, np.uint8),
    "GL_RGBA16F": (4, np.float16),
    "GL_RGBA32F": (4, np.float32),
    "GL_RGB32F": (3, np.float32),
}
_TIGHT_PACKING = {
    "GL_PACK_ALIGNMENT": 4,
    "GL_PACK_ROW_LENGTH": 0,
    "GL_PACK_SKIP_ROWS": 0,
    "GL_PACK_SKIP_PIXELS": 0,
    "GL_PACK_SWAP_BYTES": 0,
}


@dataclass(frozen=True)
class GlTexture:
    """Refers to level 0 of a 2D texture."""

    name: int


@dataclass(frozen=True)
class GlBuffer:
    """Refers to a buffer that holds tightly packed rows of float32 RGB from its start."""

    name: int
    size: tuple[int, int]


@contextmanager
def texture_bound(gl: Any, name: int) -> Iterator[None]:
    before = int(gl.glGetIntegerv(gl.GL_TEXTURE_BINDING_2D))
    with suppress(gl.GLError):  # PyOpenGL raises only in a context that it knows
        gl.glBindTexture(gl.GL_TEXTURE_2D, name)
    gl.glGetError()
    if gl.glGetIntegerv(gl.GL_TEXTURE_BINDING_2D) != name:
        raise InputError(f"Texture {name} is not a GL_TEXTURE_2D; copy it into one.")
    try:
        yield
    finally:
        gl.glBindTexture(gl.GL_TEXTURE_2D, before)


@contextmanager
def packing_into(gl: Any, buffer: int) -> Iterator[None]:
    """Makes pixel reads in the block write packed rows to `buffer`, or to host memory for 0."""
    bound = int(gl.glGetIntegerv(gl.GL_PIXEL_PACK_BUFFER_BINDING))
    before = {name: int(gl.glGetIntegerv(getattr(gl, name))) for name in _TIGHT_PACKING}

    def apply(name: int, packing: dict[str, int]) -> None:
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, name)
        for parameter, value in packing.items():
            gl.glPixelStorei(getattr(gl, parameter), value)

    apply(buffer, _TIGHT_PACKING)
    try:
        yield
    finally:
        apply(bound, before)


def layout_of(gl: Any, image: GlTexture | GlBuffer) -> tuple[tuple[int, int, int], np.dtype[Any]]:
    """Returns the image's shape (height, width, channels) and its dtype."""
    if isinstance(image, GlBuffer):
        if not gl.glIsBuffer(image.name):
            raise InputError(f"This GL context has no buffer {image.name}.")
        with packing_into(gl, image.name):
            held = int(gl.glGetBufferParameteriv(gl.GL_PIXEL_PACK_BUFFER, gl.GL_BUFFER_SIZE))
        width, height = image.size
        if min(image.size) < 1 or held < 12 * width * height:
            raise InputError(
                f"Buffer {image.name} has {held:,} bytes, which is no picture of {width}×{height} "
                "RGB floats; check its size."
            )
        return (height, width, 3), np.dtype(np.float32)
    if not gl.glIsTexture(image.name):
        raise InputError(f"This GL context has no texture {image.name}.")
    with texture_bound(gl, image.name):
        width, height, internal = (
            int(gl.glGetTexLevelParameteriv(gl.GL_TEXTURE_2D, 0, getattr(gl, f"GL_TEXTURE_{part}")))
            for part in ("WIDTH", "HEIGHT", "INTERNAL_FORMAT")
        )
    if not width * height:
        raise InputError(f"Texture {image.name} is empty; give it storage first.")
    for name, (channels, dtype) in _FORMATS.items():
        if internal == getattr(gl, name):
            return (height, width, channels), np.dtype(dtype)
    raise InputError(
        f"Texture {image.name} has the format {internal:#x}; use one of {', '.join(_FORMATS)}."
    )
