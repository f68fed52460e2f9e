"""Lists the tools, and keeps the one that is in use."""

from functools import partial

from imgui_bundle import imgui

from maskscope.app.ui.keys import Binding
from maskscope.app.ui.tools.box import BoxTool
from maskscope.app.ui.tools.point import PointTool
from maskscope.app.ui.tools.select import SelectTool
from maskscope.app.ui.tools.tool import Tool

TOOLS: tuple[type[Tool], ...] = SelectTool, PointTool, BoxTool  # in the order of the strip


def key_name(tool: Tool) -> str:
    return "Esc" if tool.key == imgui.Key.escape else imgui.get_key_name(tool.key)


class Toolbox:
    def __init__(self) -> None:
        self.tools = [kind() for kind in TOOLS]
        self.current = self._usual = self.tools[TOOLS.index(PointTool)]
        self.bindings = [
            Binding(key_name(tool), f"{tool.name} tool", (tool.key,), partial(self._on_key, tool))
            for tool in self.tools
        ]

    def choose(self, tool: Tool) -> None:
        self.current.cancel()
        self.current = tool

    def _on_key(self, tool: Tool, _: int) -> None:
        """A tool's key leaves it again. Escape first drops what is half done."""
        if not (tool is self._usual and self.current.cancel()):
            self.choose(self._usual if tool is self.current else tool)
