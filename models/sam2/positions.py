"""Computes SAM's position encodings. They do not depend on the input, so they become constants."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray


def frequencies(count: int) -> HostArray:
    """Returns `count` frequencies for a sine encoding, in which each value appears twice."""
    return np.asarray(10000.0 ** (-2 * (np.arange(count) // 2) / count))


def _grid(side: int) -> tuple[HostArray, HostArray]:
    """Returns the row and the column of each token, as column vectors."""
    tokens = np.arange(side * side)[:, None]
    return tokens // side, tokens % side


def sine_table(side: int, channels: int) -> HostArray:
    """Returns tokens × channels: alternating sines and cosines of the row, then of the column."""
    half = channels // 2
    angles = np.hstack([(at + 1) / side * 2 * np.pi * frequencies(half) for at in _grid(side)])
    table: HostArray = np.where(np.arange(channels) % 2, np.cos(angles), np.sin(angles))
    return table


def fourier_features(points_xy: HostArray, directions: HostArray) -> HostArray:
    """Returns a row of Fourier features for each point, whose coordinates run from 0 to 1."""
    angles = 2 * np.pi * (2 * points_xy - 1) @ directions
    return np.hstack([np.sin(angles), np.cos(angles)])


def fourier_table(side: int, directions: HostArray) -> HostArray:
    """Returns tokens × channels: each token's centre, encoded like a prompt's point."""
    rows, columns = _grid(side)
    return fourier_features((np.hstack([columns, rows]) + 0.5) / side, directions)


def rotary_angles(side: int, channels: int, theta: float) -> HostArray:
    """Returns tokens × channel pairs of angles: half follow the column, and the rest the row."""
    rows, columns = _grid(side)
    speeds = theta ** (-np.arange(0, channels // 2, 2) / (channels // 2))
    return np.hstack([columns * speeds, rows * speeds])


def bicubic_matrix(source_size: int, target_size: int) -> HostArray:
    """Returns the target × source matrix of PyTorch's bicubic, which is sharper than Pillow's."""
    a = -0.75
    centres = (np.arange(target_size)[:, None] + 0.5) * source_size / target_size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - taps)
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)
    matrix = np.zeros((target_size, source_size))
    np.add.at(matrix, (np.arange(target_size)[:, None], taps.clip(0, source_size - 1)), weights)
    return matrix
