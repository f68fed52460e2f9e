"""Which SAM 2.1 the user asked for, and how it came to run."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from maskscope.interop.system.errors import InputError
from maskscope.models.catalogue import sam2_weights
from maskscope.models.catalogue.download import Progress
from maskscope.models.sam2.checkpoint import Checkpoint

DEFAULT = "sam2"
REPOSITORIES = {
    DEFAULT: "facebook/sam2.1-hiera-tiny",
    "sam2-small": "facebook/sam2.1-hiera-small",
    "sam2-base": "facebook/sam2.1-hiera-base-plus",
    "sam2-large": "facebook/sam2.1-hiera-large",
}
FULL_SIZE, SMALL_SIZE = 1024, 512
_LEAST_SIZE, _SIZE_STEP = 128, 32


def named(text: str) -> str | None:
    """The key of `REPOSITORIES` that it is, or that it spells out as hf:owner/repo."""
    return next((key for key, repo in REPOSITORIES.items() if text in (key, f"hf:{repo}")), None)


@dataclass(frozen=True)
class SamSpec:
    origin: str | Path = DEFAULT  # one of REPOSITORIES, or a folder
    size: int = FULL_SIZE
    precision: str = "auto"

    def __post_init__(self) -> None:
        if self.size % _SIZE_STEP or not _LEAST_SIZE <= self.size <= FULL_SIZE:
            raise InputError(
                f"SAM 2.1 takes a --size from {_LEAST_SIZE} to {FULL_SIZE} that divides by "
                f"{_SIZE_STEP}, such as {SMALL_SIZE}, not {self.size}."
            )

    def fetch(self, progress: Progress = lambda _: None) -> Checkpoint:
        """Gives the weights, and downloads them first if they are missing or damaged."""
        if isinstance(self.origin, Path):
            return Checkpoint(self.origin)
        return sam2_weights.fetch(REPOSITORIES[self.origin], self.name, Checkpoint, progress)

    def for_any_backend(self) -> "SamSpec":
        """Only CUDA takes float16, and `auto` gives it wherever it works."""
        return replace(self, precision="auto") if self.precision == "float16" else self

    @cached_property
    def name(self) -> str:
        if isinstance(self.origin, Path):
            path = self.origin.resolve()
            is_cached = path.parent.name == "snapshots"  # and then named by a hash
            return path.parents[1].name.rpartition("--")[2] if is_cached else path.name
        return f"SAM 2.1 {REPOSITORIES[self.origin].partition('hiera-')[2]}"


@dataclass(frozen=True)
class SamModel:
    request: SamSpec
    precision: str
