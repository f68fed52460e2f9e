"""What an output's name, and its answer to a test pattern, tell of its kind."""

import re
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.onnx.choices import Kind

_MOST_IDS = 64  # bytes with more levels than this in one picture are no class ids
_NAMES = {
    Kind.MATTE: re.compile(r"alpha|matte|(?<![a-z])pha(?![a-z])"),
    Kind.SCALAR: re.compile(r"depth|dispar|heat|density|distance|anomaly_map"),
    Kind.SCORES: re.compile(r"logit|score|seg|mask|class|prob"),
    Kind.PICTURE: re.compile(r"image|img|picture|rgb|fgr"),
}


def colour_bars(size: tuple[int, int]) -> HostArray:
    """RGBA with black, white, pure colours and noise: logits seldom stay within 0 to 1 on it."""
    width, height = size
    rgba = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    bar = np.arange(width) * 8 // width
    rgba[: height // 2, :, :3] = (bar[:, None] >> np.arange(3) & 1) * 255
    return rgba


def _follows_the_pattern(values_chw: HostArray) -> bool:
    """Whether it looks like the test pattern's bars, as a filtered picture would."""
    _, height, width = values_chw.shape
    row, bars = values_chw[:3, height // 4], colour_bars((width, 2))[0, :, :3].T
    with np.errstate(all="ignore"):
        likeness = (np.corrcoef(row.ravel(), b.ravel())[0, 1] for b in (bars, bars[::-1]))
        return any(value > 0.5 for value in likeness)


class Values:
    def __init__(self, values_chw: HostArray) -> None:
        self.chw, self.channels = values_chw.astype(np.float32, copy=False), len(values_chw)
        self.is_byte = values_chw.dtype.itemsize == 1
        self.is_whole = values_chw.dtype.kind != "f"
        sound = np.isfinite(self.chw).all(axis=0)
        self.cells = self.chw.reshape(self.channels, -1) if sound.all() else self.chw[:, sound]
        some = self.cells if self.cells.size else np.array(np.nan)
        self.low, self.high = float(some.min()), float(some.max())
        self.are_shares = self.low >= -1e-3 and self.high <= 1 + 1e-3
        self.span = f"{self.low:.3g} to {self.high:.3g}"

    @property
    def are_probabilities(self) -> bool:
        if not self.are_shares or self.channels == 1:
            return self.are_shares or (
                self.channels == 1 and -0.3 < self.low < 0.5 < self.high < 1.3
            )
        return bool(np.abs(self.cells.sum(axis=0) - 1).max() < 0.02)

    @property
    def picture_limits(self) -> tuple[float, float]:
        if self.high > 16 or (self.is_whole and self.high != 1):
            return 0, 255
        return (-1, 1) if self.low < -0.4 else (0, 1)


class Judgement(NamedTuple):
    kind: Kind
    why: str
    others: str = ""  # what else it might be


def _of_whole_numbers(v: Values, has_picture: bool) -> Judgement:
    levels = np.unique(v.cells).tolist()
    if v.is_byte and levels in ([255], [0, 255]):
        return Judgement(Kind.MASK, "it holds only 0 and 255", "labels")
    if len(levels) > _MOST_IDS and 200 < v.high <= 255:
        kind = Kind.MATTE if has_picture else Kind.PICTURE
        return Judgement(kind, "it holds bytes of many levels", "labels or scalar")
    return Judgement(Kind.LABELS, "it holds whole numbers", "mask or matte" * v.is_byte)


def _of_one_channel(name: str, v: Values, has_picture: bool) -> Judgement:
    for kind in (Kind.MATTE, Kind.SCALAR):
        is_in_range = v.are_probabilities or 0 <= v.low <= v.high <= 255
        if _NAMES[kind].search(name) and (kind != Kind.MATTE or is_in_range):
            return Judgement(kind, "its name says so")
    if v.is_whole:
        return _of_whole_numbers(v, has_picture)
    is_named = bool(_NAMES[Kind.SCORES].search(name))
    if not (has_picture or is_named):
        why = "it has one channel and the model takes no picture"
        return Judgement(Kind.PICTURE, why, "scalar or mask")
    if 1 < v.high != 255 and v.low >= 0 and np.array_equal(v.cells, np.rint(v.cells)):
        return Judgement(Kind.LABELS, "its floats are all whole numbers", "scalar")
    why = f"it has one channel from {v.span}"
    if v.are_probabilities:
        return Judgement(Kind.MASK, why, "matte or scalar" * (not is_named))
    if v.low >= 0 and not is_named:
        return Judgement(Kind.SCALAR, f"{why}, with nothing below 0", "mask")
    return Judgement(Kind.MASK, why, "scalar" * (not is_named))


def judge_kind(name: str, v: Values, has_picture: bool) -> Judgement:
    name = name.lower()
    if v.channels == 1:
        return _of_one_channel(name, v, has_picture)
    if v.are_probabilities:
        return Judgement(Kind.SCORES, f"its {v.channels} channels add up to 1")
    why = f"it has {v.channels} channels from {v.span}"
    if v.channels not in (3, 4) or _NAMES[Kind.SCORES].search(name):
        return Judgement(Kind.SCORES, why)
    if _NAMES[Kind.PICTURE].search(name):
        return Judgement(Kind.PICTURE, "its name says so")
    black, white = v.picture_limits
    fits = v.low > black - (white - black) / 2 and white / 4 < v.high < white * 1.5
    if not has_picture or v.is_whole:
        return Judgement(Kind.PICTURE, why, "scores")
    if fits and (_follows_the_pattern(v.chw) or v.high > 100):
        return Judgement(Kind.PICTURE, f"{why} that look like the input", "scores")
    return Judgement(Kind.SCORES, why, "picture" * (v.channels == 3))
