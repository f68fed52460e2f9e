"""Changes to the user's own model while it runs: from the panel, and from its files."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.session.model_loader import ModelLoader
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import stamp_of
from maskscope.models.model import traits_of
from maskscope.models.onnx.choices import KIND_KEYS, LIVE_KEYS, OUTPUT_KEYS, Choices, parse
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.labels import read_labels
from maskscope.models.onnx.sidecar import sidecar_of, write_sidecar
from maskscope.models.onnx.spec import OnnxSpec

_LOOK_EVERY_S = 0.5
_NOT_TUNABLE = "This is for an ONNX model; open one first."


class OnnxTuner:
    """Belongs to the GL thread. `refuse` gets the reason for a refused change."""

    def __init__(
        self, loader: ModelLoader, pipeline: Pipeline, refuse: Callable[[str], None]
    ) -> None:
        self.shows_input = False
        self._loader, self._pipeline, self._refuse = loader, pipeline, refuse
        self._sent: tuple[Description | None, bool] = None, False
        self._is_due = False
        self._looked_at = time.monotonic()
        self._found: object = None
        self._tried: object = None

    @property
    def model(self) -> Description | None:
        model = self._loader.model
        return cast(Description, model) if traits_of(model).is_tunable else None

    @property
    def why_not(self) -> str:
        """Why nothing can be changed at present."""
        if self._loader.is_busy:
            return "A model is loading."
        return "" if self.model else _NOT_TUNABLE

    def _ready(self) -> Description | None:
        if self.why_not:
            self._refuse(self.why_not)
        return None if self.why_not else self.model

    def _reload(self, change: Callable[[OnnxSpec], OnnxSpec], confirmation: str = "") -> None:
        def changed(spec: OnnxSpec | None) -> OnnxSpec:
            if spec is None or spec.kind != OnnxSpec.kind:
                raise InputError(_NOT_TUNABLE)
            return change(spec)

        label = f"Loading {self.model.name}" if self.model else "Loading"
        self._loader.change_spec(label, changed, confirmation=confirmation)

    def change(self, **changes: Any) -> None:
        """Takes the fields of `Choices`. Those that are not `LIVE_KEYS` load the model again."""
        if not (model := self._ready()):
            return
        edited = model.request.edited
        stale = OUTPUT_KEYS if "tensor" in changes else KIND_KEYS if "kind" in changes else ()
        edited = edited.without(stale).overridden_by(Choices(**changes))
        if not changes.keys() <= LIVE_KEYS:
            self._reload(lambda request: replace(request, edited=edited))
            return
        try:
            with_edits = model.with_edits(edited)
            self._loader.retune(with_edits, with_edits.request)
            self._is_due = True
        except InputError as error:
            self._refuse(str(error))

    def type_in(self, key: str, text: str) -> None:
        try:
            self.change(**{key: parse(key, text.strip(), key.capitalize())})
        except InputError as error:
            self._refuse(str(error))

    def use_labels(self, path: Path) -> None:
        """For the model that runs once those that are loading have loaded."""

        def named(request: OnnxSpec) -> OnnxSpec:
            return replace(request, edited=replace(request.edited, labels=read_labels(path)))

        self._reload(named)

    def revert(self) -> None:
        self._reload(lambda request: replace(request, edited=Choices()))

    def save(self) -> None:
        """From then on the file speaks for the project, the command line and the panel."""
        if not (model := self._ready()):
            return
        path = model.request.path

        def saved(request: OnnxSpec) -> OnnxSpec:
            write_sidecar(path, model.plan.choices_to_save())
            return OnnxSpec(path, title=request.title, address=request.address)

        self._reload(saved, f"Saved {sidecar_of(path)}")

    def update(self, picture_size: tuple[int, int]) -> None:
        """Call before each redraw."""
        if self.model and self.model.plan.how.crop_is_outside(picture_size) and not self.why_not:
            self._refuse("The crop lies outside the picture, so the model sees all of it.")
            self.change(crop=())
        model = self.model
        if self._sent != (model, self.shows_input):
            self._is_due |= self.shows_input
            self._sent = model, self.shows_input
            if model and self._loader.loaded:
                self._loader.loaded.engine.tune(model, self.shows_input)
        # One at a time: a drag would otherwise cancel each frame before it shows.
        if self._is_due:
            position = self._pipeline.position()
            self._is_due = not (position.playing or position.finished)
            if position.finished:
                self._pipeline.refresh()
        if model and time.monotonic() - self._looked_at >= _LOOK_EVERY_S and not self.why_not:
            self._looked_at = time.monotonic()
            self._watch(model)

    def _watch(self, model: Description) -> None:
        """Waits until the files have stopped changing, and tries each state of them once."""
        stamps, request = {path: stamp_of(path) for path in model.plan.stamps}, model.request
        is_settled, self._found = stamps == self._found, stamps
        if is_settled and stamps[request.path] and stamps not in (model.plan.stamps, self._tried):
            self._tried = stamps
            self._reload(lambda request: request, f"Reloaded {request.name}")
