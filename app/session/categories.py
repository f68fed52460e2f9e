"""A project's list of categories, whose order gives them their keys."""

from dataclasses import replace

from maskscope.app.projects.document import Document
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY, Scene


class Categories:
    """The listed categories, with all that objects have. It belongs to the GL thread.

    The project stores the list only if a category has no object, or the order is not theirs.
    Otherwise the objects say it all, and the first release can still open the file.
    """

    def __init__(self, document: Document) -> None:
        self._document, self._scene = document, Scene()
        self.names, self.used = document.setup.categories, tuple[str, ...]()
        self._set(self.names)

    def update(self) -> None:
        """Takes up the categories that edits have brought. Call before each redraw."""
        if self._document.editor.annotations.scene is not self._scene:
            self._set(self.names)

    def _set(self, names: tuple[str, ...]) -> None:
        document = self._document
        self._scene = document.editor.annotations.scene
        self.used = _distinct(*(tracked.category for tracked in self._scene.objects))
        self.names = _distinct(*names, *self.used)
        says_more = self.names != self.used
        document.setup = replace(document.setup, categories=self.names if says_more else ())

    def choose(self, name: str) -> None:
        """Lists the category if it is new, and gives it to the selected object, if there is one."""
        editor = self._document.editor
        if (tracked := editor.selected) and tracked.category != name:
            editor.categorise(tracked, name)
        self._set((*self.names, name))

    def rename(self, old: str, new: str) -> None:
        """Renames it for all of its objects too. A name that is taken merges the two."""
        if old in self.used and old != new:
            self._document.editor.recategorise(old, new)
        self._set(tuple(new if name == old else name for name in self.names))

    def remove(self, name: str) -> None:
        """Its objects get the default category."""
        self.rename(name, DEFAULT_CATEGORY)

    def move(self, name: str, place: int) -> None:
        others = [other for other in self.names if other != name]
        self._set((*others[:place], name, *others[place:]))


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name != DEFAULT_CATEGORY)
