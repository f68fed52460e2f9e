"""Chooses a colour that stands out from others, for colour-blind users too."""

from collections.abc import Collection, Sequence

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.render.palette import colour_of
from maskscope.render.style import Rgb

# Normal sight, then protanopia, deuteranopia and tritanopia in linear RGB, from Machado,
# Oliveira and Fernandes (2009).
_SIGHTS = (
    ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    ((0.1523, 1.0526, -0.2049), (0.1145, 0.7863, 0.0992), (-0.0039, -0.0481, 1.0520)),
    ((0.3673, 0.8606, -0.2280), (0.2801, 0.6725, 0.0474), (-0.0118, 0.0429, 0.9689)),
    ((1.2555, -0.0767, -0.1788), (-0.0784, 0.9308, 0.1476), (0.0047, 0.6914, 0.3039)),
)
# CIELAB, from linear RGB to XYZ as shares of white, and from their cube roots.
_TO_XYZ = (0.4339, 0.3762, 0.1899), (0.2126, 0.7152, 0.0722), (0.0177, 0.1095, 0.8728)
_TO_LAB = (0, 116, 0), (500, -500, 0), (0, 200, -200)


def _as_seen(colours: Sequence[Rgb]) -> HostArray:
    """Returns sights × 3 × colours of CIELAB, less the constant in its lightness."""
    rgb = np.transpose(colours) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = _TO_XYZ @ (_SIGHTS @ linear).clip(0, 1)
    lab: HostArray = _TO_LAB @ np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return lab


def differences(ones: Sequence[Rgb], others: Sequence[Rgb]) -> HostArray:
    """Returns each pair's distance in CIELAB, for the sight to which they look most alike."""
    apart = _as_seen(ones)[..., None] - _as_seen(others)[..., None, :]
    least: HostArray = np.linalg.norm(apart, axis=1).min(axis=0)
    return least


def most_distinct(neighbours: Sequence[Rgb], taken: Collection[Rgb]) -> Rgb:
    """Returns the palette's colour, of those not taken, that is least like any neighbour."""
    free = [colour for colour in map(colour_of, range(1, 256)) if colour not in taken]
    return free[int(differences(free, neighbours).min(axis=1).argmax())]
