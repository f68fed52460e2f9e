"""Copies masks from the network to the history, without waiting for the GPU."""

import math
from collections import deque
from collections.abc import Container, Sequence
from dataclasses import dataclass

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.models.nn.workspace import PendingReadback
from maskscope.models.tracking.doubts import Shape, cells_of, doubts_of, shared_cells
from maskscope.models.tracking.mask import Mask, Origin, resized
from maskscope.models.tracking.mask_history import MaskHistory

_FRAMES_IN_FLIGHT = 2


@dataclass(frozen=True)
class Entry:
    """Says where to store a mask that is still being read back."""

    history: MaskHistory
    key: int
    frame: int
    origin: Origin
    is_prompted: bool
    follows_tracked: bool = True  # the object is neither drawn nor absent on the frame before
    others: Sequence[HostArray] = ()  # the logits of the frame's masks that are not tracked again


class Recorder:
    def __init__(self) -> None:
        self._frames: deque[list[tuple[list[Entry], PendingReadback]]] = deque()
        self._shapes: dict[int, tuple[tuple[int, Origin, int], Shape]] = {}  # the last, by key

    def add(self, entries: list[Entry], readback: PendingReadback) -> None:
        """Queues some of one frame's masks. `readback` holds their logits and their stats."""
        last, entry = self._frames[-1][0][0][0] if self._frames else None, entries[0]
        # `others` tells two visits to a frame apart.
        if last is None or last.frame != entry.frame or last.others is not entry.others:
            self._frames.append([])
        self._frames[-1].append((entries, readback))

    def collect(self, wait: bool) -> None:
        """Stores the masks that have arrived, or with `wait` all of them.

        It always waits for those that are more than a few frames old.
        """
        while self._frames:
            is_overdue = len(self._frames) > _FRAMES_IN_FLIGHT
            if not (wait or is_overdue or self._frames[0][-1][1].arrived()):
                return
            self._store(
                [
                    found
                    for entries, readback in self._frames.popleft()
                    for found in zip(entries, *readback.take(), strict=True)
                ]
            )

    def keep_only(self, keys: Container[int]) -> None:
        self._shapes = {key: shape for key, shape in self._shapes.items() if key in keys}

    def _store(self, found: list[tuple[Entry, HostArray, HostArray]]) -> None:
        side, cells = len(found[0][1]), [cells_of(logits) for _, logits, _ in found]
        others = (cells_of(resized(logits, side)) for logits in found[0][0].others)
        shared = shared_cells([*cells, *others])
        for (entry, logits, stats), own in zip(found, cells, strict=True):
            if not math.isfinite(sum(stats.tolist())):
                raise MaskscopeError(
                    f"SAM 2.1 gave NaN on frame {entry.frame}; try --precision float32, "
                    "or download the weights again."
                )
            shape = Shape.of(own, side, shared)
            mask = Mask.of(logits, stats, entry.origin, shape.area)
            doubts = 0 if entry.is_prompted else doubts_of(mask, shape, self._before(entry, side))
            self._shapes[entry.key] = (entry.frame, mask.origin, mask.area), shape
            entry.history.put(entry.key, entry.frame, mask, doubts)

    def _before(self, entry: Entry, side: int) -> Shape | None:
        frame = entry.frame - entry.origin.direction
        if not (entry.follows_tracked and (mask := entry.history.get(entry.key, frame))):
            return None
        whose, shape = self._shapes.get(entry.key, (None, None))
        if whose == (frame, mask.origin, mask.area):
            return shape
        return Shape.of(cells_of(mask.logits(side)), side)
