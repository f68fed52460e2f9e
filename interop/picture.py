"""A frame as its source delivers it: planes, colour, orientation and time."""

from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from functools import cached_property

from maskscope.interop.arrays import HostArray
from maskscope.interop.errors import InputError
from maskscope.interop.sampling import MAX_SIDE


class Matrix(Enum):
    """The shares of red and blue in luma."""

    BT601 = (0.299, 0.114)
    BT709 = (0.2126, 0.0722)
    BT2020 = (0.2627, 0.0593)


@dataclass(frozen=True)
class Colour:
    """How Y, U and V samples become RGB."""

    matrix: Matrix = Matrix.BT709
    full_range: bool = False
    bits: int = 8


@dataclass(frozen=True)
class Orientation:
    """What makes a stored picture upright: first the transpose, then the flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False


@dataclass(frozen=True)
class Picture:
    """Never changed once made, so any thread may read it.

    `planes` is Y, U and V (chroma at full or half size on each axis) with a `colour`,
    or one opaque H×W×4 RGBA plane without.
    """

    planes: tuple[HostArray, ...]
    colour: Colour | None = None
    orientation: Orientation = Orientation()
    sample_aspect: Fraction = Fraction(1)
    timestamp: float = 0.0  # seconds after the source's first frame
    index: int = 0
    stem: str | None = None  # of its own file, if it has one

    def __post_init__(self) -> None:
        require_size(*self.stored_size)
        require_size(*self.size)

    @property
    def stored_size(self) -> tuple[int, int]:
        height, width = self.planes[0].shape[:2]
        return width, height

    @property
    def square_width(self) -> int:
        """The stored width in square pixels."""
        return max(1, int(self.stored_size[0] * self.sample_aspect + Fraction(1, 2)))

    @cached_property
    def size(self) -> tuple[int, int]:
        """Width and height, upright and in square pixels."""
        width, height = self.square_width, self.stored_size[1]
        return (height, width) if self.orientation.transpose else (width, height)


def require_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(
            f"A picture of {width}×{height} is past the limit of {MAX_SIDE} pixels a side; "
            "scale it down."
        )
