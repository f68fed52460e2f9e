"""Maps HDR and wide-gamut RGB to the screen's BT.709 primaries and standard range.

Every curve is a table, so that the kernel in rgba.cu gives the same bytes as `for_screen`.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Matrix, Primaries, Transfer

TOP = 4095  # the last entry of each table
_PEAK_NITS = 1000.0  # HLG's nominal display, and where PQ is clipped
_WHITE_NITS = 203.0  # BT.2408's reference white
_GAMMA = 2.4  # BT.1886
_D65 = (0.3127, 0.3290)
_PQ_M1, _PQ_M2 = 2610 / 16384, 2523 / 32
_PQ_C1, _PQ_C2, _PQ_C3 = 3424 / 4096, 2413 / 128, 2392 / 128
_HLG_A, _HLG_B, _HLG_C, _HLG_GAMMA = 0.17883277, 0.28466892, 0.55991073, 1.2


class Tables(NamedTuple):
    """The lookup tables for tone mapping. Light runs from 0 to 1, indexed by its square root."""

    light: HostArray  # indexed by a coded value
    system_gain: HostArray  # indexed by luminance: HLG codes the scene's light, not the display's
    tone_gain: HostArray  # indexed by the largest channel, which preserves hue
    level: HostArray  # indexed by light on the screen
    weights: HostArray  # 4×3: luminance, then the screen's red, green and blue


def _pq_to_nits(coded: HostArray) -> HostArray:
    power = coded ** (1 / _PQ_M2)
    nits: HostArray = 1e4 * ((power - _PQ_C1).clip(0) / (_PQ_C2 - _PQ_C3 * power)) ** (1 / _PQ_M1)
    return nits


def _rolled_off(nits: HostArray) -> HostArray:
    """Applies Reinhard's curve, from 0 to 1: shadows are kept, and the peak becomes white.

    Phones put much of a scene above reference white, which BT.2390's late knee would bleach.
    """
    light, peak = nits / _WHITE_NITS, _PEAK_NITS / _WHITE_NITS
    return light * (1 + light / peak**2) / (1 + light)


def _to_xyz(primaries: Primaries) -> HostArray:
    columns = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries.value, _D65)]).T
    matrix: HostArray = columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])
    return matrix


@cache
def tables(transfer: Transfer, primaries: Primaries) -> Tables:
    steps = np.arange(TOP + 1) / TOP
    squares = (steps**2).clip(1e-9)
    light = steps**_GAMMA
    system_gain = tone_gain = np.ones_like(steps)
    if transfer is Transfer.PQ:
        light = (_pq_to_nits(steps) / _PEAK_NITS).clip(0, 1)
    elif transfer is Transfer.HLG:
        bright = (np.exp((steps - _HLG_C) / _HLG_A) + _HLG_B) / 12
        light = np.where(steps < 0.5, steps**2 / 3, bright)
        system_gain = squares ** (_HLG_GAMMA - 1)
    if transfer is not Transfer.SDR:
        tone_gain = _rolled_off(squares * _PEAK_NITS) / squares
    red, blue = Matrix.BT2020.value
    gamut = np.linalg.solve(_to_xyz(Primaries.BT709), _to_xyz(primaries))
    level, weights = np.round(255 * squares ** (1 / _GAMMA)), [(red, 1 - red - blue, blue), *gamut]
    parts = light, system_gain, tone_gain, level, weights
    return Tables(*(np.array(part, np.float32) for part in parts))


def _look_up(table: HostArray, light: HostArray) -> HostArray:
    found: HostArray = table.take((np.sqrt(light.clip(0, 1)) * TOP + 0.5).astype(np.intp))
    return found


def _mixed(weights: HostArray, rgb: Sequence[HostArray]) -> HostArray:
    mixed: HostArray = weights[0] * rgb[0] + weights[1] * rgb[1] + weights[2] * rgb[2]
    return mixed


def for_screen(coded: Sequence[HostArray], t: Tables) -> list[HostArray]:
    """Maps red, green and blue from 0 to `TOP` to screen levels from 0 to 255."""
    rgb = [t.light.take(channel.astype(np.intp)) for channel in coded]
    gain = _look_up(t.system_gain, _mixed(t.weights[0], rgb))
    gain *= _look_up(t.tone_gain, gain * np.maximum(np.maximum(rgb[0], rgb[1]), rgb[2]))
    return [_look_up(t.level, gain * _mixed(weights, rgb)) for weights in t.weights[1:]]
