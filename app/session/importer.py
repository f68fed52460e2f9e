"""Imports annotations into the window's document, on a thread of its own."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from maskscope.app.imports.formats import annotation_files, are_annotations
from maskscope.app.imports.importing import Import, prepare_import
from maskscope.app.imports.labels import Defaults
from maskscope.app.imports.yolo import YAML
from maskscope.app.media.opening import DEMOS
from maskscope.app.projects.document import Document
from maskscope.app.runtime.jobs import FILES, IMPORTS, Jobs
from maskscope.app.runtime.messages import Messages
from maskscope.app.runtime.progress import Progress
from maskscope.app.scoring.label_folder import LOSSLESS
from maskscope.app.session.open_documents import OpenDocuments
from maskscope.app.session.player import Player
from maskscope.app.session.runtime_controller import RuntimeController
from maskscope.app.session.source_finder import SourceFinder
from maskscope.interop.system.errors import InputError, explain
from maskscope.interop.system.urls import is_url
from maskscope.models.backends.backend import CancelledError

_WAKE_EVERY_S = 0.1


class Importer:
    """Runs one import at a time. It belongs to the GL thread; `stop` it before closing the jobs."""

    def __init__(
        self,
        documents: OpenDocuments,
        finder: SourceFinder,
        runtime: RuntimeController,
        player: Player,
        jobs: Jobs,
        messages: Messages,
        wake: Callable[[], None],
    ) -> None:
        self._documents, self._finder, self._runtime = documents, finder, runtime
        self._player, self._jobs, self._messages, self._wake = player, jobs, messages, wake
        self.progress: Progress | None = None
        self.imported: list[Path] = []  # no output may replace their files
        self._wanted: Path | None = None
        self._document: Document | None = None  # that of the running import

    @property
    def busy(self) -> str | None:
        return f"Importing {self._wanted.name}" if self._wanted else None

    def files(self) -> Iterator[Path]:
        """Yields the files that have been imported. Any thread may list them."""
        return (file for path in list(self.imported) for file in annotation_files(path))

    @property
    def why_not(self) -> str:
        if self._documents.is_live:
            return "A live source has no frames for labels to belong to; record it first."
        if not self._runtime.traits.takes_prompts:
            return "Labels are imported as objects for SAM 2.1; choose that model first."
        return "Another import is under way." if self.progress else ""

    def open(self, text: str) -> None:
        """Imports what holds labels, and opens anything else as a source."""
        path, picture = Path(text), self._player.display.picture
        suffix = "" if is_url(text) else path.suffix.lower()
        may_be_masks = suffix in LOSSLESS or os.path.isdir(text)
        if suffix in (".json", ".txt", *YAML) and not os.path.isdir(text):
            self.start(path)
        elif may_be_masks and picture and not (self.why_not or self._documents.has_work_on(text)):
            any_size = self._documents.current.source not in DEMOS

            def choose() -> Callable[[], None]:
                if are_annotations(path, picture.size, any_size):
                    return partial(self.start, path)
                return partial(self._finder.open, text)

            self._finder.search(f"Opening {path.name}", choose)
        else:
            self._finder.open(text)

    def start(self, path: Path) -> None:
        """Imports them, once any source or model that was dropped with them is there."""
        if self.progress:
            self._messages.warn(f"{path.name} is not imported. {self.why_not}")
        else:
            self._wanted = path
            self._wake()

    def stop(self) -> None:
        self._wanted = None
        if self.progress:
            self.progress.is_stopping = True

    def update(self) -> None:
        if self.progress and self._document is not self._documents.current:
            self.stop()
        is_waiting = self._jobs.has(FILES) or self._finder.opener.busy or self._runtime.is_busy
        if self._wanted and not is_waiting:
            if self.why_not:
                self._messages.warn(f"{self._wanted.name} is not imported. {self.why_not}")
                self._wanted = None
            elif self._player.shows_current_source:
                self._begin(self._wanted)

    def _begin(self, path: Path) -> None:
        source, picture = self._player.position.source, self._player.display.picture
        if not (source and picture):
            return
        document = self._document = self._documents.current
        progress = self.progress = Progress("Importing")
        editor, self._wanted, due = document.editor, None, 0.0
        mask_id = editor.selected.id if editor.selected else editor.next_id  # as for a click
        defaults = Defaults(picture.index, mask_id, {tracked.id for tracked in editor.objects})

        def report(done: int, total: int | None) -> None:
            nonlocal due
            if progress.is_stopping:
                raise CancelledError("Stopped.")
            if (now := progress.now()) >= due:
                due = now + _WAKE_EVERY_S
                progress.advance("Importing" if done else "Reading labels", done, total)
                self._wake()

        def task() -> Callable[[], None]:
            try:
                found = prepare_import(path, document, source, defaults, report, document.path)
            except Exception as error:
                return partial(self._finish, path, error)
            return partial(self._finish, path, found)

        self._jobs.submit(IMPORTS, f"Importing {path.name}", task)

    def _finish(self, path: Path, outcome: Import | Exception) -> None:
        progress, self.progress = self.progress, None
        document, self._document = self._document, None
        assert progress is not None
        if progress.is_stopping or document is not self._documents.current:
            self._messages.say(f"The import of {path.name} was cancelled; nothing has changed.")
        elif isinstance(outcome, Exception):
            self._messages.warn(explain(outcome))
        else:
            self._apply(path, outcome)

    def _apply(self, path: Path, found: Import) -> None:
        try:
            if self.why_not:
                raise InputError(self.why_not)
            self._documents.current.editor.apply(found.edit)
        except InputError as error:
            self._messages.warn(f"{path.name} is not imported. {error}")
            return
        self.imported.append(path)
        picture, tracks = self._player.display.picture, found.labels.tracks
        is_seen = picture and any(picture.index in track.masks for track in tracks)
        first = min(min(track.masks) for track in tracks)
        if tracking := self._player.tracking:
            tracking.edit(lambda _: None if is_seen else first)
        self._messages.say(" ".join([found.summary, *found.labels.notes]))
