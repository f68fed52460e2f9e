"""The masks of frames that were tracked: on the host within a bound, or in an archive."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.prompts import Scene, TrackedObject

MOST_BYTES = 256 << 20
PASSING_BYTES = 2 << 20  # for an object, where only its last few masks are needed
_BOOKKEEPING_BYTES = 500  # what Python adds to each mask
_RECENT_MASKS = 256  # of the archive's, so that the window does not wait for a disk

_SURE_IOU, _SURE_SIGHT = 0.6, 1.0
_NEAR = 0.15  # of a mask's longer side
_JUMP, _SPECK_CELLS = 2.0, 16


class Mark(IntFlag):
    TRACKED = 1
    DOUBTFUL = 2
    OUTDATED = 4


@dataclass(frozen=True, slots=True)
class Origin:
    """How a mask came about."""

    serial: int
    direction: int  # in which it was tracked; 0 on an anchor
    is_guess: bool = False  # tracking began after a jump, and has passed no prompt since


_DOUBTFUL = Mark.TRACKED | Mark.DOUBTFUL
_NOTE = np.dtype([("serial", "i4"), ("direction", "i1"), ("is_guess", "?"), ("mark", "u1")])


@dataclass(frozen=True, slots=True)
class Mask:
    """One object on one frame."""

    data: bytes  # float16 logits
    side: int
    area: int  # in cells
    object_score: float  # the logit that the object is in sight
    iou: float  # that SAM expects of it
    candidate: int
    origin: Origin
    is_deflated: bool = False

    @classmethod
    def of(cls, logits: HostArray, stats: HostArray, origin: Origin) -> "Mask":
        object_score, iou, candidate = stats.tolist()
        # As integers the signs are the same, and NumPy is far quicker than with float16.
        area = int(np.count_nonzero(logits.view(np.int16) > 0))
        return cls(logits.tobytes(), len(logits), area, object_score, iou, int(candidate), origin)

    @property
    def stats(self) -> HostArray:
        return np.array([self.object_score, self.iou, self.candidate], np.float32)

    @property
    def in_sight(self) -> bool:
        return self.area > 0

    def deflated(self) -> "Mask":
        if self.is_deflated:
            return self
        return replace(self, data=zlib.compress(self.data, 1), is_deflated=True)

    def logits(self, side: int) -> HostArray:
        data = zlib.decompress(self.data) if self.is_deflated else self.data
        logits = np.frombuffer(data, np.float16).reshape(self.side, -1)
        if side == self.side:
            return logits
        image = Image.fromarray(logits.astype(np.float32))
        return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float16)

    def is_near(self, x: float, y: float) -> bool:
        """Within its bounding box, or a little outside. Coordinates run from 0 to 1."""
        inside = self.logits(self.side).view(np.int16) > 0
        columns, rows = (np.flatnonzero(inside.any(axis=axis)) for axis in (0, 1))
        if not len(rows):
            return False
        reach = _NEAR * max(np.ptp(rows), np.ptp(columns)) + 2
        spans = ((columns, x * self.side), (rows, y * self.side))
        return all(cells.min() - reach <= at <= cells.max() + 1 + reach for cells, at in spans)

    def is_outdated(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        origin = self.origin
        return bool(
            scene.outdates(tracked, frame, origin.serial, origin.direction, origin.is_guess)
        )

    def is_doubtful(self, before: "Mask | None") -> bool:
        if self.in_sight and (self.iou < _SURE_IOU or self.object_score < _SURE_SIGHT):
            return True
        if before is None:
            return False
        smaller, larger = sorted((self.area, before.area * (self.side / before.side) ** 2))
        return larger > _JUMP * smaller + _SPECK_CELLS


class MaskRecord(NamedTuple):
    key: int
    frame: int
    mask: Mask
    is_doubtful: bool


class History:
    """Any thread may use it. When it is full, the masks that were made longest ago go.

    Masks that were `saved` to its `archive` count towards no bound, and stay.
    """

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self.bytes = 0
        self.archive: Callable[[int, int], Mask | None] | None = None  # by key and frame
        self.shown_frame: int | None = None  # whose masks stay in memory, for the window
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._masks: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        self._loose: dict[tuple[int, int], Mask] = {}  # those of them that are not yet deflated
        self._recent: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        self._notes: dict[int, HostArray] = {}  # by key, a row for each frame

    def cached(self, key: int, frame: int) -> Mask | None:
        """Returns the mask if it is in memory. It never waits for the archive."""
        with self._lock:
            return self._masks.get((key, frame)) or self._recent.get((key, frame))

    def get(self, key: int, frame: int) -> Mask | None:
        place = key, frame
        with self._lock:
            if mask := self._masks.get(place) or self._recent.get(place):
                return mask
            notes = self._notes.get(key)
            if notes is None or not (0 <= frame < len(notes) and notes["mark"][frame]):
                return None
        if not (self.archive and (mask := self.archive(key, frame))):
            return None
        with self._lock:
            return self._masks.get(place) or self._hold(place, self._recent.get(place, mask))

    def _hold(self, place: tuple[int, int], mask: Mask) -> Mask:
        self._recent[place] = mask
        if len(self._recent) > _RECENT_MASKS:
            del self._recent[next(old for old in self._recent if old[1] != self.shown_frame)]
        return mask

    def put(self, key: int, frame: int, mask: Mask, doubtful: bool) -> None:
        with self._lock:
            self._forget(key, frame)
            self._masks[key, frame] = self._loose[key, frame] = mask
            self.bytes += len(mask.data) + _BOOKKEEPING_BYTES
            self._note(key, frame, mask.origin, doubtful)
            while self.bytes > self._most_bytes:
                self._forget(*next(iter(self._masks)))

    def _note(self, key: int, frame: int, origin: Origin, doubtful: bool) -> None:
        if frame >= len(self._notes.get(key, ())):
            self._notes[key] = self._notes_of(key, 2 * frame + 1)
        mark = _DOUBTFUL if doubtful else Mark.TRACKED
        self._notes[key][frame] = origin.serial, origin.direction, origin.is_guess, mark

    def learn_of(self, archived: Iterable[tuple[int, int, Origin, bool]]) -> None:
        """Takes key, frame, origin and doubt of the masks that the archive starts with."""
        with self._lock:
            for note in archived:
                self._note(*note)

    def unsaved(self) -> list[MaskRecord]:
        with self._lock:
            return [
                MaskRecord(key, frame, mask, int(self._notes[key]["mark"][frame]) == _DOUBTFUL)
                for (key, frame), mask in self._masks.items()
            ]

    def saved(self, records: Iterable[MaskRecord]) -> None:
        with self._lock:
            for key, frame, mask, _ in records:
                if self._masks.get((key, frame)) is mask:  # or else it is due again
                    self._take_out((key, frame))
                    self._hold((key, frame), mask)

    def keep_only(self, keys: Collection[int]) -> None:
        """Forgets every other object."""
        with self._lock:
            if gone := self._notes.keys() - keys:
                for key, frame in [*self._masks, *self._recent]:
                    if key in gone:
                        self._forget(key, frame)
                self._notes = {key: n for key, n in self._notes.items() if key not in gone}

    def rest(self) -> None:
        """Frees what the archive can give again."""
        with self._lock:
            self._recent.clear()

    def deflate(self) -> None:
        """Packs the new masks. That takes milliseconds, so call it once they are on their way."""
        with self._lock:
            loose, self._loose = self._loose, {}
        for place, mask in loose.items():
            packed = mask.deflated()
            with self._lock:
                if self._masks.get(place) is mask:
                    self._masks[place] = packed
                    self.bytes += len(packed.data) - len(mask.data)

    def _take_out(self, place: tuple[int, int]) -> None:
        self._loose.pop(place, None)
        self.bytes -= len(self._masks.pop(place).data) + _BOOKKEEPING_BYTES

    def _forget(self, key: int, frame: int) -> None:
        self._recent.pop((key, frame), None)
        if (key, frame) in self._masks:
            self._take_out((key, frame))
            self._notes[key]["mark"][frame] = 0

    def _notes_of(self, key: int, length: int) -> HostArray:
        notes = np.zeros(length, _NOTE)
        if key in self._notes:
            notes[: len(self._notes[key])] = self._notes[key][:length]
        return notes

    @property
    def length(self) -> int:
        """The number of the frame after the last that has a mask."""
        with self._lock:
            marked = [np.flatnonzero(notes["mark"]) for notes in self._notes.values()]
        return max((int(frames[-1]) + 1 for frames in marked if len(frames)), default=0)

    def is_up_to_date(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        """Does as `up_to_date` for one frame."""
        with self._lock:
            notes = self._notes.get(tracked.key)
            if notes is None or not 0 <= frame < len(notes):
                return False
            serial, direction, is_guess, mark = notes[frame].tolist()
        return bool(mark) and not (
            is_guess or scene.outdates(tracked, frame, serial, direction, False)
        )

    def up_to_date(self, scene: Scene, tracked: TrackedObject, length: int) -> HostArray:
        """Flags the frames whose mask is there, and is neither outdated nor a guess."""
        notes, outdated = self._notes_and_outdated(scene, tracked, length)
        flags: HostArray = (notes["mark"] > 0) & ~(outdated | notes["is_guess"])
        return flags

    def _notes_and_outdated(
        self, scene: Scene, tracked: TrackedObject, length: int
    ) -> tuple[HostArray, HostArray]:
        with self._lock:
            notes = self._notes_of(tracked.key, length)
        origins = notes["serial"], notes["direction"], notes["is_guess"]
        return notes, scene.outdates(tracked, np.arange(length), *origins) & (notes["mark"] > 0)

    def marks(self, scene: Scene, length: int) -> HostArray:
        """For each frame: tracked if every object has a mask, doubtful or outdated if any is."""
        every, some = np.full(length, bool(scene.objects), np.uint8), np.zeros(length, np.uint8)
        for tracked in scene.objects:
            notes, outdated = self._notes_and_outdated(scene, tracked, length)
            every &= notes["mark"]
            some |= np.where(outdated, np.uint8(Mark.OUTDATED), notes["mark"])
        return every & np.uint8(Mark.TRACKED) | some & np.uint8(Mark.DOUBTFUL | Mark.OUTDATED)
