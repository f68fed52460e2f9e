"""Chooses what to export, and into which folder."""

import os
import time
from pathlib import Path

from imgui_bundle import ImVec2, imgui

from maskscope.app.exports import privacy
from maskscope.app.exports.kinds import KINDS, NO_TRACKS, ExportKind
from maskscope.app.exports.outputs import Outputs
from maskscope.app.runtime.styling import unknown_subject
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.app.ui.file_dialog import FileDialog
from maskscope.interop.system.errors import MaskscopeError
from maskscope.models.model import Role
from maskscope.models.tracking.spans import Spans

_ID = "###export"
_MAX_EVERY = 100_000
_HINTS_EM = 16.5


class ExportDialog:
    def __init__(self, session: Session, files: FileDialog) -> None:
        self._session, self._files = session, files
        self._chosen, self._usual = set[str](), set[str]()
        self._names = {name: kind.default_name for name, kind in KINDS.items()}
        self._is_per_object = False
        self._folder = self._suggested = self._problem = ""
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
        session, style = self._session, self._session.style
        is_live, path = session.documents.is_live, session.documents.default_path
        is_styled = is_live or style.effects or style.replaces_background
        if (usual := {"video"} if is_styled else {"masks", "coco"}) != self._usual:
            self._chosen, self._usual = set(usual), usual
        is_new = path != self._default_path
        if is_new or (is_live and self._folder == self._suggested):
            ending = time.strftime("%Y%m%d-%H%M%S") if is_live else "export"
            self._folder = self._suggested = widgets.printable(f"{path.name}-{ending}")
            self._default_path = path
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
        size = ImVec2(min(widgets.em(37), screen.x * 0.95), 0)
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
                why_not = NO_TRACKS.format(kind.label)
            is_on = name in self._chosen and not why_not
            if widgets.checkbox(kind.label, is_on, why_not=why_not) != is_on:
                self._chosen ^= {name}
            ticked += [name] * is_on
            imgui.same_line(widgets.em(8))
            self._name(kind)
            imgui.same_line(widgets.em(_HINTS_EM))
            widgets.text(kind.help.rstrip("."), theme.DIM)
        return ticked

    def _name(self, kind: ExportKind) -> None:
        """Draws its file's name, as a list to choose from where it can also be a video."""
        if len(kind.names) == 1:
            widgets.text(kind.default_name)
            return
        imgui.set_next_item_width(widgets.em(_HINTS_EM - 8.4))
        if imgui.begin_combo(f"##{kind.name} format", self._names[kind.name]):
            for name in kind.names:
                if imgui.selectable(name, name == self._names[kind.name])[0]:
                    self._names[kind.name] = name
                    self._chosen.add(kind.name)
            imgui.end_combo()

    def _why_not_per_object(self, kinds: list[str]) -> str:
        if self._session.runtime.traits.detects:
            return NO_TRACKS.format("It")
        splits = any(KINDS[name].splits_objects for name in kinds)
        return "" if splits else "It is for cut-outs and the matte."

    def _privacy(self, kinds: list[str]) -> None:
        """Warns of whatever may show what the effects are to hide."""
        session, player = self._session, self._session.player
        if not ((effects := session.style.effects) or session.style.replaces_background):
            return
        names = [kind.label for kind in privacy.revealing(KINDS[name] for name in kinds)]
        warnings = [privacy.describe_revealing(names)]
        if session.objects or not player.tracking:
            detector = session.runtime.companions.get(Role.DETECTOR)
            warnings.append(
                unknown_subject(effects, player.display.content, session.objects, detector)
            )
        if effects and player.tracking and (frames := player.frames) and not self._reviewed:
            marks = player.tracking.marks(player.length)[frames.start : frames.stop]
            warnings.append(privacy.describe_unsure(marks, frames.start))
        for warning in filter(None, warnings):
            widgets.text(warning, theme.WARNING, wrap_at=0)

    def _format_options(self, kinds: list[str]) -> None:
        hint = "COCO gets polygons in place of RLE, from which CVAT makes tracks"
        why_not = "" if "coco" in kinds else "It is for COCO."
        self._polygons = widgets.checkbox("Polygons in COCO", self._polygons, hint, why_not)
        imgui.same_line(widgets.em(_HINTS_EM))
        imgui.begin_disabled("yolo" not in kinds)
        imgui.set_next_item_width(widgets.em(2.6))
        percent = imgui.input_int("##validation", self._validation_percent, 0)[1]
        self._validation_percent = min(max(percent, 0), 99)
        imgui.end_disabled()
        hint = "These frames are kept out of training, in a few stretches of time"
        widgets.tooltip(hint if "yolo" in kinds else "It is for YOLO.")
        imgui.same_line()
        widgets.text("% of YOLO's frames for validation", theme.DIM)
        hint, why_not = "Of cut-outs and the matte", self._why_not_per_object(kinds)
        label = "A file for each object"
        self._is_per_object = widgets.checkbox(label, self._is_per_object, hint, why_not)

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
        self._privacy(kinds)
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
        paths = {name: self._target / self._names[name] for name in kinds}
        outputs = Outputs(
            paths,
            self._every,
            renew=self._renew,
            force=self._force,
            polygons=self._polygons and "coco" in kinds,
            validation=self._validation_percent / 100 * ("yolo" in kinds),
            reviewed=self._reviewed,
            per_object=self._is_per_object and not self._why_not_per_object(kinds),
        )
        try:
            self._session.export(outputs)
        except MaskscopeError as error:
            self._problem = str(error)
            return False
        return True
