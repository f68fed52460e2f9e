"""Turns a mask into one polygon along the pixels' edges, which encloses exactly its pixels.

Holes and separate parts are joined to it by bridges. A bridge is walked there and back, so it
encloses nothing; and it too keeps to the edges, so it passes through no pixel's centre.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import Any

import contourpy
import numpy as np

from maskscope.app.exports.rle import Changes, regions
from maskscope.interop.cuda.arrays import HostArray


def _parts(inside: HostArray) -> list[list[HostArray]]:
    """Returns the corners of each part's outline, followed by those of each of its holes."""
    tracer = contourpy.contour_generator(z=np.pad(inside, 1), fill_type="ChunkCombinedOffsetOffset")
    traced: Any = tracer.filled(0.5, 2)
    (points,), (ring_starts,), (part_starts,) = traced
    # The contours join the middles of pixels' edges, and so cut each corner diagonally.
    middles = points - 0.5
    turns = np.diff(middles, axis=0).all(axis=1)
    turns[ring_starts[1:-1] - 1] = False
    before, after = middles[:-1][turns], middles[1:][turns]
    corners = np.where(before % 1 == 0, before, after).astype(np.int32)
    rings = np.split(corners, np.cumsum(turns)[ring_starts[1:-1] - 1])
    return [rings[start:end] for start, end in pairwise(part_starts)]


def _joined(rings: Sequence[HostArray]) -> HostArray:
    """Joins rings into one. Each gets a bridge to the nearest corner of some of those before it."""
    if len(rings) == 1:
        return rings[0]
    from scipy.spatial import KDTree

    corners, starts = np.concatenate(rings), np.cumsum([0, *map(len, rings)])
    owners = np.repeat(np.arange(len(rings)), np.diff(starts))
    bridges = defaultdict[int, list[tuple[int, int]]](list)  # a ring's corners, and their far ends
    done = 1
    while done < len(rings):  # doubling keeps a mask of many specks quick, and the recursion flat
        end = min(2 * done, len(rings))
        known = starts[done]
        lengths, nearest = KDTree(corners[:known]).query(corners[known : starts[end]], p=1)
        for start, stop in pairwise(starts[done : end + 1] - known):
            best = start + lengths[start:stop].argmin()
            bridges[owners[nearest[best]]].append((nearest[best], known + best))
        done = end

    def walk(first: int) -> list[HostArray]:
        """Goes once around a ring, from one of its corners, and over each bridge on the way."""
        ring = owners[first]
        loop = np.roll(rings[ring], starts[ring] - first, axis=0)
        places = sorted(((near - first) % len(loop), far) for near, far in bridges[ring])
        pieces, reached = [], 0
        for place, far in places:
            bend = np.array([[corners[far, 0], loop[place, 1]]])
            pieces += [loop[reached : place + 1], bend, *walk(far), bend]
            reached = place
        return [*pieces, loop[reached:], loop[:1]]

    closed = np.concatenate(walk(0))
    return np.asarray(closed[:-1][np.diff(closed, axis=0).any(axis=1)])


def polygon_of(inside: HostArray) -> HostArray:
    """Returns the corners (x, y) for a mask that is not empty. Its first pixel lies from 0 to 1."""
    return _joined(sorted(map(_joined, _parts(inside)), key=len, reverse=True))


def polygons_of(ids: HostArray, wanted: Container[int]) -> dict[int, HostArray]:
    """Returns the polygon of each wanted id that occurs in a label map."""
    polygons = {}
    for region in regions([Changes.of(ids)]):
        if region.id in wanted:
            x, y, width, height = region.box_xywh
            polygon = polygon_of(ids[y : y + height, x : x + width] == region.id)
            polygons[region.id] = polygon + np.array([x, y])
    return polygons
