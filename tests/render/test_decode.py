"""The kernel and its host twin, each against a plain reference."""

from dataclasses import replace

import numpy as np
import pytest

from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.result import MAX_CLASSES, Scores
from maskscope.interop.frames.sampling import taps
from maskscope.render import decode_host
from maskscope.render.decode_device import DeviceDecoder
from maskscope.render.masks import Masks, label_dtype
from support import crowd
from support.device import to_device, to_host
from support.scores import assert_decoded, smooth_scores

NAN, INF = np.nan, np.inf
GUARD = 0xAB


def decode_on_device(stream, scores, size):
    """Into pitched rows, whose padding must stay as it was. The twin must agree exactly."""
    (width, height), (cells_width, cells_height) = size, scores.size
    labels = np.full((height + 1, width + 3), GUARD, label_dtype(scores.classes))
    cells = np.full((cells_height + 1, cells_width + 3, 2), GUARD, np.uint8)
    outputs = [to_device(stream, padded[:-1, :-3]) for padded in (labels, cells)]
    decoder = DeviceDecoder(stream)
    decoder.decode(replace(scores, values_chw=to_device(stream, scores.values_chw)), *outputs)
    labels, cells = (
        to_host(stream, output.memory.view(padded.shape, padded.dtype))
        for output, padded in zip(outputs, (labels, cells), strict=True)
    )
    assert all((a[-1] == GUARD).all() and (a[:, -3:] == GUARD).all() for a in (labels, cells))
    masks = Masks(labels[:-1, :-3], cells[:-1, :-3], decoder.counts())
    twin = decode_host.decode(scores, size)
    assert np.array_equal(masks.labels, twin.labels)
    assert np.abs(masks.cells.astype(int) - twin.cells).max() <= 1
    return masks


@pytest.fixture
def decode(backend, request):
    def run(values, size, probabilities=False, is_multilabel=False):
        values = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        scores = Scores(values, probabilities, is_multilabel=is_multilabel)
        if backend == "cuda":
            masks = decode_on_device(request.getfixturevalue("stream"), scores, size)
        else:
            masks = decode_host.decode(scores, size)
        assert_decoded(masks, scores, size)
        return masks

    return run


@pytest.mark.parametrize("side", [1, 16])
def test_drawn_masks_win_to_the_pixel(backend, request, side):
    size, values = (83, 61), noise(4, side, side)
    one, two = np.random.default_rng(0).random((2, 61, 83)) < 0.3
    one[:9], one[:, :70], two[40:], two[:3], two[:, :5] = (False,) * 5
    expected = decode_host.decode(Scores(values), size).labels
    expected[one], expected[two] = 1, 3
    scores = Scores(values, drawn={1: Bitmap.of(one), 3: Bitmap.of(two)})
    if backend == "cuda":
        masks = decode_on_device(request.getfixturevalue("stream"), scores, size)
    else:
        masks = decode_host.decode(scores, size)
    assert np.array_equal(masks.labels, expected)
    assert list(masks.counts.pixels) == np.bincount(expected.ravel(), minlength=4).tolist()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def one_cell(*scores):
    return [[[score]] for score in scores]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("classes", [1, 2, 3, 26, 256, 257, 1000, MAX_CLASSES])
def test_any_number_of_classes(decode, classes, dtype):
    values = noise(classes, 7, 9).astype(dtype)
    values[-1, 3:5, 3:5] = 9
    labels = decode(values, (45, 31)).labels
    assert labels.max() == max(classes - 1, 1)
    assert labels.dtype == (np.uint8 if classes <= 256 else np.uint16)


@pytest.mark.parametrize(
    ("cells", "size"),
    [
        ((1, 1), (1, 1)),
        ((1, 1), (33, 9)),
        ((40, 30), (1, 1)),
        ((40, 30), (40, 30)),
        ((200, 100), (31, 17)),
        ((128, 128), (1921, 1081)),
        ((64, 36), (7680, 4320)),
        ((16384, 1), (16384, 2)),
        ((2, 16383), (1, 16384)),
    ],
    ids=str,
)
def test_any_size(decode, cells, size):
    assert sum(decode(smooth_scores(2, cells), size).counts.pixels) == size[0] * size[1]


def test_scores_are_enlarged_before_the_argmax(decode):
    """Class 2 wins no cell, yet wins between them."""
    labels = decode([[[1, -1]], [[-1, 1]], [[0.5, 0.5]]], (8, 1)).labels
    assert labels.tolist() == [[0, 0, 0, 2, 2, 1, 1, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("classes", [2, 5, 255, 256])
def test_multilabel_scores_have_a_background_where_no_class_passes(decode, classes, dtype):
    logits = noise(classes, 7, 9).astype(dtype)
    logits[:, :2] -= 9
    logits[-1, 4:6, 4:6], logits[0, 6, 0] = 9, NAN
    labels = decode(logits, (45, 31), is_multilabel=True).labels
    assert (labels[:6].max(), labels.max()) == (0, classes)


def test_multilabel_probabilities_split_at_a_half_and_are_their_own_confidence(decode):
    masks = decode([[[0.2, 0.8, 0.6]], [[0.1, 0.3, 1.0]]], (3, 1), True, is_multilabel=True)
    assert masks.labels.tolist() == [[0, 1, 2]]
    assert masks.cells[0, :, 0].tolist() == [204, 204, 255]


def test_all_negative_scores_have_a_winner(decode):
    assert decode(one_cell(-9, -3e38, -2, -5), (3, 3)).labels.min() == 2
    assert len(np.unique(decode(noise(5, 8, 8) - 100, (50, 50)).labels)) == 5


def test_ties_go_to_the_lower_class(decode):
    a, b = noise(2, 6, 6)
    assert set(decode(np.stack([a - 9, a, b, a, b]), (41, 37)).labels.ravel()) == {1, 2}
    assert not decode(np.zeros((4, 3, 3), np.float32), (10, 10)).labels.any()


@pytest.mark.parametrize(
    ("scores", "label"),
    [
        ((NAN, -5, -7), 1),
        ((1, NAN, 2), 2),
        ((NAN, NAN, NAN), 0),
        ((NAN, -INF, NAN), 1),
        ((-INF, -INF, -INF), 0),
        ((3e38, INF, INF), 1),
        ((NAN,), 0),
        ((INF,), 1),
    ],
    ids=str,
)
def test_nan_never_wins_and_non_finite_scores_are_counted_and_flagged(decode, scores, label):
    masks = decode(one_cell(*scores), (3, 2))
    assert (masks.labels == label).all()
    assert masks.counts.non_finite == sum(not np.isfinite(score) for score in scores)
    assert masks.cells.tolist() == [[[0, 255]]]


@pytest.mark.parametrize(
    ("scores", "probabilities", "label", "confidence"),
    [
        ((0.3,), False, 1, 0.574),
        ((0.3,), True, 0, 0.7),
        ((0.0,), False, 0, 0.5),
        ((0.5,), True, 0, 0.5),
        ((-2,), False, 0, 0.881),
        ((0.2, 0.7, 0.1), True, 1, 0.7),
        ((1000, 1002, 1001), False, 1, 0.665),
    ],
    ids=str,
)
def test_logits_and_probabilities(decode, scores, probabilities, label, confidence):
    masks = decode(one_cell(*scores), (2, 2), probabilities)
    assert (masks.labels == label).all()
    assert masks.cells[0, 0, 0] / 255 == pytest.approx(confidence, abs=0.003)


def test_pitched_and_channels_last_scores_decode_as_packed_ones(decode):
    values = noise(5, 11, 13)
    pitched = np.full((5, 12, 20), NAN, np.float32)
    pitched[:, 1:, 2:15] = values
    expected = decode(values, (60, 50)).labels
    for view in (pitched[:, 1:, 2:15], values.transpose(1, 2, 0).copy().transpose(2, 0, 1)):
        assert np.array_equal(decode(view, (60, 50)).labels, expected)


@pytest.mark.parametrize("seed", range(25))
def test_random_scores_with_ties_and_holes(decode, seed):
    random = np.random.default_rng(seed)
    values = noise(*random.integers(1, 14, 3), seed=seed)
    values = np.round(values * 2) if seed % 3 == 0 else values
    holes = random.random(values.shape) < 0.03 * (seed % 4)
    values[holes] = random.choice([NAN, INF, -INF], holes.sum())
    size = tuple(random.integers(1, 70, 2).tolist())
    masks = decode(values.astype(np.float16 if seed % 2 else np.float32), size)
    assert np.array_equal(masks.cells[..., 1] > 0, holes.any(axis=0))


def tracked(side):
    """As SAM gives them: zeros for the background, and a constant away from each object."""
    objects = [crowd.logits(number, side) for number in crowd.IDS]
    return np.stack([np.zeros_like(objects[0]), *objects])


def rounded_as_the_kernel(values, size):
    """Enlarges each class in float32, across and then down. The scores must be finite."""
    across, down = taps(values.shape[2], size[0]), taps(values.shape[1], size[1])
    labels, top = np.zeros(size[::-1], np.uint8), np.full(size[::-1], -INF, np.float32)
    for label, plane in enumerate(values.astype(np.float32)):
        wide = plane[:, across.low] * across.low_weight + plane[:, across.high] * across.high_weight
        value = wide[down.low] * down.low_weight[:, None]
        value += wide[down.high] * down.high_weight[:, None]
        labels[value > top], top = label, np.maximum(top, value)
    return labels


def test_128_objects_at_1080p_get_exactly_their_pixels(backend, request):
    scores, size = Scores(tracked(256)), (1920, 1080)
    if backend == "cuda":
        masks = decode_on_device(request.getfixturevalue("stream"), scores, size)
    else:
        masks = decode_host.decode(scores, size)
    expected = rounded_as_the_kernel(scores.values_chw, size)
    assert np.array_equal(masks.labels, expected)
    assert masks.counts.pixels == tuple(np.bincount(expected.ravel()))
    assert len(masks.counts.pixels) == np.count_nonzero(masks.counts.pixels) == 129


def test_objects_that_overlap_vanish_or_lie_in_a_corner(decode):
    values = tracked(64)
    values[5] = values[128]  # a tie
    values[6] = np.roll(values[7], 1, axis=1)
    values[8] = -16
    values[9, :3, :3] = values[10, -2:, -2:] = 4
    values[11, 30, 30], values[12, 40, 9] = NAN, INF
    masks = decode(values, (333, 200))
    assert [masks.counts.pixels[n] > 0 for n in (5, 6, 7, 8, 128)] == [1, 1, 1, 0, 0]
    assert (masks.labels[0, 0], masks.labels[-1, -1], masks.counts.non_finite) == (9, 10, 2)


@pytest.mark.parametrize("background", [0, -15.5, -20])
def test_a_constant_far_from_an_object_counts_where_the_background_is_as_low(decode, background):
    values = tracked(32)[:20]
    values[0] = background
    masks = decode(values, (100, 70))
    assert masks.labels[-1, -1] == (background < -16)
    odds = np.exp(values.astype(float) - values.max(axis=0)).sum(axis=0)
    assert np.abs(masks.cells[..., 0] - 255 / odds).max() <= 1
