"""What a tool is given, and what it has to offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from imgui_bundle import imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import theme
from maskscope.app.ui.viewport import Viewport
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import Box, Point
from maskscope.render.palette import colour_of

DRAG_EM = 0.4  # the mouse moves less than this in a click


@dataclass(frozen=True)
class Canvas:
    """The picture and the mouse over it, in one redraw. A press that pans is left out."""

    tracking: Tracking
    picture: Picture
    viewport: Viewport
    mouse: tuple[float, float]  # in window units
    is_hovered: bool
    is_pressed: bool  # a button went down in this redraw
    is_held: bool


def ink_for(editor: Editor, adds: bool) -> int:
    """Returns the colour of a shape that is being added to the object, or taken from it."""
    rgb = editor.selected.colour if editor.selected else colour_of(editor.next_id)
    return theme.packed(rgb) if adds else imgui.get_color_u32(theme.STAGE)


class Tool(ABC):
    name: ClassVar[str]
    icon: ClassVar[str]
    purpose: ClassVar[str]
    key: ClassVar[imgui.Key]
    selects: ClassVar[bool] = False  # a click selects and a drag pans, as with Ctrl in any tool

    @abstractmethod
    def hint(self, editor: Editor) -> str:
        """Says on the status line what the mouse would do."""

    @abstractmethod
    def draw(self, canvas: Canvas) -> Point | Box | None:
        """Answers the mouse and draws the cursor. Returns the prompt to preview, if any."""

    @property
    def has_keys(self) -> bool:
        """True while Enter and Backspace are the tool's."""
        return False

    def cancel(self) -> bool:
        """Drops what is half done, and returns whether there was anything."""
        return False
