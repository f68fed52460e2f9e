"""Holds one source's objects and masks, with the store that they are saved in."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from maskscope.app.media.source import Source
from maskscope.app.projects.editor import Editor
from maskscope.app.projects.locks import ProjectLock
from maskscope.app.projects.records import Project, Setup, StoredPrompt
from maskscope.app.projects.sources import address_of, fingerprint_of, stem_of
from maskscope.app.projects.store import Store
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask_history import MaskHistory, MaskRecord
from maskscope.models.tracking.prompts import Prompt, Scene, TrackedObject

TAG_LENGTH = 8
_SAME_TIME_S = 1e-4
_MAX_FRAME_OFFSET = 64

_State = tuple[list[MaskRecord], Scene, Setup]


def _picture_of(prompt: StoredPrompt, source: Source) -> Picture:
    """Finds a prompt's picture by its time, since another decoder may number frames otherwise."""
    for offset in sorted(range(-_MAX_FRAME_OFFSET, _MAX_FRAME_OFFSET), key=abs):
        picture = source.picture(prompt.frame + offset) if prompt.frame + offset >= 0 else None
        if picture and abs(picture.timestamp - prompt.time) < _SAME_TIME_S:
            return picture
    raise InputError(
        f"{source.name} has no frame at {prompt.time:.3f} s, where the project has a prompt; "
        "it has changed. Give the original with --relocate."
    )


def _scene_of(project: Project, source: Source) -> tuple[Scene, bool]:
    """Returns the project's scene, and whether its prompts' frames still have the same numbers."""
    stored = sorted((p for o in project.objects for p in o.prompts), key=lambda p: p.frame)
    pictures: dict[int, Picture] = {}
    for prompt in stored:
        pictures[prompt.frame] = pictures.get(prompt.frame) or _picture_of(prompt, source)
    objects = []
    for o in project.objects:
        prompts = (
            Prompt(pictures[p.frame], p.points, p.box, p.candidate, p.is_correction)
            for p in o.prompts
        )
        by_frame = {prompt.picture.index: prompt for prompt in prompts}
        objects.append(TrackedObject(o.key, o.id, o.name, o.colour, by_frame, o.category))
    scene = Scene(tuple(objects), project.serial, project.edits, project.min_serial)
    return scene, all(frame == picture.index for frame, picture in pictures.items())


class Document:
    """The work on one source. One thread edits it and sets `setup`; any thread may save it."""

    def __init__(self, source: str | None, editor: Editor | None = None) -> None:
        self.source, self.editor, self.setup = source, editor or Editor(), Setup()
        self.address, self.tag = address_of(source), uuid.uuid4().hex[:TAG_LENGTH]
        self.warnings: list[str] = []  # warnings from opening it
        self.save_error: str | None = None  # why it is not being saved
        self.lock: ProjectLock | None = None
        self._store: Store | None = None
        self._saved: object = None
        self._fingerprint: str | None = None
        self._lock, self._no_snapshot_pending = threading.RLock(), threading.Event()
        self._no_snapshot_pending.set()

    @classmethod
    def restore(
        cls, store: Store, project: Project, text: str | None, source: Source
    ) -> "Document":
        """Rebuilds a saved document, which takes over the store. `text` locates the `source`."""
        masks, history = store.check_and_list_masks(), MaskHistory()
        history.register_archived(masks)
        history.archive = store.mask
        scene, is_aligned = _scene_of(project, source)
        history.keep_only({tracked.key for tracked in scene.objects})  # a crash leaves orphans
        keys = [*(mask[0] for mask in masks), *(tracked.key for tracked in scene.objects)]
        document = cls(text, Editor(Annotations(scene, history=history), max(keys, default=-1) + 1))
        document.setup, document._store = project.setup, store
        document._fingerprint = project.fingerprint
        document.warnings += project.warnings
        if not is_aligned:
            document.editor.outdate_masks()
            document.warnings.append(
                f"The frames of {source.name} are numbered otherwise than when the project was "
                "saved. Its prompts were found by their time, and its masks are tracked again."
            )
        elif document.address == project.source:
            document._saved = scene, project.setup
        return document

    @property
    def path(self) -> Path | None:
        """The file that `save` writes, or None if there is none yet."""
        return self._store.path if self._store else None

    @property
    def stem(self) -> str:
        return stem_of(self.address)

    def take_fingerprint(self) -> str:
        """Returns the source's fingerprint, computed once. Call it when the source opens."""
        if self._fingerprint is None:
            self._fingerprint = ""
            with suppress(OSError):  # the prompts must be saved even if the source has gone
                self._fingerprint = fingerprint_of(self.address)
        return self._fingerprint

    def is_source_unchanged(self) -> bool:
        """Returns False if the source's content no longer matches the fingerprint."""
        with suppress(OSError):  # opening the source reports the error
            return not self._fingerprint or self._fingerprint == fingerprint_of(self.address)
        return True

    def _open_store(self) -> Store:
        if self._store is None:
            self._store = Store()
            self.editor.annotations.history.archive = self._store.mask
        return self._store

    def _state(self) -> _State:
        """Returns what to save. The masks are read first, so none is newer than the scene."""
        return self.editor.annotations.history.unsaved(), self.editor.annotations.scene, self.setup

    @contextmanager
    def _saving(self) -> Iterator[_State]:
        """Yields the state under the lock, after any pending snapshot has been written.

        A snapshot must not get masks from after it was asked for.
        """
        while True:
            self._no_snapshot_pending.wait()
            with self._lock:
                state = self._state()
                if self._no_snapshot_pending.is_set():
                    yield state
                    return

    def save(self) -> None:
        """Writes what has changed. With no `path`, the masks go to a temporary file."""
        with self._saving() as (records, scene, setup):
            project = None
            if self.path and self._saved != (scene, setup):
                project = self._project(setup, scene)
            if project or records:
                self._open_store().write(project, records)
                self.editor.annotations.history.saved(records)
                self._saved = scene, setup

    def save_as(self, path: Path) -> None:
        """Writes it to a new file, which is its `path` from then on."""
        with self._saving() as (records, scene, setup):
            self._open_store().copy_to(path, self._project(setup, scene), records, move=True)
            self.editor.annotations.history.saved(records)
            self._saved = scene, setup

    @contextmanager
    def snapshot(self, setup: Setup) -> Iterator[Callable[[Path], None]]:
        """Yields at once a function that writes the work as it is now, from any thread.

        Saving waits until the block has ended.
        """

        def write(path: Path) -> None:
            with self._lock:
                self._open_store().copy_to(path, self._project(setup, scene), records, move=False)

        self._no_snapshot_pending.clear()
        try:
            records, scene, _ = self._state()
            yield write
        finally:
            self._no_snapshot_pending.set()

    def save_copy(self, path: Path, setup: Setup) -> None:
        with self.snapshot(setup) as write:
            write(path)

    def _project(self, setup: Setup, scene: Scene) -> Project:
        return Project.of(self.address, self.take_fingerprint(), setup, scene)

    def close(self) -> None:
        with self._lock:
            if self._store:
                self._store.close()
            if self.lock:
                self.lock.release()
