"""Reads the pictures of prompted frames when they are needed, so that prompts hold no pixels."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import PictureLink

_KEPT = 4
_SAME_TIME_S = 1e-4
_MAX_FRAME_OFFSET = 64


def picture_at(source: Source, frame: int, time: float) -> Picture:
    """Finds a prompt's picture by its time, since another decoder may number frames otherwise."""
    for offset in sorted(range(-_MAX_FRAME_OFFSET, _MAX_FRAME_OFFSET), key=abs):
        picture = source.picture(frame + offset) if frame + offset >= 0 else None
        if picture and abs(picture.timestamp - time) < _SAME_TIME_S:
            return picture
    raise InputError(
        f"{source.name} has no frame at {time:.3f} s, where the project has a prompt; "
        "it has changed. Give the original with --relocate."
    )


def _require_file(source: Source, picture: Picture) -> None:
    """Refuses the neighbour that stands in for a deleted picture; the prompt is not for it."""
    if isinstance(source, PictureSource) and not (file := source.paths[picture.index]).exists():
        raise InputError(
            f"{file} is gone, and frame {picture.index} has a prompt; put the picture back, "
            "or clear that prompt."
        )


class PromptPictures:
    """Keeps the last few pictures, and reads others from a source of its own.

    Playback's source would lose its place. Any thread may use it.
    """

    def __init__(self, open_source: Callable[[], Source]) -> None:
        self._open_source = open_source
        self._source: Source | None = None
        self._is_outdated = False
        self._kept: OrderedDict[int, Picture] = OrderedDict()
        self._keeping, self._reading = threading.Lock(), threading.Lock()

    def link_to(self, picture: Picture) -> PictureLink:
        if not picture.is_substitute:
            self._keep(picture)
        return self.link(picture.index, picture.timestamp)

    def link(self, frame: int, time: float) -> PictureLink:
        return PictureLink(frame, time, partial(self._fetch, frame, time))

    def _keep(self, picture: Picture) -> None:
        with self._keeping:
            self._kept[picture.index] = picture
            self._kept.move_to_end(picture.index)
            if len(self._kept) > _KEPT:
                self._kept.popitem(last=False)

    def outdate(self) -> None:
        """Notes that the source now gives other pixels. It does not wait for a read."""
        with self._keeping:
            self._is_outdated = True
            self._kept.clear()

    def _fetch(self, frame: int, time: float) -> Picture:
        if (picture := self._kept.get(frame)) is None:
            with self._reading:
                picture = picture_at(source := self._opened(), frame, time)
                _require_file(source, picture)
        self._keep(picture)
        return picture

    def read(self, frame: int) -> Picture:
        """Returns the picture of a frame that need not have a prompt."""
        with self._reading:
            picture = self._kept.get(frame) or self._opened().picture(frame)
        if picture is None:
            raise InputError(f"The source has no frame {frame}.")
        return picture

    def _opened(self) -> Source:
        if self._is_outdated:
            self._is_outdated = False
            self._close_source()
        self._source = self._source or self._open_source()
        return self._source

    def release(self) -> None:
        """Frees the pictures and the source, until one is needed again."""
        with self._keeping:
            self._kept.clear()
        with self._reading:
            self._close_source()

    def _close_source(self) -> None:
        source, self._source = self._source, None
        if source:
            source.close()
