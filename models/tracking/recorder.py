"""Copies masks from the network to the history, without waiting for the GPU."""

import math
from collections import deque
from dataclasses import dataclass

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import MaskscopeError
from maskscope.models.nn.workspace import PendingReadback
from maskscope.models.tracking.mask import Mask, Origin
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


class Recorder:
    def __init__(self) -> None:
        self._batches: deque[tuple[list[Entry], PendingReadback]] = deque()

    def add(self, entries: list[Entry], readback: PendingReadback) -> None:
        """Queues one frame's masks. `readback` holds their logits and their stats."""
        self._batches.append((entries, readback))

    def collect(self, wait: bool) -> None:
        """Stores the masks that have arrived, or with `wait` all of them.

        It always waits for those that are more than a few frames old.
        """
        while self._batches:
            overdue = len({entries[0].frame for entries, _ in self._batches}) > _FRAMES_IN_FLIGHT
            if not (wait or overdue or self._batches[0][1].arrived()):
                return
            entries, readback = self._batches.popleft()
            for entry, logits, stats in zip(entries, *readback.take(), strict=True):
                _store(entry, logits, stats)


def _store(entry: Entry, logits: HostArray, stats: HostArray) -> None:
    if not math.isfinite(sum(stats.tolist())):
        raise MaskscopeError(
            f"SAM 2.1 gave NaN on frame {entry.frame}; try --precision float32, "
            "or download the weights again."
        )
    mask = Mask.of(logits, stats, entry.origin)
    before = entry.history.get(entry.key, entry.frame - entry.origin.direction)
    doubtful = not entry.is_prompted and mask.is_doubtful(before)
    entry.history.put(entry.key, entry.frame, mask, doubtful)
