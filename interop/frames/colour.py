"""Describes a picture's colour space: matrix, range, transfer function and primaries."""

from dataclasses import dataclass
from enum import Enum

Levels = tuple[float, float]  # the stored values that are shown as black and as white


class Matrix(Enum):
    """A YUV matrix, given as the weights of red and blue in luma."""

    BT601 = (0.299, 0.114)
    BT709 = (0.2126, 0.0722)
    BT2020 = (0.2627, 0.0593)
    SMPTE240 = (0.212, 0.087)


class Primaries(Enum):
    """The chromaticities of red, green and blue. White is D65."""

    BT709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
    BT2020 = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
    P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))


class Transfer(Enum):
    SDR = "SDR"
    PQ = "PQ"
    HLG = "HLG"


@dataclass(frozen=True)
class Colour:
    """Describes how Y, U and V samples convert to RGB."""

    matrix: Matrix = Matrix.BT709
    full_range: bool = False
    bits: int = 8
    transfer: Transfer = Transfer.SDR
    primaries: Primaries = Primaries.BT709
    levels: Levels | None = None  # of luma, in place of the range's own

    @property
    def is_displayable(self) -> bool:
        """Whether the RGB can be shown without tone mapping or gamut conversion."""
        return self.transfer is Transfer.SDR and self.primaries is Primaries.BT709
