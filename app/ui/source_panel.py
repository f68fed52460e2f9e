"""The side panel's section on the source, the switch for its pace, and the camera menu."""

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.media.cameras.modes import Camera, Mode, best, main_modes
from maskscope.app.media.cameras.source import CameraSource
from maskscope.app.media.levels import format_levels
from maskscope.app.media.live_source import LiveSource
from maskscope.app.media.source import Source
from maskscope.app.playback.pacing import Pace
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets

_CAMERAS, _MODES = "cameras", "modes"
_PACES = {
    Pace.REALTIME: ("Real time", "Keeps time, and drops the frames that the model is too slow for"),
    Pace.EVERY_FRAME: ("Every frame", "Shows every frame, and slows down if the model must"),
    Pace.MAX: ("Max", "Runs every frame as fast as it goes, and shows the newest"),
}


def camera_button(session: Session, width: float) -> None:
    if widgets.button(icons.ICON_FA_VIDEO, "Choose a camera and its mode", width):
        session.finder.find_cameras()
        imgui.open_popup(_CAMERAS)
    if not widgets.begin_menu(_CAMERAS):
        return
    if not session.finder.cameras:
        words = "Looking for cameras…" if session.finder.cameras is None else "No camera was found."
        widgets.text(words, theme.DIM)
    for camera in session.finder.cameras or ():
        _camera(session, camera)
    imgui.end_popup()


def _camera(session: Session, camera: Camera) -> None:
    source, usual = session.finder.camera_source(camera.number), best(camera.modes)
    imgui.push_id(camera.number)
    imgui.begin_disabled(bool(camera.problem))
    if imgui.menu_item(widgets.printable(camera.label), "", bool(source))[0]:
        session.finder.open_camera(camera, None)
    imgui.end_disabled()
    widgets.tooltip(camera.problem or (f"Opens in {usual}" if usual else ""))
    imgui.indent()
    if camera.modes and imgui.begin_menu("Modes"):
        if mode := _modes(camera, source.mode if source else None):
            session.finder.open_camera(camera, mode)
        imgui.end_menu()
    imgui.unindent()
    imgui.pop_id()


def _modes(camera: Camera, current: Mode | None) -> Mode | None:
    """Draws a menu item for each mode, and returns the mode that was newly chosen, if any."""
    listed = main_modes(camera.modes)
    chosen = [mode for mode in listed if imgui.menu_item(str(mode), "", mode == current)[0]]
    return chosen[0] if chosen and chosen[0] != current else None


def draw(session: Session) -> None:
    source, picture = session.player.position.source, session.player.display.picture
    widgets.heading("Source")
    if source is None:
        return
    facts = [f"{picture.size[0]}×{picture.size[1]}"] if picture else []
    facts += [f"{source.rate:.{3 if source.live else 4}g} FPS"] if source.length != 1 else []
    line = " · ".join(facts)
    room = imgui.get_content_region_avail().x - imgui.calc_text_size(line).x - widgets.em()
    widgets.text(widgets.fitted(source.name, room))
    widgets.tooltip(source.name)
    imgui.same_line()
    widgets.text_right(line, theme.DIM)
    if isinstance(source, LiveSource):
        _live(session, source)
    if source.has_levels:
        _levels(session, source)
    if picture and picture.colour and not picture.colour.is_displayable:
        colour = picture.colour
        widgets.text(f"{colour.transfer.name}, {colour.primaries.name}, mapped to BT709", theme.DIM)
        widgets.tooltip("The screen and the model get the same standard-range picture.")
    if source.input_route:
        widgets.text(source.input_route, theme.DIM, wrap_at=0)
        widgets.tooltip(source.fallback or "")


def pace(session: Session) -> None:
    source = session.player.position.source
    if source is None or isinstance(source, LiveSource):
        return
    widgets.heading("Pace")
    still = source.length == 1
    paces, current = list(_PACES), session.player.pace
    labels, hints = zip(*_PACES.values(), strict=True)
    why_not = dict.fromkeys(range(len(paces)), "A single picture does not play.") if still else {}
    chosen = widgets.switch(labels, paces.index(current), hints, why_not, len(paces))
    if chosen is not None:
        session.player.chosen_pace = paces[chosen]


def _levels(session: Session, source: Source) -> None:
    shown = format_levels(levels) if (levels := source.levels) else ""
    hint = "The stored values that are black and white, as in 7400,8000; for the model too"
    typed = widgets.field("Levels", shown, hint, -widgets.em(4))
    imgui.same_line()
    is_automatic = source.chosen_levels is None
    if widgets.button("Auto##levels", "Stretches the values if they are narrow", -1, is_automatic):
        typed = ""
    if typed is not None:
        session.player.choose_levels(typed)


def _live(session: Session, source: LiveSource) -> None:
    half = widgets.share_of_row(2)
    if widgets.button("Mirror", "Swap left and right, for the model too", half, source.mirrored):
        source.mirrored = not source.mirrored
        session.player.pipeline.renew()
    if not isinstance(source, CameraSource):
        return
    imgui.same_line()
    label = f"Mode: {source.mode.format}" if source.mode and source.mode.format else "Mode"
    why_not = "" if source.camera.modes else "This camera lists no modes."
    if widgets.button(f"{label}###mode", str(source.mode), half, why_not=why_not):
        imgui.open_popup(_MODES)
    if widgets.begin_menu(_MODES):
        if mode := _modes(source.camera, source.mode):
            session.finder.open_camera(source.camera, mode)
        imgui.end_popup()
