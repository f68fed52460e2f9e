"""Handles keyboard shortcuts, and draws the list of them that `?` shows."""

from collections.abc import Callable
from dataclasses import dataclass

from imgui_bundle import ImVec2, imgui

from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets


@dataclass(frozen=True)
class Binding:
    """A keyboard shortcut. `act` is called with the index in `keys` of the pressed key."""

    shown_as: str
    meaning: str
    keys: tuple[imgui.Key | str, ...] = ()  # a string is a character, on any keyboard layout
    act: Callable[[int], object] = lambda _: None
    repeats: bool = False


def held(modifier: imgui.Key) -> bool:
    """Returns whether the modifier is down, or was released during this redraw.

    When redraws are slow, its release may arrive together with the key that it modifies.
    """
    return imgui.is_key_down(modifier) or imgui.is_key_released(modifier)


def for_tracking(session: Session) -> list[Binding]:
    tracking, picture, key = session.player.tracking, session.player.display.picture, imgui.Key
    if tracking is None or picture is None:
        return []
    editor, frame = tracking.editor, picture.index

    def undo_or_redo(n: int) -> None:
        if held(key.mod_ctrl):
            tracking.edit(Editor.redo if n or held(key.mod_shift) else Editor.undo)

    def select_next(_: int) -> None:
        ring, step = [None, *editor.objects], -1 if held(key.mod_shift) else 1
        editor.select(ring[(ring.index(editor.selected) + step) % len(ring)])

    def remove(_: int) -> None:
        if tracked := editor.selected:
            tracking.edit(lambda editor: editor.remove(tracked))

    def cycle(_: int) -> None:
        tracking.edit(lambda editor: editor.cycle_candidate(frame))

    def clear(_: int) -> None:
        tracking.edit(lambda editor: editor.clear_prompt(frame))

    return [
        Binding("Click, right click", "Add to the object, exclude from it"),
        Binding("Drag", "Draw a box around it"),
        Binding("N, Shift click", "Start a new object", (key.n,), lambda _: editor.select(None)),
        Binding(
            "Tab, Shift Tab", "Select the next, previous object", (key.tab,), select_next, True
        ),
        Binding("C", "Next candidate mask", (key.c,), cycle),
        Binding("Backspace", "Clear its prompts on this frame", (key.backspace,), clear),
        Binding("Delete", "Remove the object", (key.delete,), remove),
        Binding(f"{CTRL} Z, {CTRL} Y", "Undo, redo", (key.z, key.y), undo_or_redo, True),
        Binding("T", "Track all, or stop", (key.t,), lambda _: session.player.toggle_track_all()),
        Binding("D", "Next doubtful frame", (key.d,), lambda _: tracking.go_to_doubt()),
    ]


def handle(bindings: list[Binding]) -> None:
    io = imgui.get_io()
    if io.want_text_input or imgui.is_popup_open("", imgui.PopupFlags_.any_popup):
        return
    typed = {chr(code) for code in io.input_queue_characters}
    for binding in bindings:
        for n, key in enumerate(binding.keys):
            if key in typed if isinstance(key, str) else imgui.is_key_pressed(key, binding.repeats):
                binding.act(n)


def draw_list(bindings: list[Binding], centre: ImVec2) -> None:
    with widgets.floating("keys", centre, ImVec2(0.5, 0.5)):
        for binding in bindings:
            widgets.text(binding.shown_as, theme.BRIGHT)
            imgui.same_line(widgets.em(10))
            widgets.text(binding.meaning)
