"""Applies changes to a running ONNX model, from the panel and from the model's files."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.session.model_loader import ModelLoader
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path, stamp_of
from maskscope.models.model import Role, traits_of
from maskscope.models.onnx.choices import KIND_KEYS, LIVE_KEYS, OUTPUT_KEYS, Choices, parse
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.labels import read_labels
from maskscope.models.onnx.sidecar import sidecar_of, write_sidecar
from maskscope.models.onnx.spec import OnnxSpec

_POLL_EVERY_S = 0.5
_NOT_EDITABLE = "This is for an ONNX model; open one first."


class OnnxEditor:
    """Edits the running model's choices, and reloads the model when its files change.

    It belongs to the GL thread. `warn` is called with the reason when a change is rejected.
    """

    def __init__(
        self, loader: ModelLoader, pipeline: Pipeline, warn: Callable[[str], None]
    ) -> None:
        self.shows_input = False
        self._loader, self._pipeline, self._warn = loader, pipeline, warn
        self._sent: tuple[Description | None, bool] = None, False
        self._needs_refresh = False
        self._polled_at = time.monotonic()
        self._last_stamps: object = None
        self._tried_stamps: object = None

    @property
    def _role(self) -> Role | None:
        loaded = self._loader.loaded
        return Role.DETECTOR if loaded and Role.DETECTOR in loaded.companions else None

    @property
    def model(self) -> Description | None:
        """The main model, or the detector that starts its tracks."""
        loaded, role = self._loader.loaded, self._role
        model = loaded.companions[role] if loaded and role else self._loader.model
        return cast(Description, model) if traits_of(model).is_editable else None

    @property
    def why_not(self) -> str:
        """The reason why nothing can be changed now, or an empty string."""
        if self._loader.is_busy:
            return "A model is loading."
        return "" if self.model else _NOT_EDITABLE

    def _editable_model(self) -> Description | None:
        if self.why_not:
            self._warn(self.why_not)
        return None if self.why_not else self.model

    def _reload(self, change: Callable[[OnnxSpec], OnnxSpec], confirmation: str = "") -> None:
        def changed(spec: OnnxSpec | None) -> OnnxSpec:
            if spec is None or spec.kind != OnnxSpec.kind:
                raise InputError(_NOT_EDITABLE)
            return change(spec)

        label = f"Loading {self.model.name}" if self.model else "Loading"
        self._loader.change_spec(label, changed, confirmation=confirmation, role=self._role)

    def change(self, **changes: Any) -> None:
        """Sets fields of `Choices`. Any that is not in `LIVE_KEYS` reloads the model."""
        if not (model := self._editable_model()):
            return
        edited = model.request.edited
        is_other = (new := Choices(**changes)).last_tensor not in (None, model.output.name)
        stale = OUTPUT_KEYS if is_other else KIND_KEYS if "kind" in changes else ()
        edited = edited.without(stale).overridden_by(new)
        if not changes.keys() <= LIVE_KEYS:
            self._reload(lambda request: replace(request, edited=edited))
            return
        try:
            with_edits = model.with_edits(edited)
            self._loader.update_in_place(with_edits, with_edits.request, self._role)
            self._needs_refresh = True
        except InputError as error:
            self._warn(str(error))

    def change_from_text(self, key: str, text: str) -> None:
        """Parses text that the user typed, and sets the choice `key` to it."""
        try:
            self.change(**{key: parse(key, text.strip(), key.capitalize())})
        except InputError as error:
            self._warn(str(error))

    def use_labels(self, path: Path) -> None:
        """Reads class names for the model that will be running once pending loads have finished."""

        def named(request: OnnxSpec) -> OnnxSpec:
            return replace(request, edited=replace(request.edited, labels=read_labels(path)))

        self._reload(named)

    def use_picture(self, name: str, path: Path) -> None:
        """Gives a picture file to the input `name`."""
        given = Choices(values={name: absolute_path(path)})
        self._reload(lambda request: replace(request, edited=request.edited.overridden_by(given)))

    def revert(self) -> None:
        self._reload(lambda request: replace(request, edited=Choices()))

    def save(self) -> None:
        """Writes the choices to the model's TOML file, and reloads the model from that.

        The file then replaces the choices of the project, the command line and the panel.
        """
        if not (model := self._editable_model()):
            return
        path = model.request.path

        def saved(request: OnnxSpec) -> OnnxSpec:
            write_sidecar(path, model.plan.choices_to_save())
            return OnnxSpec(path, title=request.title, address=request.address)

        self._reload(saved, f"Saved {sidecar_of(path)}")

    def update(self, picture_size: tuple[int, int]) -> None:
        """Sends changes to the engine, and checks the model's files. Call before each redraw."""
        if self.model and self.model.plan.how.crop_is_outside(picture_size) and not self.why_not:
            self._warn("The crop lies outside the picture, so the model sees all of it.")
            self.change(crop=())
        model = self.model
        if self._sent != (model, self.shows_input):
            self._needs_refresh |= self.shows_input
            self._sent = model, self.shows_input
            if model and self._loader.loaded:
                self._loader.loaded.engine.apply_edits(model, self.shows_input, self._role)
        # One at a time: a drag would otherwise cancel each frame before it shows.
        if self._needs_refresh:
            position = self._pipeline.position()
            self._needs_refresh = not (position.playing or position.finished)
            if position.finished:
                self._pipeline.refresh()
        if model and time.monotonic() - self._polled_at >= _POLL_EVERY_S and not self.why_not:
            self._polled_at = time.monotonic()
            self._reload_if_changed(model)

    def _reload_if_changed(self, model: Description) -> None:
        """Reloads the models once their files have stopped changing. Each version is tried once."""
        beside = self._loader.loaded and self._loader.loaded.companions.get(Role.BESIDE)
        models = [model, beside] if isinstance(beside, Description) else [model]
        stamps = {path: stamp_of(path) for each in models for path in each.plan.stamps}
        changed = [each for each in models if not each.plan.stamps.items() <= stamps.items()]
        is_settled, self._last_stamps = stamps == self._last_stamps, stamps
        if is_settled and changed and stamps[model.request.path] and stamps != self._tried_stamps:
            self._tried_stamps = stamps
            self._reload(lambda request: request, f"Reloaded {changed[0].request.name}")
