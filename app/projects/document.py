"""Holds one source's objects and masks, with the store that they are saved in."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from maskscope.app.media.source import Source
from maskscope.app.projects.detected_tracks import DetectedTracks
from maskscope.app.projects.document_source import DocumentSource
from maskscope.app.projects.edit import without_review
from maskscope.app.projects.editor import Editor
from maskscope.app.projects.locks import ProjectLock
from maskscope.app.projects.mask_archive import MaskArchive
from maskscope.app.projects.prompt_pictures import picture_at
from maskscope.app.projects.records import Project, Setup
from maskscope.app.projects.sources import stem_of
from maskscope.app.projects.store import Store
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import MaskRecord
from maskscope.models.tracking.prompts import PictureLink, Prompt, Scene, TrackedObject

TAG_LENGTH = 8
_CHECKED_AHEAD = 10_000  # frames; in some containers a seek reads the file up to its target

_State = tuple[list[MaskRecord], Scene, Setup]


def _pictures_of(
    project: Project, source: Source, origin: DocumentSource
) -> dict[int, Picture | PictureLink]:
    """Returns what each prompt keeps of its picture, by the frame that was stored.

    If the first and the last within reach are where they were, the others are not looked for.
    """
    times = dict(sorted((p.frame, p.time) for o in project.objects for p in o.prompts))

    def find(frame: int) -> Picture | PictureLink:
        return origin.link_to(picture_at(source, frame, times[frame]))

    near = [frame for frame in times if frame <= project.setup.frame + _CHECKED_AHEAD]
    ends = {frame: find(frame) for frame in near[:: max(len(near) - 1, 1)]}
    if origin.can_open_again and all(frame == found.index for frame, found in ends.items()):
        return {frame: origin.pictures.link(frame, time) for frame, time in times.items()}
    return {frame: ends.get(frame) or find(frame) for frame in times}


def _scene_of(project: Project, pictures: dict[int, Picture | PictureLink]) -> Scene:
    objects = []
    for o in project.objects:
        prompts = (
            Prompt(pictures[p.frame], p.points, p.box, p.candidate, p.is_correction, p.mask)
            for p in o.prompts
        )
        by_frame = {prompt.picture.index: prompt for prompt in prompts}
        rest = o.absent, o.locked, o.reviewed, o.is_detected
        objects.append(TrackedObject(o.key, o.id, o.name, o.colour, by_frame, o.category, *rest))
    return Scene(tuple(objects), project.serial, project.edits, project.min_serial)


class Document:
    """The work on one source. One thread edits it and sets `setup`; any thread may save it."""

    def __init__(self, text: str | None, opened: Source | None = None) -> None:
        self.origin, self.setup = DocumentSource(text), Setup()
        if opened:
            self.origin.use(opened)
        self.editor = Editor(link_to=self.origin.link_to, read_picture=self.origin.read_picture)
        self.tag = uuid.uuid4().hex[:TAG_LENGTH]
        self.warnings: list[str] = []  # any thread may add to them
        self.save_error: str | None = None  # why it is not being saved
        self.lock: ProjectLock | None = None
        self.is_restored = False  # from a project, even if only from a copy of it
        self._store: Store | None = None
        self._saved: object = None
        self._lock, self._no_snapshot_pending = threading.RLock(), threading.Event()
        self._no_snapshot_pending.set()
        self._accept_detections(bool(opened and opened.live))

    def _accept_detections(self, is_live: bool) -> None:
        edits = DetectedTracks(self.editor, is_live, self.warnings.append)
        self.editor.annotations.track_edits = edits

    @classmethod
    def restore(
        cls, store: Store, project: Project, origin: DocumentSource, source: Source
    ) -> "Document":
        """Rebuilds a saved document, which takes over the store."""
        damaged, document = store.check(), cls(None)
        origin.use(source)
        pictures = _pictures_of(project, source, origin)
        annotations = Annotations(
            scene := _scene_of(project, pictures), examined=project.setup.examined
        )
        keys, history = [tracked.key for tracked in scene.objects], annotations.history
        # A crash leaves the masks of removed objects, whose keys must not be used again.
        first_key = max(store.last_mask_key(), -1, *keys) + 1
        document.editor = Editor(annotations, first_key, origin.link_to, origin.read_picture)
        document.origin, document.setup, document._store = origin, project.setup, store
        document.is_restored = True
        document._accept_detections(is_live=False)
        document.warnings += project.warnings
        archive = MaskArchive(store, annotations, document.warnings.append)
        history.restore(archive, {key: store.mask_length(key) for key in keys})
        for frames in history.unlisted_frames() if store.is_small else ():
            history.list_frames(frames)
        for key, frame in damaged:
            history.get(key, frame)  # this reports the mask, and forgets it
        if any(frame != picture.index for frame, picture in pictures.items()):
            unreviewed = tuple(without_review(o, o.kept) for o in scene.objects)
            annotations.scene = replace(scene, objects=unreviewed)
            document.editor.outdate_masks()
            document.warnings.append(
                f"The frames of {source.name} are numbered otherwise than when the project was "
                "saved. Its prompts were found by their time, and its masks are tracked again."
            )
        elif origin.address == project.source:
            document._saved = scene, project.setup
        return document

    @property
    def source(self) -> str | None:
        return self.origin.text

    @property
    def address(self) -> str | None:
        return self.origin.address

    @property
    def is_blank(self) -> bool:
        return not (self.path or self.editor.objects or self.editor.can_undo)

    def blank_annotations(self, is_live: bool) -> Annotations:
        """Returns the same objects with no masks. What a detector adds stays out of the work."""
        annotations = Annotations(self.editor.annotations.scene)
        editor = Editor(
            annotations, max(annotations.scene.keys, default=0) + 1, self.origin.link_to
        )
        annotations.track_edits = DetectedTracks(editor, is_live, self.warnings.append)
        return annotations

    def take_warnings(self) -> list[str]:
        return [self.warnings.pop(0) for _ in range(len(self.warnings))]

    @property
    def path(self) -> Path | None:
        """The file that `save` writes, or None if there is none yet."""
        return self._store.path if self._store else None

    @property
    def stem(self) -> str:
        return stem_of(self.address)

    def _open_store(self) -> Store:
        if self._store is None:
            self._store, annotations = Store(), self.editor.annotations
            annotations.history.archive = MaskArchive(
                self._store, annotations, self.warnings.append
            )
        return self._store

    def _state(self) -> _State:
        """Returns what to save. The masks are read first, so none is newer than the scene."""
        annotations = self.editor.annotations
        setup = replace(self.setup, examined=annotations.examined)
        return annotations.history.unsaved(), annotations.scene, setup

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
            records, scene, now = self._state()
            setup = replace(setup, examined=now.examined)
            yield write
        finally:
            self._no_snapshot_pending.set()

    def save_copy(self, path: Path, setup: Setup) -> None:
        with self.snapshot(setup) as write:
            write(path)

    def _project(self, setup: Setup, scene: Scene) -> Project:
        return Project.of(self.address, self.origin.take_fingerprint(), setup, scene)

    def close(self) -> None:
        self.origin.pictures.release()
        with self._lock:
            if self._store:
                self._store.close()
            if self.lock:
                self.lock.release()
