"""Loads a model, in the same way for the window, the commands and the library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from maskscope.app.runtime.cpu_check import CpuCheck
from maskscope.app.runtime.engine import Engine
from maskscope.app.runtime.machine import AUTO, Machine
from maskscope.interop.cuda.gpu import Gpu, tensor_core_warning
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.backend import Execution
from maskscope.models.backends.host import canonical_backend
from maskscope.models.combined.beside import parallel
from maskscope.models.combined.seeded import seeded
from maskscope.models.model import ModelInfo, ModelSpec, Role


@dataclass(frozen=True)
class LoadRequest:
    spec: ModelSpec | None = None  # with none, pictures only pass through
    backend: str = AUTO
    execution: Execution = field(default_factory=Execution)
    companions: Mapping[Role, ModelSpec] = field(default_factory=dict)
    detect_every: int = 1

    def spec_of(self, role: Role | None) -> ModelSpec | None:
        return self.companions.get(role) if role else self.spec

    def with_spec(self, spec: ModelSpec | None, role: Role | None = None) -> "LoadRequest":
        """Returns it with another main model, or another companion."""
        if role is None:
            return replace(self, spec=spec)
        others = {key: each for key, each in self.companions.items() if key != role}
        return replace(self, companions=others | ({role: spec} if spec else {}))

    def combined(self) -> ModelSpec | None:
        """Returns the model with its companions. A detector waits for a model that tracks."""
        spec, (detector, beside) = self.spec, map(self.companions.get, (Role.DETECTOR, Role.BESIDE))
        if spec and detector and spec.takes_prompts:
            spec = seeded(detector, spec, self.detect_every)
        return parallel(spec, beside) if spec and beside else spec


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to run. The other fields stay valid after `engine` is closed."""

    request: LoadRequest
    engine: Engine
    info: ModelInfo | None
    fallback: str | None  # why `auto` chose a slower backend
    notes: tuple[str, ...]  # on where and how it runs
    cpu_check: CpuCheck  # which the caller runs
    companions: Mapping[Role, ModelInfo]

    @property
    def doubts(self) -> tuple[str, ...]:
        """What was only assumed about the models."""
        others = (f"{m.name}: {doubt}" for m in self.companions.values() for doubt in m.doubts)
        return *(self.info.doubts if self.info else ()), *others

    @property
    def warnings(self) -> tuple[str, ...]:
        """The fallback, notes and warnings that the user should see."""
        return *filter(None, [self.fallback]), *self.notes, *self.doubts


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
    if (spec := request.combined()) and not is_interactive:
        spec.check_complete()
    backend, how = canonical_backend(request.backend), (meter, request.execution, progress)
    engine, fallback = machine.open_engine(backend, spec, *how, can_make_room)
    start(engine)
    notes = *engine.notes, *_card_notes(machine.gpu, engine.model)
    return LoadedModel(
        request, engine, engine.model, fallback, notes, CpuCheck(engine), engine.companions
    )
