"""Scoring in the window: each frame that passes is compared with its label picture."""

from collections.abc import Callable
from functools import partial

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.runtime.jobs import FILES, Jobs
from maskscope.app.scoring.tally import Tally, examine
from maskscope.app.scoring.truth import Truth, TruthRequest
from maskscope.interop.frames.result import Result
from maskscope.interop.system.errors import InputError
from maskscope.models.onnx.description import Description
from maskscope.models.tracking.annotations import Annotations
from maskscope.render.readback import Readback


class _Round:
    """One truth, held against one source. The inference thread fills it in."""

    def __init__(self, truth: Truth, annotations: Annotations, readback: Readback) -> None:
        self.truth, self.annotations = truth, annotations
        self.tally, self.problems = Tally(), dict[int, str]()
        self.is_recurrent = self.needs_earlier_frames = False
        self._readback, self._reached = readback, -1
        self._ran: tuple[object, object] = None, None

    def __call__(self, result: Result, model: object, annotations: Annotations) -> None:
        if annotations is not self.annotations:
            return
        if self._ran[0] is not model or self._ran[1] is not annotations.scene:
            self._ran, self.tally, self.problems = (model, annotations.scene), Tally(), {}
            self.is_recurrent = isinstance(model, Description) and bool(model.plan.inputs.states)
            self.needs_earlier_frames, self._reached = (
                self.is_recurrent or bool(annotations.scene.objects),
                -1,
            )
        # After a seek or a dropped frame its state is another, and so would its score be.
        index = result.picture.index
        is_unbroken = index == 0 or (self._reached >= 0 and index - self._reached in (0, 1))
        self._reached = index if is_unbroken else -1
        if self.is_recurrent and not is_unbroken:
            return
        try:
            examine(result, self.truth, self._readback, self.tally)
        except InputError as error:  # the frame still shows
            self.problems = {**self.problems, result.picture.index: str(error)}


class Scoring:
    """Belongs to the GL thread. Close it after its pipeline."""

    def __init__(self, pipeline: Pipeline, jobs: Jobs, readback: Readback) -> None:
        self.round: _Round | None = None
        self._pipeline, self._jobs, self._readback = pipeline, jobs, readback
        self._looped: bool | None = None  # before the sweep that is under way
        self._until = 0

    @property
    def is_sweeping(self) -> bool:
        return self._looped is not None

    def begin(self, truth: Truth, annotations: Annotations) -> None:
        self.round = _Round(truth, annotations, self._readback)
        self._pipeline.examine_with(self.round)
        self._pipeline.refresh()

    def load(self, request: TruthRequest) -> None:
        """For the source that is on show. If it is refused, the truth before it stays."""
        position = self._pipeline.position()
        source, annotations = position.source, position.annotations
        if source is None or annotations is None:
            return

        def adopt(truth: Truth) -> None:
            if self._pipeline.position().source is source:
                self.begin(truth, annotations)

        def task() -> Callable[[], None]:
            return partial(adopt, Truth(request, source))

        self._jobs.submit(FILES, f"Reading {request.folder.name}", task)

    def forget(self) -> None:
        """A truth holds for one opening of one source."""
        self.stop_sweep()
        self.round = None
        self._pipeline.examine_with(None)

    def end(self) -> None:
        self.forget()
        self._pipeline.refresh()

    def sweep(self, until: int | None = None) -> None:
        """Plays the labelled frames, dropping none and as fast as they go."""
        if self.round is None or self.is_sweeping:
            return
        pipeline, files = self._pipeline, self.round.truth.files
        self._until = max(files) if until is None else until
        self._looped, pipeline.looping = pipeline.looping, False
        pipeline.set_pace(None)
        pipeline.pause()
        pipeline.seek(0 if self.round.needs_earlier_frames else min(files))
        pipeline.play()

    def stop_sweep(self) -> None:
        if self._looped is not None:
            self._pipeline.pause()
            self._pipeline.looping, self._looped = self._looped, None

    def go_to(self, index: int) -> None:
        self.stop_sweep()
        if self.round and self.round.is_recurrent:
            self.sweep(index)
        else:
            self._pipeline.pause()
            self._pipeline.seek(index)

    def go_to_worst(self) -> None:
        """From one of the worst frames, to the next."""
        worst = [frame.index for frame in self.round.tally.summary().worst] if self.round else []
        if worst:
            here = self._pipeline.position().index
            self.go_to(worst[(worst.index(here) + 1) % len(worst) if here in worst else 0])

    def update(self) -> None:
        if not self.is_sweeping:
            return
        position = self._pipeline.position()
        if not position.waiting and (not position.playing or position.index >= self._until):
            self.stop_sweep()

    def close(self) -> None:
        self._readback.close()
