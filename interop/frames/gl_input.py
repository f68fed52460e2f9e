"""Makes pictures from a GL texture or buffer, either directly in CUDA or through the host."""

import ctypes
import math
from typing import Any

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.gpu import Gpu, require_sharing
from maskscope.interop.cuda.registered import Registration
from maskscope.interop.frames.device_pixels import DevicePixels, PixelPool
from maskscope.interop.frames.picture import Picture, require_size
from maskscope.interop.frames.upright import DeviceUpright, plane_dtype, upright
from maskscope.interop.gl.context import GlContext, GlObject
from maskscope.interop.gl.images import (
    GlBuffer,
    GlTexture,
    layout_of,
    packing_into,
    texture_bound,
)
from maskscope.interop.gl.texture_copier import TextureCopier
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import InputError

_ELEMENTS = {1: "GL_UNSIGNED_BYTE", 2: "GL_HALF_FLOAT", 4: "GL_FLOAT"}


class GlInput(GlObject):
    """Copies a GL image into pictures. With a `gpu`, no pixel passes through the host.

    Alpha is ignored, and GL's state is preserved. Set `flip` if the first row is at the bottom, as
    GL draws it. The image must keep its storage until this is closed: change its pixels by drawing,
    glTexSubImage2D or glBufferSubData.
    """

    def __init__(
        self,
        context: GlContext,
        image: GlTexture | GlBuffer,
        gpu: Gpu | None,
        meter: Meter,
        flip: bool = False,
        bgr: bool = False,
    ) -> None:
        super().__init__(context)
        self._image, self._meter, self._flip, self._bgr = image, meter, flip, bgr
        self._pool: PixelPool | None = None
        self._registration: Registration | None = None
        self._copier: TextureCopier | None = None
        try:
            self._shape, self._dtype = layout_of(self.enter(), image)
            self._bytes = math.prod(self._shape) * self._dtype.itemsize
            require_size(self._shape[1], self._shape[0])
            if gpu:
                self._share_with(gpu)
        except BaseException:
            self.close()
            raise

    def _share_with(self, gpu: Gpu) -> None:
        gl, image = self.enter(), self._image
        require_sharing(self.context, gpu)
        self._pool = pool = PixelPool(gpu, self._meter)
        self._upright = DeviceUpright(pool.stream, self._flip, self._bgr)
        self._staging = DeviceBuffer(pool.stream)
        if self._shape[2] == 4:
            self._registration = Registration.of_texture(
                pool.stream, image.name, gl.GL_TEXTURE_2D, "READ_ONLY"
            )
            return
        if isinstance(image, GlTexture):
            self._copier = TextureCopier(gl, image.name, self._shape[0] * self._shape[1])
        name = self._copier.buffer if self._copier else image.name
        self._registration = Registration.of_buffer(pool.stream, name, "READ_ONLY")

    def set_meter(self, meter: Meter) -> None:
        self._meter = meter
        if self._pool:
            self._pool.stream.meter = meter

    def picture(self, index: int = 0, timestamp: float = 0.0) -> Picture:
        """Returns a copy of the image, taken after all GL work issued so far."""
        gl = self.enter()
        if layout_of(gl, self._image) != (self._shape, self._dtype):
            raise InputError("The GL image has changed its size or format; open it as a new input.")
        plane: HostArray | DevicePixels
        if self._pool:
            dtype = plane_dtype(self._dtype)
            plane = self._pool.make((*self._shape[:2], 4), dtype, self._copy_on_device)
        else:
            plane = upright(self._download(gl), self._flip, self._bgr)
        return Picture((plane,), timestamp=timestamp, index=index)

    def _download(self, gl: Any) -> HostArray:
        if isinstance(self._image, GlTexture):
            pixels = np.empty(self._shape, self._dtype)
            layout = gl.GL_RGBA if self._shape[2] == 4 else gl.GL_RGB
            element, address = getattr(gl, _ELEMENTS[self._dtype.itemsize]), pixels.ctypes.data
            with texture_bound(gl, self._image.name), packing_into(gl, 0):
                gl.glGetTexImage(gl.GL_TEXTURE_2D, 0, layout, element, ctypes.c_void_p(address))
        else:
            with packing_into(gl, self._image.name):
                data = gl.glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, self._bytes)
            pixels = np.frombuffer(data, self._dtype).reshape(self._shape)
        self._meter.count(Traffic.TO_HOST, self._bytes)
        return pixels

    def _copy_on_device(self, plane: DeviceArray) -> None:
        assert self._pool
        assert self._registration
        if self._copier:
            self._copier.fill()
        with self._registration.mapped():
            if self._shape[2] == 4:
                pixels = self._staging.array(self._shape, self._dtype)
                self._pool.stream.copy_from_texture(pixels, self._registration.texture())
            else:
                pixels = self._registration.memory().view(self._shape, self._dtype)
            self._upright.fill(plane, pixels)

    def _delete(self, gl: Any) -> None:
        try:
            if self._pool and self._registration:
                with self._pool.lock:
                    self._registration.close()
        finally:
            if self._copier:
                self._copier.delete()
            if self._pool:
                self._pool.close()
