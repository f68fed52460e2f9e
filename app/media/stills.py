"""Reads still pictures."""

import io
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from maskscope.interop.frames.picture import Orientation, Picture, require_size, too_large
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file

_HEIF = (".heic", ".heif")
_EXIF_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_x=True, flip_y=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}

# Our own limit is checked before any pixel is read.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _to_8_bit(image: Image.Image) -> Image.Image:
    """Scales an integer or float image to 8 bits. Pillow's own conversion would clip at 255."""
    if image.mode[0] not in "IF":
        return image
    white = 1 if image.mode == "F" else 65535
    values = np.nan_to_num(np.asarray(image, np.float32)).clip(0, white)
    return Image.fromarray((values * (255 / white) + 0.5).astype(np.uint8))


@lru_cache(maxsize=4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns a transform to sRGB, or None if the profile is sRGB, damaged or unsuitable."""
    with suppress(OSError, ImageCms.PyCMSError):
        own = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in (own.profile.profile_description or ""):
            srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
            return ImageCms.ImageCmsTransform(own, srgb, mode, "RGBA")
    return None


def _opaque(image: Image.Image) -> Image.Image:
    profile, has_alpha = image.info.get("icc_profile"), image.has_transparency_data
    if image.mode != "CMYK":
        image = _to_8_bit(image).convert("RGBA")
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    rgba = image if image.mode == "RGBA" else image.convert("RGBA")
    if has_alpha:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), rgba)
    rgba.putalpha(255)
    return rgba


def read_page(path: Path, page: int) -> tuple[Picture, bool]:
    """Returns one picture of the file, and whether it has several."""
    require_file(path, "picture")
    if path.suffix.lower() in _HEIF:  # FFmpeg would give one tile of a phone's photo
        from pillow_heif import register_heif_opener

        register_heif_opener()
    try:
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles one that is turned.
        with path.open("rb") as file, Image.open(file) as image:
            if page:
                image.seek(page)
            require_size(*image.size)
            rgba = np.asarray(_opaque(image))
            orientation = _EXIF_ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
            has_more = getattr(image, "is_animated", False) and image.format != "MPO"  # a preview
    except Image.DecompressionBombError as error:
        raise too_large(str(path)) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a picture, or is truncated; check that it opens in a viewer."
        ) from error
    return Picture((rgba,), None, orientation or Orientation()), has_more


def read_picture(path: Path) -> Picture:
    """Reads any still picture, or the first page of a stack. Raises `InputError`."""
    return read_page(path, 0)[0]


def count_pages(path: Path) -> int:
    """Returns the number of pictures in a TIFF stack, and 1 for any other file."""
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(OSError, ValueError, TypeError), Image.open(path) as image:
            return getattr(image, "n_frames", 1)
    return 1
