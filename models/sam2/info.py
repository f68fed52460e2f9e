"""The `ModelInfo` of SAM 2.1."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from maskscope.models.model import Traits
from maskscope.models.sam2.focus import FOCUSED, Attention


@dataclass(frozen=True)
class SamInfo:
    kind: ClassVar[str] = "sam2"
    traits: ClassVar[Traits] = Traits(takes_prompts=True, gives_masks=True)

    name: str
    origin: str | Path
    size: int
    precision: str  # that it runs in
    wanted_precision: str  # which may be auto
    attention: Attention
    names: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    class_set: str = "objects"
    why_no_masks: str = ""

    @property
    def is_focused(self) -> bool:
        return self.attention == FOCUSED

    @property
    def needs_tensor_cores(self) -> bool:
        return self.precision == "float16"

    @property
    def short_name(self) -> str:
        return f"SAM {self.size} {self.precision}" + f" {FOCUSED}" * self.is_focused

    @property
    def output_size(self) -> tuple[int, int]:
        return self.size // 4, self.size // 4
