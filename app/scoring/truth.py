"""Reads a folder of label pictures: which frame each is for, and what its values mean."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from maskscope.app.media.pictures import PictureSource, natural_key
from maskscope.app.media.source import Source
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import read_text

IGNORED = -1
_IDS, _VOID = 1 << 16, 255
_LOSSLESS = ".png", ".tif", ".tiff", ".bmp", ".pgm"
_SAMPLED_FILES = 16
_IDS_OR_RANGE = r"(\d{1,5})(?:-(\d{1,5}))?"


@dataclass(frozen=True)
class TruthRequest:
    """The ground-truth options. `ignore` and `mapping` are as typed, and empty for the defaults."""

    folder: Path
    ignore: str = ""
    mapping: str = ""

    def files(self) -> Iterable[Path]:
        """Yields every file that scoring may read. It opens none of them, and never raises."""
        if (text := self.mapping.strip()) and "=" not in text:
            yield Path(text)
        with suppress(InputError):
            yield from _pictures_in(self.folder)


def _ids(text: str) -> range | None:
    if not (match := re.fullmatch(_IDS_OR_RANGE, text)):
        return None
    ids = range(int(match[1]), int(match[2] or match[1]) + 1)
    return ids if ids and ids.stop <= _IDS else None


def _entries(text: str) -> list[str]:
    return re.sub(r"[,;]", " ", re.sub(r"[ \t]*([=-])[ \t]*", r"\1", text)).split()


def _mapping(text: str) -> dict[int, int]:
    if text and "=" not in text:
        text = re.sub("#.*", "", "\n".join(read_text(Path(text), "--map file").splitlines()))
    mapping: dict[int, int] = {}
    for entry in _entries(text):
        left, _, right = entry.partition("=")
        ids, targets = _ids(left), [IGNORED] if right == "ignore" else _ids(right)
        if not (ids and targets and len(targets) in (1, len(ids))):
            raise InputError(
                f"--map takes entries such as 255=1, 1-150=0-149 or 0=ignore, not {entry!r}."
            )
        if twice := mapping.keys() & ids:
            raise InputError(f"--map gives the value {min(twice)} two meanings.")
        mapping |= {value: targets[n % len(targets)] for n, value in enumerate(ids)}
    return mapping


def _ignored(text: str) -> list[int]:
    ranges = [] if text == "none" else [_ids(entry) for entry in _entries(text)]
    if None in ranges:
        raise InputError(f"--ignore takes values such as 255 or 0,250-255, or none, not {text!r}.")
    return [value for ids in ranges for value in ids or ()]


def _read(path: Path) -> HostArray:
    try:
        with path.open("rb") as file, Image.open(file) as image:
            is_lossy = image.format == "JPEG"
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"The label picture {path} is damaged or unreadable.") from error
    if values.ndim == 3:
        colours, values = values[..., : 3 if values.shape[2] > 2 else 1], values[..., 0]
        if (colours != values[..., None]).any():
            raise InputError(f"{path} holds colours, not ids; save it as a grey or palette PNG.")
    if is_lossy or values.dtype.kind == "f" or not 0 <= values.min() <= values.max() < _IDS:
        raise InputError(
            f"{path} holds no exact ids from 0 to {_IDS - 1}; save it as a PNG of ids."
        )
    return values


def _pictures_in(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder), key=natural_key)  # noqa: PTH208
    except OSError as error:
        raise InputError(f"The truth folder {folder} cannot be read: {error.strerror}.") from error
    paths = [folder / n for n in names if n.lower().endswith(_LOSSLESS) and not n.startswith(".")]
    if not paths:
        raise InputError(
            f"The truth folder {folder} holds no label pictures ({' '.join(_LOSSLESS)}); "
            "JPEG would blur the ids."
        )
    return paths


def _key(stem: str) -> str:
    """Returns the stem without a number's leading zeros, so that 7 matches 00007."""
    return stem.lstrip("0") if stem.isdecimal() else stem


def _match(paths: list[Path], source: Source) -> tuple[dict[int, Path], bool]:
    """Returns the label picture of each frame, and whether they were matched by frame number.

    They are matched by stem where any agree, and otherwise by the number that ends each name.
    """
    stems = [path.stem for path in source.paths] if isinstance(source, PictureSource) else []
    frames: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        frames.setdefault(_key(stem), []).append(index)
    pairs = [(index, path) for path in paths for index in frames.get(_key(path.stem), ())]
    # Pictures with numbers of their own would be paired wrongly by their positions.
    if by_number := not pairs and not any(re.search(r"\d", stem) for stem in stems):
        numbers = ((re.search(r"\d+$", path.stem), path) for path in paths)
        pairs = [(int(number[0]), path) for number, path in numbers if number]
    matched: dict[int, Path] = {}
    for index, path in pairs:
        if matched.setdefault(index, path) != path:
            raise InputError(
                f"{matched[index].name} and {path.name} are both for frame {index}; remove one."
            )
    if not matched:
        example = f"{stems[0]}.png" if stems else "00000.png"
        raise InputError(
            f"No label picture in {paths[0].parent} belongs to a frame of {source.name}; name them "
            f"by {'file stem' if stems else 'frame number'}, as in {example}, not {paths[0].name}."
        )
    return dict(sorted(matched.items())), by_number


class Truth:
    """A source's label pictures. It never changes once made. `notes` says what was assumed."""

    def __init__(self, request: TruthRequest, source: Source) -> None:
        if source.live:
            raise InputError(
                f"{source.name} is live, so no label picture can belong to its frames."
            )
        mapping, ignored = _mapping(request.mapping.strip()), _ignored(request.ignore.strip())
        paths = _pictures_in(request.folder)
        self.request, (self.files, by_number) = request, _match(paths, source)
        self.notes: list[str] = []
        if unmatched := len(paths) - len(set(self.files.values())):
            self.notes.append(f"{unmatched} of the {len(paths)} label pictures belong to no frame.")
        if by_number and min(self.files) == 1 and 2 in self.files:
            self.notes.append("The label pictures start at 1, but frames are numbered from 0.")
        uses_defaults = not (mapping or request.ignore.strip())
        if uses_defaults and self._are_black_and_white():
            mapping = {_VOID: 1}
            self.notes.append("The label pictures are black and white, so 255 is taken as class 1.")
        self._table = np.arange(_IDS, dtype=np.int32)
        self._table[list(mapping)] = list(mapping.values())
        self._table[ignored] = IGNORED
        self._with_void = self._table.copy()
        if not request.ignore.strip() and _VOID not in mapping:
            self._with_void[_VOID] = IGNORED

    def _are_black_and_white(self) -> bool:
        """Returns whether a sample holds just 0 and 255. It reads on while all are black."""
        paths, has_white = list(self.files.values()), False
        sample = paths[:: -(-len(paths) // _SAMPLED_FILES)]
        for n, path in enumerate([*sample, *paths]):
            if has_white and n >= len(sample):
                break
            values = _read(path)
            if ((values != 0) & (values != _VOID)).any():
                return False
            has_white |= bool(values.any())
        return has_white

    def ids(self, picture: Picture, classes: int | None) -> HostArray | None:
        """Returns the picture's true ids as the model's or `IGNORED`, or None if it has none.

        With no count of `classes`, any id may occur.
        """
        if (path := self.files.get(picture.index)) is None:
            return None
        values = _read(path)
        if values.shape[::-1] != picture.size:
            raise InputError(
                f"{path} is {values.shape[1]}×{values.shape[0]} and its frame "
                f"{picture.size[0]}×{picture.size[1]}; save label pictures at the frames' size."
            )
        table = self._table if classes and classes > _VOID + 1 else self._with_void
        ids: HostArray = table.take(values)
        if classes and ids.max() >= classes:
            value = values.flat[ids.argmax()]
            raise InputError(
                f"{path} holds the value {value}, and the model's classes are 0 to {classes - 1}; "
                f"give --map {value}=ID or --ignore {value}."
            )
        return ids
