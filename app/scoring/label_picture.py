"""Reads a label picture: the values that it stores, and the colours that it shows."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from maskscope.app.scoring.soft_edges import THRESHOLD, has_two_levels
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError

VALUES = 1 << 16
BLACK, WHITE = "#000000", "#ffffff"
_MAX_COLOURS = 4096
_PNG_DEPTH = 24  # its place in the header
_JPEG_TINT = 32  # how far the channels of a grey JPEG may drift apart
_DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, RuntimeError, LookupError, TypeError),
    *(ArithmeticError, struct.error, Image.DecompressionBombError),
)


def colour_of(red: int, green: int, blue: int) -> str:
    return f"#{red:02x}{green:02x}{blue:02x}"


def level_of(colour: str) -> int | None:
    """Returns the level of a grey, and None for any other colour."""
    return int(colour[1:3], 16) if colour[1:3] == colour[3:5] == colour[5:] else None


@dataclass(frozen=True)
class LabelPicture:
    """The pixels of a label picture. Colours are written as #rrggbb."""

    path: Path
    values: HostArray
    colours: Mapping[int, str]  # of each value that occurs; empty for a 16-bit level
    palette: tuple[str, ...] = ()  # all of it, if the values are its indices
    has_palette: bool = False  # and the colours are the palette's, which tells the values apart
    has_ids: bool = True  # or the values merely number the colours
    is_lossy: bool = False  # it was split into black and white
    is_inverted: bool = False  # the file stores white as 0, or makes it transparent

    def as_shown(self) -> "LabelPicture":
        """Returns a palette picture as if it had been saved as grey or RGB."""
        if not self.has_palette:
            return self
        levels = {value: level_of(colour) for value, colour in self.colours.items()}
        if None in levels.values():
            return replace(self, palette=(), has_palette=False, has_ids=False)
        table = np.array([levels.get(value, 0) for value in range(256)], np.uint8)
        return _grey(self.path, table.take(self.values), self.is_inverted)

    def split(self) -> "LabelPicture":
        """Returns a grey picture as pure black and white."""
        return _grey(self.path, (self.values >= THRESHOLD) * np.uint8(255), self.is_inverted)


def _distinct(values: HostArray) -> list[int]:
    """Returns the values that occur. It sorts only the runs, which are far fewer."""
    flat = values.ravel()
    found: list[int] = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()
    return found


def _grey(path: Path, values: HostArray, is_inverted: bool = False) -> LabelPicture:
    if values.dtype.kind != "u" or values.itemsize > 2:
        if not (0 <= values.min() <= float(values.max()) < VALUES and (values % 1 == 0).all()):
            raise InputError(
                f"{path} holds no exact ids from 0 to {VALUES - 1}; save it as a PNG of ids."
            )
        values = values.astype(np.uint16)
    colours = {n: colour_of(n, n, n) if n < 256 else "" for n in _distinct(values)}
    if VALUES - 1 in colours:
        colours[VALUES - 1] = WHITE
    return LabelPicture(path, values, colours, is_inverted=is_inverted)


def _palette(path: Path, image: Image.Image) -> LabelPicture:
    values = np.asarray(image.getchannel(0))
    image.apply_transparency()
    rgba = image.getpalette("RGBA") or []
    palette = tuple(colour_of(*rgba[n : n + 3]) for n in range(0, len(rgba), 4))
    rgba += [0, 0, 0, 255] * 256
    colours = {n: colour_of(*rgba[4 * n : 4 * n + 3]) for n in _distinct(values)}
    if len(set(colours.values())) < len(colours):  # then the palette tells nothing
        return replace(_grey(path, values), palette=palette)
    hides_white = any(colours[n] == WHITE and not rgba[4 * n + 3] for n in colours)
    # ImageJ shows a mask's 255 as black, through a palette that runs from white.
    is_inverted = set(colours.values()) <= {BLACK, WHITE} and (
        hides_white or colours.get(255) == BLACK
    )
    picture = LabelPicture(
        path, values, colours, palette, has_palette=True, is_inverted=is_inverted
    )
    is_grey = all(level_of(colour) is not None for colour in colours.values())
    # GIF has no other way to store grey levels.
    return picture.as_shown() if is_grey and image.format == "GIF" else picture


def _coloured(path: Path, rgba: HostArray) -> LabelPicture:
    codes, alpha = rgba.view("<u4")[..., 0] & 0xFFFFFF, rgba[..., 3]
    found, is_hidden = _distinct(codes), alpha == 0
    if is_hidden.any() and found in ([0], [0xFFFFFF]):
        return _grey(path, alpha)
    if all(code == (code & 255) * 0x010101 for code in found):
        hides_white = found == [0, 0xFFFFFF] and not is_hidden.all() and codes[is_hidden].any()
        return _grey(path, rgba[..., 0], bool(hides_white))
    if is_hidden.any() and not is_hidden.all():
        codes[is_hidden] = 0
        found = _distinct(codes)
    if len(found) > _MAX_COLOURS:
        raise InputError(f"{path} holds colours as a photo does, and is no label picture.")
    colours = {n: colour_of(*code.to_bytes(3, "little")) for n, code in enumerate(found)}
    values = np.searchsorted(np.array(found, np.uint32), codes).astype(np.uint16)
    return LabelPicture(path, values, colours, has_ids=False)


def _lossy(path: Path, image: Image.Image) -> LabelPicture:
    grey = np.asarray(image.convert("L"))
    tint = 0 if image.mode == "L" else np.abs(np.asarray(image.convert("YCbCr"))[..., 1:] - 128.0)
    if np.max(tint) > _JPEG_TINT or not has_two_levels(grey):
        raise InputError(
            f"{path} is not just black and white, and JPEG would blur the ids; "
            "save the label pictures as PNG."
        )
    return replace(LabelPicture(path, grey, {}).split(), is_lossy=True)


def _decode(path: Path, image: Image.Image, header: bytes) -> LabelPicture:
    is_lossy = image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
    if is_lossy or (image.format == "WEBP" and b"VP8 " in header):
        return _lossy(path, image)
    if image.mode in ("P", "PA"):
        return _palette(path, image)
    if len(image.getbands()) > 1:
        return _coloured(path, np.asarray(image.convert("RGBA")))
    if image.mode not in ("1", "L"):
        return _grey(path, np.asarray(image))
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    is_white_zero = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    return _grey(path, np.asarray(image.convert("L")), is_white_zero)


def _from_samples(path: Path, samples: HostArray) -> LabelPicture | None:
    """Reads H×W×bands of any type. Returns None for colours that are no bytes."""
    bands = samples[..., : 3 if samples.shape[2] >= 3 else 1]
    if (bands == bands[..., :1]).all():
        return _grey(path, bands[..., 0])
    if not np.isin(bands, np.arange(256)).all():
        return None
    return _coloured(path, np.dstack([bands, np.full(bands.shape[:2], 255)]).astype(np.uint8))


def _tiff_samples(path: Path, page: int) -> HostArray | None:
    from maskscope.app.media.tiff import Tiff

    with closing(Tiff(path)) as tiff:
        found = tiff.read(page)
    return found[0].values if found and not found[0].is_inverted else None


def _low_bytes(path: Path, image: Image.Image, header: bytes) -> LabelPicture | None:
    """Reads 16-bit colour that has small values only, of which Pillow would keep just zeros."""
    samples = None
    if len(image.getbands()) == 1:
        return None
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()):
            samples = _tiff_samples(path, image.tell())
    elif image.format == "PNG" and header[_PNG_DEPTH] == 16:
        from imagecodecs import png_decode

        samples = png_decode(path.read_bytes())
        samples = samples[..., : 3 if samples.shape[2] >= 3 else 1]
    return _from_samples(path, samples) if samples is not None and 0 < samples.max() < 256 else None


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except _DAMAGE as error:
        raise InputError(f"The label picture {path} is damaged or unreadable.") from error


def count_pages(path: Path) -> int:
    with _reading(path) as file:
        try:
            image = Image.open(file)
        except UnidentifiedImageError:
            from maskscope.app.media.tiff import Tiff

            with closing(Tiff(path)) as tiff:
                return len(tiff)
        with image:
            return image.n_frames if isinstance(image, TiffImagePlugin.TiffImageFile) else 1


def read_label_picture(path: Path, page: int = 0) -> LabelPicture:
    """Reads a page of the file. A lossy one is split into black and white, or refused."""
    with _reading(path) as file:
        header = file.read(64)
        try:
            image = Image.open(file)
        except UnidentifiedImageError:  # such as a TIFF of NumPy's int64 or float64
            samples = _tiff_samples(path, page)
            if samples is None or not (picture := _from_samples(path, samples)):
                raise
            return picture
        with image:
            image.seek(page)
            return _low_bytes(path, image, header) or _decode(path, image, header)
