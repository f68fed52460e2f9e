"""A picture file, or several played as a sequence."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from maskscope.interop.errors import InputError
from maskscope.interop.files import require_file
from maskscope.interop.picture import Orientation, Picture, require_size

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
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


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def natural_key(name: str | Path) -> tuple[list[int | str], str]:
    """Sorts 2 before 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(name)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """The pictures among `paths`."""
    visible = (p for p in paths if is_picture(p) and not p.name.startswith(".") and p.is_file())
    return sorted(visible, key=natural_key)


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    rgba = image.convert("RGBA")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), rgba)
    return rgba


class PictureSource:
    live = False
    rate = _RATE

    def __init__(self, name: str, paths: list[Path]) -> None:
        self.name = name
        self.paths = paths
        self.length: int | None = len(paths)

    def picture(self, index: int) -> Picture | None:
        if index >= len(self.paths):
            return None
        path = self.paths[index]
        require_file(path, "picture")
        try:
            with Image.open(path) as image:
                require_size(*image.size)
                rgba = np.asarray(_opaque(image))
                turn = _EXIF_ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        except Image.DecompressionBombError as error:
            raise InputError(f"{path} has too many pixels; scale it down.") from error
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(
                f"{path} is not a picture, or is truncated; check that it opens in a viewer."
            ) from error
        return Picture(
            (rgba,),
            None,
            turn or Orientation(),
            timestamp=index / _RATE,
            index=index,
            stem=path.stem,
        )

    def close(self) -> None:
        """No file stays open."""
