"""Keeps a document for each source that the window has shown, and knows where each is saved."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.media.opening import names_no_file
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects import locks
from maskscope.app.projects.autosaver import Autosaver
from maskscope.app.projects.document import Document
from maskscope.app.projects.locks import RecoverableProject
from maskscope.app.projects.opening import project_beside
from maskscope.app.projects.records import with_models
from maskscope.app.projects.sources import absolute, address_of
from maskscope.app.runtime.jobs import FILES, Jobs
from maskscope.app.runtime.loading import LoadedModel
from maskscope.app.runtime.messages import Messages
from maskscope.app.session.preferences import Preferences
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import is_writable
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.render.style import Style

LIVE = "A live source cannot be opened again, so nothing is saved. Record it with Export."
_RETRY_S = 2.0


class OpenDocuments:
    """Holds the window's documents, and autosaves them. It belongs to the GL thread.

    `config_dir` is the config folder. Without it nothing is saved automatically.
    """

    def __init__(
        self, config_dir: Path | None, jobs: Jobs, messages: Messages, wake: Callable[[], None]
    ) -> None:
        self.config_dir, self.preferences = config_dir, Preferences(config_dir)
        self.current, self.is_live = Document(None), False
        self.recoverable_projects: list[RecoverableProject] = []
        self.shows_recoverable = True
        self.project_beside: Path | None = None  # of the current source, for the window to offer
        self._jobs, self._messages, self._wake = jobs, messages, wake
        self._closing = threading.Event()
        self._autosaver = Autosaver(config_dir, messages.post)
        self._documents: list[Document] = []  # the newest last
        self._loaded: LoadedModel | None = None
        self._scene = self.current.editor.annotations.scene

    def find_recoverable(self) -> None:
        """Starts a search for work from earlier runs that the user can restore."""
        if config_dir := self.config_dir:
            self._jobs.submit(
                FILES,
                "Starting",
                lambda: partial(
                    setattr, self, "recoverable_projects", locks.recoverable_projects(config_dir)
                ),
            )

    def dismiss(self, offer: RecoverableProject) -> None:
        assert self.config_dir is not None
        self.recoverable_projects.remove(offer)
        self._jobs.submit(FILES, "Discarding", partial(locks.dismiss, self.config_dir, offer))

    def find_by_source(self, text: str | None) -> Document | None:
        """Returns its newest document with work, or else a blank one that work may yet reach."""
        address = address_of(text)
        found = (d for d in self._documents[::-1] if d.address == address)
        return min(found, key=lambda d: d.is_blank, default=None) if text else None

    def has_work_on(self, text: str) -> bool:
        document = self.find_by_source(text)
        return document is not None and not document.is_blank

    def find_by_project(self, path: Path) -> Document | None:
        return next((d for d in self._documents if d.path == path.resolve()), None)

    def show(
        self, document: Document, is_live: bool, is_given: bool = False, keeps_model: bool = False
    ) -> None:
        """Makes `document` the current one.

        With `is_given`, its objects can be loaded again, so they get no draft until they change.
        With `keeps_model`, the model that happens to be running does not replace the document's.
        """
        previous, self.current, self.is_live = self.current, document, is_live
        if previous is not document:
            self._leave(previous)
        self._show_warnings()
        if not keeps_model:
            self._loaded = None
        if not is_live:
            self._documents = [d for d in self._documents if d is not document] + [document]
            self._autosaver.watch(document, document.editor.annotations.scene if is_given else None)
        self.recoverable_projects = [
            offer for offer in self.recoverable_projects if offer.path != document.path
        ]
        self._note_recent(document)
        self.project_beside = None
        if self.config_dir and not (document.path or document.is_restored or is_live):
            self._jobs.submit(FILES, "Opening", partial(self._find_project_beside, document))
        if not document.editor.annotations.history.is_listed:
            threading.Thread(target=self._list_masks, args=[document], daemon=True).start()

    def _show_warnings(self) -> None:
        for warning in self.current.take_warnings():
            self._messages.warn(warning)

    def _find_project_beside(self, document: Document) -> Callable[[], None]:
        path = project_beside(document.source)

        def offer() -> None:
            if document is self.current:
                self.project_beside = path

        return offer

    def _list_masks(self, document: Document) -> None:
        """Fills the timeline of a long project while the user works on."""
        history, reported = document.editor.annotations.history, ""
        while document is self.current and not self._closing.is_set():
            if not (unlisted := history.unlisted_frames()):
                return
            try:
                history.list_frames(unlisted[0])
                self._wake()
            except MaskscopeError as error:  # a share may come back
                if not self._closing.is_set() and reported != (reported := str(error)):
                    self._messages.post(reported)
                self._closing.wait(_RETRY_S)

    def _leave(self, document: Document) -> None:
        document.editor.annotations.history.clear_cache()
        self._jobs.submit(FILES, "Closing", document.origin.pictures.release)
        if document not in self._documents:
            document.editor.annotations.history = MaskHistory()

    def close_blank(self) -> None:
        """Closes those that were left with no work. Call only when no edit can still reach them."""
        for document in [d for d in self._documents if d is not self.current and d.is_blank]:
            self._documents.remove(document)
            self._jobs.submit(FILES, "Closing", partial(self._close_document, document))

    def _close_document(self, document: Document) -> None:
        self._autosaver.close_document(document)

    def _note_recent(self, document: Document) -> None:
        location = document.path if self.is_named(document) else document.source
        if self.config_dir and location and not names_no_file(str(location)):
            self._jobs.submit(
                FILES, "Opening", lambda: self.preferences.note_recent(absolute(location))
            )

    def is_named(self, document: Document) -> bool:
        """Returns whether the document is saved as a project, and not just as a draft."""
        return bool(document.path) and not self._autosaver.is_draft(document)

    def update(
        self, loaded: LoadedModel | None, style: Style, frame: int | None, pace: Pace
    ) -> None:
        """Stores the model, style, frame and pace in the current document.

        A model is stored only once it has loaded, so that a project keeps one that is unavailable.
        """
        self._show_warnings()
        document, setup = self.current, self.current.setup
        if loaded is not self._loaded:
            self._loaded, setup = (
                loaded,
                with_models(setup, loaded) if loaded and loaded.info else setup,
            )
        if style != setup.style or frame not in (None, setup.frame):
            setup = replace(setup, style=style, frame=setup.frame if frame is None else frame)
        if setup.is_max_pace != (pace == Pace.MAX):
            setup = replace(setup, is_max_pace=pace == Pace.MAX)
        if setup.levels != (levels := document.origin.options.levels):
            setup = replace(setup, levels=levels)
        document.setup = setup
        if (scene := document.editor.annotations.scene) is not self._scene:
            self._scene = scene
            self._autosaver.save_soon()

    def save_as(self, path: Path) -> None:
        document = self.current

        def done() -> None:
            self._note_recent(document)
            self._messages.say(f"Saved {path}. Changes now go there as they are made.")

        def task() -> Callable[[], None]:
            self._autosaver.save_as(document, path)
            return done

        self._jobs.submit(FILES, f"Saving {path.name}", task)

    @property
    def default_path(self) -> Path:
        """The project's path, or else one named after the source, without a suffix."""
        document = self.current
        if self.is_named(document) and document.path:
            return document.path.with_suffix("")
        address = document.address
        folder = Path(address).parent if address and not names_no_file(address) else Path.home()
        return (folder if is_writable(folder) else Path.home()) / document.stem

    def close(self) -> list[str]:
        """Finishes saving, and returns messages for the user about what happened to the work."""
        self._closing.set()
        return self._autosaver.close()

    @property
    def has_lost_work(self) -> bool:
        return self._autosaver.has_lost_work
