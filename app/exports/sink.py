"""What each kind of export is given, and on which threads."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.source import Source
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.detection_table import Detection
from maskscope.interop.system.errors import InputError
from maskscope.render.decode_detections import Instance
from maskscope.render.display import Display
from maskscope.render.style import Style


@dataclass(frozen=True)
class Clip:
    source: Source
    name: str = ""  # of its subfolder, in a data set of several clips
    save_project: Callable[[Path], None] | None = None  # a live source has none
    is_shown: bool = False  # it is the window's recording of what it shows
    is_whole: bool = False  # it is exported from its first frame to its last
    categories: tuple[str, ...] = ()  # the project's list, whose order the class numbers follow
    has_wide_ids: bool = False  # they may pass 255
    is_stopped: Callable[[], bool] = bool  # by the user, so that no sink may go on waiting


class Track(NamedTuple):
    category: str
    identity: Hashable  # tells two objects apart that had the same id at different times
    is_known: bool = True  # an id that a label map does not name may be no class at all
    detection: Detection | None = None  # which lasts for one frame, and is in no track


@dataclass(frozen=True)
class Frame:
    index: int
    stem: str  # for the names of its files
    timestamp: float
    has_masks: bool
    tracks: Mapping[int, Track]  # by id, without the background; of a detector, its classes
    overlapping: Mapping[int, Bitmap] = field(default_factory=dict)  # drawn masks, by id

    def label_maps(self, pixels: "Pixels") -> Iterator[tuple[HostArray, Mapping[int, Track]]]:
        """Yields the ids, then a map for each mask that may be covered there, with their tracks."""
        ids, whole = pixels.ids, self.overlapping
        if pixels.instances is not None:
            yield ids, {}
            for each in pixels.instances:
                track = self.tracks[each.detection.class_id]._replace(detection=each.detection)
                yield each.pixels(ids.shape[::-1]).view(np.uint8), {1: track}
            return
        yield (
            ids,
            {n: t for n, t in self.tracks.items() if n not in whole} if whole else self.tracks,
        )
        for number, bitmap in whole.items():
            yield bitmap.pixels() * ids.dtype.type(number), {number: self.tracks[number]}


@dataclass(frozen=True)
class Pixels:
    """A frame's arrays, which are valid until `append`. Each is there if the kind asks for it."""

    rgba: Any = None  # `needs_picture`
    ids: Any = None  # `needs_masks`: the class, object or instance of each pixel
    drawn: Any = None  # `needs_gl`: what `draw` returned
    instances: Sequence[Instance] | None = None  # `needs_masks`, of a detector


def styled_view(clip: Clip, display: Display, style: Style) -> HostArray:
    """Returns the frame as RGBA. A recording goes on in the overlay, as the window does."""
    if not clip.is_shown and (lack := display.content.why_not_view(style.view)):
        raise InputError(f"{lack} Give --view overlay.")
    display.draw(replace(style, preview=None))
    return display.read()


class Sink:
    """Writes one output, for any number of clips. A subclass overrides the steps that it needs.

    Each frame passes through `draw`, `encode`, `encode_in_order` and `append`. The two in the
    middle run on other threads.
    """

    encodes_in_order = False  # it needs that step
    clip: Clip

    def __init__(self, path: Path, outputs: Outputs) -> None:
        self.path, self.outputs = path, outputs
        self._warnings: dict[str, bool] = {}  # each with whether it has been taken
        self.is_written = False  # a file has got its name

    def warn(self, warning: str) -> None:
        """Tells the user, once. `encode` must not call it."""
        self._warnings.setdefault(warning, False)

    def take_warnings(self) -> list[str]:
        new = [warning for warning, is_taken in self._warnings.items() if not is_taken]
        self._warnings.update(dict.fromkeys(new, True))
        return new

    def file_for(self, frame: Frame, suffix: str) -> Path:
        """Returns the frame's file, where the output is a folder."""
        return self.path / self.clip.name / f"{frame.stem}{suffix}"

    def begin_clip(self, clip: Clip) -> None:
        self.clip = clip

    def draw(self, frame: Frame, display: Display, style: Style) -> Any:
        """Renders the frame, which the display holds, and returns the pixels."""

    def encode(self, frame: Frame, pixels: Pixels) -> Any:
        """Does the slow work on several frames at once, and returns what the next step needs."""

    def encode_in_order(self, frame: Frame, encoded: Any) -> Any:
        """Does the slow work that needs the frames before, on a thread of its own."""

    def append(self, frame: Frame, encoded: Any) -> None:
        """Takes the frames in order."""

    def end_clip(self, last_frame_lasts: int) -> None:
        """Is told for how many of the source's frames the last one stands."""

    def finish(self) -> None:
        """Completes the output after the last clip."""

    def close(self) -> None:
        """Removes whatever is incomplete, but keeps a live source's frames as far as they got."""
