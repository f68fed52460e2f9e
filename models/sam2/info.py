"""The `ModelInfo` of SAM 2.1."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from maskscope.models.model import Traits


@dataclass(frozen=True)
class SamInfo:
    kind: ClassVar[str] = "sam2"
    traits: ClassVar[Traits] = Traits(takes_prompts=True, gives_masks=True)

    name: str
    origin: str | Path
    size: int
    precision: str  # that it runs in
    wanted_precision: str  # which may be auto
    names: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    class_set: str = "objects"
    why_no_masks: str = ""

    @property
    def short_name(self) -> str:
        return f"SAM {self.size} {self.precision}"

    @property
    def output_size(self) -> tuple[int, int]:
        return self.size // 4, self.size // 4
