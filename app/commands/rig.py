"""Sets up what every command needs, in an order that reports bad input first."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from maskscope.app.commands.console import ProgressLine, tell
from maskscope.app.editor import Editor, GivenPrompt
from maskscope.app.engine import Engine
from maskscope.app.machine import Machine
from maskscope.app.media.live import Patience
from maskscope.app.media.opening import DEMOS, GL_DEMO, open_source
from maskscope.app.media.source import GPU_DECODER, Source
from maskscope.app.pipeline import Pipeline
from maskscope.app.settings import Settings
from maskscope.app.trace import metering
from maskscope.interop import prime
from maskscope.interop.errors import InputError, UnavailableError
from maskscope.interop.gl import GlContext
from maskscope.interop.meter import Meter
from maskscope.interop.picture import Picture
from maskscope.interop.window import WindowContext, offscreen_context
from maskscope.models.description import ModelRequest
from maskscope.models.runtime import require_onnx
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.request import SamRequest
from maskscope.render.display import Display

_Context = TypeVar("_Context", bound=GlContext)
_UNATTENDED = Patience(in_all=60)  # a script must not wait for ever on a stream that is gone
_GIVE_PROMPT = "give a --point or a --box, or another --model"


def on_demand(stack: ExitStack, open_context: Callable[[], _Context]) -> Callable[[], _Context]:
    """So that bad input is reported before any window opens."""
    return cache(lambda: stack.enter_context(closing(open_context())))


def open_inputs(
    settings: Settings, stack: ExitStack, context: Callable[[], GlContext], attended: bool = False
) -> tuple[Source, Picture]:
    if isinstance(settings.model, ModelRequest):
        require_onnx(settings.model.path)
    elif settings.model and isinstance(settings.model.origin, Path):
        Checkpoint(settings.model.origin)
    wishes = settings.live if attended else replace(settings.live, patience=_UNATTENDED)
    new_context = context().offer_another() if settings.source == GL_DEMO else None
    source, first = open_source(settings.source, settings.start, wishes, new_context)
    stack.callback(source.close)
    return source, first


def first_objects(settings: Settings, first: Picture) -> Editor:
    """From the command line, or else the demo's."""
    prompts = settings.prompts
    if settings.tracks and not prompts:
        prompts = (GivenPrompt(1, DEMOS[settings.source](first.index)),)
    return Editor.given(prompts, first)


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

    settings: Settings
    source: Source
    first: Picture
    meter: Meter
    machine: Machine
    engine: Engine
    pipeline: Pipeline
    display: Display | None

    def start(self, frames: int | None) -> None:
        """With no mask history and a first picture that seems new, so that all is computed."""
        first = replace(self.first)
        work = first_objects(self.settings, first).work
        self.pipeline.set_source(self.source, first, frames, work=work)


@contextmanager
def open_rig(settings: Settings, drawing: bool) -> Iterator[Rig]:
    with ExitStack() as stack:
        meter = stack.enter_context(metering(settings.trace, samples=100_000))
        offscreen = on_demand(stack, offscreen_context)
        source, first = open_inputs(settings, stack, offscreen)
        source.tell_to(tell)
        request = settings.model
        if isinstance(request, SamRequest) and not first_objects(settings, first).objects:
            if not drawing:
                raise InputError(f"SAM 2.1 has nothing to track; {_GIVE_PROMPT}.")
            tell(f"Running no model, since SAM 2.1 has nothing to track; {_GIVE_PROMPT}.")
            request = None
        context = offscreen() if drawing else None
        machine = stack.enter_context(closing(Machine(context)))
        stack.callback(source.close)  # it may come to use the GPU
        display = route_fallback = None
        if context:
            route, route_fallback = machine.choose_route(settings.display)
            display = stack.enter_context(closing(Display(context, machine.gpu, meter, route)))
        pipeline = stack.enter_context(closing(Pipeline(meter)))
        engine, fallback = machine.load(settings.backend, request, meter, ProgressLine())
        pipeline.set_engine(engine).result()
        decoder_fallback = machine.choose_decoder(settings.decoder, source, engine.backend)
        if source.decoder == GPU_DECODER and not source.live:
            first = source.picture(first.index) or first
        tell(source.fallback, fallback, route_fallback, decoder_fallback, *engine.notes)
        yield Rig(settings, source, first, meter, machine, engine, pipeline, display)
