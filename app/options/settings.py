"""Holds what the user asked for, checked and in the program's own terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from maskscope.app.exports.inputs import source_files
from maskscope.app.imports.formats import annotation_files
from maskscope.app.media.opening import DEMOS, SourceOptions
from maskscope.app.options.look import LookOptions
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects.editor import GivenPrompt
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.runtime.loading import LoadRequest
from maskscope.app.scoring.truth import TruthRequest
from maskscope.models.backends.backend import Execution
from maskscope.models.model import ModelInfo, ModelSpec, Role
from maskscope.render.style import BesideView, Style, View, default_hidden


@dataclass(frozen=True)
class Settings:
    source: str | None = "demo"  # None for a model that takes no picture
    model: ModelSpec | None = None
    prompts: tuple[GivenPrompt, ...] = ()
    backend: str = "auto"
    display: str = "auto"
    decoder: str = "auto"
    start: int = 0
    frames: int | None = None
    pace: Pace | None = None
    source_options: SourceOptions = field(default_factory=SourceOptions)
    view: View | None = None
    opacity: float | None = None
    trace: Path | None = None
    truth: TruthRequest | None = None
    execution: Execution = field(default_factory=Execution)
    categories: tuple[tuple[int, str], ...] = ()  # by id
    project: LocatedProject | None = None
    annotations: Path | None = None
    absent: tuple[tuple[int, range], ...] = ()  # by id
    companions: Mapping[Role, ModelSpec] = field(default_factory=dict)
    detect_every: int = 1
    beside_view: BesideView | None = None
    everything: bool = False
    look: LookOptions = field(default_factory=LookOptions)
    send: Path | None = None
    is_bare: bool = False
    may_choose_size: bool = False  # of SAM 2.1, so that it answers quickly on a CPU

    @property
    def has_detector(self) -> bool:
        return self.takes_prompts and Role.DETECTOR in self.companions

    @property
    def finds_objects(self) -> bool:
        """Whether the models are to find objects by themselves."""
        return self.has_detector or self.everything

    @property
    def has_edits(self) -> bool:
        """Whether the options add or change objects."""
        edits = self.prompts, self.categories, self.annotations, self.absent, self.everything
        return any(edits)

    @property
    def takes_prompts(self) -> bool:
        return self.model is not None and self.model.takes_prompts

    @property
    def tracks(self) -> bool:
        """Whether there is something to track from the start. A demo brings its own prompt."""
        has_objects = self.prompts or self.project or self.annotations or self.source in DEMOS
        return self.takes_prompts and bool(has_objects or self.finds_objects)

    @property
    def needs_earlier_frames(self) -> bool:
        """Whether a frame's result depends on the frames before it."""
        specs = filter(None, (self.model, *self.companions.values()))
        return self.tracks or any(spec.read_traits().has_state for spec in specs)

    @property
    def options_to_open(self) -> SourceOptions:
        """The source's options, with those that give a project's own frames."""
        given = self.source_options
        return self.project.source_options(given) if self.project else given

    @property
    def load_request(self) -> LoadRequest:
        return LoadRequest(
            self.model, self.backend, self.execution, self.companions, self.detect_every
        )

    def side_files(self) -> Iterator[Path]:
        """Yields the files that are read besides the source and the project."""
        for spec in filter(None, (self.model, *self.companions.values())):
            yield from spec.files()
        yield from self.truth.files() if self.truth else ()
        yield from annotation_files(self.annotations) if self.annotations else ()
        if isinstance(background := self.style().background, Path):
            yield background

    def files(self) -> Iterator[Path]:
        """Yields every file that is read, which no output may replace."""
        yield from source_files(self.source)
        yield from self.side_files()
        yield from [self.project.path] if self.project else ()

    def style(self, model: ModelInfo | None = None) -> Style:
        style = Style(hidden=default_hidden(model.names if model else ()))
        if project := self.project:
            style = project.style_for(model, style.hidden)
        view = self.view or self.look.view_after(style)
        style = replace(
            self.look.applied_to(style), view=view, beside=self.beside_view or style.beside
        )
        given = self.opacity
        return style if given is None else replace(style, opacity=given, field_opacity=given)
