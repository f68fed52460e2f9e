"""Names the SAM 2.1 variants, and loads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.compared_outputs import Answers
from maskscope.models.catalogue import sam2_weights
from maskscope.models.model import Model, ModelSpec, Progress, Traits
from maskscope.models.nn.workspace import Workspace
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.focus import ATTENTIONS, EXACT, FOCUSED, Attention
from maskscope.models.sam2.info import SamInfo
from maskscope.models.tracking.prompts import Prompt

DEFAULT = "sam2"
REPOSITORIES = {
    DEFAULT: "facebook/sam2.1-hiera-tiny",
    "sam2-small": "facebook/sam2.1-hiera-small",
    "sam2-base": "facebook/sam2.1-hiera-base-plus",
    "sam2-large": "facebook/sam2.1-hiera-large",
}
FULL_SIZE, SMALL_SIZE = 1024, 512
_MIN_SIZE, _SIZE_STEP = 128, 32


def named(text: str) -> str | None:
    """Returns the key of `REPOSITORIES` that the text is, or spells out as hf:owner/repo."""
    return next((key for key, repo in REPOSITORIES.items() if text in (key, f"hf:{repo}")), None)


@dataclass(frozen=True)
class SamSpec(ModelSpec):
    kind = SamInfo.kind
    takes_prompts = True

    origin: str | Path = DEFAULT  # one of REPOSITORIES, or a folder
    size: int = FULL_SIZE
    precision: str = "auto"
    attention: Attention = FOCUSED

    def __post_init__(self) -> None:
        if self.attention not in ATTENTIONS:
            raise InputError(f"attention takes {FOCUSED} or {EXACT}, not {self.attention!r}.")
        if self.size % _SIZE_STEP or not _MIN_SIZE <= self.size <= FULL_SIZE:
            raise InputError(
                f"SAM 2.1 takes a --size from {_MIN_SIZE} to {FULL_SIZE} that divides by "
                f"{_SIZE_STEP}, such as {SMALL_SIZE}, not {self.size}."
            )

    def fetch(self, progress: Progress = lambda _: None) -> Checkpoint:
        """Returns the weights, and downloads them first if they are missing or damaged."""
        if isinstance(self.origin, Path):
            return Checkpoint(self.origin)
        return sam2_weights.fetch(REPOSITORIES[self.origin], self.name, Checkpoint, progress)

    def download(self, progress: Progress) -> None:
        self.fetch(progress)

    def read_traits(self) -> Traits:
        return SamInfo.traits

    def files(self) -> Iterable[Path]:
        origin = self.origin
        folder = origin if isinstance(origin, Path) else sam2_weights.cached(REPOSITORIES[origin])
        return [folder / sam2_weights.CONFIG, folder / sam2_weights.WEIGHTS] if folder else []

    def check_files(self) -> None:
        if isinstance(self.origin, Path):
            Checkpoint(self.origin)

    def check_comparable(self) -> None:
        if self.precision == "float16":
            raise InputError("SAM 2.1 is compared in float32; drop --precision float16.")

    @property
    def encodes_ahead(self) -> bool:
        return self.precision != "float32"

    def open(self, space: Workspace) -> Model:
        from maskscope.models.sam2.tracker import Tracker  # slow to import

        if self.precision == "float16" and not space.is_gpu:
            raise InputError(
                f"SAM 2.1 runs in float32 only {space.backend.where}; drop --precision float16."
            )
        usual = "float16" if space.is_gpu else "float32"
        precision = usual if self.precision == "auto" else self.precision
        info = SamInfo(self.name, self.origin, self.size, precision, self.precision, self.attention)
        return Tracker(info, self.fetch(), space)

    def answers_on(
        self, backends: Sequence[Backend], picture: Picture, prompt: Prompt | None
    ) -> Answers:
        """Runs SAM on each backend. Without a `prompt`, it gets a box around the middle."""
        from maskscope.models.sam2.comparison_run import answers_on  # onnx is slow to import

        width, height = picture.size
        middle = Prompt(picture, box=(width / 4, height / 4, width * 3 / 4, height * 3 / 4))
        network = self.fetch(), self.size, self.attention == FOCUSED
        return answers_on(self.name, *network, prompt or middle, backends)

    def for_any_backend(self) -> Self:
        """Replaces float16, which only CUDA takes, with `auto`, which picks it where it works."""
        return replace(self, precision="auto") if self.precision == "float16" else self

    @cached_property
    def name(self) -> str:
        if isinstance(self.origin, Path):
            path = self.origin.resolve()
            is_cached = path.parent.name == "snapshots"  # and then named by a hash
            return path.parents[1].name.rpartition("--")[2] if is_cached else path.name
        return f"SAM 2.1 {REPOSITORIES[self.origin].partition('hiera-')[2]}"
