"""Turns COCO's run lengths and the formats' polygons into masks, never larger than their boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap

Size = tuple[int, int]
_FINE = 5  # pycocotools walks a polygon's edges on a grid that is this much finer
_WHOLE = 0.05  # pixels; six decimals of a side of 100,000 are off by no more
_MAX_GROUPS = 7  # of five bits, in one count


def placed(inside: HostArray, left: int, top: int, size: Size) -> Bitmap:
    """Returns the mask of a picture, from the part of it that has its corner at `left`, `top`."""
    part = Bitmap.of(inside)
    if part.is_empty:
        return replace(part, size=size)
    x0, y0, x1, y1 = part.box
    return replace(part, size=size, box=(x0 + left, y0 + top, x1 + left, y1 + top))


def union(masks: Sequence[Bitmap]) -> Bitmap:
    parts = [mask for mask in masks if not mask.is_empty]
    if len(parts) < 2:
        return (parts or masks)[0]
    boxes = np.array([part.box for part in parts])
    (left, top), (right, bottom) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
    inside = np.zeros((bottom - top, right - left), bool)
    for part in parts:
        x0, y0, x1, y1 = part.box
        inside[y0 - top : y1 - top, x0 - left : x1 - left] |= part.cropped()
    return placed(inside, left, top, parts[0].size)


def _from_changes(changes: HostArray, size: Size) -> Bitmap:
    """Takes the ascending places, counted down the columns, where a run begins or ends."""
    height = size[1]
    starts, ends = changes[: len(changes) // 2 * 2].reshape(-1, 2).T
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts):
        return placed(np.zeros((0, 0), bool), 0, 0, size)
    (lefts, tops), (rights, bottoms) = np.divmod(starts, height), np.divmod(ends - 1, height)
    top, bottom = (0, height) if (lefts != rights).any() else (tops.min(), bottoms.max() + 1)
    rows, left, columns = bottom - top, lefts[0], rights[-1] + 1 - lefts[0]
    firsts = (lefts - left) * rows + tops - top
    places = np.column_stack([firsts, firsts + ends - starts]).ravel()
    lengths = np.diff(places, prepend=0, append=rows * columns)
    inside = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(columns, rows).T
    return placed(inside, int(left), int(top), size)


def counts_in(text: str) -> HostArray:
    """Decodes the string form of COCO's run lengths. Raises `ValueError` if it is not one."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("its run lengths are not in COCO's code")
    lasts = np.flatnonzero(codes & 32 == 0)
    groups = np.diff(lasts, prepend=-1)
    if groups.max() > _MAX_GROUPS:
        raise ValueError("its run lengths are not in COCO's code")
    firsts = lasts + 1 - groups
    shifts = 5 * (np.arange(len(codes)) - np.repeat(firsts, groups))
    counts: HostArray = np.add.reduceat((codes & 31) << shifts, firsts)
    counts -= (codes[lasts] >> 4) << 5 * groups  # the last group holds the sign
    for start in (1, 2):  # from the fourth on, each is the difference to the one before last
        counts[start::2] = counts[start::2].cumsum()
    return counts


def from_counts(counts: HostArray, size: Size) -> Bitmap:
    """Takes COCO's run lengths. Raises `ValueError` unless they cover the picture."""
    pixels = size[0] * size[1]
    if ((counts < 0) | (counts > pixels)).any() or counts.sum() != pixels:
        raise ValueError(f"its run lengths do not add up to {size[0]}×{size[1]} pixels")
    return _from_changes(counts.cumsum(), size)


def _fine(values: HostArray) -> HostArray:
    return (values + 0.5).astype(np.int64)  # towards zero, as C converts


def from_coco_polygon(points_xy: HostArray, size: Size) -> Bitmap:
    """Fills a polygon with the same pixels as pycocotools. Pixel edges have whole coordinates.

    Wherever an edge crosses the middle of a column, the column changes from that row down.
    """
    (width, height), here = size, _fine(points_xy * _FINE)
    there = np.roll(here, -1, axis=0)
    spans = np.abs(there - here)
    is_steep = spans[:, 0] < spans[:, 1]
    # Each edge runs upwards along its longer axis, so both ways over a bridge cancel exactly.
    is_reversed = np.where(is_steep, here[:, 1] > there[:, 1], here[:, 0] > there[:, 0])[:, None]
    begin, end = np.where(is_reversed, there, here), np.where(is_reversed, here, there)
    steps = spans.max(axis=1)
    slopes = (end - begin) / np.maximum(steps, 1)[:, None]
    lengths = np.where(spans[:, 0] > 0, steps + 1, 0)
    edge = np.repeat(np.arange(len(here)), lengths)
    along = np.arange(len(edge)) - np.repeat(lengths.cumsum() - lengths, lengths)
    xs, ys = (begin[edge, axis] + slopes[edge, axis] * along for axis in (0, 1))
    steep = is_steep[edge]
    xs, ys = np.where(steep, _fine(xs), xs), np.where(steep, ys, _fine(ys))
    moves = np.flatnonzero((xs[1:] != xs[:-1]) & (edge[1:] == edge[:-1]))
    columns, offsets = np.divmod(np.minimum(xs[moves], xs[moves + 1]).astype(np.int64), _FINE)
    rows = np.ceil((np.minimum(ys[moves], ys[moves + 1]) + 0.5) / _FINE - 0.5).clip(0, height)
    crosses = (offsets == _FINE // 2) & (columns >= 0) & (columns < width)
    return _from_changes(np.sort((columns * height + rows.astype(np.int64))[crosses]), size)


def _follows_pixel_edges(corners_xy: HostArray) -> bool:
    """Returns whether all edges are level or upright, but for bridges, which are passed twice."""
    codes = corners_xy @ (1, 1 << 32)
    is_slanted = (corners_xy != np.roll(corners_xy, -1, axis=0)).all(axis=1)
    slanted = np.column_stack([codes, np.roll(codes, -1)])[is_slanted].tolist()
    return sorted(slanted) == sorted([b, a] for a, b in slanted)


def from_yolo_polygon(points_xy: HostArray, size: Size) -> Bitmap:
    """Fills a polygon that follows pixel edges exactly, and any other as Ultralytics does.

    That takes each point for the pixel in which it lies, and includes the outline.
    """
    corners = np.floor(points_xy + _WHOLE).astype(np.int64)
    is_on_edges = np.abs(points_xy - corners).max() <= _WHOLE and _follows_pixel_edges(corners)
    if is_on_edges and not (exact := from_coco_polygon(corners, size)).is_empty:
        return exact
    corners = corners.clip(0, np.array(size) - 1)
    corner = corners.min(axis=0)
    image = Image.new("1", (corners.max(axis=0) + 1 - corner).tolist())
    draw, outline = ImageDraw.Draw(image), (corners - corner).ravel().tolist()
    draw.polygon(outline, fill=1)
    draw.line([*outline, *outline[:2]], fill=1)
    return placed(np.asarray(image), int(corner[0]), int(corner[1]), size)
