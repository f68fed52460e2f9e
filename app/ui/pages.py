"""Which tab the side panel shows, or which page lies over it."""

from enum import Enum, auto

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from maskscope.app.ui import widgets

OBJECTS, REVIEW, LOOK, MODEL, SPEED = "Objects", "Review", "Look", "Model", "Speed"


class Page(Enum):
    MAIN = auto()  # the open tab itself
    SETUP = auto()
    SCORE = auto()
    BACKEND = auto()


_PARENTS = {Page.SETUP: MODEL, Page.SCORE: MODEL, Page.BACKEND: SPEED}


class Pages:
    def __init__(self) -> None:
        self.tab, self.current = OBJECTS, Page.MAIN

    @property
    def marked_tab(self) -> str:
        """The open tab, or the one to which the open page belongs."""
        return _PARENTS.get(self.current, self.tab)

    def open_tab(self, name: str) -> None:
        self.tab, self.current = name, Page.MAIN

    def toggle(self, page: Page) -> None:
        self.current = Page.MAIN if self.current == page else page

    def title(self, words: str, key: str) -> None:
        if widgets.button(f"{icons.ICON_FA_ARROW_LEFT} Back", f"To the {self.tab} tab ({key})"):
            self.current = Page.MAIN
        imgui.same_line()
        widgets.text(widgets.fitted(words, imgui.get_content_region_avail().x))
