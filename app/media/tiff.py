"""Reads TIFF with tifffile: samples of any type and layout, and the pages of a stack."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from maskscope.app.media.samples import Samples
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import MAX_PIXELS, require_size
from maskscope.interop.system.errors import InputError

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CFA)
_MAX_PAGE_BYTES = 32 * MAX_PIXELS
_MAX_UNMARKED_BANDS = 16  # no real frame is as narrow
_CHANNELS = re.compile(r'\bchannels=(\d+)|\bSizeC="(\d+)"')  # ImageJ's, and OME's

# It logs every quirk of a file that it reads all the same.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff:
    """An open TIFF file. Its frames are its pages, without thumbnails and transparency masks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as rollback:
            self._file: Any = rollback.enter_context(tifffile.TiffFile(path))
            self._file.pages.cache = self._file.pages.useframes = False
            self._first = self._file.pages.first
            self._has_rows_as_pages = self._find_rows_as_pages()
            self._frames = [(0, 0)] if self._has_rows_as_pages else self._find_frames()
            rollback.pop_all()

    def _find_rows_as_pages(self) -> bool:
        """Returns whether this is an H×W×bands array, which tifffile writes as H pages."""
        first = self._first
        if not (first.is_shaped and first.imagewidth <= _MAX_UNMARKED_BANDS < first.imagelength):
            return False
        shape = self._file.series[0].shape
        return bool(first.ndim == 2 and len(shape) == 3 and shape[0] > _MAX_UNMARKED_BANDS)

    def _find_frames(self) -> list[tuple[int, int]]:
        """Returns each frame's page, and its plane in that page."""
        file, first = self._file, self._first
        if not file.pages.is_multipage:
            # Large stacks of ImageJ, and MetaMorph's, put all their planes after one header.
            may_go_on = first.is_final and file.filehandle.size >= 2 * first.nbytes
            if may_go_on and file.series[0].is_truncated:
                return [(0, plane) for plane in range(file.series[0].size // first.size)]
        pages = enumerate(self._page(n) for n in range(len(file.pages)))
        depths = [(n, p.imagedepth) for n, p in pages if not (p.is_reduced or p.is_mask)]
        return [(n, plane) for n, depth in depths for plane in range(depth)] or [(0, 0)]

    def _page(self, number: int) -> Any:
        return self._file.pages.get(number, aspage=True) if number else self._first

    def __len__(self) -> int:
        return len(self._frames)

    def page_number(self, frame: int) -> int:
        return self._frames[frame][0]

    def orientation(self, frame: int) -> int:
        return int(self._page(self.page_number(frame)).tags.valueof("Orientation", 1))

    def read(self, frame: int) -> tuple[Samples, str | None] | None:
        """Returns a frame and any note on it, or None for CMYK, Lab and the like."""
        number, plane = self._frames[frame]
        page = self._page(number)
        require_size(page.imagewidth, page.imagelength)
        is_jpeg = page.compression == tifffile.COMPRESSION.JPEG
        is_palette = page.photometric == PHOTOMETRIC.PALETTE
        is_grey = page.photometric in _GREY
        is_rgb = page.photometric == PHOTOMETRIC.RGB or (
            page.photometric == PHOTOMETRIC.YCBCR and is_jpeg and page.planarconfig == 1
        )
        is_decodable = page.compression in tifffile.TIFF.DECOMPRESSORS and page.dtype is not None
        is_decodable &= page.compression != tifffile.COMPRESSION.OJPEG  # libtiff knows its quirks
        if not (is_decodable and (is_grey or is_rgb or is_palette)):
            return None
        values = self._values(page, plane)
        bits = int(np.max(page.bitspersample)) if page.bitspersample != (5, 6, 5) else 8
        white = 1 if values.dtype.kind == "f" else 2 ** min(bits, 16) - 1
        if is_palette:
            shift = 8 if page.colormap.max() > 255 else 0  # some writers store bytes there
            colours = (page.colormap.T >> shift).astype(np.uint8)[values[..., 0]]
            values, white = np.dstack([colours, values[..., 1:].astype(np.uint8)]), 255
        bands, alpha = self._split_alpha(page, values, 1 if is_grey else 3)
        # tifffile marks the fourth band of any array as alpha, be it a satellite's infrared.
        is_deep_array = is_rgb and bits > 8 and self._first.is_shaped
        if is_deep_array and alpha is not None and 0 < alpha.max() < white / 2:
            bands, alpha = values, None
        count = bands.shape[2]
        shown = bands[..., : 3 if count >= 3 else 1]
        if page.nodata and values.dtype.kind in "if":  # GDAL's mark for a missing value
            shown = np.where(shown == page.nodata, np.float32("nan"), shown)
        samples = Samples(
            shown,
            white,
            alpha,
            is_inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            profile=page.iccprofile,
            keeps_high_byte=is_rgb and bits == 16 and values.dtype.kind == "u",
        )
        return samples, self._note(count, shown.shape[2])

    def _values(self, page: Any, plane: int) -> HostArray:
        """Returns H×W×samples."""
        if page.nbytes > _MAX_PAGE_BYTES:
            raise InputError(
                f"A page of {self.path} is past the limit of {_MAX_PAGE_BYTES >> 30} GiB; "
                "save fewer bands or slices."
            )
        if self._has_rows_as_pages:
            require_size(page.imagelength, self._file.series[0].shape[0])
            return cast(HostArray, self._file.series[0].asarray())
        if plane >= page.imagedepth:
            handle = self._file.filehandle
            handle.seek(page.dataoffsets[0] + plane * page.nbytes)
            stored, plane = handle.read_array(self._file.byteorder + page.dtype.char, page.size), 0
        else:
            stored = page.asarray(squeeze=False)
        planes = stored.reshape(page.shaped)[:, plane]  # planar samples × H × W × packed samples
        values: HostArray = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        if values.dtype.kind in "bc":
            values = values.astype(np.uint8) if values.dtype.kind == "b" else np.abs(values)
        return values

    @staticmethod
    def _split_alpha(
        page: Any, values: HostArray, colours: int
    ) -> tuple[HostArray, HostArray | None]:
        """Returns the bands, and the alpha unless they are premultiplied by it."""
        kinds = list(page.extrasamples)
        if not kinds and (colours, values.shape[2]) == (3, 4):
            kinds = [EXTRASAMPLE.UNASSALPHA]
        for band, kind in enumerate(kinds[: values.shape[2] - colours], colours):
            if kind != EXTRASAMPLE.UNSPECIFIED:
                alpha = None if kind == EXTRASAMPLE.ASSOCALPHA else values[..., band]
                return np.delete(values, band, axis=2), alpha
        return values, None

    def _note(self, bands: int, shown: int) -> str | None:
        if bands > shown:
            which = "three are shown as red, green and blue" if shown == 3 else "is shown"
            return f"{self.path} has {bands} bands; the first {which}."
        found = _CHANNELS.search(self._first.description) if len(self) > 1 else None
        if found and (channels := int(found[1] or found[2])) > bands:
            return f"{self.path} has {channels} channels, and each plays as a frame of its own."
        return None

    def describe(self, frame: int) -> str | None:
        """Says how a frame is stored, or returns None if its data is cut off."""
        page = self._page(self.page_number(frame))
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if not 0 < max(ends, default=0) <= self._file.filehandle.size:
            return None
        colour, packing = (getattr(v, "name", v) for v in (page.photometric, page.compression))
        return f"{page.bitspersample}-bit {colour}, compression {packing}"

    def close(self) -> None:
        self._file.close()
