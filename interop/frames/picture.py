"""Defines a frame as its source delivers it: planes, colour, orientation and time."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.colour import Colour
from maskscope.interop.frames.device_pixels import DevicePixels
from maskscope.interop.frames.sampling import MAX_SIDE
from maskscope.interop.system.errors import InputError

MAX_PIXELS = 1 << 27  # 16384×8192
SQUARE = Fraction(1)


@dataclass(frozen=True)
class Orientation:
    """The transform that makes a stored picture upright: first the transpose, then the flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False


@dataclass(frozen=True)
class Picture:
    """One frame of a source. It is immutable, so any thread may read it.

    `planes` is Y, U and V (chroma at full or half size on each axis) with a `colour`, or one opaque
    H×W×4 RGBA plane without. That plane may also be unbounded float32, with 1 for white; it is then
    upright and has square pixels. On the GPU, one `DevicePixels` holds all the planes.
    """

    planes: tuple[HostArray | DevicePixels, ...]
    colour: Colour | None = None
    orientation: Orientation = Orientation()
    sample_aspect: Fraction = SQUARE
    timestamp: float = 0.0  # seconds after the source's first frame
    index: int = 0
    stem: str | None = None  # the name of its own file without the suffix, if it has one
    is_substitute: bool = False  # a neighbour, shown in place of a frame that cannot be decoded

    def __post_init__(self) -> None:
        require_size(*self.stored_size)
        require_size(*self.size)

    @property
    def is_float(self) -> bool:
        return self.planes[0].dtype.kind == "f"

    @property
    def host_planes(self) -> list[HostArray]:
        held = (p.on_host() if isinstance(p, DevicePixels) else [p] for p in self.planes)
        return [plane for planes in held for plane in planes]

    @property
    def stored_size(self) -> tuple[int, int]:
        height, width = self.planes[0].shape[:2]
        return width, height

    @property
    def square_width(self) -> int:
        """The stored width in square pixels."""
        wide, high = self.sample_aspect.as_integer_ratio()
        return max(1, (2 * self.stored_size[0] * wide + high) // (2 * high))

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and height when upright and in square pixels."""
        width, height = self.square_width, self.stored_size[1]
        return (height, width) if self.orientation.transpose else (width, height)


def too_large(subject: str) -> InputError:
    return InputError(
        f"{subject} is past the limit of {MAX_SIDE} pixels a side and "
        f"{MAX_PIXELS // 10**6} million in all; scale it down."
    )


def require_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise too_large(f"A picture of {width}×{height}")
