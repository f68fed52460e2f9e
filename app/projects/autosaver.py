"""Saves the window's work as it goes: into its project, or until it has one into a draft."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from maskscope.app.projects.document import TAG_LENGTH, Document
from maskscope.app.projects.locks import ProjectLock, drafts_in
from maskscope.app.projects.records import SUFFIX
from maskscope.app.projects.store import require_replaceable
from maskscope.app.runtime.messages import CTRL
from maskscope.interop.system.errors import InputError, MaskscopeError, explain
from maskscope.interop.system.files import writing
from maskscope.models.tracking.prompts import Scene

_EVERY_S = 1.0


def draft_title(path: Path) -> str:
    """Returns the name of a draft's source, which is its file name without the tag."""
    return path.stem[: -TAG_LENGTH - 1] or path.stem


class Autosaver:
    """Saves documents on a thread of its own. With no `config_dir` it makes no drafts."""

    def __init__(self, config_dir: Path | None, warn: Callable[[str], None]) -> None:
        self._config_dir, self._warn = config_dir, warn
        self._drafts = config_dir and drafts_in(config_dir)
        self.has_lost_work = False  # a document was closed with changes that no file holds
        self._watched: dict[Document, Scene | None] = {}
        self._lock = threading.Lock()
        self._due, self._is_closing = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="autosaver", daemon=True)
        self._thread.start()

    def watch(self, document: Document, unless: Scene | None = None) -> None:
        """Starts saving the document. It gets no draft while its scene is still `unless`.

        That is for a scene that can be made again, such as the demo's.
        """
        self._watched.setdefault(document, unless)

    def save_soon(self) -> None:
        self._due.set()

    def is_draft(self, document: Document) -> bool:
        return bool(document.path and document.path.parent == self._drafts)

    def _run(self) -> None:
        while not self._is_closing:
            self._due.wait(_EVERY_S)
            self._due.clear()
            for document in list(self._watched):
                self._save(document)

    def _save(self, document: Document) -> None:
        with self._lock:
            if document not in self._watched:
                return
            scene = document.editor.annotations.scene
            needs_draft = scene.objects and scene is not self._watched[document]
            try:
                if document.path is None and needs_draft and self._drafts:
                    self._create_draft(document)
                document.save()
            except Exception as error:
                if document.save_error != (save_error := explain(error)):
                    self._warn(
                        f"The work is not being saved. {save_error} {CTRL} S saves it elsewhere."
                    )
                document.save_error = save_error
            else:
                document.save_error = None

    def _create_draft(self, document: Document) -> None:
        assert self._drafts is not None
        with writing(self._drafts):
            self._drafts.mkdir(parents=True, exist_ok=True)
        self._move(document, self._drafts / f"{document.stem}-{document.tag}{SUFFIX}")

    def save_as(self, document: Document, path: Path) -> None:
        """Saves the document to `path`, which is its file from then on. This takes a while."""
        with self._lock:
            if document.path == path.resolve() and path.exists():
                document.save()
            else:
                require_replaceable(path)
                self._move(document, path)
            document.save_error = None

    def _move(self, document: Document, path: Path) -> None:
        draft = document.path if self.is_draft(document) else None
        is_held = document.path == path.resolve()  # already locked, though the file was deleted
        lock = ProjectLock(self._config_dir, path) if self._config_dir and not is_held else None
        if lock and not lock.take():
            raise InputError(f"{path.name} is open already; save under another name.")
        try:
            document.save_as(path)
        except BaseException:
            if lock:
                lock.release()
            raise
        if is_held:
            return
        if draft:
            with suppress(OSError):
                draft.unlink()
        before, document.lock = document.lock, lock
        if before:
            before.release()

    def close_document(self, document: Document) -> str | None:
        """Saves and closes the document. Returns a message if it is unsaved or in a draft."""
        if document in self._watched:
            self._save(document)
        with self._lock:
            self._watched.pop(document, None)
            has_objects = bool(document.editor.objects)
            if document.save_error and has_objects and self._drafts and not self.is_draft(document):
                with suppress(MaskscopeError):
                    self._create_draft(document)
                    document.save_error = None
            draft = document.path if self.is_draft(document) else None
            document.close()
            if draft and not has_objects:
                with suppress(OSError):
                    draft.unlink()
        if document.save_error:
            self.has_lost_work = True
            return f"The last changes to {document.stem} were not saved. {document.save_error}"
        if draft and has_objects:
            return f"The work on {document.stem} is kept in {draft}, and offered at the next start."
        return None

    def close(self) -> list[str]:
        """Saves and closes all documents, and returns the messages for the user."""
        self._is_closing = True
        self.save_soon()
        self._thread.join()
        return list(filter(None, map(self.close_document, list(self._watched))))
