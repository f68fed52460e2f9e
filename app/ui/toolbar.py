"""The side panel's first row: the buttons that open, save and export."""

from pathlib import Path

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.open_documents import LIVE
from maskscope.app.session.session import Session
from maskscope.app.ui import source_panel, theme, widgets
from maskscope.app.ui.export_dialog import ExportDialog
from maskscope.app.ui.file_dialog import FileDialog

_RECENT = "recent"


def draw(session: Session, dialog: FileDialog, export: ExportDialog) -> None:
    small, gap = widgets.em(1.95), widgets.em(0.25)
    wide = (imgui.get_content_region_avail().x - 4 * small - 5 * gap) / 2
    hint = "A video, pictures, a URL, a project, labels or an .onnx model (O). Dropping works too."
    if widgets.button(f"{icons.ICON_FA_FOLDER_OPEN} Open", hint, wide):
        dialog.ask_to_open()
    imgui.same_line(0, gap)
    _recent(session, small)
    imgui.same_line(0, gap)
    source_panel.camera_button(session, small)
    imgui.same_line(0, gap)
    no_frame = "" if session.player.display.picture else "There is no frame yet."
    hint = "Save this frame as it looks, at the source's size (S)"
    if widgets.button(icons.ICON_FA_CAMERA, hint, small, why_not=no_frame):
        dialog.ask_to_save_picture()
    imgui.same_line(0, gap)
    why_not = LIVE if session.documents.is_live else no_frame
    if widgets.button(
        icons.ICON_FA_FLOPPY_DISK, f"Save as a project ({CTRL} S)", small, False, why_not
    ):
        dialog.ask_to_save_project()
    imgui.same_line(0, gap)
    hint = "Masks, frames, COCO, a video or cut-outs (X)"
    if widgets.button(
        "Record" if session.documents.is_live else "Export", hint, -1, False, export.why_not
    ):
        export.ask()


def _recent(session: Session, width: float) -> None:
    documents = session.documents
    if widgets.button(icons.ICON_FA_CLOCK_ROTATE_LEFT, "Recent files, and drafts", width):
        imgui.open_popup(_RECENT)
    if not widgets.begin_menu(_RECENT):
        return
    for n, address in enumerate(recent := documents.preferences.recent):
        if imgui.selectable(f"##{n}", False)[0]:
            session.finder.open(address)
        widgets.tooltip(address)
        imgui.same_line(imgui.get_cursor_start_pos().x)
        widgets.text(widgets.fitted(Path(address).name, widgets.em(24)))
    if not recent:
        widgets.text("No file has been opened yet.", theme.DIM)
    if (
        documents.recoverable_projects
        and imgui.selectable(f"Work from before ({len(documents.recoverable_projects)})…", False)[0]
    ):
        documents.shows_recoverable = True
    imgui.end_popup()
