"""What the user asked for, checked and in the program's own terms."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from maskscope.app.media.opening import DEMOS, LiveOptions
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects.editor import GivenPrompt
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.runtime.engine import Model
from maskscope.app.scoring.truth import TruthRequest
from maskscope.models.backends.backend import Execution
from maskscope.models.catalogue.onnx_models import usual_model_in
from maskscope.models.onnx.choices import OnnxSpec
from maskscope.models.onnx.description import Description, Plan
from maskscope.models.sam2.request import SamSpec
from maskscope.render.style import Style, View, hidden_at_first


@dataclass(frozen=True)
class Settings:
    source: str | None = "demo"  # None for a model that takes no picture
    model: OnnxSpec | SamSpec | None = None
    prompts: tuple[GivenPrompt, ...] = ()
    backend: str = "auto"
    display: str = "auto"
    decoder: str = "auto"
    start: int = 0
    frames: int | None = None
    pace: Pace | None = None
    live: LiveOptions = field(default_factory=LiveOptions)
    view: View | None = None
    opacity: float | None = None
    trace: Path | None = None
    truth: TruthRequest | None = None
    execution: Execution = field(default_factory=Execution)
    categories: tuple[tuple[int, str], ...] = ()  # by id
    project: LocatedProject | None = None

    @property
    def tracks(self) -> bool:
        """SAM has something to track from the start. A demo brings a prompt of its own."""
        has_objects = self.prompts or self.project or self.source in DEMOS
        return isinstance(self.model, SamSpec) and bool(has_objects)

    @property
    def remembers(self) -> bool:
        """A frame's result depends on the frames before it."""
        model = self.model
        return bool(Plan.read(model).inputs.states) if isinstance(model, OnnxSpec) else self.tracks

    def style(self, model: Model = None) -> Style:
        names = model.names if isinstance(model, Description) else ()
        style = Style(hidden=hidden_at_first(names))
        if project := self.project:
            style = project.style_for(model, style.hidden)
        style = replace(style, view=self.view or style.view)
        given = self.opacity
        return style if given is None else replace(style, opacity=given, field_opacity=given)


def is_sam_folder(path: Path) -> bool:
    """A repository may hold a model both as weights and as ONNX."""
    has_weights = os.path.exists(path / "model.safetensors")
    return has_weights and not usual_model_in(path)
