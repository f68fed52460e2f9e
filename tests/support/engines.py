"""A model on any backend, from pictures to what the textures would hold."""

from contextlib import closing

from maskscope.app.runtime.engine import CudaEngine, HostEngine
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.models.backends.host import HostBackend
from maskscope.models.onnx.choices import Choices
from maskscope.render.readback import Readback


class Runner:
    def __init__(self, stack, gpu, request, name="cpu", execution=None):
        if gpu:
            self.engine = CudaEngine(request, gpu, Meter(), execution)
        else:
            self.engine = HostEngine(request, Meter(), HostBackend(name, execution))
        stack.callback(self.engine.close)
        self.engine.prepare()
        self._readback = stack.enter_context(closing(Readback(gpu, Meter(), Traffic.EXPORT)))

    def decoded(self, picture, frame_context=None):
        with self.engine.process(picture, frame_context) as result:
            images, (first, second, counts) = self._readback.images_and_layer(result)
            self.images = dict(zip(result.images, (image.copy() for image in images), strict=True))
            return first.copy(), second.copy(), counts

    def labels(self, picture):
        return self.decoded(picture)[0]

    def tune(self, shows_input=False, **changes):
        self.engine.apply_edits(self.engine.model.with_edits(Choices(**changes)), shows_input)
