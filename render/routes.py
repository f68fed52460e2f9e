"""The two ways from a result to the frame's textures. Both serve every backend."""

from contextlib import ExitStack
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, Memory, aligned
from maskscope.interop.cuda.buffers import Uploader
from maskscope.interop.cuda.gpu import Gpu, require_sharing
from maskscope.interop.cuda.registered import RegisteredBuffer, Registration
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.result import Layer, Result
from maskscope.interop.profiling.meter import Traffic
from maskscope.render.decode_device import DeviceDecoder
from maskscope.render.gl_objects import StagingBuffer, Texture
from maskscope.render.label_unpacker import LabelUnpacker
from maskscope.render.masks import Counts
from maskscope.render.readback import Readback
from maskscope.render.textures import FrameTextures

_SMALL_LAYERS_BYTES = 1 << 19


class Route(Protocol):
    """Fills the frame's textures from a result. It belongs to the GL thread."""

    def present(self, result: Result) -> None: ...

    def counts(self) -> Counts | None:
        """Returns the last layer's counts, or None until they are known."""

    def poll(self) -> None:
        """Collects finished timings."""

    def close(self) -> None: ...


class CopyRoute:
    """Fills the textures from host memory."""

    def __init__(self, textures: FrameTextures, gpu: Gpu | None) -> None:
        self._textures = textures
        self._readback = Readback(gpu, textures.meter, Traffic.TO_HOST)
        self._counts: Counts | None = None
        self._staging: dict[Texture, StagingBuffer] = {}

    def present(self, result: Result) -> None:
        textures = self._textures.reshape_for(result)
        images, decoded = self._readback.images_and_layer(result)
        arrays = [*images, *decoded[:2]] if decoded else images
        self._counts = decoded.counts if decoded else None
        with self._textures.stage("textures"):
            for texture, array in zip(textures, arrays, strict=True):
                texture.write(array, self._staging_for(texture))
                self._textures.meter.count(Traffic.TO_DEVICE, array.nbytes)

    def _staging_for(self, texture: Texture) -> StagingBuffer | None:
        if not (texture in self._staging or texture.context.is_software):
            self._staging[texture] = StagingBuffer(texture.context)
        return self._staging.get(texture)

    def counts(self) -> Counts | None:
        return self._counts

    def poll(self) -> None:
        """Does nothing, since `present` has waited for all that it timed."""

    def close(self) -> None:
        with ExitStack() as steps:
            for buffer in self._staging.values():
                steps.callback(buffer.close)
            self._readback.close()


def _pitch(texture: Texture) -> int:
    return aligned(texture.size[0] * texture.kind.pixel_bytes, 4)


def _view(memory: Memory, texture: Texture, offset: int) -> DeviceArray:
    kind = texture.kind
    strides = (_pitch(texture), kind.pixel_bytes, 1)[: 2 + len(kind.channels)]
    return memory.view((*texture.size[::-1], *kind.channels), kind.dtype, offset, strides)


class ZeroCopyRoute:
    """Lets the kernels write into one pixel buffer, and copies the picture into its texture.

    Both are mapped together, once a frame.
    """

    def __init__(self, textures: FrameTextures, gpu: Gpu) -> None:
        require_sharing(textures.context, gpu)
        self._textures = textures
        self._buffer: RegisteredBuffer | None = None
        self._picture: Registration | None = None
        with ExitStack() as rollback:
            self._stream = Stream(gpu, textures.meter)
            rollback.callback(self._stream.close)
            self._decoder = DeviceDecoder(self._stream)
            self._uploader = Uploader(self._stream)
            context = textures.context
            self._unpacker = LabelUnpacker(context) if context.prefers_compute else None
            rollback.pop_all()

    def present(self, result: Result) -> None:
        if result.picture.size != self._textures.picture.size:
            self._unregister_picture()  # reshaping frees what is registered
        textures = self._textures.reshape_for(result)
        direct = self._registered_pictures(result)
        textures = textures[len(direct) :]
        sizes = [aligned(_pitch(texture) * texture.size[1]) for texture in textures]
        *offsets, total = accumulate(sizes, initial=0)
        buffer = self._buffer_of(total)
        # The map comes first: the GPU changes over from GL while the host issues the rest.
        with buffer.mapped(*direct) as memory, result.read_on(self._stream):
            images, layer = self._on_device(result)
            for picture in direct:
                self._stream.copy_to_texture(picture.texture(), images.pop(0))
            views = list(map(_view, [memory] * len(textures), textures, offsets))
            for view, image in zip(views, images, strict=False):
                self._stream.copy(view, image)
            if layer:
                self._decoder.decode(layer, *views[-2:])
        with self._textures.stage("textures"), buffer.unpacking() as name:
            unpacker = self._unpacker
            for texture, offset in zip(textures, offsets, strict=True):
                if unpacker and texture is self._textures.labels and total <= unpacker.max_bytes:
                    unpacker.fill(texture, name, offset, _pitch(texture))
                else:
                    texture.write_from_buffer(offset)

    def _registered_pictures(self, result: Result) -> list[Registration]:
        """Returns the picture's texture, if the result has a picture."""
        if result.rgba is None:
            return []
        if self._picture is None:
            texture = self._textures.picture
            where = texture.name, texture.enter().GL_TEXTURE_2D
            self._picture = Registration.of_texture(self._stream, *where, "WRITE_DISCARD")
        return [self._picture]

    def _unregister_picture(self) -> None:
        picture, self._picture = self._picture, None
        if picture:
            self._textures.context.enter()
            picture.close()

    def _buffer_of(self, size: int) -> RegisteredBuffer:
        """Returns a buffer of at least `size` bytes, with spare room for layers that come and go.

        Registering a new one takes milliseconds.
        """
        roomy = size + size // 3 + _SMALL_LAYERS_BYTES
        if self._buffer is None or not size <= self._buffer.size <= 2 * roomy:
            self._close_buffer()
            self._buffer = RegisteredBuffer(self._textures.context, self._stream, roomy)
        return self._buffer

    def _on_device(self, result: Result) -> tuple[list[DeviceArray], Layer | None]:
        images: list[Any] = list(result.images.values())
        if result.is_on_device:
            return images, result.layer
        if result.layer is None:
            return self._uploader.send(images, "result_upload"), None
        sent = self._uploader.send(
            [*images, *map(np.asarray, result.layer.arrays)], "result_upload"
        )
        return sent[: len(images)], result.layer.with_arrays(sent[len(images) :])

    def counts(self) -> Counts | None:
        return self._decoder.counts()

    def poll(self) -> None:
        self._stream.timer.poll()

    def _close_buffer(self) -> None:
        buffer, self._buffer = self._buffer, None
        if buffer:
            buffer.close()

    def close(self) -> None:
        self._textures.context.require_owner()
        with ExitStack() as steps:
            steps.callback(self._stream.close)
            steps.callback(self._close_buffer)
            if self._unpacker:
                steps.callback(self._unpacker.close)
            self._unregister_picture()
