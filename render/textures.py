"""The textures that hold a frame, whichever route fills them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from maskscope.interop.gl import GlContext
from maskscope.interop.meter import Clock, Meter
from maskscope.interop.result import Result
from maskscope.interop.timers import GpuTimer
from maskscope.render.gl_objects import R8UI, R16F, R16UI, RG8, RGBA8, Texture, TimerQuery
from maskscope.render.masks import label_dtype


class FrameTextures:
    """`labels` and `cells` hold what `Masks` describes."""

    def __init__(self, context: GlContext, meter: Meter) -> None:
        self.context = context
        self.meter = meter
        self.picture = Texture(context, RGBA8)
        self.labels = Texture(context, R8UI)
        self.cells = Texture(context, RG8)
        self.preview = Texture(context, R16F)
        self.timer = GpuTimer(meter, Clock.GL, self._new_query)
        self._queries: list[TimerQuery] = []

    def _new_query(self) -> TimerQuery:
        self._queries.append(TimerQuery(self.context, self.meter.now))
        return self._queries[-1]

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Times GL work on a frame."""
        return self._in_software(name) if self.context.is_software else self.timer.stage(name)

    @contextmanager
    def _in_software(self, name: str) -> Iterator[None]:
        """A software rasteriser's queries miss uploads, and their first answer is nonsense."""
        gl = self.context.enter()
        gl.glFinish()
        with self.meter.stage(name):
            yield
            gl.glFinish()

    def reshape_for(self, result: Result) -> list[Texture]:
        """Gives the textures to fill: those of `result.images`, then labels and cells, if any."""
        images = [self.picture, self.preview][: len(result.images)]
        for texture, image in zip(images, result.images, strict=True):
            texture.reshape((image.shape[1], image.shape[0]))
        if result.scores is None:
            return images
        narrow = label_dtype(result.scores.classes).itemsize == 1
        self.labels.reshape(result.picture.size, R8UI if narrow else R16UI)
        self.cells.reshape(result.scores.size)
        return [*images, self.labels, self.cells]

    def close(self) -> None:
        for gl_object in (*self._queries, self.preview, self.cells, self.labels, self.picture):
            gl_object.close()
