"""The timeline: the buttons that play, step and loop, and the seek bar."""

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.session.session import Session
from maskscope.app.session.tracking import Tracking
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.timeline_shapes import Bar, TimelineShapes

_MARKS = "Blue: tracked. Grey: outdated. Yellow, below: doubtful (D). Triangles: prompted."
_NARROWEST_BAR_EM = 8
_DOUBTFUL_NAMED = 6


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(max(seconds, 0) * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def draw(session: Session, marks: TimelineShapes) -> None:
    position, pipeline = session.player.position, session.player.pipeline
    source = position.source
    if source is None:
        return
    still = "A single picture does not play." if source.length == 1 else ""
    fixed = still or ("A live source cannot seek." if source.live else "")
    width = widgets.em(2.3)
    if widgets.button(icons.ICON_FA_BACKWARD_STEP, "Previous frame (Left)", width, why_not=fixed):
        pipeline.step(-1)
    imgui.same_line()
    if session.player.tracking:
        backwards = position.direction < 0
        if widgets.button(icons.ICON_FA_BACKWARD, "Track backwards (B)", width, backwards, fixed):
            session.player.toggle_play(-1)
        imgui.same_line()
    icon = icons.ICON_FA_PAUSE if position.playing else icons.ICON_FA_PLAY
    if widgets.button(f"{icon}###play", "Play or pause (Space)", width * 1.3, why_not=still):
        session.player.toggle_play()
    imgui.same_line()
    if widgets.button(icons.ICON_FA_FORWARD_STEP, "Next frame (Right)", width, why_not=fixed):
        pipeline.step(1)
    imgui.same_line()
    if widgets.button(icons.ICON_FA_REPEAT, "Loop (L)", width, pipeline.looping, fixed):
        pipeline.looping = not pipeline.looping
    if session.player.tracking:
        imgui.same_line()
        _track_all(session)
    imgui.same_line(0, widgets.em())

    picture = session.player.display.picture
    index, seconds = (picture.index, picture.timestamp) if picture else (position.index, 0.0)
    if source.live or not source.length:
        widgets.text(f"{'Live' if source.live else 'Frame'} {index}", theme.DIM)
        return
    last = source.length - 1
    reserved = imgui.calc_text_size(f"{_clock(last / source.rate)}   frame {last} / {last}").x
    room = imgui.get_content_region_avail().x
    has_label = room - reserved > widgets.em(_NARROWEST_BAR_EM)
    room -= (reserved + widgets.em()) * has_label
    target = _bar(position.index, last, room, session.player.tracking, marks)
    if target is not None and target != position.index:
        pipeline.seek(target)
    if has_label:
        imgui.same_line()
        widgets.text_right(f"{_clock(seconds)}   frame {index} / {last}", theme.DIM)


def _track_all(session: Session) -> None:
    player = session.player
    is_on = player.track_all.progress is not None
    why_not = "" if is_on else player.track_all.why_not(player.position, session.runtime.model)
    hint = (
        "Tracks every object through the whole clip at full speed, where it is not up to date (T)"
    )
    if widgets.button("Track all", "Stop tracking (T)" if is_on else hint, 0, is_on, why_not):
        player.toggle_track_all()


def _explain_marks(tracking: Tracking, frame: int) -> str:
    doubtful = [tracked.name for tracked in tracking.doubtful_objects(frame)]
    if (more := len(doubtful) - _DOUBTFUL_NAMED) > 0:
        doubtful[_DOUBTFUL_NAMED:] = [f"and {more} more"]
    return f". Doubtful: {', '.join(doubtful)}" * bool(doubtful) + f"\n{_MARKS}"


def _bar(
    index: int, last: int, width: float, tracking: Tracking | None, marks: TimelineShapes
) -> int | None:
    """Draws the seek bar, and returns the frame that the user drags to, if any."""
    at, height, knob = imgui.get_cursor_screen_pos(), imgui.get_frame_height(), widgets.em(0.45)
    width = max(width, 4 * knob)
    imgui.invisible_button("timeline", ImVec2(width, height))
    left, span, middle = at.x + knob, width - 2 * knob, at.y + height / 2
    io = imgui.get_io()
    pointed = round(min(max((io.mouse_pos.x - left) / span, 0), 1) * last)
    if imgui.is_item_hovered():
        widgets.tooltip(
            f"Frame {pointed}" + (_explain_marks(tracking, pointed) if tracking else "")
        )

    x = left + span * min(index / max(last, 1), 1)
    draw, half = imgui.get_window_draw_list(), knob / 2.5
    for right, colour in ((left + span, theme.HOVERED), (x, theme.BRIGHT))[: 1 if tracking else 2]:
        corners = ImVec2(left, middle - half), ImVec2(right, middle + half)
        draw.add_rect_filled(*corners, imgui.get_color_u32(colour), half)
    if tracking:
        marks.draw(tracking.marks(last + 1), tracking.editor, Bar(left, middle, span, half))
    draw.add_circle_filled(ImVec2(x, middle), knob, imgui.get_color_u32(theme.TEXT))
    return pointed if imgui.is_item_active() or imgui.is_item_deactivated() else None
