"""How a product is cut up among blocks and warps. None needs more than 64 KiB of shared memory."""

from dataclasses import asdict, dataclass

from maskscope.interop.cuda.arrays import aligned


@dataclass(frozen=True)
class LinearTile:
    """The macros of linear.cu."""

    rows: int
    columns: int
    depth: int
    warps_down: int
    warps_across: int
    stages: int
    blocks: int  # that a multiprocessor's registers must hold

    @property
    def threads(self) -> int:
        return 32 * self.warps_down * self.warps_across

    @property
    def shared_bytes(self) -> int:
        return 2 * self.stages * (self.rows + self.columns) * self.depth


@dataclass(frozen=True)
class AttentionTile:
    """The macros of attention.cu."""

    key_width: int
    value_width: int
    in_windows: bool
    warps: int
    queries: int
    keys: int
    stages: int
    blocks: int

    @property
    def threads(self) -> int:
        return 32 * self.warps

    @property
    def shared_bytes(self) -> int:
        pitch = aligned(self.key_width, 16) + aligned(self.value_width, 16)
        return 2 * self.stages * self.keys * pitch


def macros(tile: LinearTile | AttentionTile, as_turing: bool = False) -> dict[str, int]:
    return {name.upper(): value for name, value in asdict(tile).items()} | {"AS_TURING": as_turing}


# Each with its measured time for an output, relative to the first.
_LINEAR_COSTS = {
    LinearTile(128, 128, 64, 2, 2, 2, 2): 1.0,
    LinearTile(128, 96, 64, 4, 1, 2, 3): 0.95,
    LinearTile(64, 64, 64, 2, 2, 3, 4): 1.1,
    LinearTile(32, 64, 128, 2, 2, 2, 4): 1.4,
}
LINEAR_TILES = tuple(_LINEAR_COSTS)
_LONE_BLOCK = 1.5  # with no other block to hide its waits behind


def covering(length: int, step: int) -> int:
    return -(-length // step)


def linear_tile(rows: int, columns: int, multiprocessors: int) -> LinearTile:
    def cost(tile: LinearTile) -> float:
        blocks = covering(rows, tile.rows) * covering(columns, tile.columns)
        turns = max(covering(blocks, multiprocessors), _LONE_BLOCK)
        return turns * tile.rows * tile.columns * _LINEAR_COSTS[tile]

    return min(LINEAR_TILES, key=cost)


def attention_tile(
    key_width: int, value_width: int, in_windows: bool, queries: int
) -> AttentionTile:
    """With 32 queries for each warp, keys are read from shared memory half as often."""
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
