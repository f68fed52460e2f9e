"""Makes the edits that a detector asks for, on the inference thread."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from maskscope.app.projects.edit import Edit, with_absence, with_prompt
from maskscope.app.projects.editor import Editor
from maskscope.app.projects.track_edits import merge
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import MAX_TRACK_ID, Prompt, TrackedObject
from maskscope.models.tracking.spans import NO_END, Spans


class DetectedTracks:
    """The `TrackEdits` of one editor. An edit of an object that the user has changed gives way."""

    def __init__(self, editor: Editor, is_live: bool, warn: Callable[[str], None]) -> None:
        self.is_live, self._editor, self._warn = is_live, editor, warn
        self._warned: set[str] = set()
        self._last_id = 0  # a live source's objects are gone, though their ids were handed out

    def warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._warn(warning)

    def _next_id(self) -> int | None:
        objects = self._editor.objects
        number = max(self._last_id, objects[-1].id if objects else 0) + 1
        if number > MAX_TRACK_ID and self.is_live:
            number = 1
        taken = {tracked.id for tracked in objects}
        return next((n for n in range(number, MAX_TRACK_ID + 1) if n not in taken), None)

    def start(self, anchor: Prompt, category: str, frames: range) -> TrackedObject | None:
        if (number := self._next_id()) is None:
            self.warn(f"Ids end at {MAX_TRACK_ID}, so no more tracks are started.")
            return None
        absent = Spans.of(range(NO_END)) - Spans.of(frames)
        tracked = replace(self._editor.plain_object(number), category=category, absent=absent)
        tracked = replace(with_prompt(tracked, self._linked(anchor)), is_detected=True)
        self._last_id = number * self.is_live
        return tracked if self._apply(Edit([], [tracked])) else None

    def prompt(self, tracked: TrackedObject, anchor: Prompt) -> None:
        self._apply(Edit.of(tracked, with_prompt(tracked, self._linked(anchor))))

    def retire(self, tracked: TrackedObject, frame: int) -> None:
        if self.is_live:  # its past cannot be seen again
            self.drop(tracked)
        else:
            self._apply(Edit.of(tracked, with_absence(tracked, Spans.of(range(frame, NO_END)))))

    def join(self, earlier: TrackedObject, later: TrackedObject) -> None:
        with suppress(InputError):  # the user has reviewed only one of them
            self._apply(merge(self._editor, later, earlier))

    def drop(self, tracked: TrackedObject) -> None:
        self._apply(Edit([tracked], []))

    def _linked(self, anchor: Prompt) -> Prompt:
        return replace(anchor, picture=self._editor.link_to(anchor.fetch_picture()))

    def _apply(self, edit: Edit) -> bool:
        try:
            self._editor.apply_detected(edit, can_be_undone=not self.is_live)
        except InputError:  # the user has changed or locked it meanwhile
            return False
        return True
