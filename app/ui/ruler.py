"""The timeline's ruler: frame numbers, the in and out points, and the playhead."""

from functools import lru_cache
from itertools import count

from imgui_bundle import ImVec2, imgui

from maskscope.app.session.player import Player
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.timeline_axis import Axis

_LABELS_APART_EM = 5.5


def clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(max(seconds, 0) * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


@lru_cache(1)
def _ticks(axis: Axis, top: float, em: float) -> list[tuple[ImVec2, ImVec2, ImVec2, str]]:
    """Returns each tick's corners, and its label with a place."""
    least = _LABELS_APART_EM * em * len(axis.frames) / axis.width
    step = next(s for power in count() for digit in (1, 2, 5) if (s := digit * 10**power) >= least)
    ticks = []
    for frame in range(-(-axis.frames.start // step) * step, axis.frames.stop, step):
        x = round(axis.x_of(frame))
        label = str(frame) if x + 0.6 * em * (len(str(frame)) + 1) < axis.left + axis.width else ""
        corners = ImVec2(x, top + 0.2 * em), ImVec2(x + 1, top + 1.2 * em)
        ticks.append((*corners, ImVec2(round(x + 0.3 * em), top), label))
    return ticks


def draw_ticks(axis: Axis, top: float) -> None:
    draw = imgui.get_window_draw_list()
    line, ink = imgui.get_color_u32(theme.STALE), imgui.get_color_u32(theme.DIM)
    for low, high, at, label in _ticks(axis, top, widgets.em()):
        draw.add_rect_filled(low, high, line)
        draw.add_text(at, ink, label)


def draw_position(player: Player, at: ImVec2, width: float) -> None:
    """Draws the number of the frame that is shown, and its time if there is room."""
    picture = player.display.picture
    index, seconds = (picture.index, picture.timestamp) if picture else (player.position.index, 0.0)
    last, time = player.length - 1, clock(seconds)
    imgui.set_cursor_screen_pos(at)
    widgets.text(f"{index} / {last}")
    widgets.tooltip(f"Frame {index}, at {time}. The first is frame 0.")
    spare = width - imgui.calc_text_size(time).x
    if spare > imgui.calc_text_size(f"{last} / {last} ").x:
        imgui.get_window_draw_list().add_text(
            at + ImVec2(spare, 0), imgui.get_color_u32(theme.DIM), time
        )


def drag_bounds(player: Player, axis: Axis, top: float, height: float) -> None:
    """Lets the user drag the in and out points. Call before the item that covers the ruler."""
    frames, reach = player.frames, widgets.em(0.4)
    for name, edge, is_set in (
        ("in point", frames.start, frames.start > 0),
        ("out point", frames.stop, frames.stop < player.length),
    ):
        is_dragged = imgui.internal.get_active_id() == imgui.get_id(name)
        if not (is_dragged or (is_set and axis.frames.start <= edge <= axis.frames.stop)):
            continue
        imgui.set_cursor_screen_pos(ImVec2(axis.x_of(edge) - reach, top))
        imgui.invisible_button(name, ImVec2(2 * reach, height))
        if imgui.is_item_hovered() or is_dragged:
            imgui.set_mouse_cursor(imgui.MouseCursor_.resize_ew)
            widgets.tooltip(f"Drag the {name}")
        if is_dragged and imgui.get_mouse_drag_delta(imgui.MouseButton_.left, 0).x:
            edge = round(axis.position_at(imgui.get_mouse_pos().x))
            if name == "in point":
                player.set_bounds(first=min(max(edge, 0), frames.stop - 1))
            else:
                player.set_bounds(last=max(edge - 1, frames.start))


def draw_over(player: Player, axis: Axis, top: float, bottom: float, has_heads: bool) -> None:
    """Dims what lies outside the in and out points, and draws the playhead."""
    draw, frames, em = imgui.get_window_draw_list(), player.frames, widgets.em()
    left, right, thickness = axis.left, axis.left + axis.width, max(round(0.12 * em), 1)
    shade = imgui.get_color_u32(imgui.get_color_u32(theme.PANEL), 0.62)
    bright, light = imgui.get_color_u32(theme.BRIGHT), imgui.get_color_u32(theme.TEXT)
    for edge, side, inwards in ((frames.start, left, 1), (frames.stop, right, -1)):
        if 0 < edge < player.length:
            x = round(min(max(axis.x_of(edge), left), right))
            draw.add_rect_filled(ImVec2(min(x, side), top), ImVec2(max(x, side), bottom), shade)
            if axis.frames.start <= edge <= axis.frames.stop:
                draw.add_rect_filled(ImVec2(x - 1, top), ImVec2(x + thickness - 1, bottom), bright)
                if has_heads:
                    tip = ImVec2(x + inwards * 0.6 * em, top)
                    draw.add_triangle_filled(ImVec2(x, top), tip, ImVec2(x, top + 0.6 * em), bright)
    if (index := player.position.index) not in axis.frames:
        return
    start, end = axis.x_of(index), axis.x_of(index + 1)
    if end - start > 0.5 * em:
        draw.add_rect_filled(
            ImVec2(start, top), ImVec2(end, bottom), imgui.get_color_u32(light, 0.13)
        )
    x = round((start + end - thickness) / 2)
    draw.add_rect_filled(ImVec2(x, top), ImVec2(x + thickness, bottom), light)
    if has_heads:
        middle, wing = x + thickness / 2, 0.4 * em
        corners = ImVec2(middle - wing, top), ImVec2(middle + wing, top)
        draw.add_triangle_filled(*corners, ImVec2(middle, top + 0.55 * em), light)
