"""Reads the fixed picture that a model's second input gets, such as a photo of the empty scene."""

import io
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import require_size
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file, stamp_of

_REMEDY = "save it as a PNG or JPEG of 8 bits"


def read_rgba(path: Path) -> HostArray:
    """Returns the picture upright, in sRGB and over black, as a source's pictures are."""
    require_file(path, "picture")
    return _decoded(path, stamp_of(path))


@lru_cache(maxsize=2)
def _decoded(path: Path, stamp: object) -> HostArray:
    try:
        with path.open("rb") as file, Image.open(file) as image:
            require_size(*image.size)
            if image.mode[0] in "IF":  # which of its levels is white cannot be told
                raise InputError(f"The picture {path} has more than 8 bits; {_REMEDY}.")
            rgba = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture; {_REMEDY}.") from error
    if profile := rgba.info.get("icc_profile"):
        with suppress(OSError, ImageCms.PyCMSError):  # it is damaged, or not for RGB
            own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            ImageCms.profileToProfile(rgba, own, ImageCms.createProfile("sRGB"), inPlace=True)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", rgba.size, "black"), rgba))
