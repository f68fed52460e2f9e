"""Scores playback in the window, by comparing each frame with its label picture."""

from collections.abc import Callable
from functools import partial

import numpy as np

from maskscope.app.imports.coco_truth import open_truth
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.playback.state import PassRun
from maskscope.app.runtime.jobs import FILES, Jobs
from maskscope.app.scoring.average_precision import Precisions
from maskscope.app.scoring.iou import Tally
from maskscope.app.scoring.scorer import AnyTruth, Scorer
from maskscope.app.scoring.truth import TruthRequest
from maskscope.interop.frames.result import Result
from maskscope.interop.system.errors import InputError
from maskscope.models.model import ModelInfo, traits_of
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.passes import Pass, backward_passes
from maskscope.models.tracking.spans import true_runs
from maskscope.render.readback import Readback


class _Evaluation:
    """The scores of one source against one ground truth. The inference thread fills them in."""

    def __init__(self, truth: AnyTruth, annotations: Annotations, readback: Readback) -> None:
        self.truth, self.annotations = truth, annotations
        # One for the model, and one for a second model beside it.
        self.scorers, self.problems = [Scorer(truth), Scorer(truth)], dict[int, str]()
        self.precisions: list[Precisions | None] = [None, None]  # as they were last evaluated
        self.is_evaluated = True
        self.is_recurrent = False
        self._readback, self._last_unbroken = readback, -1
        self._model: ModelInfo | None = None
        self._scene, self._revision = annotations.scene, annotations.revision

    @property
    def tally(self) -> Tally:
        return self.scorers[0].pixels

    def headline(self, side: int) -> str:
        """Returns a model's one main figure so far, or an empty string."""
        if (found := self.precisions[side]) and found.boxes.measures["ap"] is not None:
            return f"AP {found.boxes.measures['ap']:.4f}"
        mean = self.scorers[side].pixels.summary().mean_iou
        return "" if mean is None else f"IoU {mean:.4f}"

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed of the label pictures."""
        return *self.truth.notes, *self.scorers[0].notes

    def __call__(self, result: Result, model: ModelInfo | None, annotations: Annotations) -> None:
        if annotations is not self.annotations:
            return
        before, self._scene = self._scene, annotations.scene
        is_edited, self._revision = self._revision != annotations.revision, annotations.revision
        if model is not self._model or (is_edited and not self._scene.tracks_like(before)):
            self._model, self.problems = model, {}
            self.scorers = [Scorer(self.truth), Scorer(self.truth)]
            self.is_recurrent, self._last_unbroken = traits_of(model).has_state, -1
        # A seek or a dropped frame changes a recurrent model's state, and with it the score.
        index = result.picture.index
        is_unbroken = index == 0 or (
            self._last_unbroken >= 0 and index - self._last_unbroken in (0, 1)
        )
        self._last_unbroken = index if is_unbroken else -1
        if self.is_recurrent and not is_unbroken:
            return
        objects = self._scene.objects if traits_of(model).takes_prompts else ()
        try:
            for scorer, side in zip(self.scorers, result.sides, strict=False):
                scorer.add(side, self._readback, objects)
            self.is_evaluated = False
        except InputError as error:  # the frame still shows
            self.problems = {**self.problems, result.picture.index: str(error)}


class Scoring:
    """Controls scoring in the window. It belongs to the GL thread; close it after its pipeline."""

    def __init__(self, pipeline: Pipeline, jobs: Jobs, readback: Readback) -> None:
        self.evaluation: _Evaluation | None = None
        self.request: TruthRequest | None = None  # the last one, even if it was refused
        self.refusal = ""
        self._pipeline, self._jobs, self._readback = pipeline, jobs, readback
        self.model: ModelInfo | None = None
        self._run: PassRun | None = None
        self._until = 0

    @property
    def is_running(self) -> bool:
        return self._run is not None

    def begin(self, truth: AnyTruth, annotations: Annotations) -> None:
        self.evaluation = _Evaluation(truth, annotations, self._readback)
        self.request, self.refusal = truth.request, ""
        self._pipeline.set_result_hook(self.evaluation)
        self._pipeline.refresh()

    def load(self, request: TruthRequest) -> None:
        """Loads ground truth for the current source. If that fails, the previous truth stays."""
        position = self._pipeline.position()
        source, annotations = position.source, position.annotations
        if source is None or annotations is None:
            return

        def adopt(truth: AnyTruth) -> None:
            if self._pipeline.position().source is source:
                self.begin(truth, annotations)

        def refuse(error: InputError) -> None:
            if self._pipeline.position().source is source:
                self.request, self.refusal = request, str(error)
            raise error

        def task() -> Callable[[], None]:
            try:
                return partial(adopt, open_truth(request, source))
            except InputError as error:
                return partial(refuse, error)

        self._jobs.submit(FILES, f"Reading {request.folder.name}", task)

    def drop_truth(self) -> None:
        """Drops the ground truth, which is valid only until another source opens."""
        self.stop_run()
        self.evaluation, self.request, self.refusal = None, None, ""
        self._pipeline.set_result_hook(None)

    def end(self) -> None:
        self.drop_truth()
        self._pipeline.refresh()

    def start_run(self, until: int | None = None) -> None:
        """Runs the labelled frames at full speed, and the others too if the model needs them."""
        if self.evaluation is None or self.is_running:
            return
        files, annotations = self.evaluation.truth.files, self.evaluation.annotations
        self._until = max(files) if until is None else until
        traits, passes = traits_of(self.model), [Pass(range(self._until + 1))]
        if traits.takes_prompts:
            passes = [*backward_passes(annotations), Pass(passes[0].frames, fills_gaps=True)]
        elif not traits.has_state:
            is_labelled = np.isin(np.arange(self._until + 1), list(files))
            passes = list(map(Pass, true_runs(is_labelled)))
        self._run = self._pipeline.run_passes(passes)

    def stop_run(self) -> None:
        run, self._run = self._run, None
        if run and run is self._pipeline.position().run:
            self._pipeline.pause()

    def go_to(self, index: int) -> None:
        self.stop_run()
        if self.evaluation and self.evaluation.is_recurrent:
            self.start_run(index)
        else:
            self._pipeline.pause()
            self._pipeline.seek(index)

    def go_to_worst(self) -> None:
        """Goes to the worst frame, or from one of the worst frames to the next."""
        worst = (
            [frame.index for frame in self.evaluation.tally.summary().worst]
            if self.evaluation
            else []
        )
        if worst:
            here = self._pipeline.position().index
            self.go_to(worst[(worst.index(here) + 1) % len(worst) if here in worst else 0])

    def _evaluate_detections(self) -> None:
        """Works out their precision in the background, whenever playback rests."""
        scored = self.evaluation
        if scored is None or scored.is_evaluated or not scored.truth.request.is_coco:
            return
        if self._pipeline.position().finished and not self._jobs.busy:
            scored.is_evaluated = True

            def task() -> Callable[[], None]:
                tallies = (scorer.detections for scorer in scored.scorers)
                found = [each.summary() if each and each.frames else None for each in tallies]
                return partial(setattr, scored, "precisions", found)

            self._jobs.submit(FILES, "Scoring", task)

    def update(self) -> None:
        self._evaluate_detections()
        if self._run is None:
            return
        position = self._pipeline.position()
        if position.run is self._run and position.finished:
            self.stop_run() if self._run.has_failed else self._pipeline.seek(self._until)
        if position.run is not self._run or position.finished:
            self._run = None

    def close(self) -> None:
        self._readback.close()
