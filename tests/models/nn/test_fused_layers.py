"""Each tile and layer of the float16 kernels against NumPy, on shapes that fill no tile."""

import math

import numpy as np
import pytest

from maskscope.models.nn import tiles
from maskscope.models.nn.program import Activation, Program, UsedRows, Windows
from maskscope.models.nn.storage import Constants
from support.device import to_host

gelu = np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))))
# Heads of the image encoder in all four models, of the decoder, and of the memory attention.
WIDTHS = [(96, 96), (56, 56), (72, 72), (16, 16), (32, 32), (256, 256), (256, 64)]


def noise(*shape, scale=1.0):
    values = np.random.default_rng(shape).standard_normal(shape) * scale
    return values.astype(np.float16).astype(np.float64)


@pytest.fixture(params=[False, True], ids=["native", "turing"])
def p(stream, request):
    program = Program(stream, Constants({}, stream))
    program.as_turing = request.param
    program.send = program.constants.send
    return program


@pytest.fixture
def check(p, stream):
    def run(array, expected):
        p.finish().run()
        np.testing.assert_allclose(to_host(stream, array), expected, rtol=4e-3, atol=4e-3)

    return run


def test_every_tile_fits_an_rtx_20():
    attention = {
        tiles.attention_tile(*widths, in_windows, queries)
        for widths in WIDTHS
        for in_windows, queries in ((True, 16), (True, 196), (False, 4096))
    }
    assert all(tile.shared_bytes <= 64 << 10 for tile in (*attention, *tiles.LINEAR_TILES))


@pytest.mark.parametrize("tile", tiles.LINEAR_TILES, ids=str)
def test_linear_layers(p, check, monkeypatch, tile):
    monkeypatch.setattr(tiles, "linear_tile", lambda *_: tile)
    x, matrix, bias, table = noise(301, 200), noise(200, 168, scale=0.1), noise(168), noise(7, 168)
    layer, indices = p.constants.layer(lambda _: (matrix, bias)), np.arange(301) * 3 % 7
    y, sent = x @ matrix + bias, p.send(x)
    check(p.linear(sent, layer), y)
    check(p.linear(sent, layer, Activation.RELU), y.clip(0))
    added = p.linear(sent, layer, Activation.GELU, add=p.send(table))
    check(added, gelu(y + table[np.arange(301) % 7]))
    turned = p.linear(sent, layer, rotary=p.send(table[:, :56]), indices=p.send(indices, np.int32))
    check(turned, (y.view(complex) * np.tile(table[indices, :56], 3).view(complex)).view(float))
    stack, biases = noise(5, 40, 32, scale=0.2), noise(5, 32)
    grouped = np.einsum("rgk,gkn->rgn", x.reshape(301, 5, 40), stack) + biases
    check(p.linear(sent, p.constants.layer(lambda _: (stack, biases))), grouped.reshape(301, -1))


def attention(queries, keys, values, heads):
    q, k, v = (x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in (queries, keys, values))
    scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return (weights / weights.sum(axis=2, keepdims=True) @ v).swapaxes(0, 1).reshape(len(q[0]), -1)


@pytest.mark.parametrize(("key_width", "width"), WIDTHS)
@pytest.mark.parametrize(("asking", "asked"), [(7, 40), (150, 1500), (2100, 1100)])
def test_attention_with_keys_that_are_partly_in_use(p, check, key_width, width, asking, asked):
    heads, counts = 2, [asked, 5, asked // 2 + 1]
    queries = noise(asking, heads * key_width, scale=4)  # steep enough to force a rescaling
    keys, values = noise(3, asked, heads * key_width), noise(3, asked, heads * width)
    for group, count in enumerate(counts):
        keys[group, count:] = values[group, count:] = np.nan
    mixed = p.attend(
        *(p.send(x.reshape(-1, x.shape[-1])) for x in (queries, keys, values)),
        heads,
        groups=3,
        counts=p.send(counts, np.int32),
        shares_queries=True,
    )
    groups = zip(keys, values, counts, strict=True)
    check(mixed, np.vstack([attention(queries, k[:n], v[:n], heads) for k, v, n in groups]))


def used_rows(p, counts, rows):
    is_used = (np.arange(rows) < np.array(counts)[:, None]).ravel()
    numbers = np.where(is_used, np.arange(len(is_used)), -1)
    return UsedRows(p.send(numbers, np.int32), p.send(counts, np.int32)), is_used


@pytest.mark.parametrize("width", [256, 64])
@pytest.mark.parametrize(("asking", "asked"), [(128, 128), (2048, 2176)])
def test_a_weighted_key_counts_as_that_many_copies(p, stream, width, asking, asked):
    query_counts, key_counts = [asking // 8 + 1, 3, 130 % asking], [asked, 5, asked // 2 + 1]
    (used, is_used), (_, key_is_used) = (
        used_rows(p, query_counts, asking),
        used_rows(p, key_counts, asked),
    )
    queries, keys, values = (
        noise(3 * asking, 256, scale=4),
        noise(3 * asked, 256),
        noise(3 * asked, width),
    )
    queries[~is_used] = keys[~key_is_used] = values[~key_is_used] = np.nan
    weights = np.random.default_rng(0).integers(1, 17, 3 * asked)
    mixed = p.attend(
        *map(p.send, (queries, keys, values)),
        groups=3,
        counts=p.send(key_counts, np.int32),
        weighted=(used, p.send(weights)),
    )
    p.finish().run()
    for group, found in enumerate(np.split(to_host(stream, mixed), 3)):
        rows = group * asked + np.arange(key_counts[group])
        copies, count = rows.repeat(weights[rows]), query_counts[group]
        expected = attention(queries[group * asking :][:count], keys[copies], values[copies], 1)
        np.testing.assert_allclose(found[:count], expected, rtol=4e-3, atol=4e-3)


def test_rows_that_are_not_in_use_are_skipped(p, stream, monkeypatch):
    used, is_used = used_rows(p, [5, 130], 384)
    x, matrix, (bias, scale) = noise(768, 64), noise(64, 64, scale=0.1), noise(2, 64)
    monkeypatch.setattr(Constants, "__getitem__", lambda constants, _: constants.send(scale))
    sent, added, normed = p.send(x), p.send(np.zeros_like(x)), p.send(np.zeros_like(x))
    p.linear(sent, p.constants.layer(lambda _: (matrix, bias)), add=sent, used=used, out=added)
    p.norm(sent, "norm", used=used, out=normed)
    p.finish().run()
    y = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + scale
    for array, expected in ((added, x @ matrix + bias + x), (normed, y)):
        found = to_host(stream, array)
        np.testing.assert_allclose(found[is_used], expected[is_used], rtol=4e-3, atol=4e-3)
        assert not found.reshape(2, 384, -1)[:, 256:].any()


@pytest.mark.parametrize("width", [96, 56, 72])
@pytest.mark.parametrize(("side", "window"), [(16, 8), (8, 4), (22, 14), (22, 16)])
@pytest.mark.parametrize("pooled", [1, 2])
def test_attention_in_windows_that_overhang(p, check, width, side, window, pooled):
    asking, asked = Windows(side // pooled, window // pooled), Windows(side, window)
    queries = noise(asking.side**2, 2 * width, scale=2)
    keys, values = noise(2, side * side, 2 * width)

    def cut(x, by):
        spare, across = -by.side % by.window, math.isqrt(by.count)
        x = np.pad(x.reshape(by.side, by.side, -1), [(0, spare), (0, spare), (0, 0)])
        x = x.reshape(across, by.window, across, by.window, -1).swapaxes(1, 2)
        return x.reshape(by.count, by.window**2, -1)

    parts = zip(cut(queries, asking), cut(keys, asked), cut(values, asked), strict=True)
    mixed = np.vstack([attention(*qkv, heads=2) for qkv in parts])
    rows = cut(np.arange(1, len(queries) + 1), asking).ravel()
    expected = mixed[np.argsort(rows)[-len(queries) :]]
    check(p.attend(*map(p.send, (queries, keys, values)), 2, windows=(asking, asked)), expected)


@pytest.mark.parametrize("width", [16, 96, 112, 256, 1152])
def test_norms(p, check, monkeypatch, width):
    x, (scale, bias) = noise(37, width) + 5, noise(2, width)
    x = x.astype(np.float16).astype(float)
    monkeypatch.setattr(Constants, "__getitem__", lambda constants, _: constants.send(scale))
    y = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + bias
    check(p.norm(p.send(x), "norm", bias=p.send(bias)), y)
    check(p.norm(p.send(x), "norm", gelu=True, bias=p.send(bias)), gelu(y))


def patches(x, kernel, stride):
    padded = np.pad(x, [(0, 0), *[(kernel // 2,) * 2] * 2, (0, 0)])
    views = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (1, 2))
    return np.moveaxis(views[:, ::stride, ::stride], 3, 5).reshape(-1, kernel**2, x.shape[-1])


def test_convolutions_and_pooling(p, check):
    for channels, kernel, stride in ((4, 7, 4), (4, 3, 2), (16, 3, 2)):
        x = noise(2, 12, 12, channels)
        rows = patches(x, kernel, stride).reshape(-1, kernel**2 * channels)
        unfolded = p.unfold(p.send(x.reshape(-1, channels)), 12, kernel, stride)
        check(unfolded, np.pad(rows, [(0, 0), (0, -rows.shape[1] % 8)]))
    taps, bias, sent = noise(49, 16, scale=0.1), noise(16), p.send(x.reshape(-1, 16))
    mixed = p.depthwise(sent, 12, p.send(taps), p.send(bias))
    check(mixed, (patches(x, 7, 1) * taps).sum(axis=1) + bias)
    largest = x[0, ..., 8:].reshape(6, 2, 6, 2, 8).max(axis=(1, 3))
    check(p.pool(sent[:144].columns(8, 16), 12), largest.reshape(36, 8))
