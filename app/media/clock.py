"""Works out when each picture is due, and at what rate pictures come."""

import statistics
from collections.abc import Sequence

_MAX_LAG_S = 0.25
_MAX_GAP_S = 10.0  # beyond it, a jump in the timestamps is a fault rather than a pause


class PlayClock:
    def __init__(self) -> None:
        self._zero: float | None = None  # the moment at which timestamp 0 was due

    def restart(self) -> None:
        self._zero = None

    def due(self, timestamp: float, now: float) -> float:
        """Returns the time at which to show `timestamp`.

        After a restart or a stall, playback continues from `now` and does not race to catch up.
        """
        if self._zero is None or not -_MAX_LAG_S < self._zero + timestamp - now < _MAX_GAP_S:
            self._zero = now - timestamp
        return self._zero + timestamp


def measured_rate(times: Sequence[float]) -> float | None:
    """Returns pictures a second, by a median that a stall or a first burst does not move."""
    gap = max(len(times) // 6, 1)
    seconds = statistics.median(b - a for a, b in zip(times, times[gap:], strict=False))
    return gap / seconds if seconds > 0 else None
