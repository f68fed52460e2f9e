"""A binary mask at a picture's full size, kept small enough to hold thousands."""

import zlib
from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import HostArray

PixelBox = tuple[int, int, int, int]  # left, top, right, bottom; the last two lie outside


def box_of(inside: HostArray) -> PixelBox:
    """Returns the smallest box around the true values, or zeros if there are none."""
    rows = np.flatnonzero(inside.any(axis=1))
    if not len(rows):
        return 0, 0, 0, 0
    columns = np.flatnonzero(inside[rows[0] : rows[-1] + 1].any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


@dataclass(frozen=True, slots=True)
class Bitmap:
    size: tuple[int, int]  # of the picture
    box: PixelBox
    data: bytes  # the box's pixels row by row, eight to a byte, deflated

    @classmethod
    def of(cls, inside: HostArray) -> "Bitmap":
        """Takes a boolean array of the whole picture."""
        left, top, right, bottom = box = box_of(inside)
        bits = np.packbits(inside[top:bottom, left:right])
        return cls((inside.shape[1], inside.shape[0]), box, zlib.compress(bits.tobytes()))

    @property
    def is_empty(self) -> bool:
        return self.box[2] == 0

    @property
    def place(self) -> tuple[slice, slice]:
        """The rows and columns of `cropped` in the picture."""
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    def cropped(self) -> HostArray:
        left, top, right, bottom = self.box
        shape, bits = (bottom - top, right - left), zlib.decompress(self.data)
        values = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1])
        return values.reshape(shape).view(bool)

    def pixels(self) -> HostArray:
        inside = np.zeros(self.size[::-1], bool)
        inside[self.place] = self.cropped()
        return inside
