"""The row above the timeline: play, step and loop, Track all, and the in and out points."""

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import notices, theme, widgets
from maskscope.app.ui.timeline_axis import TimeWindow

_BUTTON_EM = 2.2
_ROOMY_EM = 62  # a narrower row leaves out the buttons that zoom
_ZOOM_STEP = 2.0


def draw(session: Session, view: TimeWindow) -> None:
    player = session.player
    if (source := player.position.source) is None:
        return
    has_zoom = player.length > 1 and imgui.get_content_region_avail().x > widgets.em(_ROOMY_EM)
    _playback(session, still=source.length == 1, is_live=source.live)
    imgui.same_line(0, widgets.em())
    if session.tracks:
        _track_all(session)
        imgui.same_line(0, widgets.em())
    if player.length > 1:
        _bounds(session)
    else:
        picture = player.display.picture
        index = picture.index if picture else player.position.index
        widgets.text(f"{'Live' if source.live else 'Frame'} {index}", theme.DIM)
    imgui.same_line(0, widgets.em())
    zoom_width = 3 * widgets.em(_BUTTON_EM) * has_zoom
    end = imgui.get_cursor_pos_x() + imgui.get_content_region_avail().x - zoom_width
    notices.draw_progress(session, end - imgui.get_cursor_pos_x() - widgets.em() * has_zoom)
    if has_zoom:
        imgui.same_line(end)
        _zoom(view, player.position.index)
    else:
        imgui.new_line()


def _playback(session: Session, still: bool, is_live: bool) -> None:
    position, pipeline = session.player.position, session.player.pipeline
    no_play = "A single picture does not play." * still
    fixed = no_play or "A live source cannot seek." * is_live
    width, gap = widgets.em(_BUTTON_EM), widgets.em(0.2)
    if widgets.button(icons.ICON_FA_BACKWARD_STEP, "Previous frame (Left)", width, why_not=fixed):
        pipeline.step(-1)
    imgui.same_line(0, gap)
    if session.tracks:
        backwards = position.direction < 0
        if widgets.button(icons.ICON_FA_BACKWARD, "Track backwards (B)", width, backwards, fixed):
            session.player.toggle_play(-1)
        imgui.same_line(0, gap)
    icon = icons.ICON_FA_PAUSE if position.playing else icons.ICON_FA_PLAY
    if widgets.button(f"{icon}###play", "Play or pause (Space)", width * 1.3, why_not=no_play):
        session.player.toggle_play()
    imgui.same_line(0, gap)
    if widgets.button(icons.ICON_FA_FORWARD_STEP, "Next frame (Right)", width, why_not=fixed):
        pipeline.step(1)
    imgui.same_line(0, gap)
    if widgets.button(icons.ICON_FA_REPEAT, "Loop (L)", width, pipeline.looping, fixed):
        pipeline.looping = not pipeline.looping


def _track_all(session: Session) -> None:
    player = session.player
    is_on = player.track_all.progress is not None
    why_not = "" if is_on else player.track_all.why_not(player.position, session.runtime.model)
    extent = "from the in to the out point" if player.pipeline.bounds else "through the whole clip"
    hint = f"Tracks every object {extent} at full speed, where it is not up to date (T)"
    if widgets.button("Track all", "Stop tracking (T)" if is_on else hint, 0, is_on, why_not):
        player.toggle_track_all()


def _bounds(session: Session) -> None:
    player, gap = session.player, widgets.em(0.2)
    frames = player.frames
    has_in, has_out = frames.start > 0, frames.stop < player.length
    hint = "Playback, Track all and exports {} on this frame ({}). Again to clear it."
    label = "In" + f" {frames.start}" * has_in
    if widgets.button(f"{label}###in", hint.format("begin", "I"), on=has_in):
        player.toggle_bound(is_out=False)
    imgui.same_line(0, gap)
    label = "Out" + f" {frames[-1]}" * has_out
    if widgets.button(f"{label}###out", hint.format("end", "Shift I"), on=has_out):
        player.toggle_bound(is_out=True)
    if has_in or has_out:
        imgui.same_line(0, gap)
        if widgets.button(f"{icons.ICON_FA_XMARK}###whole clip", "Clear the in and out points"):
            player.pipeline.bounds = None


def _zoom(view: TimeWindow, frame: int) -> None:
    width = widgets.em(_BUTTON_EM)
    whole = "" if view.is_zoomed else "The timeline shows the whole clip."
    closest = "" if view.can_zoom_in else "The timeline zooms no further."
    for icon, name, hint, why_not, factor in (
        (
            icons.ICON_FA_MAGNIFYING_GLASS_MINUS,
            "Zoom out",
            "(Down, or the wheel)",
            whole,
            1 / _ZOOM_STEP,
        ),
        (icons.ICON_FA_MAGNIFYING_GLASS_PLUS, "Zoom in", "(Up, or the wheel)", closest, _ZOOM_STEP),
        (icons.ICON_FA_LEFT_RIGHT, "Show all frames", "", whole, 1 / view.length),
    ):
        if widgets.button(
            f"{icon}###{name}", f"{name} {hint}", width, False, why_not, is_flat=True
        ):
            zoom_around(view, frame, factor)
        imgui.same_line(0, 0)
    imgui.new_line()


def zoom_around(view: TimeWindow, frame: int, factor: float) -> None:
    view.reveal(frame)
    view.zoom_by(factor, frame + 0.5)
