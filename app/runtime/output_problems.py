"""Tells the user where a model's output was not finite, or was cut at a limit."""

from maskscope.interop.frames.detection_table import MAX_DETECTIONS
from maskscope.interop.frames.result import Form, Layer, Scores
from maskscope.render.masks import Counts


class OutputProblems:
    """Tells of each kind of problem once, on the first frame that has it."""

    def __init__(self) -> None:
        self._messages: dict[str, str] = {}

    def note(self, counts: Counts | None, layer: Layer | None, frame: int) -> list[str]:
        """Returns the messages that are new."""
        known = len(self._messages)
        if counts and counts.non_finite:
            self._messages.setdefault("not finite", _non_finite(counts, layer, frame))
        if counts and counts.found and counts.found.is_cut:
            self._messages.setdefault(
                "cut",
                f"Frame {frame} has more than {MAX_DETECTIONS} detections, which is the limit, so "
                "only the best are kept; raise --threshold, or give --classes.",
            )
        return list(self._messages.values())[known:]


def _non_finite(counts: Counts, layer: Layer | None, frame: int) -> str:
    count = f"{counts.non_finite:,} {'boxes' if counts.found else 'values'} of frame {frame}"
    if isinstance(layer, Scores) and layer.form == Form.LABELS:
        return f"{count} are no ids from 0 to {layer.classes - 1}; give --labels for all classes."
    return f"{count} are NaN or infinite; check --scale, --mean and --std."
