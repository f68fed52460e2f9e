"""Find all: SAM 2.1 proposes the objects on a frame, and the user keeps those that matter."""

from collections.abc import Callable

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.edit import Edit
from maskscope.app.projects.proposals import adding
from maskscope.app.runtime.messages import Messages
from maskscope.app.session.tracking import Tracking
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.search import Search


class FindAll:
    """The proposals are objects from the start, so they show and are saved like any other.

    It belongs to the GL thread.
    """

    def __init__(self, tracking: Tracking, pipeline: Pipeline, messages: Messages) -> None:
        self._tracking, self._pipeline, self._messages = tracking, pipeline, messages
        self.is_chosen: dict[int, bool] = {}  # for each proposal, by key, until the user is done
        self._then: Callable[[], None] | None = None

    @property
    def search(self) -> Search | None:
        return self._tracking.editor.annotations.search

    def start(self, then: Callable[[], None] | None = None) -> None:
        self._pipeline.pause()
        self.is_chosen, self._then = {}, then
        self._tracking.editor.annotations.search = Search(self._pipeline.position().index)
        self._pipeline.refresh()

    def cancel(self) -> None:
        if search := self.search:
            search.is_cancelled, self._tracking.editor.annotations.search = True, None

    def update(self) -> None:
        editor, position = self._tracking.editor, self._pipeline.position()
        if (search := self.search) and search.found is not None:
            editor.annotations.search = None
            edit, warning = adding(editor, search.found)
            self._tracking.apply(lambda: edit)
            self.is_chosen = dict.fromkeys((tracked.key for tracked in edit.after), False)
            editor.select(None)
            if warning or not edit.after:
                self._messages.warn(warning or "SAM 2.1 finds no further object on this frame.")
            if self._then:
                self._then()
        elif search and (position.finished or position.index != search.frame):
            self.cancel()  # playback has moved on, or the model has failed
        if self.is_chosen:
            keys = editor.annotations.scene.keys
            self.is_chosen = {key: is_on for key, is_on in self.is_chosen.items() if key in keys}
            if (selected := editor.selected) and selected.key in self.is_chosen:
                self.is_chosen[selected.key] ^= True
                editor.select(None)

    @property
    def not_chosen(self) -> list[TrackedObject]:
        objects = self._tracking.editor.objects if self.is_chosen else ()
        return [tracked for tracked in objects if self.is_chosen.get(tracked.key) is False]

    def finish(self, keeps_all: bool = False) -> None:
        """Removes the proposals that were not chosen."""
        removed, self.is_chosen = [] if keeps_all else self.not_chosen, {}
        self._tracking.apply(lambda: Edit(removed, []))
