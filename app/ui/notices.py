"""The progress of Track all, an import and an export, and offers of work that can be restored."""

import time

from imgui_bundle import ImVec2, imgui

from maskscope.app.projects.autosaver import draft_title
from maskscope.app.runtime.progress import Progress
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets

_RECOVERABLE_SHOWN = 3
_WIDEST_EM, _BUTTON_EM = 34, 4.5


def draw_progress(session: Session, room: float) -> None:
    """Draws what is under way side by side, within that much of the row."""
    jobs = (
        ("tracking", session.player.track_all.progress, _track_all),
        ("import", session.importer.progress, _import),
        ("export", session.exports.progress, _export),
    )
    due = [(name, contents) for name, progress, contents in jobs if progress]
    for name, contents in due:
        width = min(room / len(due) - imgui.get_style().item_spacing.x, widgets.em(_WIDEST_EM))
        size = ImVec2(max(width, 1), imgui.get_frame_height())
        if imgui.begin_child(name, size, window_flags=widgets.NO_SCROLLING):
            contents(session)
        imgui.end_child()
        imgui.same_line()


def draw_offers(session: Session) -> None:
    documents = session.documents
    flags = imgui.ChildFlags_.auto_resize_y | imgui.ChildFlags_.borders
    for name, is_due, contents in (
        ("project", documents.project_beside, _project_beside),
        ("offers", documents.recoverable_projects and documents.shows_recoverable, _recoverable),
    ):
        if is_due:
            if imgui.begin_child(name, child_flags=flags):
                contents(session)
            imgui.end_child()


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
    """Leaves room for a button. Where the row is narrow, only the bar remains."""
    doing = "Finishing" if progress.is_stopping else progress.doing
    imgui.align_text_to_frame_padding()
    if imgui.get_content_region_avail().x > widgets.em(_WIDEST_EM - 8) or not has_bar:
        widgets.text(doing)
        imgui.same_line()
    if has_bar:
        share = progress.done / progress.total if progress.total else 0
        words = progress_text(progress) if progress.done else ""
        imgui.progress_bar(share, ImVec2(-widgets.em(_BUTTON_EM + 0.5), 0), words)
        widgets.tooltip(f"{doing}: {words}" if words else doing)
    else:
        widgets.text(progress_text(progress), theme.ALARM)
    imgui.same_line()


def _track_all(session: Session) -> None:
    if progress := session.player.track_all.progress:
        _progress(progress)
        if widgets.button("Stop", "What has been tracked stays (T)", widgets.em(_BUTTON_EM)):
            session.player.track_all.stop()


def _import(session: Session) -> None:
    if progress := session.importer.progress:
        _progress(progress)
        if widgets.button("Cancel", "Nothing is imported.", widgets.em(_BUTTON_EM)):
            session.importer.stop()


def _export(session: Session) -> None:
    if progress := session.exports.progress:
        is_recording = session.exports.recording is not None
        _progress(progress, has_bar=not is_recording)
        label, why_not = (
            "Stop" if is_recording else "Cancel",
            "It is ending." * progress.is_stopping,
        )
        if widgets.button(label, width=widgets.em(_BUTTON_EM), why_not=why_not):
            session.exports.stop()


def _project_beside(session: Session) -> None:
    documents = session.documents
    if path := documents.project_beside:
        widgets.text(
            f"{widgets.fitted(path.name, widgets.em(14))} has work on this clip.", wrap_at=0
        )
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
        name = f"Draft of {draft_title(offer.path)}" if offer.is_draft else offer.path.name
        widgets.text(widgets.fitted(name, imgui.get_content_region_avail().x))
        if widgets.button("Restore", str(offer.path), widgets.em(5), on=n == 0):
            session.finder.open_project(offer.path)
            documents.shows_recoverable = False
        imgui.same_line()
        hint = "Delete this draft" if offer.is_draft else "The project stays where it is."
        if widgets.button("Discard" if offer.is_draft else "Dismiss", hint, widgets.em(5)):
            documents.dismiss(offer)
        imgui.same_line()
        widgets.text_right(time.strftime("%d %b %H:%M", time.localtime(offer.time)), theme.DIM)
        imgui.pop_id()
    if widgets.button("Later", "It stays, and is listed with the recent files.", widgets.em(5)):
        documents.shows_recoverable = False
    if (more := len(documents.recoverable_projects) - _RECOVERABLE_SHOWN) > 0:
        imgui.same_line()
        widgets.text(f"and {more} older", theme.DIM)
