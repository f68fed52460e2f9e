"""Writes picture files atomically."""

import io
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.files import write_atomically, writing
from maskscope.render.palette import palette


def _write(path: Path, image: Image.Image, kind: str, **options: Any) -> None:
    data = io.BytesIO()  # given a file, Pillow's JPEG encoder takes a short write for a whole one
    image.save(data, kind, **options)
    with writing(path):
        write_atomically(path, data.getvalue(), sync=False)


def write_picture(path: Path, rgba: HostArray) -> None:
    """Writes a JPEG for the suffix .jpg, or else a PNG, which has alpha only if it needs it."""
    image = Image.fromarray(rgba)
    if path.suffix == ".jpg":
        _write(path, image.convert("RGB"), "JPEG", quality=95, subsampling=0)
    else:
        is_opaque = rgba[..., 3].min() == 255
        _write(path, image.convert("RGB") if is_opaque else image, "PNG", compress_level=3)


def cleared(rgba: HostArray) -> HostArray:
    """Zeroes transparent pixels in place, so that they neither take space nor leak."""
    rgba.view(np.uint32)[rgba[..., 3] == 0] = 0
    return rgba


def write_cutout(path: Path, rgba: HostArray) -> None:
    _write(path, Image.fromarray(cleared(rgba)), "PNG", compress_level=3)


def write_matte(path: Path, rgba: HostArray) -> None:
    _write(path, Image.fromarray(rgba[..., 3]), "PNG", compress_level=1, compress_type=zlib.Z_RLE)


@cache
def _mask_palette() -> bytes:
    return bytes(3) + palette(256)[1:].tobytes()


def write_mask(path: Path, labels: HostArray) -> None:
    """Writes 8-bit labels as a palette PNG, and wider ones as 16-bit grey."""
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(_mask_palette())
    _write(path, image, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
