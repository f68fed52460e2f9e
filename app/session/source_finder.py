"""Finds what the window is to show next: a source, a project, a neighbouring clip or a camera."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maskscope.app.media.cameras.modes import Camera, Mode
from maskscope.app.media.cameras.source import CameraSource, list_cameras
from maskscope.app.media.clips import neighbour
from maskscope.app.media.opening import CAMERA, LiveOptions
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
    """Belongs to the GL thread. What it finds comes out of the `opener`."""

    def __init__(
        self,
        opener: SourceOpener,
        documents: OpenDocuments,
        pipeline: Pipeline,
        jobs: Jobs,
        refuse: Callable[[str], None],
    ) -> None:
        """`refuse` may be called on any thread."""
        self.cameras: list[Camera] | None = None
        self.missing: MissingSourceError | None = None  # for the window to ask where it is
        self.opener, self._documents, self._pipeline = opener, documents, pipeline
        self._jobs, self._refuse = jobs, refuse
        self._requests = 0  # a later one disowns a search that is under way
        self._aim: tuple[str | None, str] | None = None  # what was shown, and where steps led

    def open(self, text: str) -> None:
        camera = CAMERA.fullmatch(text)
        if is_project(text):
            self.open_project(Path(text))
        elif not (camera and self.camera_source(int(camera[1]) if camera[1] else None)):
            self._open(OpenRequest(text, public_name(text) if is_url(text) else Path(text).name))

    def _open(self, request: OpenRequest) -> None:
        self._requests += 1
        if not request.project and (known := self._documents.of_source(request.source)):
            named = known.path if self._documents.is_named(known) else None
            project = LocatedProject(named, request.source, known.setup) if named else None
            request = replace(request, project=project, document=known, may_be_new=True)
        try:
            self.opener.open(request)
        except MaskscopeError as error:
            self._refuse(str(error))

    def _search(self, label: str, find: Callable[[], Callable[[], None]]) -> None:
        self._requests = request = self._requests + 1

        def task() -> Callable[[], None]:
            then = find()
            return lambda: then() if request == self._requests else None

        self._jobs.submit(FILES, label, task)

    def open_project(self, path: Path, elsewhere: Path | None = None) -> None:
        self._search(f"Opening {path.name}", partial(self._find_project, path, elsewhere))

    def _find_project(self, path: Path, elsewhere: Path | None = None) -> Callable[[], None]:
        if document := self._documents.of_project(path):
            found = LocatedProject(path, document.source, document.setup)
        else:
            try:
                found = LocatedProject.at(path, str(elsewhere) if elsewhere else None)
            except MissingSourceError as error:
                return partial(setattr, self, "missing", error)
        return partial(self._open, OpenRequest(found.source, path.name, None, found, document))

    def step(self, direction: int) -> None:
        """Steps add up while one is under way, and lead past a clip that does not open."""
        shown = self._documents.current.address

        def find() -> Callable[[], None]:
            start = self._aim[1] if self._aim and self._aim[0] == shown else shown
            self._aim = shown, (clip := absolute(neighbour(start, direction)))
            return self._find_clip(clip)

        self._search("Finding the clip", find)

    def _find_clip(self, clip: str) -> Callable[[], None]:
        """With its project, if one of its name lies beside it."""
        project, request = (
            Path(clip).with_name(f"{stem_of(clip)}{SUFFIX}"),
            OpenRequest(clip, Path(clip).name),
        )
        if os.path.isfile(project) and not self._documents.of_source(clip):
            try:
                found = LocatedProject.at(project)
                request = replace(request, project=found if found.source == clip else None)
            except MaskscopeError as error:
                self._refuse(str(error))
        return partial(self._open, request)

    def note_opened(self) -> None:
        """Call when something has opened."""
        self._aim = None

    def camera_source(self, number: int | None) -> CameraSource | None:
        """The source, if it is that camera, which would be refused as busy. None stands for any."""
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
        """For the one that is open, this changes its mode and keeps the objects."""
        source = self.camera_source(camera.number)
        if source is None:
            live_options = LiveOptions(mode.option_value if mode else None)
            self._open(OpenRequest(f"camera:{camera.number}", camera.name, live_options))
        elif mode:
            source.use_mode(mode)
            self._pipeline.play()
