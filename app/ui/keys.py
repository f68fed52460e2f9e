"""The keyboard, and the list of it that `?` shows."""

from collections.abc import Callable
from dataclasses import dataclass

from imgui_bundle import ImVec2, imgui

from maskscope.app.ui import theme, widgets


@dataclass(frozen=True)
class Binding:
    """`act` gets the position in `keys` of the key that was pressed."""

    shown_as: str
    meaning: str
    keys: tuple[imgui.Key | str, ...] = ()  # a string is a character, on any keyboard layout
    act: Callable[[int], object] = lambda _: None
    repeats: bool = False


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
