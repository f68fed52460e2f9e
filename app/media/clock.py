"""Works out when each picture is due."""

_MOST_LAG_S = 0.25
_LONGEST_GAP_S = 10.0  # beyond it, a jump in the timestamps is a fault rather than a pause


class PlayClock:
    def __init__(self) -> None:
        self._zero: float | None = None  # the moment at which timestamp 0 was due

    def restart(self) -> None:
        self._zero = None

    def due(self, timestamp: float, now: float) -> float:
        """After a restart or a hold-up, time runs on from now and does not race to catch up."""
        if self._zero is None or not -_MOST_LAG_S < self._zero + timestamp - now < _LONGEST_GAP_S:
            self._zero = now - timestamp
        return self._zero + timestamp
