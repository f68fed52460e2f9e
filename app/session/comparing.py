"""Runs the window's comparison of two backends in the background."""

from collections.abc import Callable, Sequence
from functools import partial

from maskscope.app.runtime.comparing import Outcome, run_comparison
from maskscope.app.runtime.jobs import MODELS, Jobs
from maskscope.app.runtime.loading import LoadRequest
from maskscope.app.runtime.machine import Machine
from maskscope.app.session.model_loader import ModelLoader
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import Prompt


class Comparer:
    """Runs a comparison as a job, and holds its outcome. It belongs to the GL thread."""

    def __init__(self, machine: Machine, loader: ModelLoader, jobs: Jobs) -> None:
        self.outcome: Outcome | None = None
        self._machine, self._loader, self._jobs = machine, loader, jobs

    def start(self, backends: Sequence[str], picture: Picture, prompt: Prompt | None) -> None:
        request = self._loader.loaded.request if self._loader.loaded else LoadRequest()

        def task() -> Callable[[], None]:
            if request.spec is None:
                raise InputError("There is nothing to compare without a model.")
            how = request.execution, self._jobs.report
            outcome = run_comparison(self._machine, backends, request.spec, picture, prompt, *how)
            return partial(setattr, self, "outcome", outcome)

        self.outcome = None
        self._jobs.submit(MODELS, "Comparing", task)
