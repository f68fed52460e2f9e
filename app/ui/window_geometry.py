"""Saves and restores the window's size and position."""

from maskscope.app.session.preferences import Preferences
from maskscope.interop.gl.window import WindowContext

_SMALLEST = (640, 420)
_IN_REACH_PX = 80  # of its top edge, which must lie on a monitor


class WindowGeometry:
    """Restores the geometry and records changes to it. Create it before the window is shown."""

    def __init__(self, context: WindowContext, preferences: Preferences) -> None:
        self._context, self._preferences = context, preferences
        glfw, window = context.glfw, context.window
        glfw.set_window_size_limits(window, *_SMALLEST, glfw.DONT_CARE, glfw.DONT_CARE)
        areas = [glfw.get_monitor_workarea(monitor) for monitor in glfw.get_monitors()]
        if areas:
            self._fit(areas)
        if preferences.flag("maximised", False):
            glfw.maximize_window(window)
        self._geometry: dict[str, object] = {}
        glfw.set_window_size_callback(window, self._record)
        glfw.set_window_pos_callback(window, self._record)
        glfw.set_window_maximize_callback(window, self._record)

    def _fit(self, areas: list[tuple[int, int, int, int]]) -> None:
        """Restores the size and position, within a monitor's work area.

        GLFW scales a new window by the monitor's DPI, even past that monitor's size.
        """
        glfw, window = self._context.glfw, self._context.window
        place = self._preferences.pair("place")
        area = next((area for area in areas if place and _is_in_reach(place, area)), None)
        left, top, width, height = area or areas[0]
        frame = glfw.get_window_frame_size(window)
        room = width - frame[0] - frame[2], height - frame[1] - frame[3]
        wanted = self._preferences.pair("size") or tuple(glfw.get_window_size(window))
        size = tuple(map(max, map(min, wanted, room), _SMALLEST))
        glfw.set_window_size(window, *size)
        if place and area:
            glfw.set_window_pos(window, *place)
        elif size != wanted:
            glfw.set_window_pos(window, left + frame[0], top + frame[1])

    def _record(self, *_: object) -> None:
        """Records the geometry. A maximised window keeps the size and position from before."""
        glfw, window = self._context.glfw, self._context.window
        if not glfw.get_window_attrib(window, glfw.ICONIFIED):
            self._geometry["maximised"] = bool(glfw.get_window_attrib(window, glfw.MAXIMIZED))
            if not self._geometry["maximised"]:
                self._geometry["size"] = glfw.get_window_size(window)
                self._geometry["place"] = glfw.get_window_pos(window)

    def save(self) -> None:
        if self._geometry:
            self._preferences.set(**self._geometry)


def _is_in_reach(place: tuple[int, int], area: tuple[int, int, int, int]) -> bool:
    (x, y), (left, top, width, height) = place, area
    return left <= x < left + width - _IN_REACH_PX and top <= y < top + height - _IN_REACH_PX
