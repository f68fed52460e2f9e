"""Decodes layers with NumPy, and gives the same labels as decode.cu.

A cell is one position of a layer. A quad is a cell with its right and lower neighbours.
"""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.result import Field, Form, Scores
from maskscope.interop.frames.sampling import Taps
from maskscope.render.masks import Counts, Masks, Shades, label_dtype

_NON_FINITE = 0x8000
_BATCH = 1 << 22  # bounds the temporaries, in values


def decode(scores: Scores, size: tuple[int, int]) -> Masks:
    values = np.asarray(scores.values_chw, np.float32)
    x, y = scores.placed_on(size)
    is_map = scores.form == Form.LABELS
    across, down = x.taps(scores.size[0], is_map), y.taps(scores.size[1], is_map)
    with np.errstate(all="ignore"):
        if is_map:
            values = np.rint(values)
            valid = (values >= 0) & (values < scores.classes)
            invalid, level = ~valid[0], np.zeros_like(values[0])
            ids = np.where(invalid, 0, values[0]).astype(label_dtype(scores.classes))
            labels = ids.take(across.low, axis=1).take(down.low, axis=0)
        else:
            valid = np.isfinite(values)
            invalid = ~valid.all(axis=0)
            winners, level = _best(values, scores)
            winners[invalid] |= _NON_FINITE
            if scores.form != Form.MATTE:
                level = _top_probability(values, level, scores)
            labels = _labels(values, winners, scores, across, down)
    cells = np.stack([_bytes(np.where(invalid, 0, level)), invalid * np.uint8(255)], axis=-1)
    counts = Counts(_count(labels, scores.classes), valid.size - int(np.count_nonzero(valid)))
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


def _best(values: HostArray, scores: Scores) -> tuple[HostArray, HostArray]:
    if len(values) == 1:
        return (values[0] > scores.threshold).astype(np.uint16), values[0]
    winners, top = np.zeros(values.shape[1:], np.uint16), values[0].copy()
    for channel in range(1, len(values)):
        value = np.ascontiguousarray(values[channel])
        winners[_beats(value, top)] = channel
        np.fmax(top, value, out=top)
    return _with_background(winners, top, scores), top


def _with_background(channels: HostArray, top: HostArray, scores: Scores) -> HostArray:
    """Turns the best channels into classes."""
    return (channels + 1) * (top > scores.threshold) if scores.implies_background else channels


def _top_probability(values: HostArray, top: HostArray, scores: Scores) -> HostArray:
    is_sigmoid = scores.implies_background
    if scores.probabilities:
        return np.maximum(top, 1 - top) if is_sigmoid else top
    odds = 1 + np.exp(-np.abs(top)) if is_sigmoid else np.exp(values - top).sum(axis=0)
    return np.asarray(1 / odds)


def _labels(values: HostArray, winners: HostArray, scores: Scores, tx: Taps, ty: Taps) -> HostArray:
    width = len(tx.low)
    plain = (winners & (_NON_FINITE - 1)).astype(label_dtype(scores.classes))
    labels: HostArray = plain.take(tx.low, axis=1).take(ty.low, axis=0)

    # A class that wins all four cells wins between them too, so most pixels are done.
    padded = np.pad(winners, ((0, 1), (0, 1)), mode="edge")
    mixed = (winners != padded[:-1, 1:]) | (winners != padded[1:, :-1])
    mixed |= (winners != padded[1:, 1:]) | (winners >= _NON_FINITE)
    contested = np.flatnonzero(mixed.take(tx.low, axis=1).take(ty.low, axis=0))
    step = max(1, _BATCH // min(scores.classes, 64))
    for start in range(0, len(contested), step):
        y, x = np.divmod(contested[start : start + step], width)
        across, down = tx.at(x), ty.at(y)
        # On a row or column of cells a pixel has fewer than four, and those may agree.
        first = winners[down.low, across.low]
        disputed = (first != winners[down.low, across.high]) | (first >= _NON_FINITE)
        disputed |= first != winners[down.high, across.low]
        disputed |= first != winners[down.high, across.high]
        across, down = across.at(disputed), down.at(disputed)
        labels[y[disputed], x[disputed]] = _interpolated_best(values, scores, down, across)
    return labels


def _interpolate(
    values: HostArray, channel: HostArray | int, down: Taps, across: Taps
) -> HostArray:
    above, below = (
        values[channel, row, across.low] * across.low_weight
        + values[channel, row, across.high] * across.high_weight
        for row in (down.low, down.high)
    )
    mixed: HostArray = above * down.low_weight + below * down.high_weight
    return mixed


def _interpolated_best(values: HostArray, scores: Scores, down: Taps, across: Taps) -> HostArray:
    if len(values) == 1:
        return _interpolate(values, 0, down, across) > scores.threshold
    quads, quad_of = np.unique(down.low * scores.size[0] + across.low, return_inverse=True)
    owner, candidates = np.nonzero(_may_win(values, *np.divmod(quads, scores.size[0])))
    count = np.bincount(owner, minlength=len(quads))
    first, count = (np.cumsum(count) - count)[quad_of], count[quad_of]

    labels, top = np.zeros(len(first), np.uint16), np.full(len(first), np.nan, np.float32)
    for nth in range(count.max(initial=0)):
        at = np.flatnonzero(count > nth)
        channel = candidates[first[at] + nth]
        value = _interpolate(values, channel, down.at(at), across.at(at))
        wins = _beats(value, top[at])
        labels[at[wins]], top[at[wins]] = channel[wins], value[wins]
    return _with_background(labels, top, scores)


def _may_win(values: HostArray, y: HostArray, x: HostArray) -> HostArray:
    """Returns a quads × classes mask of the classes that may win somewhere in each quad.

    A class whose best corner is below another's worst cannot win.
    """
    _, height, width = values.shape
    below, right = np.minimum(y + 1, height - 1), np.minimum(x + 1, width - 1)
    corners = np.stack([values[:, row, column] for row in (y, below) for column in (x, right)])
    best, worst = corners.max(axis=0), corners.min(axis=0)
    rounding = 1e-5 * np.maximum(best.max(axis=0), -worst.min(axis=0))
    # Negated, so that a NaN or an infinity keeps every class in.
    return np.transpose(~(best < worst.max(axis=0) - rounding))


def _count(labels: HostArray, classes: int) -> tuple[int, ...]:
    """Counts the pixels of each class by runs, which are far fewer than pixels."""
    flat = labels.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
    lengths = np.diff(ends, prepend=-1)
    return tuple(np.bincount(flat[ends], lengths, classes).astype(np.int64).tolist())
