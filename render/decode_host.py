"""Decodes layers with NumPy, and gives the same labels as decode.cu.

A cell is one position of a layer. A block is a rectangle of pixels between the same four cells.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import Field, Form, Scores
from maskscope.interop.frames.sampling import Span
from maskscope.render.masks import Counts, Masks, Shades, drawn_labels, label_dtype

_NON_FINITE = 0x8000
_BATCH = 1 << 18  # values in a temporary, so that it stays in the processor's cache
_BLOCK_SIDE = 16  # at most
_NEGLIGIBLE = -15  # beside a logit of 0, even 4096 of these add less than a level of confidence


class _Runs(NamedTuple):
    """Splits one axis of the picture into runs of pixels that lie between the same two cells."""

    of_pixel: HostArray
    low: HostArray  # the cells of each run
    high: HostArray
    pixels: HostArray  # a column for each run; a short run repeats its last pixel
    low_weight: HostArray  # of those pixels
    high_weight: HostArray


def decode(scores: Scores, size: tuple[int, int]) -> Masks:
    x, y = scores.placed_on(size)
    with np.errstate(all="ignore"):
        if scores.form == Form.LABELS:
            values = np.rint(np.asarray(scores.values_chw, np.float32)[0])
            invalid, level = ~((values >= 0) & (values < scores.classes)), np.zeros_like(values)
            ids = np.where(invalid, 0, values).astype(label_dtype(scores.classes))
            across, down = x.taps(scores.size[0], True), y.taps(scores.size[1], True)
            labels = ids.take(across.low, axis=1).take(down.low, axis=0)
            non_finite = int(np.count_nonzero(invalid))
        else:
            boxes = _boxes(np.asarray(scores.values_chw))
            winners, level, non_finite = _judge_cells(scores, boxes)
            invalid = winners >= _NON_FINITE
            runs = _runs(x, scores.size[0]), _runs(y, scores.size[1])
            labels = _labels(scores, boxes, winners, *runs)
    cells = np.zeros((*level.shape, 2), np.uint8)
    with np.errstate(invalid="ignore"):
        cells[..., 0] = _bytes(level)
    if non_finite:
        cells[invalid] = 0, 255
    if scores.drawn:
        left, top, drawn = drawn_labels(scores, size)
        np.copyto(labels[top:, left:][: len(drawn), : drawn.shape[1]], drawn, where=drawn > 0)
    counts = Counts(_count(labels, scores.classes), non_finite)
    if labels.shape != size[::-1]:
        covered, labels = labels, np.zeros(size[::-1], labels.dtype)
        labels[y.pixels, x.pixels] = covered
    return Masks(labels, cells, counts)


def shade(field: Field) -> Shades:
    """Converts a scalar map or an output picture to texture data and colour limits."""
    values = np.asarray(field.values_chw, np.float32)
    low, high = field.limits or (0, 1)
    if field.form == Form.PICTURE:
        rgb = values[[0, 0, 0] if len(values) < 3 else [2, 1, 0] if field.bgr else [0, 1, 2]]
        valid = np.isfinite(rgb).all(axis=0)
        with np.errstate(all="ignore"):
            levels = np.where(valid, (rgb - np.float32(low)) * np.float32(1 / (high - low)), 0)
        shades = np.stack([*_bytes(levels), valid * np.uint8(255)], axis=-1)
    else:
        shades, valid = values[0], np.isfinite(values[0])
        if not field.limits and (shown := shades[field.unpadded][valid[field.unpadded]]).size:
            low, high = shown.min(), shown.max()
    limits = np.array([[low, high]], np.float32)
    invalid = valid.size - int(np.count_nonzero(valid))
    return Shades(shades, limits, Counts((), invalid, tuple(limits[0].tolist())))


def _bytes(shares: HostArray) -> HostArray:
    levels: HostArray = (shares.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    return levels


def _beats(value: HostArray, best: HostArray) -> HostArray:
    """Returns where `value` beats `best`. Ties keep `best`, and NaN loses to anything."""
    return np.logical_not((value <= best) | np.isnan(value))


def _with_background(channels: HostArray, top: HostArray, scores: Scores) -> HostArray:
    """Turns the best channels into classes."""
    return (channels + 1) * (top > scores.threshold) if scores.implies_background else channels


def _boxes(values: HostArray) -> HostArray:
    """Returns each channel's top, bottom, left and right, outside which it decides nothing.

    Away from its object a tracker's channel is one low constant, which loses to channel 0's zeros.
    """
    channels, height, width = values.shape
    boxes = np.full((channels, 4), (0, height, 0, width), np.int32)
    corners = values[:, 0, 0]
    sparse = np.flatnonzero((corners <= _NEGLIGIBLE) & np.isfinite(corners))
    bits = values.view(f"u{values.itemsize}")  # NumPy compares float16 slowly
    for channel in sparse if len(sparse) and not bits[0].any() else ():
        differs = bits[channel] != bits[channel, 0, 0]
        (rows,) = differs.any(axis=1).nonzero()
        (columns,) = differs[rows].any(axis=0).nonzero()
        boxes[channel] = (rows[0], rows[-1] + 1, columns[0], columns[-1] + 1) if len(rows) else 0
    return boxes


def _judge_cells(scores: Scores, boxes: HostArray) -> tuple[HostArray, HostArray, int]:
    """Returns each cell's winner and its confidence or opacity, and counts the non-finite."""
    values = np.asarray(scores.values_chw)
    places = [np.s_[top:bottom, left:right] for top, bottom, left, right in boxes.tolist()]
    parts = [np.ascontiguousarray(v[at], np.float32) for v, at in zip(values, places, strict=True)]
    winners, top = np.zeros(values.shape[1:], np.uint16), parts[0].copy()
    for channel in range(1, len(parts)):
        part, at = parts[channel], places[channel]
        np.maximum(winners[at], _beats(part, top[at]) * np.uint16(channel), out=winners[at])
        np.fmax(top[at], part, out=top[at])
    winners, non_finite = _with_background(winners, top, scores), 0
    for part, at in zip(parts, places, strict=True):
        if not (is_finite := np.isfinite(part)).all():
            winners[at][~is_finite] |= _NON_FINITE
            non_finite += part.size - int(np.count_nonzero(is_finite))
    if scores.form == Form.MATTE or (scores.probabilities and not scores.implies_background):
        return winners, top, non_finite
    if scores.implies_background:
        level = np.maximum(top, 1 - top) if scores.probabilities else 1 / (1 + np.exp(-abs(top)))
        return winners, level, non_finite
    odds = np.zeros_like(top)
    for part, at in zip(parts, places, strict=True):
        odds[at] += np.exp(part - top[at])
    return winners, 1 / odds, non_finite


@lru_cache(maxsize=8)
def _runs(span: Span, cells: int) -> _Runs:
    low, high, low_weight, high_weight = span.taps(cells)
    begins, pixel = np.diff(low + high, prepend=-1) != 0, np.arange(span.length)
    begins = (pixel - np.maximum.accumulate(pixel * begins)) % _BLOCK_SIDE == 0
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=span.length)
    pixels = starts + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
    weights = low_weight[pixels], high_weight[pixels]
    return _Runs(np.cumsum(begins) - 1, low[starts], high[starts], pixels, *weights)


def _labels(
    scores: Scores, boxes: HostArray, winners: HostArray, across: _Runs, down: _Runs
) -> HostArray:
    left, right = winners.take(across.low, axis=1), winners.take(across.high, axis=1)
    plain = (left & (_NON_FINITE - 1)).astype(label_dtype(scores.classes))
    labels: HostArray = plain.take(across.of_pixel, axis=1).take(down.low[down.of_pixel], axis=0)

    # A class that wins all four cells wins between them too, so most blocks are done.
    mixed = (left != right) | (left >= _NON_FINITE)
    mixed = mixed[down.low] | mixed[down.high] | (left[down.low] != left[down.high])
    contested = np.flatnonzero(mixed)
    step = _BATCH // max(len(across.pixels) * len(down.pixels), len(boxes) // 4)
    for start in range(0, len(contested), step):
        y, x = np.divmod(contested[start : start + step], mixed.shape[1])
        edges = down.low[y], down.high[y], across.low[x], across.high[x]
        block, channels, corners = _candidates(np.asarray(scores.values_chw), boxes, *edges)
        count = np.bincount(block)
        # Those with the most candidates come first, so that each round works on a slice.
        order = np.argsort(-count, kind="stable")
        y, x, first, count = y[order], x[order], (np.cumsum(count) - count)[order], count[order]
        weights = [w.take(x, axis=1) for w in (across.low_weight, across.high_weight)]
        weights += [w.take(y, axis=1)[:, None] for w in (down.low_weight, down.high_weight)]
        top = _interpolate(corners.take(first, axis=1), weights)
        best = np.broadcast_to(channels[first], top.shape).copy()
        for nth in range(1, count[0]):
            at = first[count > nth] + nth
            own = np.s_[..., : len(at)]
            value = _interpolate(corners.take(at, axis=1), [w[own] for w in weights])
            np.maximum(best[own], _beats(value, top[own]) * channels[at], out=best[own])
            np.fmax(top[own], value, out=top[own])
        pixels = down.pixels.take(y, axis=1)[:, None] * labels.shape[1]
        pixels = pixels + across.pixels.take(x, axis=1)
        labels.reshape(-1)[pixels] = _with_background(best, top, scores).astype(labels.dtype)
    return labels


def _candidates(
    values: HostArray, boxes: HostArray, *edges: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """Returns the block, channel and four corners of each channel that may win in a block.

    `edges` are the blocks' upper and lower rows of cells, and their left and right columns.
    """
    above, below, left, right = edges
    spans = np.array(edges, np.int32)[..., None]
    top, bottom, begin, end = np.ascontiguousarray(boxes.T)
    meets = (spans[1] >= top) & (spans[0] < bottom) & (spans[3] >= begin) & (spans[2] < end)
    block, channels = np.divmod(np.flatnonzero(meets), len(boxes))
    rows, columns = (above[block], below[block]), (left[block], right[block])
    corners = np.array([values[channels, y, x] for y in rows for x in columns], np.float32)
    # A channel whose best corner is below another's worst cannot win.
    best, worst = corners.max(axis=0), corners.min(axis=0)
    starts = np.flatnonzero(channels == 0)
    rounding = 1e-5 * np.maximum.reduceat(np.maximum(best, -worst), starts)
    bar = np.maximum.reduceat(worst, starts) - rounding
    kept = np.flatnonzero(~(best < bar[block]))  # negated, so that NaN or infinity keeps them all
    return block[kept], channels[kept].astype(np.uint16), corners.take(kept, axis=1)


def _interpolate(corners: HostArray, weights: list[HostArray]) -> HostArray:
    """Returns rows × columns × blocks of values, rounded at each step as the kernel's are."""
    left, right, upper, lower = weights
    above, below = corners[0] * left + corners[1] * right, corners[2] * left + corners[3] * right
    mixed: HostArray = above * upper + below * lower
    return mixed


def _count(labels: HostArray, classes: int) -> tuple[int, ...]:
    """Counts the pixels of each class by runs, which are far fewer than pixels."""
    flat = labels.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    lengths = np.diff(ends, prepend=-1)
    return tuple(np.bincount(flat[ends], lengths, classes).astype(np.int64).tolist())
