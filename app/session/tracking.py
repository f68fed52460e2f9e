"""Connects the editor to playback: each change shows on the frame that the user sees."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects import drawing, range_edits
from maskscope.app.projects.edit import Edit
from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.jobs import Jobs
from maskscope.app.session.edit_queue import EditQueue
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY, Box, Point, TrackedObject
from maskscope.models.tracking.spans import NO_END
from maskscope.models.tracking.timeline_marks import TimelineMarks


def _has_user_input(tracked: TrackedObject) -> bool:
    """Returns whether there is more to the object than one prompt."""
    is_named = (tracked.name, tracked.category) != (f"Object {tracked.id}", DEFAULT_CATEGORY)
    return is_named or len(tracked.prompts) > 1 or bool(tracked.kept | tracked.absent)


class Tracking:
    """Applies edits to one source's objects, and shows the result. It belongs to the GL thread.

    `warn` is called with the reason when a change is rejected.
    """

    def __init__(
        self, editor: Editor, pipeline: Pipeline, jobs: Jobs, warn: Callable[[str], None]
    ) -> None:
        self.editor = editor
        self._pipeline, self._queue, self._warn = pipeline, EditQueue(jobs), warn
        self.timeline_marks = TimelineMarks(editor.annotations.history)
        self._hovered: object = None
        self._preview_is_due = False

    def edit(self, change: Callable[[Editor], int | None]) -> None:
        """Applies `change`. If that returns a frame, playback goes there to show the effect."""
        try:
            frame = change(self.editor)
        except InputError as error:
            self._warn(str(error))
            return
        self.editor.annotations.hover = self._hovered = None
        self._pipeline.refresh()
        position = self._pipeline.position()
        # A seek would stop Track all.
        if frame is not None and frame != position.index and not position.run:
            self._pipeline.seek(frame)

    def undo(self) -> None:
        self._queue.run_after("Undoing", partial(self.edit, Editor.undo))

    def redo(self) -> None:
        self._queue.run_after("Redoing", partial(self.edit, Editor.redo))

    def add(self, picture: Picture, shape: Point | Box, as_new_object: bool = False) -> None:
        self.edit(lambda editor: editor.add(picture, shape, as_new_object))

    def clear_prompt(self, frame: int) -> None:
        """Clears the selected object's prompt, unless a name or a category would go with it."""
        tracked = self.editor.selected
        if not (tracked and tracked.anchors == (frame,) and self._refuses_to_lose(tracked)):
            self.edit(lambda editor: editor.clear_prompt(frame))

    def _refuses_to_lose(self, tracked: TrackedObject) -> bool:
        if is_refused := _has_user_input(tracked):
            self._warn(f"{tracked.name} needs this prompt. Delete removes the whole object.")
        return is_refused

    def move_point(self, tracked: TrackedObject, frame: int, number: int, to: Point | None) -> None:
        """Moves one of the frame's points, or with None removes it."""
        edit = self.editor.moving_point(tracked, frame, number, to)
        if edit.after or not self._refuses_to_lose(tracked):
            self.apply(lambda: edit)

    def toggle_absence(self, frame: int) -> None:
        """Makes the selected object absent from the frame on, or ends its absence there."""
        if (tracked := self.editor.selected) is None:
            self._warn("Select the object that is absent.")
        elif absence := tracked.absent.run_around(frame):
            self.apply(partial(range_edits.mark_present, tracked, range(frame, absence.stop)))
        else:
            self.apply(partial(range_edits.mark_absent, tracked, range(frame, NO_END)))

    def apply(self, make: Callable[[], Edit]) -> None:
        """Makes and applies an edit that needs no file."""
        self.edit(lambda editor: editor.apply(make()))

    def submit(self, doing: str, make: Callable[[], Edit]) -> None:
        """Makes an edit in the background, and then applies it."""
        self.pause()
        self._queue.submit(doing, make, lambda edit: self.apply(lambda: edit))

    def draw(self, picture: Picture, change: drawing.Change) -> None:
        """Changes the selected object's mask on the picture, or starts an object."""
        editor, selected = self.editor, self.editor.selected

        def make() -> Edit:
            if selected is None:  # an earlier stroke that was still waiting may have started one
                return drawing.draw(editor, editor.selected, picture, change)
            same = next((o for o in editor.objects if o.key == selected.key), None)
            return drawing.draw(editor, same, picture, change) if same else Edit([], [])

        def apply(edit: Edit) -> None:
            keys = {tracked.key for tracked in edit.after}
            if not any(o.key not in keys and self._refuses_to_lose(o) for o in edit.before):
                self.apply(lambda: edit)
                if editor.selected is None and edit.after:
                    editor.select(edit.after[0])

        self.pause()
        self._queue.submit("Drawing", make, apply, lambda edit: edit.is_stale(editor.objects))

    def pause(self) -> None:
        if self._pipeline.position().playing:
            self._pipeline.pause()

    @property
    def is_editing(self) -> bool:
        """True until the edits so far show on the picture."""
        return self._queue.is_busy or not self._pipeline.position().finished

    def hover(self, picture: Picture, shape: Point | Box | None) -> None:
        """Requests a preview of what `shape` would select. Call on every redraw.

        A correction has no preview, since that would need the memory bank.
        """
        editor = self.editor
        if (hovered := (id(picture), shape, editor.selected)) != self._hovered:
            self._hovered, prompt = hovered, None
            with suppress(InputError):
                prompt = editor.preview_of(picture, shape) if shape else None
            editor.annotations.hover = prompt if prompt and not prompt.is_correction else None
            self._preview_is_due = editor.annotations.hover is not None
        # One at a time: a new request would cancel the one that is under way.
        if self._preview_is_due and self._pipeline.position().finished:
            self._preview_is_due = False
            self._pipeline.refresh()

    def marks(self, length: int) -> HostArray:
        return self.timeline_marks.update(self.editor.annotations.scene, length)

    def doubtful_objects(self, frame: int) -> list[TrackedObject]:
        return self.timeline_marks.doubtful_objects(frame)
