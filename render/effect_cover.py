"""Decides on a coarse grid where effects lie and how strong they are, from the objects' cells."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.render.style import Effect, Effects

BRIDGED_FRAMES = 8
_EFFECTS = tuple(Effect)
# A cover's channels, and their units, must match effects.frag.
_DEPTH, _LEVEL, _CODE = range(3)
_EDGE, _DEPTH_PER_CELL, _STEPS_PER_LEVEL = 128, 32, 16
_CORNER, _FRINGE = 0.9, 2.5  # in cells: from a centre to past its corners; where the effect fades
_WEAKEST_BLOCKS = 16  # across an object, and each quarter of strength halves them
_SMALLEST_BLOCK_PX = 4
_FOUND = 0.8  # the share of an earlier region that must be covered, or else it counts as lost
_SPECK = 0.02  # the share of an object below which a part of it is not bridged
_DRIFT = 0.05  # how far a lost object may move in a frame, as a share of its size


class _Region(NamedTuple):
    frame: int
    place: tuple[slice, slice]
    inside: HostArray
    size: float  # of the whole object, in cells: the side of a square as large as its box
    effect: Effect


def code_of(effect: Effect) -> int:
    """Returns its number in a cell, where 0 means none. A stronger effect has a higher one."""
    return _EFFECTS.index(effect) + 1


def _regions(frame: int, labels: HostArray, codes: HostArray) -> Iterator[_Region]:
    from scipy import ndimage  # slow to import

    numbers = np.where(codes > 0, labels + 1, 0)
    for number, place in enumerate(ndimage.find_objects(numbers), 1):
        if place:
            inside = numbers[place] == number
            effect = _EFFECTS[codes[place][inside][0] - 1]
            yield _Region(frame, place, inside, math.sqrt(inside.size), effect)


def _parts(region: _Region) -> Iterator[_Region]:
    """Yields its connected parts, since a class may lose one of several things."""
    from scipy import ndimage

    parts, (rows, columns) = ndimage.label(region.inside)[0], region.place
    areas, places = np.bincount(parts.ravel())[1:], ndimage.find_objects(parts)
    for n in np.flatnonzero(areas >= _SPECK * areas.sum()):
        y, x = places[n]
        place = (
            slice(rows.start + y.start, rows.start + y.stop),
            slice(columns.start + x.start, columns.start + x.stop),
        )
        yield region._replace(place=place, inside=parts[y, x] == n + 1)


def _level(size_px: float, effect: Effect, strength: float) -> int:
    """Returns the logarithm of the block's side. Where two regions meet, the higher one wins."""
    if effect == Effect.FILL:
        return 255
    level = math.log2(max(size_px / _WEAKEST_BLOCKS ** (1 - strength), _SMALLEST_BLOCK_PX))
    return min(math.ceil(level * _STEPS_PER_LEVEL), 254)


def whole_cover(size: tuple[int, int], effects: Effects) -> HostArray:
    """Returns the cover that hides all of the picture, with the strongest of the effects."""
    effect = max((effect for _, effect in effects.by_subject), key=code_of)
    level = _level(min(size), effect, max(effects.strength, Effects.strength))
    return np.array([[[255, level, code_of(effect), 0]]], np.uint8)


class CoverMaker:
    """It remembers the last frames, so that an object stays covered while it is briefly lost."""

    def __init__(self, effects: Effects, cell_px: int) -> None:
        self._effects, self._cell_px = effects, cell_px
        self._recent: list[_Region] = []

    def cover(self, frame: int, labels: HostArray, codes: HostArray) -> HostArray:
        """Returns RGBA cells for effects.frag, from each cell's label and its effect's code."""
        cover, regions = np.zeros((*labels.shape, 4), np.uint8), [*_regions(frame, labels, codes)]
        for region in regions:
            self._paint(cover, region, frame)
        is_covered = cover[..., _DEPTH] >= _EDGE
        lost = [
            region
            for region in self._recent
            if 0 < frame - region.frame <= BRIDGED_FRAMES
            and is_covered[region.place][region.inside].mean() < _FOUND
        ]
        for region in lost:
            self._paint(cover, region, frame)
        self._recent = [*lost, *(part for region in regions for part in _parts(region))]
        return cover

    def _paint(self, cover: HostArray, region: _Region, frame: int) -> None:
        from scipy import ndimage

        reach = _CORNER + region.size * (self._effects.margin + _DRIFT * (frame - region.frame))
        room = math.ceil(reach + _FRINGE)
        rows, columns = (slice(max(s.start - room, 0), s.stop + room) for s in region.place)
        near = cover[rows, columns]
        outside, (height, width) = np.ones(near.shape[:2], bool), region.inside.shape
        top, left = region.place[0].start - rows.start, region.place[1].start - columns.start
        outside[top : top + height, left : left + width] = ~region.inside
        depth = reach - ndimage.distance_transform_edt(outside)
        depths = np.clip(np.ceil(_EDGE + depth * _DEPTH_PER_CELL), 0, 255).astype(np.uint8)
        np.maximum(near[..., _DEPTH], depths, out=near[..., _DEPTH])
        level = _level(region.size * self._cell_px, region.effect, self._effects.strength)
        wins = (depth > -_FRINGE) & (near[..., _LEVEL] < level)
        near[..., _LEVEL][wins], near[..., _CODE][wins] = level, code_of(region.effect)
