"""Loads a model, in the same way for the window, the commands and the library."""

from collections.abc import Callable
from dataclasses import dataclass, field

from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.engine import Engine
from maskscope.app.runtime.machine import AUTO, Machine
from maskscope.interop.cuda.gpu import Gpu, tensor_core_warning
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.backend import Execution
from maskscope.models.backends.host import canonical_backend
from maskscope.models.model import ModelInfo, ModelSpec


@dataclass(frozen=True)
class LoadRequest:
    spec: ModelSpec | None = None  # with none, pictures only pass through
    backend: str = AUTO
    execution: Execution = field(default_factory=Execution)


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to run. The other fields stay valid after `engine` is closed."""

    request: LoadRequest
    engine: Engine
    info: ModelInfo | None
    fallback: str | None  # why `auto` chose a slower backend
    notes: tuple[str, ...]  # on where and how it runs
    cpu_check: CpuCheck  # which the caller runs

    @property
    def warnings(self) -> tuple[str, ...]:
        """The fallback, notes and warnings that the user should see."""
        doubts = self.info.doubts if self.info else ()
        return *filter(None, [self.fallback]), *self.notes, *doubts


def _prepare_here(engine: Engine) -> None:
    try:
        engine.prepare()
    except BaseException:
        engine.close()
        raise


def _card_notes(gpu: Gpu | None, model: ModelInfo | None) -> list[str]:
    if not (gpu and model and model.needs_tensor_cores):
        return []
    return list(filter(None, [tensor_core_warning(gpu.name, gpu.architecture)]))


def load_model(
    machine: Machine,
    request: LoadRequest,
    meter: Meter,
    progress: Callable[[str | None], None] = lambda _: None,
    start: Callable[[Engine], None] = _prepare_here,
    is_interactive: bool = False,
    can_make_room: bool = False,
) -> LoadedModel:
    """Downloads the model, chooses its backend, opens it and warms it up.

    `progress` gets lines of text, and None at the end. `start` prepares the engine on the thread
    that will run it, and closes it if that fails: give `Pipeline.use_engine` to play with it.
    An incomplete model is refused, unless a user can complete it (`is_interactive`).
    With `can_make_room`, a lack of memory is raised, where `auto` would try a slower backend.
    """
    if request.spec and not is_interactive:
        request.spec.check_complete()
    backend, how = canonical_backend(request.backend), (meter, request.execution, progress)
    engine, fallback = machine.open_engine(backend, request.spec, *how, can_make_room)
    start(engine)
    notes = *engine.notes, *_card_notes(machine.gpu, engine.model)
    return LoadedModel(request, engine, engine.model, fallback, notes, CpuCheck(engine))
