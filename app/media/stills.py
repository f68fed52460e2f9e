"""Reads still pictures: TIFF with tifffile, film's formats with FFmpeg, the rest with Pillow."""

import os
import struct
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from maskscope.app.media.container import open_file, video_in
from maskscope.app.media.frames import samples_of, to_picture
from maskscope.app.media.levels import needed_levels
from maskscope.app.media.samples import Samples, opaque_rgba
from maskscope.app.media.suffixes import HEIF, SPECIALIST_PICTURES, TIFF
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Orientation, Picture, require_size, too_large
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file, stamp_of

if TYPE_CHECKING:
    from maskscope.app.media.tiff import Tiff

_EXIF_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_x=True, flip_y=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_x=True, flip_y=True),
    8: Orientation(transpose=True, flip_y=True),
}
_EXR_REMEDY = "save R, G and B, or Y, in its first part, all of one type, with ZIP or PIZ"
# What the libraries raise for a damaged file.
_DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, RuntimeError, LookupError, TypeError),
    *(ArithmeticError, struct.error, av.FFmpegError),
)

# Our own limit is checked before any pixel is read.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Still:
    """A picture that has been read, and waits for its levels."""

    picture: Callable[[Levels | None], Picture]
    samples: Samples | None = None  # if levels apply
    has_more: bool = False  # its file holds other pictures too
    note: str | None = None


def _from_samples(samples: Samples, exif_orientation: int) -> Still:
    orientation = _EXIF_ORIENTATIONS.get(exif_orientation, Orientation())
    return Still(
        lambda levels: Picture((samples.to_rgba(levels),), None, orientation),
        samples if samples.is_deep else None,
    )


def _decode(path: Path) -> av.VideoFrame:
    with open_file(path) as container:
        for frame in container.decode(video_in(container, str(path))):
            return frame
    raise EOFError


def _with_ffmpeg(path: Path) -> Still:
    try:
        frame = _decode(path)
    except _DAMAGE as error:
        kind = path.suffix[1:].upper()
        remedy = _EXR_REMEDY if kind == "EXR" else "convert it to TIFF or PNG"
        raise InputError(
            f"{path} is damaged, or is a kind of {kind} that cannot be read; {remedy}."
        ) from error
    return Still(partial(to_picture, frame, Orientation(), None, None), samples_of(frame))


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Returns whether Pillow would cut the colours of a PNG or PPM down to 8 bits."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    stored = image.tile[0].args
    return stored[-1] > 255 if isinstance(stored, tuple) else ";16" in str(stored)


def _with_pillow(path: Path, page: int = 0) -> Still:
    if path.suffix.lower() in HEIF:  # FFmpeg would give one tile of a phone's photo
        from pillow_heif import register_heif_opener

        register_heif_opener()
    # Given a path, Pillow maps a grey TIFF into memory, and scrambles one that is turned.
    with path.open("rb") as file, Image.open(file) as image:
        if page:
            image.seek(page)
        require_size(*image.size)
        profile, samples = image.info.get("icc_profile"), None
        if image.mode[0] in "IF":
            white = 1 if image.mode == "F" else 65535
            values = np.asarray(image, np.uint16 if image.format == "PPM" and white > 1 else None)
            samples = Samples(values[..., None], white, profile=profile)
        elif _has_deep_colour(image) and (samples := samples_of(_decode(path))):
            samples = replace(samples, profile=profile, keeps_high_byte=image.format == "PNG")
        else:
            rgba = opaque_rgba(image, profile)
        turn = image.getexif().get(ExifTags.Base.Orientation, 1)
        has_more = getattr(image, "is_animated", False) and image.format != "MPO"  # a preview
    if samples:
        return replace(_from_samples(samples, turn), has_more=has_more)
    picture = Picture((rgba,), None, _EXIF_ORIENTATIONS.get(turn, Orientation()))
    return Still(lambda _: picture, has_more=has_more)


def _read_single(path: Path, page: int) -> Still:
    if (suffix := path.suffix.lower()) in SPECIALIST_PICTURES:
        return _with_ffmpeg(path)
    try:
        return _with_pillow(path, page)
    except UnidentifiedImageError:
        if suffix in (".jpg", ".jpeg"):  # Pillow knows no JPEG of 12 or 16 bits
            with suppress(InputError):
                if (still := _with_ffmpeg(path)).samples:
                    return still
        raise


def _with_tifffile(tiff: "Tiff", frame: int) -> Still:
    try:
        if found := tiff.read(frame):
            still = replace(_from_samples(found[0], tiff.orientation(frame)), note=found[1])
        else:
            still = _with_pillow(tiff.path, tiff.page_number(frame))
    except _DAMAGE as error:
        if not (kind := tiff.describe(frame)):
            raise
        raise InputError(
            f"{tiff.path} is damaged, or is a kind of TIFF that cannot be read ({kind}); "
            "save it again as grey or RGB."
        ) from error
    return replace(still, has_more=len(tiff) > 1)


class StillReader:
    """Reads pictures, and keeps the last TIFF open, since finding a page in it anew is slow."""

    def __init__(self) -> None:
        self._tiff: Tiff | None = None
        self._opened: object = None

    def _open_tiff(self, path: Path) -> "Tiff | None":
        """Returns None unless the file is a TIFF, both by its name and by its content."""
        if path.suffix.lower() not in TIFF or not os.path.isfile(path):
            return None
        if (wanted := (path, stamp_of(path))) != self._opened:
            from maskscope.app.media.tiff import Tiff

            self.close()
            with suppress(*_DAMAGE):
                self._tiff, self._opened = Tiff(path), wanted
        return self._tiff

    def count_pages(self, path: Path) -> int:
        """Returns the number of pictures in a TIFF stack, and 1 for any other file."""
        return len(tiff) if (tiff := self._open_tiff(path)) else 1

    def read(self, path: Path, page: int = 0) -> Still:
        require_file(path, "picture")
        try:
            if tiff := self._open_tiff(path):
                return _with_tifffile(tiff, page)
            return _read_single(path, page)
        except Image.DecompressionBombError as error:
            raise too_large(str(path)) from error
        except _DAMAGE as error:
            raise InputError(
                f"{path} is not a picture, or is truncated; check that it opens in a viewer."
            ) from error

    def close(self) -> None:
        if self._tiff:
            self._tiff.close()
        self._tiff = self._opened = None


def read_picture(path: Path, levels: Levels | None = None) -> Picture:
    """Reads any still picture, or the first page of a stack. Raises `InputError`.

    Without `levels` it looks as it would as a source, so a narrow range is stretched.
    """
    with closing(StillReader()) as reader:
        still = reader.read(path)
    if levels is None and still.samples and still.samples.may_be_measurements:
        levels = needed_levels([still.samples])
    return still.picture(levels if still.samples else None)
