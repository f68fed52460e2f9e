"""Finds what the window is to show next: a source, a project, a neighbouring clip or a camera."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.media.cameras.modes import Camera, Mode
from maskscope.app.media.cameras.source import CameraSource, list_cameras
from maskscope.app.media.clips import neighbour
from maskscope.app.media.opening import CAMERA, SourceOptions
from maskscope.app.playback.pipeline import Pipeline
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.projects.records import SUFFIX, is_project
from maskscope.app.projects.sources import MissingSourceError, absolute, stem_of
from maskscope.app.runtime.jobs import FILES, Jobs
from maskscope.app.session.open_documents import OpenDocuments
from maskscope.app.session.source_opener import OpenRequest, SourceOpener
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.urls import is_url, public_name


class SourceFinder:
    """Resolves what the user asks for and passes it to `opener`. It belongs to the GL thread."""

    def __init__(
        self,
        opener: SourceOpener,
        documents: OpenDocuments,
        pipeline: Pipeline,
        jobs: Jobs,
        warn: Callable[[str], None],
    ) -> None:
        """`warn` is called with the reason for a failure, on any thread."""
        self.cameras: list[Camera] | None = None
        self.missing: MissingSourceError | None = None  # for the window to ask where it is
        self.opener, self._documents, self._pipeline = opener, documents, pipeline
        self._jobs, self._warn = jobs, warn
        self._request_count = 0  # a later request discards the result of a running search
        self._step_target: tuple[str | None, str] | None = None  # (shown clip, target clip)

    def open(self, text: str) -> None:
        camera = CAMERA.fullmatch(text)
        if is_project(text):
            self.open_project(Path(text))
        elif not (camera and self.camera_source(int(camera[1]) if camera[1] else None)):
            self._open(OpenRequest(text, public_name(text) if is_url(text) else Path(text).name))

    def _open(self, request: OpenRequest) -> None:
        self._request_count += 1
        if not request.project and (known := self._documents.find_by_source(request.source)):
            named = known.path if self._documents.is_named(known) else None
            project = LocatedProject.of(named, known) if named else None
            request = replace(request, project=project, document=known, may_be_new=True)
        try:
            self.opener.open(request)
        except MaskscopeError as error:
            self._warn(str(error))

    def search(self, label: str, find: Callable[[], Callable[[], None]]) -> None:
        """Runs `find` in the background, and what it returns unless more has been asked for."""
        self._request_count = request = self._request_count + 1

        def task() -> Callable[[], None]:
            then = find()
            return lambda: then() if request == self._request_count else None

        self._jobs.submit(FILES, label, task)

    def open_project(self, path: Path, elsewhere: Path | None = None) -> None:
        self.search(f"Opening {path.name}", partial(self._find_project, path, elsewhere))

    def _find_project(self, path: Path, elsewhere: Path | None = None) -> Callable[[], None]:
        if document := self._documents.find_by_project(path):
            found = LocatedProject.of(path, document)
        else:
            try:
                found = LocatedProject.at(path, str(elsewhere) if elsewhere else None)
            except MissingSourceError as error:
                return partial(setattr, self, "missing", error)
        return partial(self._open, OpenRequest(found.source, path.name, None, found, document))

    def step(self, direction: int) -> None:
        """Opens the next or previous clip in the folder.

        Steps add up while one is under way, and lead past a clip that does not open.
        """
        shown = self._documents.current.address

        def find() -> Callable[[], None]:
            start = (
                self._step_target[1]
                if self._step_target and self._step_target[0] == shown
                else shown
            )
            self._step_target = shown, (clip := absolute(neighbour(start, direction)))
            return self._find_clip(clip)

        self.search("Finding the clip", find)

    def _find_clip(self, clip: str) -> Callable[[], None]:
        """Returns a callback that opens the clip, with the project of its name if there is one."""
        project, request = (
            Path(clip).with_name(f"{stem_of(clip)}{SUFFIX}"),
            OpenRequest(clip, Path(clip).name),
        )
        if os.path.isfile(project) and not self._documents.has_work_on(clip):
            try:
                found = LocatedProject.at(project)
                request = replace(request, project=found if found.source == clip else None)
            except MaskscopeError as error:
                self._warn(str(error))
        return partial(self._open, request)

    def note_opened(self) -> None:
        """Makes the next `step` start from the current source. Call when something has opened."""
        self._step_target = None

    def camera_source(self, number: int | None) -> CameraSource | None:
        """Returns the current source if it is that camera, or any camera for None.

        Opening that camera again would fail, since it is busy.
        """
        source = self._pipeline.position().source
        if isinstance(source, CameraSource) and number in (None, source.camera.number):
            return source
        return None

    def find_cameras(self) -> None:
        def task() -> Callable[[], None]:
            return partial(setattr, self, "cameras", list_cameras())

        self.cameras = None
        self._jobs.submit(FILES, "Looking for cameras", task)

    def open_camera(self, camera: Camera, mode: Mode | None) -> None:
        """Opens the camera. If it is open already, this changes its mode and keeps the objects."""
        source = self.camera_source(camera.number)
        if source is None:
            options = SourceOptions(mode.option_value if mode else None)
            self._open(OpenRequest(f"camera:{camera.number}", camera.name, options))
        elif mode:
            source.use_mode(mode)
            self._pipeline.play()
