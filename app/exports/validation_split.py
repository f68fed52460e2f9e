"""Chooses the frames of a data set that are kept for validation."""

from collections.abc import Sequence
from itertools import pairwise

_MAX_STRETCHES = 4  # in a clip; where one ends, its frames resemble their neighbours in training
_LEAST_SECONDS = 2


def _stretches(times: Sequence[float], wanted: int) -> list[bool]:
    """Cuts a clip into equal pieces, and chooses the end of each."""
    fewer = min(wanted, len(times) - wanted)
    seconds = (times[-1] - times[0]) * fewer / len(times)
    count = max(1, min(int(seconds / _LEAST_SECONDS), fewer, _MAX_STRETCHES))
    trained, chosen = len(times) - wanted, list[bool]()
    for before, after in pairwise(range(count + 1)):
        chosen += [False] * (trained * after // count - trained * before // count)
        chosen += [True] * (wanted * after // count - wanted * before // count)
    return chosen


def validation_frames(clips: Sequence[Sequence[float]], share: float) -> list[bool]:
    """Takes the times of each clip's frames, and returns for each frame whether it is chosen.

    Given a share and two frames, neither training nor validation is left empty.
    """
    total = sum(map(len, clips))
    wanted = min(max(round(total * share), share > 0), total - 1)
    chosen, taken = list[bool](), 0
    for times in clips:  # what a short clip's share is rounded by is carried to the next
        due = wanted * (len(chosen) + len(times)) // total
        chosen += _stretches(times, due - taken)
        taken = due
    return chosen
