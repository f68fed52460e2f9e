"""The tool that selects objects and changes none."""

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.ui.tools.tool import Canvas, Tool


class SelectTool(Tool):
    name, icon, key = "Select", icons.ICON_FA_ARROW_POINTER, imgui.Key.q
    purpose = "Click an object or its name to select it"
    selects = True

    def hint(self, editor: Editor) -> str:
        return "Click an object or its name to select it. Drag to pan. Esc: back to points."

    def draw(self, canvas: Canvas) -> None:
        """The picture's area does the selecting, since every tool can with Ctrl."""
