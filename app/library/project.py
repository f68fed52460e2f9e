"""Reads a project's objects and masks for the library's caller, with no model."""

import operator
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from maskscope.app.library.base import LibraryObject
from maskscope.app.media.opening import CAMERA, GL_DEMO, SourceOptions, open_source
from maskscope.app.projects.frame_ids import ids_on
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.projects.sources import MissingSourceError
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.stored_scores import current_mask


@dataclass(frozen=True)
class ProjectObject:
    id: int  # its value in the masks
    name: str
    category: str
    colour: tuple[int, int, int]


class Project(LibraryObject):
    """A saved project's objects and masks, as they were when it was opened. It only reads.

    The source gives the frames' sizes, so it must be there; `relocate` says where it has moved to.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, relocate: str | os.PathLike[str] | None = None
    ) -> None:
        super().__init__(draws=False)
        try:
            found = LocatedProject.at(Path(path), os.fspath(relocate) if relocate else None)
        except MissingSourceError as error:
            raise InputError(f"{error.cause}; say where it is with relocate=.") from error
        no_frames = InputError(f"{path} is not of a video or of pictures, so it keeps no masks.")
        if found.source is None or found.source == GL_DEMO or CAMERA.fullmatch(found.source):
            raise no_frames
        with self._entered() as parts, ExitStack() as rollback:
            rollback.push(parts)
            options = found.source_options(SourceOptions())
            self._source, self._last = open_source(found.source, options=options)
            parts.callback(self._source.close)
            if self._source.live:
                raise no_frames
            self._source.set_warning_listener(self._note)
            self._document = parts.enter_context(closing(found.open(self._source, None)))
            self._note(*self._document.take_warnings())
            rollback.pop_all()
        self._annotations = self._document.editor.annotations
        self.source: str = found.source
        self.objects: tuple[ProjectObject, ...] = tuple(
            ProjectObject(o.id, o.name, o.category, o.colour) for o in self._document.editor.objects
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._entered():
            try:
                yield
            finally:
                self._note(*self._document.take_warnings())

    def _picture(self, frame: int) -> Picture | None:
        picture = self._last if self._last.index == frame else self._source.picture(frame)
        self._last = picture or self._last
        return picture

    def _require_picture(self, frame: int) -> Picture:
        if frame < 0 or (picture := self._picture(operator.index(frame))) is None:
            raise InputError(
                f"{self._source.name} has {self._source.length} frames, numbered from 0, "
                f"so no frame {frame}."
            )
        return picture

    def _missing(self, frame: int) -> tuple[int, ...]:
        annotations, scene = self._annotations, self._annotations.scene
        tracked = (o for o in scene.objects if frame not in o.given)
        return tuple(o.id for o in tracked if not current_mask(annotations, scene, o, frame))

    def missing(self, frame: int) -> tuple[int, ...]:
        """Returns the ids of the objects that are not tracked, drawn or marked absent there."""
        with self._reading():
            return self._missing(self._require_picture(frame).index)

    def frames(self) -> Iterator[int]:
        """Yields, in order, the number of each frame on which no object is missing."""
        for frame in count() if self.objects else ():
            with self._reading():
                is_whole = not self._missing(frame)
                if not is_whole and frame < (self._source.length or 0):  # it may be an estimate
                    continue
                picture = self._picture(frame)
            if picture is None:
                return
            if is_whole and not picture.is_substitute:
                yield frame

    def masks(self, frame: int, *, partial: bool = False) -> NDArray[np.uint8 | np.uint16]:
        """Returns a new H×W array of object ids, in which 0 is none.

        A missing object would pass for background, so that is an error unless `partial` is given.
        """
        with self._reading():
            picture = self._require_picture(frame)
            if not self.objects:
                raise InputError("The project has no objects; an ONNX model's masks are not kept.")
            if not partial and (missing := self._missing(picture.index)):
                raise InputError(
                    f"On frame {frame} these objects have no mask: {', '.join(map(str, missing))}. "
                    "Track them, keep to frames(), or give partial=True."
                )
            return ids_on(self._annotations, picture.index, picture.size)
