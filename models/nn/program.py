"""Records the layers of a network as launches. A tensor is float16, with a row for each token."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Generic

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, aligned
from maskscope.interop.cuda.kernels import NO_DEFINES, Defines
from maskscope.interop.cuda.launches import Launch, LaunchGraph, Shaped
from maskscope.interop.cuda.stream import Argument, Stream
from maskscope.models.nn import tiles
from maskscope.models.nn.storage import Constants, Layer, Scratch
from maskscope.models.nn.tiles import covering
from maskscope.models.nn.weights import AnyWeights, Weights

KERNELS = Path(__file__).with_name("kernels")
_THREADS = 256
_WIDEST_NORM = 1280
_LEAST_KEYS = 256  # for each part of an attention


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    GELU = 2


@dataclass(frozen=True)
class Windows:
    """Square groups of tokens on a square picture, which they may overhang."""

    side: int
    window: int

    @property
    def count(self) -> int:
        return covering(self.side, self.window) ** 2


def _pitch(x: DeviceArray | None) -> int:
    return x.strides[0] // x.dtype.itemsize if x else 0


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the float16 kernels need {what}")


def split(x: DeviceArray, parts: int) -> list[DeviceArray]:
    """Side by side."""
    width = x.shape[1] // parts
    return [x.columns(n * width, (n + 1) * width) for n in range(parts)]


class Program(Generic[AnyWeights]):
    """Each layer gives a new tensor, or fills `out`."""

    as_turing = False  # tests take the RTX 20 series' way on any card

    def __init__(self, stream: Stream, constants: Constants[AnyWeights]) -> None:
        self.constants, self.weights = constants, constants.weights
        self.launches: list[Launch] = []
        self.empty = Scratch(stream).array
        self.stream = stream
        self._shaped: dict[object, Shaped] = {}

    def recorded(self) -> list[Launch]:
        """What was recorded since the last time."""
        launches, self.launches = self.launches, []
        return launches

    def finish(self) -> LaunchGraph:
        return LaunchGraph(self.stream, self.recorded())

    def _launch(
        self, shaped: Shaped, grid: tuple[int, int, int], *arguments: Argument | None
    ) -> None:
        values = (
            0 if a is None else a.address if isinstance(a, DeviceArray) else a for a in arguments
        )
        self.launches.append(Launch(shaped, grid, tuple(values)))

    def spread(
        self,
        name: str,
        threads: int,
        *arguments: Argument | None,
        file: Path = KERNELS / "rows.cu",
        defines: Defines = NO_DEFINES,
        objects: int = 1,
    ) -> None:
        """Launches a kernel that has no tiles."""
        if name not in self._shaped:
            kernel = self.stream.gpu.kernel(file, name, defines)
            self._shaped[name] = Shaped(kernel, _THREADS)
        self._launch(self._shaped[name], (covering(threads, _THREADS), objects, 1), *arguments)

    def _tiled(self, file: str, name: str, tile: tiles.LinearTile | tiles.AttentionTile) -> Shaped:
        if tile not in self._shaped:
            defines = tiles.macros(tile, self.as_turing)
            kernel = self.stream.gpu.kernel(KERNELS / file, name, defines)
            self._shaped[tile] = Shaped(kernel, tile.threads, tile.shared_bytes)
        return self._shaped[tile]

    def _fill(self, name: str, out: DeviceArray, *arguments: Argument | None) -> DeviceArray:
        rows, width = out.shape
        _require(width % 8 == 0, "widths that divide by 8")
        self.spread(name, rows * width // 8, out, rows, width, *arguments)
        return out

    def linear(
        self,
        x: DeviceArray,
        layer: Layer | str,
        activation: Activation = Activation.NONE,
        *,
        add: DeviceArray | None = None,
        turn: DeviceArray | None = None,
        places: DeviceArray | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        """The rows of `add` or `turn` are taken in turn, or as `places` names them."""
        if isinstance(layer, str):
            layer = self.constants.layer(Weights.linear, layer)
        rows, (groups, columns, depth) = x.shape[0], layer.matrix.shape
        _require(x.shape[1] == groups * depth, "layers that fit each other")
        _require(columns % 8 == 0 == depth % 8, "widths that divide by 8")
        out, table = out or self.empty((rows, groups * columns)), add or turn
        tile = tiles.linear_tile(rows, columns, self.stream.gpu.multiprocessors)
        self._launch(
            self._tiled("linear.cu", "linear", tile),
            (covering(columns, tile.columns), covering(rows, tile.rows), groups),
            *(out, _pitch(out), x, _pitch(x), layer.matrix, layer.bias, rows, columns, depth),
            *(table, _pitch(table), table.shape[0] if table else 1, places),
            *(turn.shape[1] if turn else 0, activation),
        )
        return out

    def attend(
        self,
        queries: DeviceArray,
        keys: DeviceArray,
        values: DeviceArray,
        heads: int = 1,
        *,
        groups: int = 1,
        counts: DeviceArray | None = None,
        shares_queries: bool = False,
        windows: tuple[Windows, Windows] | None = None,
    ) -> DeviceArray:
        """Rows fall into equal `groups`, or into the queries' and the keys' `windows`.

        `counts` says how many of each group's keys are in use.
        """
        rows = queries.shape[0] * (groups if shares_queries else 1)
        asking, asked = windows or (Windows(0, 0),) * 2
        if windows:
            groups, query_count, key_rows = asked.count, asking.window**2, asked.window**2
        else:
            query_count, key_rows = rows // groups, keys.shape[0] // groups
        key_width, width = keys.shape[1] // heads, values.shape[1] // heads
        _require(key_width % 8 == 0 == width % 8, "heads whose widths divide by 8")
        tile = tiles.attention_tile(key_width, width, bool(windows), query_count)
        shaped = self._tiled("attention.cu", "attend", tile)
        across = covering(query_count, tile.queries)
        parts = self._parts(shaped, across * heads * groups, key_rows)
        means = self.empty((parts * rows, heads * width))
        log_sums = self.empty((parts * rows * heads,), np.float32) if parts > 1 else None
        self._launch(
            shaped,
            (across * parts, heads, groups),
            *(means, log_sums, rows, parts),
            *(queries, _pitch(queries), query_count, 0 if shares_queries else query_count),
            *(keys, _pitch(keys), values, _pitch(values), key_rows, counts),
            *(asking.side, asking.window, asked.side, asked.window),
        )
        if parts == 1:
            return means
        merged = self._fill("merge", self.empty((rows * heads, width)), means, log_sums, parts)
        return merged.reshape(rows)

    def _parts(self, shaped: Shaped, blocks: int, keys: int) -> int:
        """Into how many to cut the keys, so that the last wave of blocks fills the card."""
        at_once = shaped.blocks_per_multiprocessor * self.stream.gpu.multiprocessors

        def cost(parts: int) -> float:
            return covering(blocks * parts, at_once) * (keys / parts + _LEAST_KEYS)

        return min(range(1, max(keys // _LEAST_KEYS, 1) + 1), key=cost)

    def norm(
        self,
        x: DeviceArray,
        name: str,
        epsilon: float = 1e-5,
        *,
        gelu: bool = False,
        bias: DeviceArray | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        rows, width = x.shape
        _require(width % 8 == 0 and width <= _WIDEST_NORM, f"norms up to {_WIDEST_NORM} wide")
        lanes = min(1 << (covering(width, 24) - 1).bit_length(), 32)
        out, scale = out or self.empty(x.shape), self.constants[f"{name}.weight"]
        layer = scale, bias or self.constants[f"{name}.bias"], float(epsilon)
        self.spread("normalise", rows * lanes, out, rows, width, x, *layer, lanes, gelu)
        return out

    def take(
        self,
        x: DeviceArray,
        *,
        picks: DeviceArray | None = None,
        add: DeviceArray | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        out = out or self.empty(x.shape)
        return self._fill("take", out, x, x.shape[0], picks, add, add.shape[0] if add else 1)

    def pool(self, x: DeviceArray, side: int) -> DeviceArray:
        out = self.empty((x.shape[0] // 4, x.shape[1]))
        return self._fill("pool", out, x, _pitch(x), side // 2)

    def unfold(self, x: DeviceArray, side: int, kernel: int, stride: int) -> DeviceArray:
        """With a linear layer after it, this is a convolution."""
        rows, channels = x.shape
        out = self.empty((rows // stride**2, aligned(kernel * kernel * channels, 8)))
        return self._fill("unfold", out, x, side, channels, kernel, stride)

    def depthwise(
        self, x: DeviceArray, side: int, taps: DeviceArray, bias: DeviceArray
    ) -> DeviceArray:
        _require(taps.shape[0] == 7 * 7, "depthwise convolutions of 7×7")
        (rows, width), out = x.shape, self.empty(x.shape)
        self.spread("depthwise", rows * width // 16, out, rows, width, x, taps, bias, side)
        return out
