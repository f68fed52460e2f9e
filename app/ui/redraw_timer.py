"""Decides when the window may redraw while playback runs at full speed."""

# Redraws and the model share Python's GIL, and on a software rasteriser the CPU's cores too.
# So there is a limit to the share of the time that redraws take, and to the wait between them.
_ON_A_GPU = 1 / 3, 1 / 40
_IN_SOFTWARE = 1 / 6, 0.5
_WHILE_HIDDEN_S = 0.25


class RedrawTimer:
    """Spaces out redraws according to what they cost. Times are in seconds."""

    def __init__(self, is_software: bool, refresh_rate: float) -> None:
        self._share, self._longest = _IN_SOFTWARE if is_software else _ON_A_GPU
        self._shortest = 1 / refresh_rate
        self._began = self._cost = 0.0

    def note_redraw(self, began: float, cost: float) -> None:
        self._began, self._cost = began, cost

    def next_due(self, has_input: bool, is_visible: bool) -> float:
        """Returns when the next redraw may begin. Input is answered at the monitor's rate."""
        if not is_visible:
            return self._began + _WHILE_HIDDEN_S
        interval = 0 if has_input else min(self._cost / self._share, self._longest)
        return self._began + max(interval, self._shortest)
