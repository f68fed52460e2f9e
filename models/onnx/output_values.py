"""Infers an output's kind from its name and from its values for a test pattern."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.class_names import background_ids

_MAX_IDS = 64  # bytes with more levels than this in one picture are no class ids
_NAMES = {
    "matte": re.compile(r"alpha|matte|(?<![a-z])pha(?![a-z])"),
    "scalar": re.compile(r"depth|dispar|heat|density|distance|anomaly_map"),
    "scores": re.compile(r"logit|score|seg|mask|class|prob"),
    "picture": re.compile(r"image|img|picture|rgb|fgr"),
}


def colour_bars(size: tuple[int, int]) -> HostArray:
    """Returns the RGBA test pattern, which has black, white, pure colours and noise.

    Logits seldom stay within 0 to 1 on it, which tells them from probabilities.
    """
    width, height = size
    rgba = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    bar = np.arange(width) * 8 // width
    rgba[: height // 2, :, :3] = (bar[:, None] >> np.arange(3) & 1) * 255
    return rgba


def _resembles_pattern(values_chw: HostArray) -> bool:
    """Returns whether the output resembles the test pattern, as a filtered picture would."""
    _, height, width = values_chw.shape
    row, bars = values_chw[:3, height // 4], colour_bars((width, 2))[0, :, :3].T
    with np.errstate(all="ignore"):
        correlations = (np.corrcoef(row.ravel(), b.ravel())[0, 1] for b in (bars, bars[::-1]))
        return any(value > 0.5 for value in correlations)


class ValueStats:
    """Summarises the finite values of one output."""

    def __init__(self, values_chw: HostArray, reaches_255: bool = False) -> None:
        self.chw, self.channels = values_chw.astype(np.float32, copy=False), len(values_chw)
        self.is_byte = values_chw.dtype.itemsize == 1
        self.is_integer = values_chw.dtype.kind != "f"
        finite = np.isfinite(self.chw).all(axis=0)
        self.cells = self.chw.reshape(self.channels, -1) if finite.all() else self.chw[:, finite]
        some = self.cells if self.cells.size else np.array(np.nan)
        self.low, self.high = float(some.min()), 255.0 if reaches_255 else float(some.max())
        self.in_unit_range = self.low >= -1e-3 and self.high <= 1 + 1e-3
        self.are_bytes = (
            self.is_integer or self.is_black_and_white or 0 <= self.low < 16 < self.high <= 255.5
        )
        self.span = f"{self.low:.3g} to {self.high:.3g}"

    @property
    def are_probabilities(self) -> bool:
        if not self.in_unit_range or self.channels == 1:
            return self.in_unit_range or (
                self.channels == 1 and -0.3 < self.low < 0.5 < self.high < 1.3
            )
        return bool(np.abs(self.cells.sum(axis=0) - 1).max() < 0.02)

    @property
    def is_black_and_white(self) -> bool:
        return self.high in (255, 65535) and bool(np.isin(self.cells, (0, self.high)).all())

    def share_below(self, level: float) -> float:
        """Returns the share of the cells in which every channel lies below `level`."""
        return float((self.cells.max(axis=0) < level).mean()) if self.cells.size else 0.0

    @property
    def picture_limits(self) -> tuple[float, float]:
        if self.high > 16 or (self.is_integer and self.high != 1):
            return 0, 255
        return (-1, 1) if self.low < -0.4 else (0, 1)


class KindGuess(NamedTuple):
    kind: str
    why: str
    others: str = ""  # what else it might be


def _guess_for_integers(v: ValueStats, has_picture: bool, names: Sequence[str]) -> KindGuess:
    levels = np.unique(v.cells).tolist()
    if len(names) == 1 and set(levels) <= {0, 1} and not background_ids(names):
        return KindGuess("mask", "it holds only 0 and 1, and has one name")
    if len(names) > 1 and v.low >= 0 and 0 < v.high < len(names):
        return KindGuess("labels", f"it holds whole numbers, and has {len(names)} names")
    if len(levels) > _MAX_IDS and 200 < v.high <= 255:
        kind = "matte" if has_picture else "picture"
        return KindGuess(kind, "it holds bytes of many levels", "labels or scalar")
    return KindGuess("labels", "it holds whole numbers", "mask or matte" * v.is_byte)


def _guess_for_one_channel(
    name: str, v: ValueStats, has_picture: bool, names: Sequence[str]
) -> KindGuess:
    for kind in ("matte", "scalar"):
        is_in_range = v.are_probabilities or 0 <= v.low <= v.high <= 255
        if _NAMES[kind].search(name) and (kind != "matte" or is_in_range):
            return KindGuess(kind, "its name says so")
    if v.is_black_and_white and len(names) <= 2 and (has_picture or v.is_byte):
        return KindGuess("mask", f"it holds only 0 and {v.high:g}", "labels")
    if v.is_integer:
        return _guess_for_integers(v, has_picture, names)
    is_named = bool(_NAMES["scores"].search(name))
    if not (has_picture or is_named):
        why = "it has one channel and the model takes no picture"
        return KindGuess("picture", why, "scalar or mask")
    if 1 < v.high != 255 and v.low >= 0 and np.array_equal(v.cells, np.rint(v.cells)):
        return KindGuess("labels", "its floats are all whole numbers", "scalar")
    why = f"it has one channel from {v.span}"
    if v.are_probabilities:
        return KindGuess("mask", why, "matte or scalar" * (not is_named))
    if v.low >= 0 and not is_named:
        return KindGuess("scalar", f"{why}, with nothing below 0", "mask")
    return KindGuess("mask", why, "scalar" * (not is_named))


def guess_kind(name: str, v: ValueStats, has_picture: bool, names: Sequence[str]) -> KindGuess:
    """Guesses from the output's `name`, its values and the `names` of its classes."""
    name = name.lower()
    if v.channels == 1:
        return _guess_for_one_channel(name, v, has_picture, names)
    if v.are_probabilities:
        return KindGuess("scores", f"its {v.channels} channels add up to 1")
    why = f"it has {v.channels} channels from {v.span}"
    if v.channels not in (3, 4) or _NAMES["scores"].search(name):
        return KindGuess("scores", why)
    if _NAMES["picture"].search(name):
        return KindGuess("picture", "its name says so")
    if len(names) == v.channels and has_picture:
        return KindGuess("scores", f"{why}, and as many names")
    black, white = v.picture_limits
    fits = v.low > black - (white - black) / 2 and white / 4 < v.high < white * 1.5
    if not has_picture or v.is_integer:
        return KindGuess("picture", why, "scores")
    if fits and (_resembles_pattern(v.chw) or v.high > 100):
        return KindGuess("picture", f"{why} that look like the input", "scores")
    return KindGuess("scores", why, "picture" * (v.channels == 3))
