"""The window's size and place, from one start to the next."""

from maskscope.app.preferences import Preferences
from maskscope.interop.window import WindowContext

_SMALLEST = (640, 420)
_IN_REACH_PX = 80  # of its top edge, which must lie on a monitor


class Layout:
    """Made before the window shows."""

    def __init__(self, context: WindowContext, preferences: Preferences) -> None:
        self._context, self._preferences = context, preferences
        glfw, window = context.glfw, context.window
        glfw.set_window_size_limits(window, *_SMALLEST, glfw.DONT_CARE, glfw.DONT_CARE)
        areas = [glfw.get_monitor_workarea(monitor) for monitor in glfw.get_monitors()]
        if (size := preferences.pair("size")) and areas:
            most = (max(area[2 + axis] for area in areas) for axis in (0, 1))
            glfw.set_window_size(window, *map(max, map(min, size, most), _SMALLEST))
        place = preferences.pair("place")
        if place and any(_is_in_reach(place, area) for area in areas):
            glfw.set_window_pos(window, *place)
        if preferences.flag("maximised", False):
            glfw.maximize_window(window)
        self._seen: dict[str, object] = {}
        glfw.set_window_size_callback(window, self._note)
        glfw.set_window_pos_callback(window, self._note)
        glfw.set_window_maximize_callback(window, self._note)

    def _note(self, *_: object) -> None:
        """A maximised window keeps the size and place that it would go back to."""
        glfw, window = self._context.glfw, self._context.window
        if not glfw.get_window_attrib(window, glfw.ICONIFIED):
            self._seen["maximised"] = bool(glfw.get_window_attrib(window, glfw.MAXIMIZED))
            if not self._seen["maximised"]:
                self._seen["size"] = glfw.get_window_size(window)
                self._seen["place"] = glfw.get_window_pos(window)

    def save(self) -> None:
        if self._seen:
            self._preferences.set(**self._seen)


def _is_in_reach(place: tuple[int, int], area: tuple[int, int, int, int]) -> bool:
    (x, y), (left, top, width, height) = place, area
    return left <= x < left + width - _IN_REACH_PX and top <= y < top + height - _IN_REACH_PX
