"""Stores the masks of tracked frames: in host memory up to a limit, or in an archive."""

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

MAX_BYTES = 256 << 20
STREAMING_BYTES = 2 << 20  # per object, where only the last few masks are needed
_BOOKKEEPING_BYTES = 500  # what Python adds to each mask
_RECENT_MASKS = 256  # archived masks to cache, so that the window does not wait for a disk

_MIN_IOU, _MIN_OBJECT_SCORE = 0.6, 1.0
_NEAR_MARGIN = 0.15  # of a mask's longer side
_AREA_JUMP, _SPECK_CELLS = 2.0, 16


class Mark(IntFlag):
    TRACKED = 1
    DOUBTFUL = 2
    OUTDATED = 4


@dataclass(frozen=True, slots=True)
class Origin:
    """Records at which edit, and in which direction, a mask was computed."""

    serial: int
    direction: int  # in which it was tracked; 0 on an anchor
    is_guess: bool = False  # tracking began after a jump, and has passed no prompt since


_DOUBTFUL = Mark.TRACKED | Mark.DOUBTFUL
_METADATA = np.dtype([("serial", "i4"), ("direction", "i1"), ("is_guess", "?"), ("mark", "u1")])


@dataclass(frozen=True, slots=True)
class Mask:
    """The logits and SAM's scores for one object on one frame."""

    data: bytes  # float16 logits
    side: int
    area: int  # in cells
    object_score: float  # the logit that the object is in sight
    iou: float  # as predicted by SAM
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
        """Returns whether a point is in or near the bounding box. Coordinates run from 0 to 1."""
        inside = self.logits(self.side).view(np.int16) > 0
        columns, rows = (np.flatnonzero(inside.any(axis=axis)) for axis in (0, 1))
        if not len(rows):
            return False
        reach = _NEAR_MARGIN * max(np.ptp(rows), np.ptp(columns)) + 2
        spans = ((columns, x * self.side), (rows, y * self.side))
        return all(cells.min() - reach <= at <= cells.max() + 1 + reach for cells, at in spans)

    def is_outdated(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        origin = self.origin
        return bool(
            scene.outdates(tracked, frame, origin.serial, origin.direction, origin.is_guess)
        )

    def is_doubtful(self, before: "Mask | None") -> bool:
        """Returns whether SAM is unsure of the mask, or its area jumped since the frame before."""
        if self.in_sight and (self.iou < _MIN_IOU or self.object_score < _MIN_OBJECT_SCORE):
            return True
        if before is None:
            return False
        smaller, larger = sorted((self.area, before.area * (self.side / before.side) ** 2))
        return larger > _AREA_JUMP * smaller + _SPECK_CELLS


class MaskRecord(NamedTuple):
    key: int
    frame: int
    mask: Mask
    is_doubtful: bool


class MaskHistory:
    """A thread-safe store of masks by object key and frame. When full, it drops the oldest.

    Masks that have been saved to its `archive` do not count towards the limit, and are never lost.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.bytes = 0
        self.archive: Callable[[int, int], Mask | None] | None = None  # by key and frame
        self.shown_frame: int | None = None  # its masks stay in memory, for the window
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._masks: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        self._uncompressed: dict[tuple[int, int], Mask] = {}  # a subset of `_masks`
        self._recent: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        self._metadata: dict[int, HostArray] = {}  # by key, a row for each frame

    def cached(self, key: int, frame: int) -> Mask | None:
        """Returns the mask if it is in memory. It never waits for the archive."""
        with self._lock:
            return self._masks.get((key, frame)) or self._recent.get((key, frame))

    def get(self, key: int, frame: int) -> Mask | None:
        entry = key, frame
        with self._lock:
            if mask := self._masks.get(entry) or self._recent.get(entry):
                return mask
            metadata = self._metadata.get(key)
            if metadata is None or not (0 <= frame < len(metadata) and metadata["mark"][frame]):
                return None
        if not (self.archive and (mask := self.archive(key, frame))):
            return None
        with self._lock:
            return self._masks.get(entry) or self._cache(entry, self._recent.get(entry, mask))

    def _cache(self, entry: tuple[int, int], mask: Mask) -> Mask:
        self._recent[entry] = mask
        if len(self._recent) > _RECENT_MASKS:
            del self._recent[next(old for old in self._recent if old[1] != self.shown_frame)]
        return mask

    def put(self, key: int, frame: int, mask: Mask, doubtful: bool) -> None:
        with self._lock:
            self._forget(key, frame)
            self._masks[key, frame] = self._uncompressed[key, frame] = mask
            self.bytes += len(mask.data) + _BOOKKEEPING_BYTES
            self._set_metadata(key, frame, mask.origin, doubtful)
            while self.bytes > self._max_bytes:
                self._forget(*next(iter(self._masks)))

    def _set_metadata(self, key: int, frame: int, origin: Origin, doubtful: bool) -> None:
        if frame >= len(self._metadata.get(key, ())):
            self._metadata[key] = self._metadata_of(key, 2 * frame + 1)
        mark = _DOUBTFUL if doubtful else Mark.TRACKED
        self._metadata[key][frame] = origin.serial, origin.direction, origin.is_guess, mark

    def register_archived(self, archived: Iterable[tuple[int, int, Origin, bool]]) -> None:
        """Registers the archive's existing masks, each as (key, frame, origin, is doubtful)."""
        with self._lock:
            for row in archived:
                self._set_metadata(*row)

    def unsaved(self) -> list[MaskRecord]:
        with self._lock:
            return [
                MaskRecord(key, frame, mask, int(self._metadata[key]["mark"][frame]) == _DOUBTFUL)
                for (key, frame), mask in self._masks.items()
            ]

    def saved(self, records: Iterable[MaskRecord]) -> None:
        """Notes that the archive now holds these masks, so that they may leave memory."""
        with self._lock:
            for key, frame, mask, _ in records:
                if self._masks.get((key, frame)) is mask:  # a newer mask still needs saving
                    self._remove_unsaved((key, frame))
                    self._cache((key, frame), mask)

    def keep_only(self, keys: Collection[int]) -> None:
        """Forgets every other object."""
        with self._lock:
            if gone := self._metadata.keys() - keys:
                for key, frame in [*self._masks, *self._recent]:
                    if key in gone:
                        self._forget(key, frame)
                self._metadata = {key: n for key, n in self._metadata.items() if key not in gone}

    def clear_cache(self) -> None:
        """Frees the cached masks that can be read from the archive again."""
        with self._lock:
            self._recent.clear()

    def deflate(self) -> None:
        """Compresses the new masks. That takes milliseconds, so send the result on first."""
        with self._lock:
            uncompressed, self._uncompressed = self._uncompressed, {}
        for entry, mask in uncompressed.items():
            packed = mask.deflated()
            with self._lock:
                if self._masks.get(entry) is mask:
                    self._masks[entry] = packed
                    self.bytes += len(packed.data) - len(mask.data)

    def _remove_unsaved(self, entry: tuple[int, int]) -> None:
        self._uncompressed.pop(entry, None)
        self.bytes -= len(self._masks.pop(entry).data) + _BOOKKEEPING_BYTES

    def _forget(self, key: int, frame: int) -> None:
        self._recent.pop((key, frame), None)
        if (key, frame) in self._masks:
            self._remove_unsaved((key, frame))
            self._metadata[key]["mark"][frame] = 0

    def _metadata_of(self, key: int, length: int) -> HostArray:
        metadata = np.zeros(length, _METADATA)
        if key in self._metadata:
            metadata[: len(self._metadata[key])] = self._metadata[key][:length]
        return metadata

    @property
    def length(self) -> int:
        """The number of the frame after the last that has a mask."""
        with self._lock:
            marked = [np.flatnonzero(metadata["mark"]) for metadata in self._metadata.values()]
        return max((int(frames[-1]) + 1 for frames in marked if len(frames)), default=0)

    def is_up_to_date(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        """Returns whether one frame's mask exists, and needs no tracking again."""
        with self._lock:
            metadata = self._metadata.get(tracked.key)
            if metadata is None or not 0 <= frame < len(metadata):
                return False
            serial, direction, is_guess, mark = metadata[frame].tolist()
        return bool(mark and scene.is_up_to_date(tracked, frame, serial, direction, is_guess))

    def up_to_date(self, scene: Scene, tracked: TrackedObject, length: int) -> HostArray:
        """Does as `is_up_to_date` for every frame."""
        marks, origins = self._marks_and_origins(tracked.key, length)
        flags: HostArray = (marks > 0) & scene.is_up_to_date(tracked, np.arange(length), *origins)
        return flags

    def _marks_and_origins(self, key: int, length: int) -> tuple[HostArray, list[HostArray]]:
        with self._lock:
            metadata = self._metadata_of(key, length)
        return metadata["mark"], [metadata[name] for name in ("serial", "direction", "is_guess")]

    def marks(self, scene: Scene, length: int) -> HostArray:
        """Returns each frame's marks: tracked if every object is, doubtful or outdated if any."""
        every, some = np.full(length, bool(scene.objects), np.uint8), np.zeros(length, np.uint8)
        for tracked in scene.objects:
            marks, origins = self._marks_and_origins(tracked.key, length)
            outdated = scene.outdates(tracked, np.arange(length), *origins) & (marks > 0)
            every &= marks
            some |= np.where(outdated, np.uint8(Mark.OUTDATED), marks)
        return every & np.uint8(Mark.TRACKED) | some & np.uint8(Mark.DOUBTFUL | Mark.OUTDATED)
