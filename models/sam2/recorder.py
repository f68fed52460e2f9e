"""Brings masks from the network to the history, without waiting for the GPU."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from maskscope.interop.errors import MaskscopeError
from maskscope.models.sam2.history import History, Mask, Origin
from maskscope.models.workspace import Parcel

_FRAMES_UNDER_WAY = 2


@dataclass(frozen=True)
class Entry:
    history: History
    key: int
    frame: int
    origin: Origin
    is_prompted: bool
    parcel: Parcel  # the logits and the verdict


class Recorder:
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)

    def collect(self, wait: bool) -> None:
        """Without `wait` it still waits for what is more than a few frames old."""
        while self._entries:
            overdue = len({entry.frame for entry in self._entries}) > _FRAMES_UNDER_WAY
            if not (wait or overdue or self._entries[0].parcel.arrived()):
                return
            _store(self._entries.popleft())


def _store(entry: Entry) -> None:
    logits, verdict = entry.parcel.take()
    if not np.isfinite(verdict).all():
        raise MaskscopeError(
            f"SAM 2.1 gave NaN on frame {entry.frame}; try --precision float32, "
            "or download the weights again."
        )
    mask = Mask.of(logits, verdict, entry.origin)
    before = entry.history.get(entry.key, entry.frame - entry.origin.direction)
    doubtful = not entry.is_prompted and mask.is_doubtful(before)
    entry.history.put(entry.key, entry.frame, mask, doubtful)
