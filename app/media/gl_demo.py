"""Provides the source demo:gl: rolling balls, drawn in GL and read from the texture."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TypeVar

import numpy as np

from maskscope.app.media.source import Source
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.gl_input import GlInput
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.images import GlTexture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import MaskscopeError, UnavailableError
from maskscope.render.gl_objects import RGBA16F, Target
from maskscope.render.program import Program

SIZE = (960, 540)
_RATE, _LENGTH = 30.0, 360
_FOCAL_PX = 900.0
_FLOOR, _HORIZON_PX = -2.6, 80
# Each ball's radius, orbit radius, orbits per loop, and starting angle.
_BALLS = ((0.62, 2.3, 1, 4.2), (0.5, 1.15, -2, 0.3), (0.42, 3.3, -1, 2.6))
_T = TypeVar("_T")


def _balls(index: int) -> list[tuple[float, float, float, float]]:
    """Returns each ball's centre and radius. The eye is at the origin, and looks along z."""
    balls = []
    for radius, orbit, turns, start in _BALLS:
        angle = start + 2 * math.pi * turns * index / _LENGTH
        balls.append(
            (orbit * math.cos(angle), _FLOOR + radius, 8.5 + orbit * math.sin(angle), radius)
        )
    return balls


def red_ball(index: int) -> tuple[int, int, int, int]:
    """Returns the bounding box of the red ball."""
    x, y, z, radius = _balls(index)[0]
    left, right = (round(SIZE[0] / 2 + _FOCAL_PX * (x + side) / z) for side in (-radius, radius))
    top, bottom = (round(_HORIZON_PX - _FOCAL_PX * (y + side) / z) for side in (radius, -radius))
    return left, top, right, bottom


class GlDemoSource(Source):
    """Draws in its own context on its own thread, since several threads ask it for pictures."""

    def __init__(self, new_context: Callable[[], GlContext]) -> None:
        super().__init__("demo:gl", _RATE)
        self._thread = ThreadPoolExecutor(1, "scene")
        self._parts: ExitStack | None = ExitStack()
        try:
            self._run(lambda: self._open(new_context()))
        except BaseException:
            self.close()
            raise

    def _run(self, work: Callable[[], _T]) -> _T:
        return self._thread.submit(work).result()

    def _open(self, context: GlContext) -> None:
        assert self._parts is not None
        later = self._parts.enter_context(ExitStack())
        self._parts.callback(context.close)
        self._target, self._program = Target(context, RGBA16F), Program(context, "scene.frag")
        self._draw(0)
        texture = GlTexture(self._target.name)
        self._input = by_host = GlInput(context, texture, None, Meter(), flip=True)
        try:
            gpu = later.enter_context(closing(Gpu(context)))
            direct = GlInput(context, texture, gpu, Meter(), flip=True)
            if not np.array_equal(direct.picture().host_planes, by_host.picture().host_planes):
                raise UnavailableError("A texture reached CUDA changed; update the NVIDIA driver.")
        except MaskscopeError as error:
            self.input_route = "From its GL texture through the host"
            self.fallback = f"Reading demo:gl through the host: {error}"
        else:
            self._input, self.input_route = direct, "From its GL texture straight to CUDA"

    def _draw(self, index: int) -> None:
        red, yellow, blue = _balls(index)
        self._target.draw_into(SIZE)
        view = -SIZE[0] / 2, _HORIZON_PX - SIZE[1], SIZE[0] / 2, _HORIZON_PX
        slopes = tuple(edge / _FOCAL_PX for edge in view)
        self._program.run(red=red, yellow=yellow, blue=blue, view=slopes, ground=_FLOOR)

    @property
    def length(self) -> int:
        return _LENGTH

    def set_meter(self, meter: Meter) -> None:
        self._input.set_meter(meter)

    def picture(self, index: int) -> Picture | None:
        def capture() -> Picture:
            self._draw(index)
            return self._input.picture(index, index / _RATE)

        return self._run(capture) if index < _LENGTH else None

    def close(self) -> None:
        parts, self._parts = self._parts, None
        if parts is not None:
            with self._thread:
                self._run(parts.close)
