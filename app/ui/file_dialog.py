"""Chooses what to open or where to save, inside the window, so that playback goes on.

ImGui Bundle's own dialogs need zenity, or its application runner, and cannot choose
both files and folders.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from imgui_bundle import ImVec2, imgui
from imgui_bundle import icons_fontawesome_6 as icons

from maskscope.app.media.opening import names_no_file
from maskscope.app.media.suffixes import COMMON_PICTURES, SPECIALIST_PICTURES, VIDEOS
from maskscope.app.projects.records import SUFFIX
from maskscope.app.session.open_documents import LIVE
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.folder_listing import FolderListing
from maskscope.models.catalogue.onnx_models import is_remote

_ID = "###files"
_KINDS = {
    "All": (),
    "Videos": VIDEOS,
    "Pictures": (*COMMON_PICTURES, *SPECIALIST_PICTURES),
    "Projects": (SUFFIX,),
    "Models": (".onnx",),
    "Labels": (".json", ".png", ".txt", ".yaml", ".yml", ".names", ".labels"),
}


class FileDialog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._listing: FolderListing | None = None
        self._typed = self._problem = ""
        self._save_suffix = ""  # the suffix, when it is to save
        self._opening = self._focus = False
        self._replacing: Path | None = None
        self._title = ""
        self._on_chosen: Callable[[Path], None] | None = None  # called instead of opening it
        self._wants_folder = False
        self._kind = 0

    @property
    def _folder(self) -> Path:
        return self._listing.folder if self._listing else Path.cwd()

    def ask_to_open(self) -> None:
        self._begin("Open a video, picture, folder, stream, model, project or labels")

    def ask_to_import(self) -> None:
        self.ask_for("Import PNG masks, COCO or YOLO segmentation", self._session.importer.start)

    def ask_for(
        self, title: str, on_chosen: Callable[[Path], None], is_folder: bool = False
    ) -> None:
        self._begin(title, on_chosen=on_chosen)
        self._wants_folder = is_folder

    def ask_to_save_picture(self) -> None:
        session = self._session
        if picture := session.player.display.picture:
            rgba = session.screenshot()  # playback moves on while the user types
            name = f"{session.documents.current.stem}-{picture.index:05}.png"
            self._begin("Save a screenshot", name, lambda path: session.save_screenshot(path, rgba))

    def ask_to_save_project(self) -> None:
        documents = self._session.documents
        if documents.is_live:
            self._session.messages.warn(LIVE)
            return
        default = documents.default_path
        self._begin(
            "Save the project", f"{default.name}{SUFFIX}", documents.save_as, default.parent
        )

    def _begin(
        self,
        title: str,
        to_save: str = "",
        on_chosen: Callable[[Path], None] | None = None,
        folder: Path | None = None,
    ) -> None:
        self._save_suffix, self._typed = Path(to_save).suffix, widgets.printable(to_save)
        self._title, self._on_chosen, self._wants_folder = title, on_chosen, False
        self._opening = self._focus = True
        self._kind = 0
        self._enter(folder or self._folder)

    def _ask_for_missing_source(self) -> None:
        finder = self._session.finder
        if missing := finder.missing:
            finder.missing = None
            on_chosen = partial(finder.open_project, missing.project)
            self._begin(
                f"Where is {missing.name} now?", on_chosen=on_chosen, folder=missing.project.parent
            )
            self._wants_folder = not Path(missing.name).suffix
            self._problem = f"{missing.cause}."

    def _enter(self, folder: Path) -> None:
        self._problem, self._replacing = "", None
        self.close()
        self._listing = FolderListing(folder, self._session.wake)

    def draw(self) -> None:
        self._ask_for_missing_source()
        if self._opening:
            imgui.open_popup(_ID)
            self._opening = False
        screen = imgui.get_io().display_size
        size = ImVec2(min(widgets.em(42), screen.x * 0.9), min(widgets.em(30), screen.y * 0.9))
        widgets.modal(self._title + _ID, size, self._contents, widgets.NO_SCROLLING)

    def _contents(self) -> bool:
        """Draws the dialog's contents, and returns whether it should close."""
        width = imgui.get_content_region_avail().x
        widgets.text(widgets.fitted(str(self._folder), width), theme.DIM)
        if not (self._save_suffix or self._wants_folder):
            chosen = widgets.switch([*_KINDS], self._kind, [""] * len(_KINDS), {}, len(_KINDS))
            if chosen is not None:
                self._kind, self._focus = chosen, True
        picked = self._list()
        if self._focus:
            imgui.set_keyboard_focus_here()
            self._focus = False
        imgui.set_next_item_width(-1)
        hint = (
            "A name or a path"
            if self._save_suffix or self._on_chosen
            else "A name, a path, a URL, camera:0, demo, demo:gl or hf:owner/repo"
        )
        flags = imgui.InputTextFlags_.enter_returns_true | imgui.InputTextFlags_.auto_select_all
        entered, self._typed = imgui.input_text_with_hint("##name", hint, self._typed, flags)
        problem = self._problem or (self._listing.problem if self._listing else "")
        widgets.text(widgets.fitted(problem, width), theme.WARNING)

        action = "Open" if self._typed else "Open this folder"
        if self._save_suffix:
            action = "Replace" if self._replacing else "Save"
        pressed = widgets.button(f"{action}###go", width=widgets.em(9), on=True)
        imgui.same_line()
        if widgets.button("Cancel", width=widgets.em(6)):
            return True
        if not (pressed or entered or picked):
            return False
        self._focus = True
        path = picked or self._folder / os.path.expanduser(self._unquoted)  # noqa: PTH111
        enters = (self._typed and not self._wants_folder) or self._save_suffix
        if os.path.isdir(path) and enters and not picked:
            self._enter(path)
            self._typed = ""
            return False
        return self._save(path) if self._save_suffix else self._open(path)

    @property
    def _unquoted(self) -> str:
        """The typed text, without the quotes that Explorer's "Copy as path" adds."""
        return self._typed.strip().strip('"')

    def _list(self) -> Path | None:
        """Draws the folder's entries, and returns the file that was double-clicked, if any."""
        picked, folder = None, None
        below = (
            2 * imgui.get_frame_height_with_spacing() + imgui.get_text_line_height_with_spacing()
        )
        imgui.begin_child("entries", ImVec2(0, -below), imgui.ChildFlags_.borders)
        entries = self._listing.ending_in([*_KINDS.values()][self._kind]) if self._listing else None
        if entries is None:
            widgets.text("Listing…", theme.DIM)
            entries = []
        clipper = imgui.ListClipper()
        clipper.begin(len(entries))
        while clipper.step():
            for n in range(clipper.display_start, clipper.display_end):
                name, is_folder = entries[n]
                double = imgui.SelectableFlags_.allow_double_click
                if imgui.selectable(f"##{n}", name == self._typed, double)[0]:
                    twice = imgui.is_mouse_double_clicked(imgui.MouseButton_.left)
                    if is_folder and twice:
                        folder = self._folder / name
                    elif twice:
                        picked = self._folder / name
                    elif not (is_folder and self._save_suffix):
                        self._typed = widgets.printable(name)
                imgui.same_line(widgets.em(0.8))
                widgets.text(icons.ICON_FA_FOLDER if is_folder else icons.ICON_FA_FILE, theme.DIM)
                imgui.same_line(widgets.em(2.2))
                widgets.text(name)
        if folder:
            self._enter(folder)
            self._typed = self._typed if self._save_suffix else ""
            imgui.set_scroll_y(0)
        imgui.end_child()
        return picked

    def _open(self, path: Path) -> bool:
        typed = self._unquoted
        if self._on_chosen:
            self._on_chosen(path.parent if self._wants_folder and os.path.isfile(path) else path)
        else:
            self._session.open(typed if names_no_file(typed) or is_remote(typed) else str(path))
        return True

    def _save(self, path: Path) -> bool:
        if path.suffix.lower() != self._save_suffix:
            path = path.with_name(path.name + self._save_suffix)
        is_own = self._session.documents.current.path == path
        if os.path.lexists(path) and path != self._replacing and not is_own:
            self._problem, self._replacing = f"{path.name} exists already.", path
            return False
        assert self._on_chosen is not None
        self._on_chosen(path)
        return True

    def close(self) -> None:
        if self._listing:
            self._listing.close()
