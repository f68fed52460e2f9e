"""Boxes over the bottom of the picture that wait for an answer: work from before, and an export."""

import time

from imgui_bundle import ImVec2, imgui

from maskscope.app.exports.progress import Progress
from maskscope.app.projects.autosaver import draft_title
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.render.display import Rect

_OFFERS_SHOWN = 3


def draw(session: Session, area: Rect) -> float:
    """Gives the height above which there is still room."""
    left, _, right, bottom = area
    documents, progress = session.documents, session.exports.progress
    for name, is_due in (
        ("export", progress),
        ("offers", documents.offers and documents.is_offering),
    ):
        if is_due:
            at = ImVec2((left + right) / 2, bottom - widgets.em(0.7))
            with widgets.floating(name, at, ImVec2(0.5, 1)):
                _export(session, progress) if progress and name == "export" else _offers(session)
                bottom -= imgui.get_window_height() + widgets.em(0.4)
    return bottom


def _export(session: Session, progress: Progress) -> None:
    is_recording = session.exports.recording is not None
    imgui.align_text_to_frame_padding()
    widgets.text("Finishing" if progress.is_stopping else progress.doing)
    imgui.same_line()
    words = f"{progress.done} frames"
    if progress.total:
        words = f"{progress.done} of {progress.total}"
        if progress.seconds_left is not None:
            words += ", {}:{:02} left".format(*divmod(round(progress.seconds_left), 60))
    if is_recording:
        widgets.text(words, theme.ALARM)
    else:
        share = progress.done / progress.total if progress.total else 0
        imgui.progress_bar(share, ImVec2(widgets.em(16), 0), words if progress.done else "")
    imgui.same_line()
    why_not = "It is ending." if progress.is_stopping else ""
    if widgets.button("Stop" if is_recording else "Cancel", width=widgets.em(5), why_not=why_not):
        session.exports.stop()


def _offers(session: Session) -> None:
    documents = session.documents
    widgets.text("There is work from before.", theme.BRIGHT)
    for n, offer in enumerate(documents.offers[:_OFFERS_SHOWN]):
        imgui.push_id(n)
        if widgets.button("Restore", str(offer.path), widgets.em(5), on=n == 0):
            session.finder.open_project(offer.path)
            documents.is_offering = False
        imgui.same_line()
        hint = "Delete this draft" if offer.is_draft else "The project stays where it is."
        if widgets.button("Discard" if offer.is_draft else "Dismiss", hint, widgets.em(5)):
            documents.decline(offer)
        imgui.same_line()
        name = f"Draft of {draft_title(offer.path)}" if offer.is_draft else offer.path.name
        widgets.text(widgets.fitted(name, widgets.em(14)))
        imgui.same_line()
        widgets.text(time.strftime("%d %b %H:%M", time.localtime(offer.time)), theme.DIM)
        imgui.pop_id()
    if widgets.button("Later", "It stays, and is listed with the recent files.", widgets.em(5)):
        documents.is_offering = False
    if (more := len(documents.offers) - _OFFERS_SHOWN) > 0:
        imgui.same_line()
        widgets.text(f"and {more} older", theme.DIM)
