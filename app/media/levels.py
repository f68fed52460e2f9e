"""Chooses which stored values are black and white, once for all the frames of a source."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from maskscope.app.media.samples import Samples
from maskscope.app.media.source import Source
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Levels
from maskscope.interop.system.errors import InputError

_SURVEY_PIXELS, _SURVEY_FRAMES = 1 << 26, (8, 256)
# As shares of the format's white:
_NARROW, _DARK = 1 / 8, 1 / 4  # a span below the first, or a peak below the second, is stretched
_OVERSHOOT = 0.1
_MAX_CLIPPED = 0.05  # of the values that are not 0
_NO_VALUES = math.inf, -math.inf


def parse_levels(text: str) -> Levels:
    try:
        low, high = map(float, re.split(r"\s*[,;:]\s*|\s+|(?<=\d)-", text.strip()))
    except ValueError:
        low = high = math.nan
    if not (1e-30 < high - low < 1e30):
        raise InputError(
            f"--levels takes the values for black and for white, the lower first, as in 7400,8000; "
            f"not {text!r}."
        )
    return low, high


def format_levels(levels: Levels) -> str:
    return ",".join(f"{value:.10g}" for value in levels)


def survey_size(pixels: int) -> int:
    """Returns how many frames of that size are quick to read."""
    fewest, most = _SURVEY_FRAMES
    return max(fewest, min(most, _SURVEY_PIXELS // pixels))


def survey_indices(length: int, pixels: int) -> list[int]:
    """Returns the frames whose values set the levels, spread evenly from first to last."""
    count = min(length, survey_size(pixels))
    return [(length - 1) * n // max(count - 1, 1) for n in range(count)]


def _extremes(values: HostArray) -> Levels:
    """Returns the lowest and highest finite values, or (inf, −inf) if there is none."""
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    # Through text, so that float32's 0.1 stays 0.1.
    return (float(str(values.min())), float(str(values.max()))) if values.size else _NO_VALUES


def _shared_extremes(values: HostArray) -> Levels:
    """Returns the extremes that two adjacent pixels reach, which a dead or hot pixel does not."""
    pairs = (values[1:], values[:-1]), (values[:, 1:], values[:, :-1])
    low = min(_extremes(np.maximum(*pair))[0] for pair in pairs)
    return low, max(_extremes(np.minimum(*pair))[1] for pair in pairs)


def _union(a: Levels, b: Levels) -> Levels:
    return min(a[0], b[0]), max(a[1], b[1])


def _is_narrow(levels: Levels, white: float) -> bool:
    return levels[1] - levels[0] < _NARROW * white or levels[1] < _DARK * white


def _count_beyond(values: HostArray, low: float, high: float) -> int:
    margin = _OVERSHOOT * (high - low)
    below, above = np.float64(low - margin), np.float64(high + margin)
    return int(np.count_nonzero((values < below) | (values > above)))


def needed_levels(frames: Iterable[Samples]) -> Levels | None:
    """Returns the range to stretch, or None if the format's own range shows the frames well."""
    every = shared = _NO_VALUES
    clipped = counted = 0
    white = 1.0
    for samples in frames:
        values, white = samples.values, samples.white
        every, shared = _union(every, _extremes(values)), _union(shared, _shared_extremes(values))
        if values.dtype.kind == "u" and values.itemsize <= 2:
            if not _is_narrow(shared, white):
                return None  # no later frame can change that
        else:
            clipped += _count_beyond(values, 0, white)
            counted += int(np.count_nonzero(np.abs(values) > 0))
    is_flat = shared[0] >= shared[1]
    if clipped <= _MAX_CLIPPED * counted and not _is_narrow(every if is_flat else shared, white):
        return None
    has_outliers = not is_flat and shared[1] - shared[0] < _NARROW * (every[1] - every[0])
    low, high = shared if has_outliers else every
    return (low, high) if low < high else None


class FileSource(Source):
    """A source whose frames can be read ahead, to find the range of their values."""

    _surveyed_white: float | None = None
    _warned_of_clipping = _has_checked_light = False

    @abstractmethod
    def _survey(self, pixels: int) -> Iterator[Samples]:
        """Yields the frames of `survey_indices` that can be read."""

    def _levels_for(self, samples: Samples, index: int) -> Levels | None:
        """Returns the levels for a frame, and finds them when the first frame needs them."""
        if chosen := self.chosen_levels:
            return chosen
        if not samples.may_be_measurements:
            if samples.is_linear and not self._has_checked_light:
                self._check_light(samples)
            return None
        if self._surveyed_white is None:
            self._find_levels(samples)
        if samples.white != self._surveyed_white or not (found := self.found_levels):
            return None
        if not self._warned_of_clipping and _count_beyond(samples.values, *found):
            reached = _shared_extremes(samples.values)
            if reached[0] <= reached[1] and _count_beyond(np.array(reached), *found):
                self._warned_of_clipping = True
                self._warn(
                    f"Frame {index} of {self.name} has values beyond the stretched range; "
                    f"--levels {format_levels(_union(found, reached))} would show them."
                )
        return found

    def _check_light(self, samples: Samples) -> None:
        """Warns if most values are past white, as those of a depth pass are."""
        self._has_checked_light = True
        values = samples.values
        if 2 * np.count_nonzero(values > samples.white) > values.size:
            self._warn(
                f"Most of {self.name} is brighter than white; "
                f"--levels {format_levels(_extremes(values))} would show all its values."
            )

    def _find_levels(self, like: Samples) -> None:
        frames = self._survey(math.prod(like.values.shape[:2]))
        alike = (s for s in frames if s.may_be_measurements and s.white == like.white)
        self.found_levels = needed_levels(chain([next(alike, like)], alike))
        self._surveyed_white = like.white
        if self.found_levels:
            low, high = format_levels(self.found_levels).split(",")
            self._warn(
                f"The values of {self.name} are stretched, from {low} as black to {high} as white "
                "in every frame; --levels LOW,HIGH sets another range."
            )
