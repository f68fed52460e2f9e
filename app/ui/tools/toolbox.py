"""Lists the tools, and keeps the one that is in use."""

from functools import partial

from imgui_bundle import imgui

from maskscope.app.ui.keys import Binding, grouped
from maskscope.app.ui.tools.box import BoxTool
from maskscope.app.ui.tools.brush import BrushTool, EraserTool
from maskscope.app.ui.tools.point import PointTool
from maskscope.app.ui.tools.polygon import PolygonTool
from maskscope.app.ui.tools.select import SelectTool
from maskscope.app.ui.tools.tool import Tool

# In the order of the strip.
TOOLS: tuple[type[Tool], ...] = SelectTool, PointTool, BoxTool, BrushTool, EraserTool, PolygonTool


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
        self.bindings.append(Binding("[, ]", "Smaller, larger brush", ("[", "]"), self._resize))
        self.bindings = grouped("Tools", *self.bindings)

    @property
    def is_usual(self) -> bool:
        return self.current is self._usual

    def _resize(self, is_larger: int) -> None:
        if isinstance(self.current, BrushTool):
            self.current.resize(1 if is_larger else -1)

    def choose(self, tool: Tool) -> None:
        self.current.cancel()
        self.current = tool

    def _on_key(self, tool: Tool, _: int) -> None:
        """A tool's key leaves it again. Escape first drops what is half done."""
        if not (tool is self._usual and self.current.cancel()):
            self.choose(self._usual if tool is self.current else tool)
