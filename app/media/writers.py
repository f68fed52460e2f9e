"""Writes PNG files, each whole or not at all."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from maskscope.interop.arrays import HostArray
from maskscope.interop.errors import MaskscopeError
from maskscope.interop.files import write_atomically
from maskscope.render.palette import palette


def _write(path: Path, image: Image.Image, compression: int) -> None:
    data = io.BytesIO()
    image.save(data, "PNG", compress_level=compression)
    try:
        write_atomically(path, data.getvalue())
    except OSError as error:
        raise MaskscopeError(f"{path} cannot be written: {error.strerror}.") from error


def write_picture(path: Path, rgba: HostArray) -> None:
    """Keeps the alpha channel only where something is transparent."""
    image = Image.fromarray(rgba)
    _write(path, image.convert("RGB") if rgba[..., 3].min() == 255 else image, 3)


def write_mask(path: Path, labels: HostArray) -> None:
    """A palette PNG from 8-bit labels, 16-bit grey from wider ones."""
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(bytes(3) + palette(256)[1:].tobytes())
    _write(path, image, 2)
