"""Runs maskscope, and keeps the name and rectangle of all that its window shows in a JSON file.

named.py FILE (-m MODULE | SCRIPT) ARGUMENTS

It wraps ImGui's functions, so a new widget needs nothing but a label. desktop.py reads the file.
"""

import json
import math
import re
import runpy
import sys
from pathlib import Path

from imgui_bundle import icons_fontawesome_6, imgui

from maskscope.app.ui.viewport import Viewport

WIDGETS = re.compile(
    r"(\w+_)?button|checkbox\w*|selectable|menu_item\w*|combo|list_box|collapsing_header|text_link"
    r"|tree_node(_ex)?|begin_tab_item\w*|color_(edit|picker)\d|(v_)?slider_\w+|(drag|input)_\w+"
)
TEXTS = re.compile(r"text(_colored|_disabled|_wrapped|_unformatted)?|(bullet|separator)_text")
PANELS = re.compile(r"begin(_child|_popup|_popup_modal|_combo|_menu|_list_box|_(item_)?tooltip)?")
ICONS = {
    glyph: name.removeprefix("ICON_FA_").lower()
    for name, glyph in vars(icons_fontawesome_6).items()
    if name.startswith("ICON_FA_")
}
GLYPHS = re.compile(r"[\ue000-\uf8ff]|^\+(?= )")  # the plus icon is the plain character


class Recorder:
    def __init__(self, path):
        self._path, self._written = path, None
        self._items, self._panels, self._viewport = [], {}, None
        self.ids = []  # from push_id

    def _add(self, kind, label, rect, clip, is_enabled=True):
        window = imgui.internal.get_current_window_read()
        left, top = max(rect.min.x, clip.min.x), max(rect.min.y, clip.min.y)
        right, bottom = min(rect.max.x, clip.max.x), min(rect.max.y, clip.max.y)
        box = math.ceil(left), math.ceil(top), math.floor(right), math.floor(bottom)
        if box[0] < box[2] and box[1] < box[3] and not (window.hidden or window.skip_items):
            own, outermost = (self._panels.get(w.id_, "") for w in (window, window.root_window))
            self._items.append((kind, label, (own, outermost, *self.ids), box, is_enabled))

    def _last_item(self, kind, label):
        context = imgui.get_current_context()
        is_enabled = not context.current_item_flags & imgui.ItemFlags_.disabled
        clip = context.current_window.clip_rect
        self._add(kind, label, context.last_item_data.rect, clip, is_enabled)

    def widget(self, _function, label, _answer):
        self._last_item("widget", label)

    def text(self, _function, label, _answer):
        self._last_item("text", label)

    def panel(self, function, label, answer):
        if not (answer[0] if isinstance(answer, tuple) else answer):
            if function in ("begin_combo", "begin_menu"):  # closed, it is a widget
                self._last_item("widget", label)
            return
        window = imgui.internal.get_current_window_read()
        self._panels[window.id_] = label = "tooltip" if "tooltip" in function else label
        self._add("panel", label, window.rect(), window.outer_rect_clipped)
        self._add("text", "title", window.title_bar_rect(), window.outer_rect_clipped)

    def follow(self, viewport):
        self._viewport = viewport

    def end_frame(self):
        io, viewport = imgui.get_io(), self._viewport
        frame = {
            "size": tuple(io.display_size),
            "mouse": tuple(io.mouse_pos),
            "is_typing": io.want_text_input,
            "picture": viewport and {"rect": viewport.rect, "size": viewport.size},
            "items": self._items,
        }
        self._items, self._viewport = [], None
        if frame != self._written:
            self._written = frame
            (partial := self._path.with_suffix(".partial")).write_text(json.dumps(frame))
            partial.replace(self._path)


def after(owner, name, note):
    """Calls `note` with the answer and the arguments of each call."""
    function = getattr(owner, name)

    def wrapped(*arguments, **options):
        answer = function(*arguments, **options)
        note(answer, *arguments, *options.values())
        return answer

    setattr(owner, name, wrapped)


def with_label(note, function):
    def labelled(answer, *arguments):
        label = next((argument for argument in arguments if isinstance(argument, str)), "")
        words = GLYPHS.sub("", label).strip()
        note(function, f"icon:{ICONS[label]}" if label in ICONS and not words else words, answer)

    return labelled


def record_into(path):
    recorder = Recorder(path)
    notes = {WIDGETS: recorder.widget, TEXTS: recorder.text, PANELS: recorder.panel}
    for function in dir(imgui):
        for pattern, note in notes.items():
            if pattern.fullmatch(function):
                after(imgui, function, with_label(note, function))
    after(imgui, "push_id", lambda _, *key: recorder.ids.append(str(key[0])))
    after(imgui, "pop_id", lambda _: recorder.ids.pop())
    after(Viewport, "update", lambda _, viewport, *__: recorder.follow(viewport))
    after(imgui, "render", lambda _: recorder.end_frame())


if __name__ == "__main__":
    record_into(Path(sys.argv[1]))
    is_module = sys.argv[2] == "-m"
    del sys.argv[: 2 + is_module]
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
