"""Reads a picture file, or plays several as a sequence."""

import io
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from maskscope.app.media.source import Source
from maskscope.interop.frames.picture import Orientation, Picture, require_size, too_large
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file

_HEIF = (".heic", ".heif")
SUFFIXES = (
    *(".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *_HEIF,
)
_RATE = 25.0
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


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def natural_key(name: str | Path) -> tuple[list[int | str], str]:
    """Returns a sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(name)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Returns the picture files among `paths` that are not hidden, in natural order."""
    visible = (p for p in paths if is_picture(p) and not p.name.startswith(".") and p.is_file())
    return sorted(visible, key=natural_key)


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


def _read(path: Path) -> tuple[Picture, bool]:
    """Returns the file's first picture, and whether it has more."""
    require_file(path, "picture")
    if path.suffix.lower() in _HEIF:  # FFmpeg would give one tile of a phone's photo
        from pillow_heif import register_heif_opener

        register_heif_opener()
    try:
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles one that is turned.
        with path.open("rb") as file, Image.open(file) as image:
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


class PictureSource(Source):
    def __init__(self, name: str, paths: list[Path]) -> None:
        super().__init__(name, _RATE)
        self.paths = paths
        self._warned_of_more = False

    @property
    def length(self) -> int:
        return len(self.paths)

    def picture(self, index: int) -> Picture | None:
        if index >= len(self.paths):
            return None
        try:
            picture, has_more = _read(self.paths[index])
            if has_more and not self._warned_of_more:
                self._warned_of_more = True
                self._warn(f"{self.paths[index]} holds several pictures; only the first is shown.")
        except InputError as error:
            if not (substitute := self._neighbour(index)):
                raise
            self._note_damage(f"Frame {index} is left out: {error}")
            picture = replace(substitute, is_substitute=True)
        return replace(picture, timestamp=index / _RATE, index=index, stem=self.paths[index].stem)

    def _neighbour(self, index: int) -> Picture | None:
        for path in (*reversed(self.paths[:index]), *self.paths[index + 1 :]):
            with suppress(InputError):
                return _read(path)[0]
        return None
