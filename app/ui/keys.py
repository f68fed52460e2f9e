"""Handles keyboard shortcuts, and draws the list of them that `?` shows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from imgui_bundle import ImVec2, imgui

from maskscope.app.projects import range_edits
from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets

_COLUMNS = 3
_LIST_EM = 68  # the list's width, below which its font shrinks
_TOOL_KEYS = imgui.Key.enter, imgui.Key.backspace
DIGITS = tuple(imgui.Key(imgui.Key._1 + n) for n in range(9))


@dataclass(frozen=True)
class Binding:
    """A keyboard shortcut. `act` is called with the index in `keys` of the pressed key."""

    shown_as: str
    meaning: str
    keys: tuple[imgui.Key | str, ...] = ()  # a string is a character, on any keyboard layout
    act: Callable[[int], object] = lambda _: None
    repeats: bool = False
    with_ctrl: bool | None = None  # whether Ctrl must be held, if that matters
    group: str = ""  # its heading in the list


def grouped(group: str, *bindings: Binding) -> list[Binding]:
    return [replace(binding, group=group) for binding in bindings]


def defer_next_event() -> None:
    """Makes ImGui handle the events that are queued in an earlier redraw than the next event.

    ImGui reads Ctrl and Shift once a redraw, so one that changes after a key would count for it.
    It never lets a key change twice in a redraw, so tapping an unused key divides the queue.
    """
    if len(imgui.get_current_context().input_events_queue):
        for is_down in (True, False):
            imgui.get_io().add_key_event(imgui.Key.f24, is_down)


def for_tracking(session: Session) -> list[Binding]:
    tracking, picture, key = session.player.tracking, session.player.display.picture, imgui.Key
    if tracking is None or picture is None:
        return []
    editor, frame, review = tracking.editor, picture.index, session.player.review

    def undo_or_redo(n: int) -> None:
        if imgui.is_key_down(key.mod_ctrl):
            tracking.redo() if n or imgui.is_key_down(key.mod_shift) else tracking.undo()

    def select_next(_: int) -> None:
        ring, step = [None, *editor.objects], -1 if imgui.is_key_down(key.mod_shift) else 1
        editor.select(ring[(ring.index(editor.selected) + step) % len(ring)])

    def remove(_: int) -> None:
        if tracked := editor.selected:
            tracking.edit(lambda editor: editor.remove(tracked))

    def cycle(_: int) -> None:
        tracking.edit(lambda editor: editor.cycle_candidate(frame))

    def clear(_: int) -> None:
        tracking.clear_prompt(frame)

    def mark_absent(_: int) -> None:
        tracked, bounds = editor.selected, session.player.pipeline.bounds
        if not imgui.is_key_down(key.mod_shift) or tracked is None:
            tracking.toggle_absence(frame)
        elif bounds:
            tracking.apply(lambda: range_edits.mark_absent(tracked, bounds))
        else:
            session.messages.warn("Set the in and out points first (I, Shift I).")

    def accept(_: int) -> None:
        review.mark(session.player.frames) if imgui.is_key_down(key.mod_shift) else review.accept()

    def categorise(n: int) -> None:
        categories = session.player.categories
        if n >= len(categories.names):
            session.messages.warn(f"There is no category {n + 1} yet; type one in the Objects tab.")
        elif editor.selected is None:
            session.messages.warn(f"Select the object that is to be {categories.names[n]}.")
        else:
            categories.choose(categories.names[n])

    return grouped(
        "Objects",
        Binding("Click, right click", "Add to the object, exclude from it"),
        Binding("Drag", "Draw a box around it"),
        Binding("N, Shift click", "Start a new object", (key.n,), lambda _: editor.select(None)),
        Binding(
            "Tab, Shift Tab", "Select the next, previous object", (key.tab,), select_next, True
        ),
        Binding(f"{CTRL} click", "Select the object there"),
        Binding(f"{CTRL} 1 to 9", "Give it that category", DIGITS, categorise, with_ctrl=True),
        Binding("C", "Next candidate mask", (key.c,), cycle),
        Binding("Backspace", "Clear its prompts on this frame", (key.backspace,), clear),
        Binding(
            "A, Shift A",
            "Absent from here on; from in to out",
            (key.a,),
            mark_absent,
            with_ctrl=False,
        ),
        Binding("Delete", "Remove the object", (key.delete,), remove),
        Binding(f"{CTRL} Z, {CTRL} Y", "Undo, redo", (key.z, key.y), undo_or_redo, True),
    ) + grouped(
        "Tracking and review",
        Binding("T", "Track all, or stop", (key.t,), lambda _: session.player.toggle_track_all()),
        Binding(
            "D, Shift D",
            "Next doubtful stretch; next worst",
            (key.d,),
            lambda _: review.go_to_next(is_by_time=not imgui.is_key_down(key.mod_shift)),
        ),
        Binding("Enter, Shift Enter", "Fine; reviewed from in to out", (key.enter,), accept),
    )


def handle(bindings: list[Binding], tool_has_keys: bool = False) -> None:
    io = imgui.get_io()
    if io.want_text_input or imgui.is_popup_open("", imgui.PopupFlags_.any_popup):
        return
    typed = {chr(code) for code in io.input_queue_characters}
    has_input = len(imgui.get_current_context().input_events_trail) > 0
    for binding in bindings if has_input else (each for each in bindings if each.repeats):
        for n, key in enumerate(binding.keys):
            is_hit = (
                key in typed if isinstance(key, str) else imgui.is_key_pressed(key, binding.repeats)
            )
            is_hit &= not (tool_has_keys and key in _TOOL_KEYS)
            if is_hit and binding.with_ctrl in (None, imgui.is_key_down(imgui.Key.mod_ctrl)):
                binding.act(n)


def draw_list(bindings: list[Binding]) -> bool:
    """Draws them by group, and returns whether the user clicked, which closes the list."""
    groups: dict[str, list[Binding]] = {}
    for binding in bindings:
        groups.setdefault(binding.group, []).append(binding)
    columns, rows = [dict[str, list[Binding]]() for _ in range(_COLUMNS)], [0] * _COLUMNS
    for name, members in sorted(groups.items(), key=lambda group: -len(group[1])):
        columns[shortest := rows.index(min(rows))][name] = members
        rows[shortest] += len(members) + 2
    screen = imgui.get_io().display_size
    with widgets.floating("key list", screen * 0.5, ImVec2(0.5, 0.5), fill=theme.RAISED):
        scale = min(screen.x / widgets.em(_LIST_EM), screen.y / widgets.em(1.5 * max(rows) + 2), 1)
        imgui.push_font(None, imgui.get_style().font_size_base * max(scale, 0.5))
        for column in columns:
            _draw_column(column)
            imgui.same_line(0, widgets.em(1.4))
        imgui.pop_font()
        return imgui.is_window_hovered() and imgui.is_mouse_clicked(imgui.MouseButton_.left)


def _draw_column(groups: dict[str, list[Binding]]) -> None:
    keys = (binding.shown_as for members in groups.values() for binding in members)
    indent = max((imgui.calc_text_size(words).x for words in keys), default=0) + widgets.em()
    imgui.begin_group()
    for n, (name, members) in enumerate(groups.items()):
        imgui.dummy(ImVec2(0, widgets.em(0.5))) if n else None
        widgets.text(name.upper(), theme.DIM)
        for binding in members:
            widgets.text(binding.shown_as, theme.BRIGHT)
            imgui.same_line(indent)
            widgets.text(binding.meaning)
    imgui.end_group()
