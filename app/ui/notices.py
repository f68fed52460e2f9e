"""Boxes over the bottom of the picture: Track all, an export, and work that can be restored."""

import time

from imgui_bundle import ImVec2, imgui

from maskscope.app.projects.autosaver import draft_title
from maskscope.app.runtime.progress import Progress
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.render.display import Rect

_RECOVERABLE_SHOWN = 3


def draw(session: Session, area: Rect) -> float:
    """Draws the boxes that are due, and returns the y coordinate above which there is room."""
    left, _, right, bottom = area
    documents = session.documents
    for name, is_due, contents in (
        ("tracking", session.player.track_all.progress, _track_all),
        ("export", session.exports.progress, _export),
        ("project", documents.project_beside, _project_beside),
        ("offers", documents.recoverable_projects and documents.shows_recoverable, _recoverable),
    ):
        if is_due:
            at = ImVec2((left + right) / 2, bottom - widgets.em(0.7))
            with widgets.floating(name, at, ImVec2(0.5, 1)):
                contents(session)
                bottom -= imgui.get_window_height() + widgets.em(0.4)
    return bottom


def progress_text(progress: Progress) -> str:
    parts = [
        f"{progress.done} of {progress.total}" if progress.total else f"{progress.done} frames"
    ]
    if progress.rate:
        parts.append(f"{progress.rate:.{0 if progress.rate >= 10 else 2}f} FPS")
    if progress.seconds_left is not None:
        parts.append("{}:{:02} left".format(*divmod(round(progress.seconds_left), 60)))
    return ", ".join(parts)


def _progress(progress: Progress, has_bar: bool = True) -> None:
    imgui.align_text_to_frame_padding()
    widgets.text("Finishing" if progress.is_stopping else progress.doing)
    imgui.same_line()
    if has_bar:
        share = progress.done / progress.total if progress.total else 0
        words = progress_text(progress) if progress.done else ""
        room = max(imgui.get_io().display_size.x - widgets.em(33), widgets.em(8))  # by the panel
        imgui.progress_bar(share, ImVec2(min(widgets.em(19), room), 0), words)
    else:
        widgets.text(progress_text(progress), theme.ALARM)
    imgui.same_line()


def _track_all(session: Session) -> None:
    if progress := session.player.track_all.progress:
        _progress(progress)
        if widgets.button("Stop", "What has been tracked stays (T)", widgets.em(5)):
            session.player.track_all.stop()


def _export(session: Session) -> None:
    if progress := session.exports.progress:
        is_recording = session.exports.recording is not None
        _progress(progress, has_bar=not is_recording)
        label, why_not = (
            "Stop" if is_recording else "Cancel",
            "It is ending." * progress.is_stopping,
        )
        if widgets.button(label, width=widgets.em(5), why_not=why_not):
            session.exports.stop()


def _project_beside(session: Session) -> None:
    documents = session.documents
    if path := documents.project_beside:
        imgui.align_text_to_frame_padding()
        widgets.text(f"{widgets.fitted(path.name, widgets.em(14))} has work on this clip.")
        imgui.same_line()
        if widgets.button("Open project", str(path), on=True):
            session.finder.open_project(path)
            documents.project_beside = None
        imgui.same_line()
        if widgets.button("Not now", "The project stays as it is."):
            documents.project_beside = None


def _recoverable(session: Session) -> None:
    documents = session.documents
    widgets.text("There is work from before.", theme.BRIGHT)
    for n, offer in enumerate(documents.recoverable_projects[:_RECOVERABLE_SHOWN]):
        imgui.push_id(n)
        if widgets.button("Restore", str(offer.path), widgets.em(5), on=n == 0):
            session.finder.open_project(offer.path)
            documents.shows_recoverable = False
        imgui.same_line()
        hint = "Delete this draft" if offer.is_draft else "The project stays where it is."
        if widgets.button("Discard" if offer.is_draft else "Dismiss", hint, widgets.em(5)):
            documents.dismiss(offer)
        imgui.same_line()
        name = f"Draft of {draft_title(offer.path)}" if offer.is_draft else offer.path.name
        widgets.text(widgets.fitted(name, widgets.em(14)))
        imgui.same_line()
        widgets.text(time.strftime("%d %b %H:%M", time.localtime(offer.time)), theme.DIM)
        imgui.pop_id()
    if widgets.button("Later", "It stays, and is listed with the recent files.", widgets.em(5)):
        documents.shows_recoverable = False
    if (more := len(documents.recoverable_projects) - _RECOVERABLE_SHOWN) > 0:
        imgui.same_line()
        widgets.text(f"and {more} older", theme.DIM)
