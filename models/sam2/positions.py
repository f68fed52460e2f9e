"""The tables by which SAM tells positions apart. None is learnt, so all become constants."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray


def frequencies(count: int) -> HostArray:
    """Each stands twice."""
    return np.asarray(10000.0 ** (-2 * (np.arange(count) // 2) / count))


def _grid(side: int) -> tuple[HostArray, HostArray]:
    """The row and the column of each token, as columns."""
    tokens = np.arange(side * side)[:, None]
    return tokens // side, tokens % side


def sine_table(side: int, channels: int) -> HostArray:
    """Tokens × channels: sine and cosine in turn, of the row and then of the column."""
    half = channels // 2
    angles = np.hstack([(at + 1) / side * 2 * np.pi * frequencies(half) for at in _grid(side)])
    table: HostArray = np.where(np.arange(channels) % 2, np.cos(angles), np.sin(angles))
    return table


def fourier_features(places_xy: HostArray, directions: HostArray) -> HostArray:
    """A row for each place, whose coordinates run from 0 to 1."""
    angles = 2 * np.pi * (2 * places_xy - 1) @ directions
    return np.hstack([np.sin(angles), np.cos(angles)])


def fourier_table(side: int, directions: HostArray) -> HostArray:
    """Tokens × channels: each token's centre, encoded as a point is."""
    rows, columns = _grid(side)
    return fourier_features((np.hstack([columns, rows]) + 0.5) / side, directions)


def rotary_angles(side: int, channels: int, theta: float) -> HostArray:
    """Tokens × pairs of channels: the first half turns with the column, the rest with the row."""
    rows, columns = _grid(side)
    speeds = theta ** (-np.arange(0, channels // 2, 2) / (channels // 2))
    return np.hstack([columns * speeds, rows * speeds])


def bicubic_matrix(source_size: int, target_size: int) -> HostArray:
    """Target × source: PyTorch's bicubic, whose kernel is sharper than Pillow's."""
    a = -0.75
    centres = (np.arange(target_size)[:, None] + 0.5) * source_size / target_size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)
    matrix = np.zeros((target_size, source_size))
    np.add.at(matrix, (np.arange(target_size)[:, None], taps.clip(0, source_size - 1)), weights)
    return matrix
