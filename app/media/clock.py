"""Works out when each picture is due."""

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
