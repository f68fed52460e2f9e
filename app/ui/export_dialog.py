"""Chooses what to export, and into which folder."""

import os
from pathlib import Path

from imgui_bundle import ImVec2, imgui

from maskscope.app.exports.kinds import KINDS, NO_TRACKS
from maskscope.app.exports.outputs import Outputs
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.interop.system.errors import MaskscopeError
from maskscope.models.tracking.spans import Spans

_ID = "###export"
_MAX_EVERY = 100_000


class ExportDialog:
    def __init__(self, session: Session, files: FileDialog) -> None:
        self._session, self._files = session, files
        self._chosen = {"masks", "coco"}
        self._folder = self._problem = ""
        self._default_path: Path | None = None  # `_folder` was suggested from it
        self._every, self._validation_percent = 1, 20
        self._polygons = self._reviewed = self._renew = self._force = self._opening = False

    @property
    def why_not(self) -> str:
        session = self._session
        if session.exports.progress:
            return "An export is under way."
        if session.player.display.picture is None or session.runtime.backend is None:
            return "There is no frame yet."
        return ""

    def ask(self) -> None:
        if self.why_not:
            self._session.messages.warn(self.why_not)
            return
        if (path := self._session.documents.default_path) != self._default_path:
            self._default_path, self._folder = path, widgets.printable(f"{path.name}-export")
        self._opening, self._problem, self._force = True, "", False

    def _set_folder(self, folder: Path) -> None:
        self._folder, self._opening = widgets.printable(str(folder)), True

    @property
    def _target(self) -> Path:
        assert self._default_path is not None
        return self._default_path.parent / os.path.expanduser(self._folder.strip())  # noqa: PTH111

    def draw(self) -> None:
        if self._opening:
            imgui.open_popup(_ID)
            self._opening = False
        screen, is_live = imgui.get_io().display_size, self._session.documents.is_live
        size = ImVec2(min(widgets.em(34), screen.x * 0.95), 0)
        title = "Record what is shown" if is_live else "Export"
        widgets.modal(title + _ID, size, lambda: self._contents(is_live))

    @property
    def _reviewed_count(self) -> int:
        player = self._session.player
        if player.tracking is None:
            return 0
        reviewed = player.tracking.editor.annotations.scene.reviewed
        return (reviewed & Spans.of(player.frames)).count(player.length)

    def _why_no_masks(self) -> str:
        traits = self._session.runtime.traits
        if traits.takes_prompts and not (self._session.objects or self._session.player.detects):
            return "There are no masks yet. Click an object."
        return "" if traits.gives_masks else "There are no masks without a model of classes."

    def _kinds(self) -> list[str]:
        """Draws a checkbox for each kind of export, and returns the ticked, possible ones."""
        ticked = []
        for name, kind in KINDS.items():
            if not kind.label:
                continue
            why_not = self._why_no_masks() if kind.needs_masks else ""
            if kind.needs_tracks and self._session.runtime.traits.detects:
                why_not = NO_TRACKS
            is_on = name in self._chosen and not why_not
            if widgets.checkbox(kind.label, is_on, why_not=why_not) != is_on:
                self._chosen ^= {name}
            ticked += [name] * is_on
            imgui.same_line(widgets.em(8))
            widgets.text(kind.default_name)
            imgui.same_line(widgets.em(13.5))
            widgets.text(kind.help.rstrip("."), theme.DIM)
        return ticked

    def _format_options(self, kinds: list[str]) -> None:
        hint = "COCO gets polygons in place of RLE, from which CVAT makes tracks"
        why_not = "" if "coco" in kinds else "It is for COCO."
        self._polygons = widgets.checkbox("Polygons in COCO", self._polygons, hint, why_not)
        imgui.same_line(widgets.em(13.5))
        imgui.begin_disabled("yolo" not in kinds)
        imgui.set_next_item_width(widgets.em(2.6))
        percent = imgui.input_int("##validation", self._validation_percent, 0)[1]
        self._validation_percent = min(max(percent, 0), 99)
        imgui.end_disabled()
        hint = "These frames are kept out of training, in a few stretches of time"
        widgets.tooltip(hint if "yolo" in kinds else "It is for YOLO.")
        imgui.same_line()
        widgets.text("% of YOLO's frames for validation", theme.DIM)

    def _contents(self, is_live: bool) -> bool:
        """Draws the dialog's contents, and returns whether it should close."""
        kinds = self._kinds()
        imgui.separator()
        self._format_options(kinds)
        widgets.label("Folder")
        imgui.set_next_item_width(-widgets.em(6.4))
        self._folder = imgui.input_text("##folder", self._folder)[1]
        imgui.same_line()
        if widgets.button("Choose…", width=-1):
            self._files.ask_for("Export into a folder", self._set_folder, is_folder=True)
            return True
        widgets.label("")
        widgets.text(widgets.fitted(str(self._target), widgets.share_of_row(1)), theme.DIM)
        widgets.label("Every")
        imgui.set_next_item_width(widgets.em(7))
        self._every = min(max(imgui.input_int("##every", self._every)[1], 1), _MAX_EVERY)
        widgets.tooltip("Keeps one frame in so many, in all outputs alike")
        imgui.same_line(0, widgets.em(1.5))
        self._force = widgets.checkbox("Replace", self._force, "Replace files that exist")
        imgui.same_line(0, widgets.em(1.5))
        hint = "Track outdated frames again. Otherwise they get the masks that you saw."
        why_not = (
            ""
            if self._session.runtime.traits.takes_prompts and not is_live
            else "Only tracked files have old masks."
        )
        self._renew = widgets.checkbox("Renew", self._renew, hint, why_not)
        widgets.label("")
        count, hint = self._reviewed_count, "The frames on which every object is reviewed or absent"
        words, why_not = f"Reviewed frames only ({count})###reviewed", "No frame is reviewed."
        self._reviewed = widgets.checkbox(
            words, self._reviewed and count > 0, hint, "" if count else why_not
        )
        if frames := self._session.player.pipeline.bounds:
            words = f"Only frames {frames.start} to {frames[-1]}, from the in to the out point."
            widgets.text(words, theme.BRIGHT)
        widgets.text(self._problem, theme.WARNING, wrap_at=0)

        why_not = self.why_not or ("A model is loading." if self._session.runtime.is_busy else "")
        why_not = why_not or (
            "" if kinds and self._folder.strip() else "Tick something, and name a folder."
        )
        go = widgets.button("Record" if is_live else "Export", "", widgets.em(9), True, why_not)
        go |= not why_not and imgui.is_key_pressed(imgui.Key.enter, False)
        imgui.same_line()
        return widgets.button("Cancel", width=widgets.em(6)) or (go and self._start(kinds))

    def _start(self, kinds: list[str]) -> bool:
        paths = {name: self._target / KINDS[name].default_name for name in kinds}
        outputs = Outputs(
            paths,
            self._every,
            renew=self._renew,
            force=self._force,
            polygons=self._polygons and "coco" in kinds,
            validation=self._validation_percent / 100 * ("yolo" in kinds),
            reviewed=self._reviewed,
        )
        try:
            self._session.export(outputs)
        except MaskscopeError as error:
            self._problem = str(error)
            return False
        return True
