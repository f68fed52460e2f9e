"""What the user asked for, checked and in the program's own terms."""

from dataclasses import dataclass

from maskscope.app.pacing import Pace
from maskscope.models.description import ModelRequest
from maskscope.render.style import Style, View, hidden_at_first


@dataclass(frozen=True)
class Settings:
    source: str = "demo"
    model: ModelRequest | None = None
    backend: str = "auto"
    display: str = "auto"
    start: int = 0
    frames: int | None = None
    pace: Pace = Pace.REALTIME
    view: View = View.OVERLAY
    opacity: float = Style.opacity

    @property
    def style(self) -> Style:
        return Style(
            self.view, self.opacity, hidden_at_first(self.model.names if self.model else ())
        )
