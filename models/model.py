"""What every kind of model offers. Callers ask about its traits, never about its class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from numpy.typing import DTypeLike

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.compared_outputs import Answers
from maskscope.models.backends.trial_result import TrialResult
from maskscope.models.nn.workspace import Workspace
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import Prompt

# Takes a name, a shape and a dtype, and returns an array that lasts as long as the result.
Allocate = Callable[[str, tuple[int, ...], DTypeLike], Any]
Progress = Callable[[str], None]


class Role(StrEnum):
    """What a model is for that runs along with the main one."""

    DETECTOR = "detector"  # it starts and ends the tracks
    BESIDE = "beside"  # it is compared


@dataclass(frozen=True)
class Traits:
    """What a model needs and gives. The defaults describe playing with no model."""

    takes_prompts: bool = False  # it tracks the objects in `Annotations`
    has_state: bool = False  # it carries state of its own from one frame to the next
    needs_picture: bool = True
    gives_masks: bool = False
    detects: bool = False  # its masks are instances with boxes, numbered anew on every frame
    is_editable: bool = False  # it is described by a `Description`, whose choices can be edited


@dataclass(frozen=True)
class FrameContext:
    """Says how playback came to a picture."""

    annotations: Annotations
    direction: int = 0  # 1 while playing, −1 while playing backwards
    follows: bool = False  # playback did not jump here, though it may have dropped frames
    length: int | None = None  # of the source
    is_cancelled: Callable[[], bool] = lambda: False  # nobody waits for the picture any more
    fills_gaps: bool = False  # this is one of the passes of `tracking.passes`


class ModelInfo(Protocol):
    """Describes a loaded model. It never changes, so any thread may read it."""

    kind: ClassVar[str]  # the key in the tables that hold something for each kind of model

    @property
    def name(self) -> str: ...

    @property
    def short_name(self) -> str:
        """Names it in the profiler."""

    @property
    def traits(self) -> Traits: ...

    @property
    def attention(self) -> str | None:
        """How it reads its memory of earlier frames, if there is a choice."""

    @property
    def needs_tensor_cores(self) -> bool:
        """Whether it is known to be slow on a card without them."""

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its classes, where they are known."""

    @property
    def class_set(self) -> Hashable:
        """Is equal for two models whose ids mean the same."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """What was only assumed about it."""

    @property
    def output_size(self) -> tuple[int, int]: ...

    @property
    def why_no_masks(self) -> str:
        """Says what it gives in place of masks, and how to change that. Empty if it gives them."""


class Model(ABC):
    """Runs on one backend. It is made on any thread, and from `prepare` on belongs to one."""

    info: ModelInfo  # as the last frame ran
    trial_result: TrialResult | None = None  # for the check against the CPU, set by `prepare`

    @property
    def companions(self) -> dict[Role, ModelInfo]:
        return {}

    def prepare(self) -> None:  # noqa: B027
        """Warms it up, so that the first frame is as fast as the rest."""

    @abstractmethod
    def run(
        self, picture: Picture, rgba: Any, context: FrameContext, allocate: Allocate
    ) -> ModelOutput:
        """Computes one frame's layers. On CUDA it may return before the GPU has finished."""

    def masks_for(self, picture: Picture, rgba: Any, prompts: Sequence[Prompt]) -> list[Mask]:
        """Returns what each prompt would select, if it takes prompts. Nothing is remembered."""
        raise NotImplementedError

    def flush(self, waits: bool = True) -> None:  # noqa: B027
        """Puts the masks of earlier frames into the history, or only those that are ready."""

    def apply_edits(self, info: Any, shows_input: bool, role: Role | None = None) -> None:  # noqa: B027
        """Applies edited choices, its own or a companion's, from the next frame on.

        Any thread may call it.
        """


class ModelSpec(ABC):
    """Says which model to load, and how. Each kind is a frozen dataclass."""

    kind: ClassVar[str]
    takes_prompts: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def read_traits(self) -> Traits:
        """Returns what can be known without running it. This may read its files."""

    @abstractmethod
    def open(self, space: Workspace) -> Model: ...

    @abstractmethod
    def answers_on(
        self, backends: Sequence[Backend], picture: Picture, prompt: Prompt | None
    ) -> Answers:
        """Runs one picture on each backend, so that they can be compared."""

    @abstractmethod
    def files(self) -> Iterable[Path]:
        """Yields the local files that loading it reads. It opens no pipe, and never raises."""

    def check_files(self) -> None:  # noqa: B027
        """Raises `InputError` for bad local files. It is quick, and downloads nothing."""

    def check_complete(self) -> None:  # noqa: B027
        """Raises `InputError` if it lacks something that a user at the window could still give."""

    def check_picture_size(self, size: tuple[int, int]) -> None:  # noqa: B027
        """Raises `InputError` if the user's options do not fit pictures of that size."""

    def check_comparable(self) -> None:  # noqa: B027
        """Raises `InputError` if the user's options rule out a comparison of two backends."""

    def download(self, progress: Progress) -> None:  # noqa: B027
        """Fetches the files that `open` still lacks."""

    def for_any_backend(self) -> Self:
        """Returns it without the choices that only some backends accept."""
        return self

    @property
    def encodes_ahead(self) -> bool:
        """Whether it uses a second CUDA stream, to start on the next picture early."""
        return False


def traits_of(model: ModelInfo | None) -> Traits:
    return model.traits if model else Traits()
