"""The Look tab's sections on the matte's edges, and on what lies behind the objects."""

from dataclasses import replace
from pathlib import Path

from imgui_bundle import imgui

from maskscope.app.session.session import Session
from maskscope.app.ui import widgets
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.render.style import Edges, Rgb, View

_SLIDER_PX = 30
_GREEN = 0, 177, 64
_BACKGROUNDS = {
    "Own": "The picture's own background",
    "Colour": "A colour behind the objects",
    "File…": "A picture, or a video in a loop",
}


def draw(session: Session, files: FileDialog, why_not: str) -> None:
    widgets.heading("Edges and background")
    edges = session.style.edges
    unused = why_not or (
        "" if session.style.needs_matte else "It is for Blur, Cut-out, Matte, and a new background."
    )
    hint = "Fits the matte to the picture's edges, and takes the old background's colour out"
    refine = widgets.checkbox("Refine", edges.refine, hint, unused)
    feather = widgets.slider(
        "Feather", round(edges.feather), (0, _SLIDER_PX), " px", "Softens the edge", unused
    )
    grow = widgets.slider(
        "Grow", edges.grow, (-_SLIDER_PX, _SLIDER_PX), " px", "Widens or narrows the matte", unused
    )
    changed = Edges(
        refine, edges.feather if feather is None else feather, edges.grow if grow is None else grow
    )
    if changed != edges:
        session.style = replace(session.style, edges=changed)
    _background(session, files, why_not)


def _use(session: Session, background: Rgb | Path | None) -> None:
    view = View.PICTURE if background else session.style.view
    session.style = replace(session.style, background=background, view=view)


def _background(session: Session, files: FileDialog, why_not: str) -> None:
    background = session.style.background
    current = 0 if background is None else 2 if isinstance(background, Path) else 1
    reasons = dict.fromkeys((1, 2), why_not)
    chosen = widgets.switch([*_BACKGROUNDS], current, [*_BACKGROUNDS.values()], reasons, 3)
    if isinstance(background, Path):
        name = widgets.fitted(background.name.replace("#", " "), widgets.share_of_row(1, 0.9))
        chosen = 2 if widgets.button(f"{name}###background", "Choose another", -1) else chosen
    elif background:
        imgui.set_next_item_width(-1)
        flags = imgui.ColorEditFlags_.display_hex | imgui.ColorEditFlags_.no_options
        is_changed, rgb = imgui.color_edit3("##colour", [c / 255 for c in background], flags)
        if is_changed:
            red, green, blue = (round(255 * min(max(c, 0), 1)) for c in rgb)
            session.style = replace(session.style, background=(red, green, blue))
    if chosen == 2:
        files.ask_for("Choose a background", lambda path: _use(session, path.absolute()))
    elif chosen is not None:
        _use(session, _GREEN if chosen else None)
