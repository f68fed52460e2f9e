"""Builds the memory attention on groups of tokens. It has the exact graph's inputs, and these:

query_shares, key_shares     each frame's `TokenGroups.shares`
query_rows, key_rows         the groups, as rows of all frames' tokens and squares
query_centres, key_centres   the tokens whose positions they take
query_bias, key_bias         the logarithms of their sizes; the keys' go on with the pointers'
query_of                     each token's group
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.nn.builder import Value
from maskscope.models.sam2.focus import SQUARE, TokenGroups, square_tokens
from maskscope.models.sam2.graphs import memory_attention as exact
from maskscope.models.sam2.graphs.builder import SamBuilder

_TOKENS_PER_CHUNK = 1024  # of queries, which bounds the scores that are held at once
_PADDING_STEP = 4  # rows in each chunk, for WebGPU's vectorised kernels
_PADDING_BIAS = -1e4


def _chunks(tokens: int) -> int:
    return max(tokens // _TOKENS_PER_CHUNK, 1)


def feed(queries: TokenGroups, keys: Sequence[TokenGroups], pointers: int) -> dict[str, HostArray]:
    """Returns the inputs that describe the groups. `pointers` counts the pointers' tokens."""
    step = _PADDING_STEP * _chunks(len(queries.group_of))
    both = _listed("query", [queries], step, 0) | _listed("key", keys, _PADDING_STEP, pointers)
    return both | {"query_of": queries.group_of}


def _listed(name: str, frames: Sequence[TokenGroups], step: int, more: int) -> dict[str, HostArray]:
    pitch = len(frames[0].group_of) + len(frames[0].shares)
    rows = np.concatenate([groups.rows + n * pitch for n, groups in enumerate(frames)])
    centres = np.concatenate([groups.centres for groups in frames])
    spare = -len(rows) % step
    bias = [*(np.log(g.sizes) for g in frames), np.full(spare, _PADDING_BIAS), np.zeros(more)]
    return {
        f"{name}_shares": np.array([groups.shares for groups in frames], np.float32),
        f"{name}_rows": np.pad(rows, (0, spare)).astype(np.int32),
        f"{name}_centres": np.pad(centres, (0, spare)).astype(np.int32),
        f"{name}_bias": np.concatenate(bias).astype(np.float32),
    }


class _Groups:
    """The inputs that describe the queries' groups, or the keys'."""

    def __init__(self, g: SamBuilder, name: str) -> None:
        squares, count = square_tokens(g.side), f"{name}_count"
        self._squares = g.constant(squares.clip(0), np.int32)
        shares = g.input(f"{name}_shares", (f"{name}_frames", len(squares), SQUARE**2))
        self._shares = shares.op("Unsqueeze", (2,))
        self._rows = g.input(f"{name}_rows", (count,), np.int32)
        bias = g.input(f"{name}_bias", (f"{name}_bias_count",))
        self.keys = exact.Keys(
            exact.rotation(g, g.input(f"{name}_centres", (count,), np.int32)),
            partial(_weighted_attention, g, bias),
        )

    def means(self, x: Value, width: int) -> Value:
        """Turns frames × tokens × width into 1 × groups × width."""
        of_squares = (self._shares @ x.op("Gather", self._squares, axis=1)).op("Squeeze", (2,))
        rows = x.op("Concat", of_squares, axis=1).reshape(1, -1, width)
        return rows.op("Gather", self._rows, axis=1)


def _weighted_attention(
    g: SamBuilder, bias: Value, queries: Value, keys: Value, values: Value
) -> Value:
    width, count = g.weights.width, _chunks(g.side**2)
    chunks, keys = (queries * float(width**-0.5)).reshape(count, -1, width), keys.transpose(0, 2, 1)
    first, *rest = (
        (chunks.rows(n, n + 1) @ keys + bias).op("Softmax", axis=-1) @ values for n in range(count)
    )
    return first.op("Concat", *rest, axis=1)


def build(g: SamBuilder) -> bytes:
    width, memory_width = g.weights.width, g.weights.memory_width
    queries, keys = _Groups(g, "query"), _Groups(g, "key")
    tokens = exact.frame_tokens(g)
    memories, with_positions = (keys.means(x, memory_width) for x in exact.memory_tokens(g))
    before = queries.means(tokens, width)
    after = exact.layers(g, before, memories, with_positions, queries.keys, keys.keys, memory_width)
    group_of = g.input("query_of", (g.side**2,), np.int32)
    return exact.finish(g, tokens + (after - before).op("Gather", group_of, axis=1))
