"""Sets up what every command needs, in an order that reports bad input first."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from maskscope.app.commands.console import tell
from maskscope.app.engine import Engine
from maskscope.app.machine import Machine
from maskscope.app.media.opening import open_source
from maskscope.app.media.source import Source
from maskscope.app.pipeline import Pipeline
from maskscope.app.settings import Settings
from maskscope.interop import prime
from maskscope.interop.errors import UnavailableError
from maskscope.interop.meter import Meter
from maskscope.interop.picture import Picture
from maskscope.interop.window import WindowContext, offscreen_context
from maskscope.models.runtime import require_onnx
from maskscope.render.display import Display


def open_inputs(settings: Settings, stack: ExitStack) -> tuple[Source, Picture]:
    if settings.model:
        require_onnx(settings.model.path)
    source, first = open_source(settings.source, settings.start)
    stack.callback(source.close)
    return source, first


def open_window(size: tuple[int, int], use_prime: bool) -> WindowContext:
    if not (use_prime and sys.platform == "linux" and prime.request_offload(os.environ)):
        return WindowContext(size)
    try:
        return WindowContext(size)
    except UnavailableError as error:
        prime.withdraw_offload(os.environ)
        window = WindowContext(size)
        tell(f"Going on without PRIME offload, which failed: {error}")
        return window


@dataclass(frozen=True)
class Rig:
    """For the commands that have no window."""

    source: Source
    first: Picture
    meter: Meter
    machine: Machine
    engine: Engine
    pipeline: Pipeline
    display: Display | None

    def start(self, frames: int | None) -> None:
        self.pipeline.set_source(self.source, self.first, frames)


@contextmanager
def open_rig(settings: Settings, drawing: bool) -> Iterator[Rig]:
    with ExitStack() as stack:
        source, first = open_inputs(settings, stack)
        meter = Meter(samples=100_000)
        context = stack.enter_context(closing(offscreen_context())) if drawing else None
        machine = stack.enter_context(closing(Machine(context)))
        display = route_fallback = None
        if context:
            route, route_fallback = machine.choose_route(settings.display)
            display = stack.enter_context(closing(Display(context, machine.gpu, meter, route)))
        pipeline = stack.enter_context(closing(Pipeline(meter)))
        engine, fallback = machine.load(settings.backend, settings.model, meter)
        pipeline.set_engine(engine).result()
        tell(fallback, route_fallback, *engine.notes)
        yield Rig(source, first, meter, machine, engine, pipeline, display)
