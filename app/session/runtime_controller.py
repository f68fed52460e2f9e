"""Switches the window's model, backend and decoder."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from maskscope.app.media.source import CPU_DECODER, Source
from maskscope.app.options.settings import Settings
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.runtime.first_size import size_for_this_cpu
from maskscope.app.runtime.jobs import MODELS, FatalErrors, Jobs
from maskscope.app.runtime.loading import LoadedModel, LoadRequest
from maskscope.app.runtime.machine import AUTO, BACKENDS, Machine
from maskscope.app.runtime.messages import Messages
from maskscope.app.session.comparing import Comparer
from maskscope.app.session.model_loader import ModelLoader
from maskscope.app.session.onnx_editor import OnnxEditor
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import CPU, CUDA, Backend, Execution
from maskscope.models.catalogue.onnx_models import locate
from maskscope.models.lookup import find_model
from maskscope.models.model import ModelInfo, ModelSpec, Progress, Role, Traits, traits_of
from maskscope.models.sam2.focus import Attention
from maskscope.models.sam2.spec import SamSpec

SLICING = "Slicing"


class RuntimeController:
    """Runs each switch as a background job, in order. It belongs to the GL thread.

    `on_loaded` is called when a model has loaded, and is told whether its classes are new.
    """

    def __init__(
        self,
        machine: Machine,
        meter: Meter,
        pipeline: Pipeline,
        jobs: Jobs,
        messages: Messages,
        settings: Settings,
        on_loaded: Callable[[bool], None],
    ) -> None:
        self.machine, self.decoder = machine, CPU_DECODER
        self.fallbacks: list[str] = []  # why `auto` chose the slower way
        self._meter, self._pipeline, self._jobs = meter, pipeline, jobs
        self._settings, self._on_loaded = settings, on_loaded
        self._wanted_decoder = settings.decoder
        self._source: Source | None = None
        self._backend_choices = 0
        self.chosen_size: int | None = None  # of SAM 2.1, if the CPU is too slow for its own
        self._loader = ModelLoader(
            machine, meter, pipeline, jobs, messages, settings.load_request, self._loaded
        )
        self.onnx_editor = OnnxEditor(self._loader, pipeline, messages.warn)
        self.comparer = Comparer(machine, self._loader, jobs)

    # What runs

    @property
    def model(self) -> ModelInfo | None:
        return self._loader.model

    @property
    def loaded(self) -> LoadedModel | None:
        return self._loader.loaded

    @property
    def companions(self) -> Mapping[Role, ModelInfo]:
        return self.loaded.companions if self.loaded else {}

    @property
    def detect_every(self) -> int:
        return self.loaded.request.detect_every if self.loaded else 1

    @property
    def specs(self) -> list[ModelSpec]:
        """Those of the model and its companions."""
        companions = self.loaded.request.companions.values() if self.loaded else ()
        return [*filter(None, [self.spec]), *companions]

    @property
    def spec(self) -> ModelSpec | None:
        return loaded.request.spec if (loaded := self._loader.loaded) else None

    @property
    def traits(self) -> Traits:
        return traits_of(self.model)

    @property
    def runs_on(self) -> Backend | None:
        return loaded.engine.runs_on if (loaded := self._loader.loaded) else None

    @property
    def backend(self) -> str | None:
        return self.runs_on.name if self.runs_on else None

    @property
    def execution(self) -> Execution:
        return self.runs_on.execution if self.runs_on else self._settings.execution

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes for the user about where and how the model runs."""
        if (loaded := self._loader.loaded) is None:
            return ()
        # A tracker is sliced only once its frames are slow, and then makes a remark.
        notes = tuple(dict.fromkeys([*loaded.notes, *loaded.engine.runs_on.remarks]))
        # The CUDA button gives the reason only while it is disabled.
        if loaded.fallback and self.machine.check(CUDA).available:
            return *notes, loaded.fallback
        return notes

    @property
    def warnings(self) -> list[str] | None:
        """The warnings from the check against the CPU, or None while it runs."""
        return self._loader.warnings

    @property
    def is_busy(self) -> bool:
        return self._loader.is_busy

    def arguments(self) -> list[str]:
        """Returns the options with which another process runs as this one does."""
        in_use = self._source.decoder if self._source else CPU_DECODER
        decoder = AUTO if self._wanted_decoder == AUTO else in_use
        options = [f"--backend={self.backend}", f"--decoder={decoder}"]
        if (budget := self.execution.budget_ms) is not None:
            options.append(f"--budget={budget}")
        return options + ["--no-rewrite"] * (not self.execution.rewrites)

    def start(self, then_play: bool, has_drawn: threading.Event) -> None:
        """Loads the first model, and then tries every backend."""
        spec = self._settings.model
        fatal: type[Exception] = Exception
        if self._settings.takes_prompts:
            # The picture shows while the tracker loads, and stays if its weights are out of reach.
            self._loader.show_pictures(has_drawn)
            self._loader.change_spec("Starting", lambda _: None, (Exception,))
            fatal = Exception if self._settings.frames else InputError
        label = f"Loading {spec.name}" if spec else "Starting"
        self._loader.change_spec(label, lambda _: self._at_first_size(spec), (fatal,))
        if then_play:
            self._jobs.submit(MODELS, "Starting", lambda: self._pipeline.play)
        for name in BACKENDS:
            self._jobs.submit(MODELS, "Checking backends", partial(self._try_backend, name))

    def _at_first_size(self, spec: Any) -> Any:
        settings = self._settings
        if not (settings.may_choose_size and self.machine.runs_on_cpu(settings.backend)):
            return spec
        if (size := size_for_this_cpu()) < spec.size:
            self.chosen_size = size
        return replace(spec, size=size)

    def _try_backend(self, name: str) -> None:
        self.machine.find_providers()
        self.machine.check(name)

    def _loaded(self, before: LoadedModel | None) -> None:
        assert self._loader.loaded is not None
        if before is None or before.engine.backend != self.backend:
            self.choose_decoder(fatal=() if before else (Exception,))
        self.note_fallback(self._loader.loaded.fallback)
        self.comparer.outcome = None
        old, new = (m.class_set if m else None for m in (before and before.info, self.model))
        self._on_loaded(old != new)

    def note_fallback(self, reason: str | None) -> None:
        if reason and reason not in self.fallbacks:
            self.fallbacks.append(reason)

    def update(self, route: str, picture_size: tuple[int, int]) -> None:
        """Tells the meter what runs. A source may have changed its decoder by itself."""
        if self._source and self._source.decoder != self.decoder:
            self.decoder = self._source.decoder
            self._meter.switch()
        backend, decoder = (self.backend or "").upper(), self.decoder.upper()
        model = self.model.short_name if self.model else "no model"
        self._meter.setup = f"{model} on {backend}, {route}, {decoder} decoder"
        self.onnx_editor.update(picture_size)

    # The decoder and the backend

    def use_source(self, source: Source) -> None:
        self._source = source
        self.note_fallback(source.fallback)
        self.choose_decoder()

    def choose_decoder(self, name: str | None = None, fatal: FatalErrors = ()) -> None:
        """Switches the decoder. With no `name`, it applies the last choice again."""
        source, backend = self._source, self.backend
        if source is None or backend is None or not (source.is_compressed_video or fatal):
            return

        def task() -> Callable[[], None]:
            wanted = name or self._wanted_decoder
            fallback = self.machine.choose_decoder(wanted, source, backend)
            self._wanted_decoder = wanted
            return partial(self.note_fallback, fallback)

        self._jobs.submit(MODELS, "Choosing the decoder", task, fatal)

    def choose_backend(self, name: str) -> None:
        def change(last: LoadRequest) -> LoadRequest:
            others = {role: spec.for_any_backend() for role, spec in last.companions.items()}
            spec = last.spec and last.spec.for_any_backend()
            return replace(last, backend=name, spec=spec, companions=others)

        self._backend_choices += 1
        self._loader.change(f"Switching to {name}", change)

    def leave_gpu(self) -> Callable[[], None]:
        """Switches to the CPU. The function switches back, unless the user has chosen since."""
        assert self._loader.loaded is not None
        wanted = self._loader.loaded.request.backend
        self.choose_backend(CPU)
        choices = self._backend_choices
        return lambda: self.choose_backend(wanted) if choices == self._backend_choices else None

    def choose_budget(self, budget_ms: float | None) -> None:
        def change(last: LoadRequest) -> LoadRequest:
            return replace(last, execution=replace(last.execution, budget_ms=budget_ms))

        self._loader.change(SLICING, change)

    # The model

    def use_model(self, label: str, find: Callable[[Progress], ModelSpec | None]) -> None:
        """Loads the model that `find` returns. It runs in the job, so it may download."""
        self._loader.change_spec(label, lambda _: find(self._jobs.report))

    def use_project(self, project: LocatedProject) -> None:
        """Loads a project's model with its companions."""

        def change(last: LoadRequest) -> LoadRequest:
            for role in (None, *Role):
                last = last.with_spec(project.model_spec(self._jobs.report, role), role)
            return replace(last, detect_every=project.setup.detect_every)

        self._loader.change(f"Loading the model of {project.path.name}", change)

    def use_companion(self, role: Role, text: str | None) -> None:
        """Loads a detector or a second model along with the main one, or with None closes it."""
        label = f"Loading {Path(text).name}" if text else "Closing the model"
        self._loader.change_spec(
            label, lambda _: find_model(text, self._jobs.report) if text else None, role=role
        )

    def choose_detect_every(self, text: str) -> None:
        def change(last: LoadRequest) -> LoadRequest:
            if not re.fullmatch(r"\s*0*[1-9]\d{0,8}\s*", text):
                raise InputError(f"Every takes a number of frames, from 1; not {text!r}.")
            return replace(last, detect_every=int(text))

        self._loader.change("Loading", change)

    def use_onnx(self, text: str) -> None:
        """Loads an ONNX model. Command-line options apply only to the model given with them."""

        def find(progress: Progress) -> ModelSpec | None:
            found, given = locate(text, progress), self._settings.model
            return given if found.is_same_file(given) else found

        self.use_model(f"Loading {Path(text).name}", find)

    def use_sam(
        self,
        origin: str | Path | None = None,
        size: int | None = None,
        precision: str | None = None,
        attention: Attention | None = None,
    ) -> None:
        """Loads SAM 2.1 as it last ran, except for the arguments that are given."""

        def spec() -> SamSpec:
            last = self._loader.last_specs.get(SamSpec.kind, SamSpec())
            wanted = origin or last.origin, size or last.size, precision or last.precision
            return SamSpec(*wanted, attention or last.attention).for_any_backend()

        self.use_model(f"Loading {spec().name}", lambda _: spec())

    def close_model(self) -> None:
        self.use_model("Closing the model", lambda _: None)

    def abort_check(self) -> None:
        self._loader.abort_check()
