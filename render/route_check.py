"""Opens a display route, and checks it by sending a known pattern through it."""

from contextlib import closing

import numpy as np

from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput, Result, Scores
from maskscope.interop.gl.context import GlContext
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import Availability, UnavailableError
from maskscope.render import decode_host
from maskscope.render.routes import CopyRoute, Route, ZeroCopyRoute
from maskscope.render.textures import FrameTextures

ZERO_COPY, COPY = "zero-copy", "copy"


def open_route(name: str, textures: FrameTextures, gpu: Gpu | None) -> Route:
    if name == COPY:
        return CopyRoute(textures, gpu)
    assert gpu is not None
    return ZeroCopyRoute(textures, gpu)


def check_route(name: str, context: GlContext, gpu: Gpu | None) -> Availability:
    def attempt() -> str:
        random = np.random.default_rng(0)
        rgba = random.integers(0, 256, (23, 37, 4), np.uint8)
        scores = Scores(random.standard_normal((5, 6, 7), np.float32))
        with (
            closing(FrameTextures(context, Meter())) as textures,
            closing(open_route(name, textures, gpu)) as route,
        ):
            route.present(Result(Picture((rgba,)), rgba, ModelOutput.of(scores)))
            picture, labels = textures.picture.read(), textures.labels.read()
        expected = decode_host.decode(scores, (37, 23)).labels
        if not (np.array_equal(picture, rgba) and np.array_equal(labels, expected)):
            raise UnavailableError(
                f"A test pattern came back wrong through the {name} route on "
                f"{context.renderer}; update the graphics driver."
            )
        return f"A test pattern came back right on {context.renderer}."

    return Availability.of(attempt)
