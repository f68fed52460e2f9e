"""Assigns a colour to each class."""

import colorsys
from functools import lru_cache

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

# Grey for class 0, then Okabe and Ito's set, which stays distinct for colour-blind users.
_FIRST = ("8a93a3", "56b4e9", "e69f00", "009e73", "f0e442", "cc79a7", "0072b2", "d55e00")
# Dark blue through teal to yellow: lightness rises throughout, so it reads without hue.
RAMP = (0.16, 0.04, 0.36), (0.13, 0.56, 0.55), (0.99, 0.91, 0.15)
_GOLDEN_TURN = 0.381966
# Lightness changes from class to class too, so that hue is not the only cue.
_SATURATION_VALUE = ((0.45, 1.0), (0.85, 0.65), (0.7, 0.9))


@lru_cache(maxsize=16)
def palette(classes: int) -> HostArray:
    """Returns a classes × 3 array of RGB bytes. A colour does not depend on the class count."""
    colours = [tuple(bytes.fromhex(code)) for code in _FIRST[:classes]]
    for n in range(len(colours), classes):
        rgb = colorsys.hsv_to_rgb(n * _GOLDEN_TURN % 1, *_SATURATION_VALUE[n % 3])
        colours.append(tuple(round(255 * part) for part in rgb))
    table = np.array(colours, np.uint8)
    table.flags.writeable = False
    return table


def palette_for(number: int) -> HostArray:
    """Returns a palette that has that colour, in one of few sizes."""
    return palette(max(256, 1 << number.bit_length()))


def colour_of(number: int) -> tuple[int, int, int]:
    red, green, blue = palette_for(number)[number].tolist()
    return red, green, blue
