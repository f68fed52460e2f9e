"""Records a network's layers as kernel launches. Tensors are float16, with one row per token."""

from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Generic

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, aligned
from maskscope.interop.cuda.kernels import NO_DEFINES, Defines
from maskscope.interop.cuda.launches import KernelConfig, Launch, LaunchGraph
from maskscope.interop.cuda.stream import Argument, Stream
from maskscope.models.nn import tiles
from maskscope.models.nn.storage import Constants, Layer, Scratch
from maskscope.models.nn.tiles import ceil_div
from maskscope.models.nn.weights import AnyWeights, Weights

KERNELS = Path(__file__).with_name("kernels")
_THREADS = 256
_MAX_NORM_WIDTH = 1280
_MIN_KEYS = 256  # for each part of an attention
_USUALLY_ONE_IN = 4  # of `UsedRows` is in use, which is what tiles and parts are chosen for


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    GELU = 2


@dataclass(frozen=True)
class Windows:
    """Divides a square picture into square windows of tokens, which may overhang its edge."""

    side: int
    window: int

    @property
    def count(self) -> int:
        return ceil_div(self.side, self.window) ** 2


@dataclass(frozen=True)
class UsedRows:
    """Says how many rows at the start of each equal group are in use, where the GPU decides that.

    A group must be whole tiles long. The other rows are skipped, and hold garbage.
    """

    numbers: DeviceArray  # each row's own number, or −1 if it is not in use
    counts: DeviceArray  # for each group


def _pitch(x: DeviceArray | None) -> int:
    return x.strides[0] // x.dtype.itemsize if x else 0


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the float16 kernels need {what}")


def split(x: DeviceArray, parts: int) -> list[DeviceArray]:
    """Splits `x` into `parts` views with equal numbers of columns."""
    width = x.shape[1] // parts
    return [x.columns(n * width, (n + 1) * width) for n in range(parts)]


class Program(Generic[AnyWeights]):
    """Records layers as launches. Each layer returns a new tensor, or fills `out`."""

    as_turing = False  # lets tests run the RTX 20 series' code path on any card

    def __init__(self, stream: Stream, constants: Constants[AnyWeights]) -> None:
        self.constants, self.weights = constants, constants.weights
        self.launches: list[Launch] = []
        self.stream, self._scratch = stream, Scratch(stream)
        self._kernels: dict[object, KernelConfig] = {}

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float16) -> DeviceArray:
        return self._scratch.array(shape, dtype)

    def fresh(self) -> "Program[AnyWeights]":
        """Returns a program with the same weights, and scratch memory of its own."""
        return Program(self.stream, self.constants)

    def close(self) -> None:
        self._scratch.close()

    def take_launches(self) -> list[Launch]:
        """Returns the launches recorded since the last call, and starts a new list."""
        launches, self.launches = self.launches, []
        return launches

    def finish(self) -> LaunchGraph:
        return LaunchGraph(self.stream, self.take_launches())

    def _launch(
        self, config: KernelConfig, grid: tuple[int, int, int], *arguments: Argument | None
    ) -> None:
        values = (
            0 if a is None else a.address if isinstance(a, DeviceArray) else a for a in arguments
        )
        self.launches.append(Launch(config, grid, tuple(values)))

    def launch_untiled(
        self,
        name: str,
        threads: int,
        *arguments: Argument | None,
        file: Path = KERNELS / "rows.cu",
        defines: Defines = NO_DEFINES,
        objects: int = 1,
    ) -> None:
        """Records the launch of an untiled kernel, with `threads` threads for each object."""
        if name not in self._kernels:
            self._kernels[name] = self._load(file, name, defines, _THREADS)
        self._launch(self._kernels[name], (ceil_div(threads, _THREADS), objects, 1), *arguments)

    def _tiled(
        self, file: str, name: str, tile: tiles.LinearTile | tiles.AttentionTile
    ) -> KernelConfig:
        if tile not in self._kernels:
            defines = tiles.macros(tile, self.as_turing)
            block = tile.threads, tile.shared_bytes
            self._kernels[tile] = self._load(KERNELS / file, name, defines, *block)
        return self._kernels[tile]

    def _load(
        self, file: Path, name: str, defines: Defines, threads: int, shared_bytes: int = 0
    ) -> KernelConfig:
        return KernelConfig(self.stream.gpu.kernel(file, name, defines), threads, shared_bytes)

    def _fill(self, name: str, out: DeviceArray, *arguments: Argument | None) -> DeviceArray:
        rows, width = out.shape
        _require(width % 8 == 0, "widths that divide by 8")
        self.launch_untiled(name, rows * width // 8, out, rows, width, *arguments)
        return out

    def linear(
        self,
        x: DeviceArray,
        layer: Layer | str,
        activation: Activation = Activation.NONE,
        *,
        add: DeviceArray | None = None,
        rotary: DeviceArray | None = None,
        indices: DeviceArray | None = None,
        used: UsedRows | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        """Records a linear layer, which adds `add` or applies the rotary embedding `rotary`.

        Their rows are used cyclically, or as `indices` lists them. A negative index ends a group.
        """
        if isinstance(layer, str):
            layer = self.constants.layer(Weights.linear, layer)
        rows, (groups, columns, depth) = x.shape[0], layer.matrix.shape
        _require(x.shape[1] == groups * depth, "layers that fit each other")
        _require(columns % 8 == 0 == depth % 8, "widths that divide by 8")
        out, table = out or self.empty((rows, groups * columns)), add or rotary
        usual_rows, indices = (
            (rows // _USUALLY_ONE_IN, indices or used.numbers) if used else (rows, indices)
        )
        tile = tiles.linear_tile(usual_rows, columns, self.stream.gpu.multiprocessors)
        self._launch(
            self._tiled("linear.cu", "linear", tile),
            (ceil_div(columns, tile.columns), ceil_div(rows, tile.rows), groups),
            *(out, _pitch(out), x, _pitch(x), layer.matrix, layer.bias, rows, columns, depth),
            *(table, _pitch(table), table.shape[0] if table else 1, indices),
            *(rotary.shape[1] if rotary else 0, activation),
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
        weighted: tuple[UsedRows, DeviceArray] | None = None,
    ) -> DeviceArray:
        """Records attention within equal `groups` of rows, or within `windows`.

        `windows` holds the queries' windows, then the keys'.
        `counts` says how many of each group's keys are in use.
        `weighted` holds the queries that are in use, then how many times each key counts.
        """
        rows = queries.shape[0] * (groups if shares_queries else 1)
        query_windows, key_windows = windows or (Windows(0, 0),) * 2
        if windows:
            groups, query_count, key_rows = (
                key_windows.count,
                query_windows.window**2,
                key_windows.window**2,
            )
        else:
            query_count, key_rows = rows // groups, keys.shape[0] // groups
        key_width, width = keys.shape[1] // heads, values.shape[1] // heads
        _require(key_width % 8 == 0 == width % 8, "heads whose widths divide by 8")
        tile = tiles.attention_tile(key_width, width, bool(windows), query_count)
        used, key_weights = weighted or (None, None)
        _require(not used or (heads == 1 and key_rows % tile.keys == 0), "whole tiles of weights")
        config = self._tiled("attention.cu", "attend", replace(tile, is_weighted=bool(used)))
        across, one_in = ceil_div(query_count, tile.queries), _USUALLY_ONE_IN if used else 1
        # Groups that use few rows and many balance out only among smaller blocks.
        blocks = ceil_div(across, one_in * (2 if used and groups > 1 else 1)) * heads * groups
        parts = self._key_splits(config, blocks, key_rows // one_in)
        means = self.empty((parts * rows, heads * width))
        log_sums = self.empty((parts * rows * heads,), np.float32) if parts > 1 else None
        self._launch(
            config,
            (across * parts, heads, groups),
            *(means, log_sums, rows, parts),
            *(queries, _pitch(queries), query_count, 0 if shares_queries else query_count),
            *(keys, _pitch(keys), values, _pitch(values), key_rows, counts),
            *(query_windows.side, query_windows.window, key_windows.side, key_windows.window),
            *(used.counts if used else None, key_weights),
        )
        if parts == 1:
            return means
        merged, numbers = self.empty((rows * heads, width)), used.numbers if used else None
        return self._fill("merge", merged, means, log_sums, parts, numbers).reshape(rows)

    def _key_splits(self, config: KernelConfig, blocks: int, keys: int) -> int:
        """Chooses how many parts to split the keys into, so the last wave fills the GPU."""
        at_once = config.blocks_per_multiprocessor * self.stream.gpu.multiprocessors

        def cost(parts: int) -> float:
            return ceil_div(blocks * parts, at_once) * (keys / parts + _MIN_KEYS)

        return min(range(1, max(keys // _MIN_KEYS, 1) + 1), key=cost)

    def norm(
        self,
        x: DeviceArray,
        name: str,
        epsilon: float = 1e-5,
        *,
        gelu: bool = False,
        bias: DeviceArray | None = None,
        used: UsedRows | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        rows, width = x.shape
        _require(width % 8 == 0 and width <= _MAX_NORM_WIDTH, f"norms up to {_MAX_NORM_WIDTH} wide")
        lanes = min(1 << (ceil_div(width, 24) - 1).bit_length(), 32)
        out, scale = out or self.empty(x.shape), self.constants[f"{name}.weight"]
        layer = scale, bias or self.constants[f"{name}.bias"], float(epsilon)
        how = lanes, gelu, used.numbers if used else None
        self.launch_untiled("normalise", rows * lanes, out, rows, width, x, *layer, *how)
        return out

    def take(
        self,
        x: DeviceArray,
        *,
        indices: DeviceArray | None = None,
        add: DeviceArray | None = None,
        out: DeviceArray | None = None,
    ) -> DeviceArray:
        """Records a copy of `x`, or of its rows listed in `indices`, plus `add` if given."""
        out = out or self.empty(x.shape)
        return self._fill("take", out, x, x.shape[0], indices, add, add.shape[0] if add else 1)

    def pool(self, x: DeviceArray, side: int) -> DeviceArray:
        out = self.empty((x.shape[0] // 4, x.shape[1]))
        return self._fill("pool", out, x, _pitch(x), side // 2)

    def unfold(self, x: DeviceArray, side: int, kernel: int, stride: int) -> DeviceArray:
        """Records an im2col, which a following linear layer turns into a convolution."""
        rows, channels = x.shape
        out = self.empty((rows // stride**2, aligned(kernel * kernel * channels, 8)))
        return self._fill("unfold", out, x, side, channels, kernel, stride)

    def depthwise(
        self, x: DeviceArray, side: int, taps: DeviceArray, bias: DeviceArray
    ) -> DeviceArray:
        _require(taps.shape[0] == 7 * 7, "depthwise convolutions of 7×7")
        (rows, width), out = x.shape, self.empty(x.shape)
        self.launch_untiled("depthwise", rows * width // 16, out, rows, width, x, taps, bias, side)
        return out
