"""What the user asked for, checked and in the program's own terms."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from maskscope.app.editor import GivenPrompt
from maskscope.app.media.opening import DEMOS, LiveWishes
from maskscope.app.pacing import Pace
from maskscope.models.description import ModelRequest
from maskscope.models.sam2.request import SamRequest
from maskscope.render.style import Style, View, hidden_at_first


@dataclass(frozen=True)
class Settings:
    source: str = "demo"
    model: ModelRequest | SamRequest | None = None
    prompts: tuple[GivenPrompt, ...] = ()
    backend: str = "auto"
    display: str = "auto"
    decoder: str = "auto"
    start: int = 0
    frames: int | None = None
    pace: Pace | None = None
    live: LiveWishes = field(default_factory=LiveWishes)
    view: View = View.OVERLAY
    opacity: float = Style.opacity
    trace: Path | None = None

    @property
    def tracks(self) -> bool:
        """SAM has something to track from the start. A demo brings a prompt of its own."""
        return isinstance(self.model, SamRequest) and bool(self.prompts or self.source in DEMOS)

    @property
    def style(self) -> Style:
        names = self.model.names if isinstance(self.model, ModelRequest) else ()
        return Style(self.view, self.opacity, hidden_at_first(names))


def is_sam_folder(path: Path) -> bool:
    return os.path.exists(path / "model.safetensors")  # noqa: PTH110  Path's would raise
