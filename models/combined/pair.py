"""What all combinations of two models share. To its callers, a pair is its first model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from maskscope.interop.frames.picture import Picture
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.compared_outputs import Answers
from maskscope.models.backends.trial_result import joined
from maskscope.models.model import Allocate, Model, ModelInfo, ModelSpec, Progress, Role, Traits
from maskscope.models.nn.workspace import Workspace
from maskscope.models.tracking.prompts import Prompt


class Pair(Model):
    role: ClassVar[Role]  # of the second model

    def __init__(self, first: Model, second: Model, space: Workspace) -> None:
        self._first, self._second, self._space = first, second, space

    @property
    def info(self) -> ModelInfo:  # type: ignore[override]
        return self._first.info

    @property
    def companions(self) -> dict[Role, ModelInfo]:
        return {**self._first.companions, self.role: self._second.info}

    def prepare(self) -> None:
        results = []
        for model in (self._first, self._second):
            model.prepare()
            results.append(model.trial_result)
            model.trial_result = None
        self.trial_result = joined(*filter(None, results))

    def flush(self, waits: bool = True) -> None:
        self._first.flush(waits)
        self._second.flush(waits)

    def apply_edits(self, info: Any, shows_input: bool, role: Role | None = None) -> None:
        if role == self.role:
            self._second.apply_edits(info, shows_input)
        else:
            self._first.apply_edits(info, shows_input, role)

    def _for_second(self, allocate: Allocate) -> Allocate:
        """Keeps its arrays apart from the first's, which may have the same names."""
        return lambda name, shape, dtype: allocate(f"{self.role} {name}", shape, dtype)


@dataclass(frozen=True)
class PairSpec(ModelSpec):
    first: ModelSpec
    second: ModelSpec
    combine: Callable[[Any, Any, Workspace], Pair]

    @property
    def name(self) -> str:
        return self.first.name

    def read_traits(self) -> Traits:
        return self.first.read_traits()

    def open(self, space: Workspace) -> Model:
        return self.combine(self.first.open(space), self.second.open(space), space)

    def answers_on(
        self, backends: Sequence[Backend], picture: Picture, prompt: Prompt | None
    ) -> Answers:
        return self.first.answers_on(backends, picture, prompt)

    def files(self) -> Iterable[Path]:
        return *self.first.files(), *self.second.files()

    def check_files(self) -> None:
        self.first.check_files()
        self.second.check_files()

    def check_complete(self) -> None:
        self.first.check_complete()
        self.second.check_complete()

    def check_picture_size(self, size: tuple[int, int]) -> None:
        self.first.check_picture_size(size)
        self.second.check_picture_size(size)

    def download(self, progress: Progress) -> None:
        self.first.download(progress)
        self.second.download(progress)

    @property
    def encodes_ahead(self) -> bool:
        return self.first.encodes_ahead or self.second.encodes_ahead
