"""The project's categories as buttons, which give one to the selected object."""

from imgui_bundle import ImVec2, imgui

from maskscope.app.runtime.messages import CTRL
from maskscope.app.session.categories import Categories
from maskscope.app.session.session import Session
from maskscope.app.ui import theme, widgets
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY, TrackedObject

KEYS = 9  # the first so many have a digit
_COLUMNS, _MOST_ROWS = 3, 3
_MENU = "category menu"


class CategoryList:
    def __init__(self) -> None:
        self._typed = self._edited = self._new_name = ""

    @staticmethod
    def _rows(categories: Categories) -> int:
        return min(-(-len(categories.names) // _COLUMNS), _MOST_ROWS)

    def height(self, session: Session) -> float:
        rows = self._rows(session.player.categories) + 1
        heading = widgets.em() + imgui.get_style().item_spacing.y
        return heading + rows * imgui.get_frame_height_with_spacing() + 2

    def draw(self, session: Session, selected: TrackedObject | None) -> None:
        categories = session.player.categories
        widgets.heading("Categories")
        if rows := self._rows(categories):
            height = rows * imgui.get_frame_height_with_spacing() - imgui.get_style().item_spacing.y
            if imgui.begin_child("categories", ImVec2(0, height)):
                self._buttons(categories, selected)
                self._menu(categories)
            imgui.end_child()
        prompt = f"Type a category for {selected.name}" if selected else "Type a new category"
        imgui.set_next_item_width(-1)
        imgui.push_item_flag(imgui.ItemFlags_.no_tab_stop, True)  # Tab selects the next object
        _, self._typed = imgui.input_text_with_hint(
            "##Category", widgets.printable(prompt), self._typed
        )
        imgui.pop_item_flag()
        if imgui.is_item_deactivated() and _is_entered():
            if name := self._typed.strip():
                categories.choose(name)
            self._typed = ""
        widgets.tooltip("What an object is called in exported labels. Enter adds it to the list.")

    def _buttons(self, categories: Categories, selected: TrackedObject | None) -> None:
        """Lays out the rows that are in view, of the categories that hold what has been typed."""
        wanted, width = self._typed.strip().casefold(), widgets.share_of_row(_COLUMNS)
        listed = [(n, name) for n, name in enumerate(categories.names) if wanted in name.casefold()]
        clipper = imgui.ListClipper()
        clipper.begin(-(-len(listed) // _COLUMNS), imgui.get_frame_height_with_spacing())
        while clipper.step():
            part = listed[clipper.display_start * _COLUMNS : clipper.display_end * _COLUMNS]
            for place, (n, name) in enumerate(part):
                if place % _COLUMNS:
                    imgui.same_line()
                self._button(categories, n, name, width, selected)

    def _button(
        self,
        categories: Categories,
        n: int,
        name: str,
        width: float,
        selected: TrackedObject | None,
    ) -> None:
        padding, is_on = (
            imgui.get_style().frame_padding,
            bool(selected and selected.category == name),
        )
        at = imgui.get_cursor_screen_pos() + padding
        key = f" ({CTRL} {n + 1})" * (n < KEYS)
        use = "Click to take it away" if is_on else f"Click to give it to the selected object{key}"
        hint = f"{name}\n{use}. Right click to rename, move or remove it."
        if widgets.button(f"##category {n + 1}", hint, width, is_on):
            categories.choose(DEFAULT_CATEGORY if is_on else name)
            self._typed = ""
        if imgui.is_item_clicked(imgui.MouseButton_.right):
            self._edited = self._new_name = name
            imgui.open_popup(_MENU)
        draw, indent = imgui.get_window_draw_list(), widgets.em(0.9) * (n < KEYS)
        if n < KEYS:
            draw.add_text(at, imgui.get_color_u32(theme.TEXT if is_on else theme.DIM), str(n + 1))
        words = widgets.fitted(name, width - indent - 1.5 * padding.x)
        draw.add_text(at + ImVec2(indent, 0), imgui.get_color_u32(theme.TEXT), words)

    def _menu(self, categories: Categories) -> None:
        if not widgets.begin_popup(_MENU):
            return
        name, is_done = self._edited, self._edited not in categories.names
        if imgui.is_window_appearing():
            imgui.set_keyboard_focus_here()
        imgui.set_next_item_width(widgets.em(14))
        flags = imgui.InputTextFlags_.auto_select_all
        _, self._new_name = imgui.input_text("##New name", self._new_name, flags)
        if imgui.is_item_deactivated() and _is_entered() and self._new_name.strip():
            categories.rename(name, self._new_name.strip())
            is_done = True
        widgets.text("Enter renames it, for all of its objects.", theme.DIM)
        imgui.align_text_to_frame_padding()
        widgets.text("Key", theme.DIM)
        for place, other in enumerate(categories.names[:KEYS]):
            imgui.same_line(0, widgets.em(0.25))
            if widgets.button(str(place + 1), f"{CTRL} {place + 1}", on=other == name):
                categories.move(name, place)
                is_done = True
        hint = f'Its objects become "{DEFAULT_CATEGORY}".' * (name in categories.used)
        if widgets.button("Remove", hint, -1):
            categories.remove(name)
            is_done = True
        if is_done:
            imgui.close_current_popup()
        imgui.end_popup()


def _is_entered() -> bool:
    return imgui.is_key_pressed(imgui.Key.enter) or imgui.is_key_pressed(imgui.Key.keypad_enter)
