"""Runs the window's comparison of two backends in the background."""

from collections.abc import Callable, Sequence
from functools import partial

from maskscope.app.runtime.comparing import Outcome, run_comparison
from maskscope.app.runtime.jobs import Jobs
from maskscope.app.runtime.machine import Machine
from maskscope.app.session.runtime_controller import LANE, RuntimeController
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import Prompt


class Comparer:
    """Belongs to the GL thread."""

    def __init__(self, machine: Machine, runtime: RuntimeController, jobs: Jobs) -> None:
        self.outcome: Outcome | None = None
        self._machine, self._runtime, self._jobs = machine, runtime, jobs

    def start(self, names: Sequence[str], picture: Picture, prompt: Prompt | None) -> None:
        model, runtime = self._runtime.model, self._runtime

        def task() -> Callable[[], None]:
            if model is None:
                raise InputError("There is nothing to compare without a model.")
            how = runtime.execution, self._jobs.report
            outcome = run_comparison(self._machine, names, model.request, picture, prompt, *how)
            return partial(setattr, self, "outcome", outcome)

        self.outcome = None
        self._jobs.submit(LANE, "Comparing", task)
