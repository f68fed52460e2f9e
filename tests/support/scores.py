"""Scores to decode, and the plain reference that decoders are held to."""

import numpy as np
from PIL import Image

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput, Result, Scores


def smooth_scores(classes, size=(128, 128), seed=0):
    """12×12 noise, enlarged."""
    noise = np.random.default_rng(seed).standard_normal((classes, 12, 12), np.float32)
    return np.stack([Image.fromarray(n).resize(size, Image.Resampling.BICUBIC) for n in noise])


def result_of(values_chw, size, probabilities=False):
    """With a noisy picture."""
    rgba = np.random.default_rng(1).integers(0, 256, (*size[::-1], 4), np.uint8)
    rgba[..., 3] = 255
    scores = None if values_chw is None else Scores(values_chw, probabilities)
    return Result(Picture((rgba,)), rgba, ModelOutput.of(scores))


def _enlarge(values, size, axis):
    length = values.shape[axis]
    position = (((2 * np.arange(size) + 1) * length - size) / (2 * size)).clip(0, length - 1)
    low, share = values.take(np.floor(position).astype(int), axis), position % 1
    high, share = values.take(np.ceil(position).astype(int), axis), np.expand_dims(share, 1 - axis)
    return np.where(share == 0, low, low * (1 - share) + high * share)


def reference_labels(scores, size):
    """Enlarges every class in float64. Also gives the pixels that float32 cannot decide."""
    values = np.asarray(scores.values_chw, np.float64)
    if len(values) == 1 or scores.is_multilabel:
        values = np.concatenate([np.full_like(values[:1], scores.threshold), values])
    labels = np.zeros(size[::-1], np.uint16)
    best, second = np.full(size[::-1], np.nan), np.full(size[::-1], np.nan)
    with np.errstate(invalid="ignore"):
        for label, plane in enumerate(values):
            value = _enlarge(_enlarge(plane, size[0], 1), size[1], 0)
            labels[(value > best) | (np.isnan(best) & ~np.isnan(value))] = label
            second = np.fmax(second, np.minimum(best, value))
            best = np.fmax(best, value)
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        return labels, best - second < 1e-6 * largest


def assert_decoded(masks, scores, size):
    expected, undecided = reference_labels(scores, size)
    assert masks.labels.shape == expected.shape
    assert np.array_equal(masks.labels[~undecided], expected[~undecided])
    pixels = np.bincount(masks.labels.ravel(), minlength=scores.classes)
    assert masks.counts.pixels == tuple(pixels)
    assert masks.counts.non_finite == np.count_nonzero(~np.isfinite(scores.values_chw))


def wild_floats(size):
    """An RGBA plane with values below 0 and above 1, and a few that are no numbers."""
    random = np.random.default_rng(size)
    plane = random.uniform(-1, 2, (*size[::-1], 4)).astype(np.float32)
    plane.flat[random.integers(0, plane.size, 3)] = np.nan, np.inf, -np.inf
    plane[..., 3] = 1
    return plane
