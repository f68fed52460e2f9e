"""Tells a black and white mask that was blurred or compressed from a picture of several ids."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

THRESHOLD = 128
_NOISE = 32  # levels, of JPEG's ringing
_FLAT_ERROR = 8  # levels, by which JPEG may shift a flat block
_EDGE_WIDTH = 12  # pixels
_STRAY_SHARE = 0.02  # of the white area


def _extremes(levels: HostArray, side: int) -> tuple[HostArray, HostArray]:
    """Returns the lowest and the highest level of each square block."""
    height, width = (length // side * side for length in levels.shape)
    shifts = [levels[y:height:side, x:width:side] for y in range(side) for x in range(side)]
    return np.minimum.reduce(shifts), np.maximum.reduce(shifts)


def has_two_levels(levels: HostArray) -> bool:
    """Returns whether 8-bit levels are black and white, but for noise and greys along the edges."""
    darkest, brightest = int(levels.min()), int(levels.max())
    if darkest == brightest:
        return min(darkest, 255 - darkest) <= _FLAT_ERROR
    if darkest >= 2 * _NOISE or brightest < 256 - 2 * _NOISE:
        return False
    is_white, is_bright = levels >= THRESHOLD, levels >= 256 - _NOISE
    greys = np.count_nonzero((levels >= _NOISE) & ~is_bright)
    edges = sum(np.count_nonzero(np.diff(is_bright, axis=axis)) for axis in (0, 1))
    if greys > min(_EDGE_WIDTH * max(edges, 1), levels.size / 4):
        return False
    # Another id shows as an even grey, or as a second flat level close to black or white.
    low, high = _extremes(levels, 4)
    stray = 16 * np.count_nonzero((low >= _NOISE) & (high < 256 - _NOISE) & (high - low < _NOISE))
    low, high = _extremes(levels, 8)
    flat = np.bincount(low[low == high], minlength=256)
    stray += 64 * (flat.sum() - flat[: _FLAT_ERROR + 1].max() - flat[-_FLAT_ERROR - 1 :].max())
    return bool(stray <= _STRAY_SHARE * np.count_nonzero(is_white))
