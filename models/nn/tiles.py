"""Chooses how to divide a product among blocks and warps, within 64 KiB of shared memory."""

from dataclasses import asdict, dataclass

from maskscope.interop.cuda.arrays import aligned


@dataclass(frozen=True)
class LinearTile:
    """Holds the tile sizes that linear.cu is compiled with, as macros."""

    rows: int
    columns: int
    depth: int
    warps_down: int
    warps_across: int
    stages: int
    blocks: int  # how many must fit in a multiprocessor's registers at once

    @property
    def threads(self) -> int:
        return 32 * self.warps_down * self.warps_across

    @property
    def shared_bytes(self) -> int:
        return 2 * self.stages * (self.rows + self.columns) * self.depth


@dataclass(frozen=True)
class AttentionTile:
    """Holds the tile sizes that attention.cu is compiled with, as macros."""

    key_width: int
    value_width: int
    in_windows: bool
    warps: int
    queries: int
    keys: int
    stages: int
    blocks: int
    is_weighted: bool = False

    @property
    def threads(self) -> int:
        return 32 * self.warps

    @property
    def shared_bytes(self) -> int:
        pitch = aligned(self.key_width, 16) + aligned(self.value_width, 16)
        return 2 * self.stages * self.keys * pitch


def macros(tile: LinearTile | AttentionTile, as_turing: bool = False) -> dict[str, int]:
    return {name.upper(): value for name, value in asdict(tile).items()} | {"AS_TURING": as_turing}


# Each tile's measured time per output, relative to the first tile's.
_LINEAR_COSTS = {
    LinearTile(128, 128, 64, 2, 2, 2, 2): 1.0,
    LinearTile(128, 96, 64, 4, 1, 2, 3): 0.95,
    LinearTile(64, 64, 64, 2, 2, 3, 4): 1.1,
    LinearTile(32, 64, 128, 2, 2, 2, 4): 1.4,
}
LINEAR_TILES = tuple(_LINEAR_COSTS)
_LONE_BLOCK = 1.5  # the cost of a block whose latency no other block hides


def ceil_div(length: int, step: int) -> int:
    return -(-length // step)


def linear_tile(rows: int, columns: int, multiprocessors: int) -> LinearTile:
    def cost(tile: LinearTile) -> float:
        blocks = ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns)
        waves = max(ceil_div(blocks, multiprocessors), _LONE_BLOCK)
        return waves * tile.rows * tile.columns * _LINEAR_COSTS[tile]

    return min(LINEAR_TILES, key=cost)


def attention_tile(
    key_width: int, value_width: int, in_windows: bool, queries: int
) -> AttentionTile:
    """Chooses a tile. With 32 queries per warp, keys are read from shared memory half as often."""
    widths, is_large = (key_width, value_width, in_windows), queries >= 2048
    if value_width > 128:  # the registers hold no more
        return AttentionTile(*widths, 4, 64, 32, 2, 2)
    if key_width > 128:
        return AttentionTile(*widths, 4, 128 if is_large else 64, 32, 2, 2)
    if queries <= 16:
        return AttentionTile(*widths, 2, 32, 16, 2, 8)
    if is_large and key_width > 32:
        return AttentionTile(*widths, 4, 128, 64, 2, 2)
    return AttentionTile(*widths, 4, 64, 64, 2, 3)
