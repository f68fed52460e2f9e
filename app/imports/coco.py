"""Reads COCO's instances: run lengths in either form, or polygons, with or without track ids."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from maskscope.app.imports import masks
from maskscope.app.imports.labels import TrackCollector
from maskscope.app.imports.linking import Linker
from maskscope.app.imports.masks import Size
from maskscope.app.imports.target import Target
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file

_Entry = dict[str, Any]
_SEARCHED_BYTES = 1 << 16
_KEYS = re.compile(rb'"(images|annotations|segmentation)"\s*:\s*[\[{]')
_MARGIN = 4  # pictures; a point further out is damage, and its edges would take long to walk


def is_coco(path: Path) -> bool:
    """Tells from its beginning whether a JSON file may be COCO's."""
    with suppress(OSError), path.open("rb") as file:
        return bool(_KEYS.search(file.read(_SEARCHED_BYTES).replace(b"\0", b"")))
    return False


@contextmanager
def damage_in(place: str) -> Iterator[None]:
    """Names the place in the file where an entry is missing or of the wrong kind."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place} is damaged: it has no {error}.") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{place} is damaged: {error}.") from error


def _load(path: Path, target: Target) -> _Entry:
    def compact(entry: _Entry) -> _Entry:
        """Packs the long lists. Being Python, it also lets other threads run, and can cancel."""
        target.report(0, None)
        with suppress(ValueError, TypeError, OverflowError):  # its annotation will report it
            if isinstance(parts := entry.get("segmentation"), list) and parts:
                parts = parts if isinstance(parts[0], list) else [parts]
                entry["segmentation"] = [np.array(part, np.float64) for part in parts]
            elif isinstance(counts := entry.get("counts"), list):
                entry["counts"] = np.array(counts)
        return entry

    require_file(path, "annotation file")
    try:
        data = json.loads(path.read_bytes(), object_hook=compact)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or cut off, and is not valid JSON: {error}."
        ) from error
    for key in ("images", "annotations"):
        if not (isinstance(data, dict) and isinstance(data.get(key), list)):
            raise InputError(f"{path} is no COCO data set, since it has no list of {key}.")
    return dict(data)


def as_id(value: object) -> Hashable:
    """Returns an id, so that 7, 7.0 and "7" are the same."""
    text = str(value).strip()
    return int(text.partition(".")[0]) if re.fullmatch(r"-?\d{1,30}(\.0*)?", text) else text


def _text(value: object) -> str:
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _at_either_level(annotation: _Entry, key: str) -> object:
    attributes = annotation.get("attributes")
    levels = annotation, attributes if isinstance(attributes, dict) else {}
    return next((level[key] for level in levels if level.get(key) not in (None, "")), None)


def _track_id(annotation: _Entry) -> Hashable:
    """Returns None for an instance that is in no track, which trackers mark with −1."""
    value = _at_either_level(annotation, "track_id")
    return None if value is None or as_id(value) == -1 else as_id(value)


def _polygons(parts: list[Any], size: Size) -> Iterator[HostArray]:
    for part in parts:
        if not isinstance(part, np.ndarray) or part.size % 2:
            raise ValueError("a polygon is no list of x and y")
        points = part.reshape(-1, 2)
        if not (np.abs(points) <= _MARGIN * max(size)).all():
            raise ValueError("a polygon has a point that is missing, or far outside the picture")
        if len(points) >= 3:  # COCO itself has a few parts that are just a line
            yield points


class CocoFile:
    """A COCO file's annotations, by the path of their image below the file's own."""

    def __init__(self, path: Path, target: Target) -> None:
        self._path, self._target, data = path, target, _load(path, target)
        self.images: dict[Path, _Entry] = {}
        self.annotations = defaultdict[Path, list[_Entry]](list)
        self.without_mask = 0
        with damage_in(f"A category in {path}"):
            listed = data.get("categories") or ()
            self.categories = {as_id(each["id"]): _text(each["name"]) for each in listed}
        names = {}
        for image in data["images"]:
            with damage_in(f"An image in {path}"):
                written = PureWindowsPath(image["file_name"])  # which takes either separator
                parts = [part for part in written.parts[bool(written.anchor) :] if part != ".."]
                if not parts or (name := path.joinpath(*parts)) in self.images:
                    raise ValueError(f"its name {image['file_name']!r} is empty or used twice")
                if as_id(image["id"]) in names:
                    raise ValueError(f"its id {image['id']} is used twice")
                self.images[name], names[as_id(image["id"])] = image, name
        for annotation in data["annotations"]:
            with damage_in(f"An annotation in {path}"):
                if (image_id := as_id(annotation["image_id"])) not in names:
                    raise ValueError(f"its image {image_id} is not listed")
                self.annotations[names[image_id]].append(annotation)
        self.has_masks = any(each.get("segmentation") for each in data["annotations"])

    def label(self, image: Path) -> str:
        return f"{image.relative_to(self._path).as_posix()} in {self._path}"

    def category(self, annotation: _Entry) -> str:
        if annotation.get("category_id") is None:
            return ""
        number = as_id(annotation["category_id"])
        if self.categories and number not in self.categories and number != 0:  # 0 is unlabelled
            raise ValueError(f"its category {number} is not listed")
        return self.categories.get(number, f"class {number}" if number else "")

    def mask(self, segmentation: Any, frame: int, image: Path, size: Size) -> Bitmap:
        if isinstance(segmentation, list):
            if not (polygons := list(_polygons(segmentation, size))):
                raise ValueError("its polygon has fewer than three points")
            return masks.union([masks.from_coco_polygon(points, size) for points in polygons])
        if not isinstance(segmentation, dict):
            raise ValueError("its segmentation is neither polygons nor run lengths")
        (height, width), counts = map(int, segmentation["size"]), segmentation["counts"]
        if (width, height) != size:
            self._target.require_size(frame, (width, height), f"A mask of {self.label(image)}")
        if isinstance(counts, str):
            counts = masks.counts_in(counts)
        if not isinstance(counts, np.ndarray) or counts.ndim != 1 or (counts % 1).any():
            raise ValueError("its run lengths are no whole numbers")
        return masks.from_counts(counts.astype(np.int64), (width, height))

    def size(self, frame: int, image: Path) -> Size:
        """Returns the image's size, which must be its frame's."""
        entry = self.images[image]
        with damage_in(self.label(image)):
            size = int(entry.get("width") or 0), int(entry.get("height") or 0)
        if not all(size):
            return self._target.size(frame)
        self._target.require_size(frame, size, self.label(image))
        return size

    def instances(self, frame: int, image: Path) -> Iterator[tuple[_Entry, str, Bitmap]]:
        """Yields the image's annotations that have pixels, each with its category and mask."""
        size = self.size(frame, image)
        for annotation in self.annotations.get(image, ()):
            if not (segmentation := annotation.get("segmentation")):
                self.without_mask += 1
                continue
            with damage_in(f"Annotation {annotation.get('id', '')} of {self.label(image)}"):
                category, mask = (
                    self.category(annotation),
                    self.mask(segmentation, frame, image, size),
                )
            if not mask.is_empty:
                yield annotation, category, mask

    def shared_ids(self, images: list[Path]) -> set[Hashable]:
        """Returns the track ids that several categories have on one frame, each for its own."""
        shared = set[Hashable]()
        for image in images:
            seen = dict[Hashable, Hashable]()
            for annotation in self.annotations.get(image, ()):
                track, category = _track_id(annotation), as_id(annotation.get("category_id"))
                if seen.setdefault(track, category) != category:
                    shared.add(track)
        return shared


def read(path: Path, target: Target, collector: TrackCollector) -> None:
    file, linker = CocoFile(path, target), Linker(collector)
    if not file.has_masks:
        what = "boxes or points" if file.annotations else "images"
        raise InputError(f"{path} has only {what}, and no masks; export it with segmentation.")
    images = target.match(path, file.images)
    if unused := file.annotations.keys() - images.values():
        collector.note(target.leave_out(path, unused, images))
    target.use_frames({frame: file.label(image) for frame, image in images.items()})
    shared = file.shared_ids(list(images.values()))
    for frame in target.frames():
        loose, tracks = [], defaultdict[Hashable, list[tuple[_Entry, str, Bitmap]]](list)
        for annotation, category, mask in file.instances(frame, images[frame]):
            if (track := _track_id(annotation)) is None:
                loose.append((category, mask))
            else:  # CVAT writes each part of an object as an annotation
                key: Hashable = track, category if track in shared else None
                tracks[key].append((annotation, category, mask))
        for key, parts in tracks.items():
            (annotation, category, _), mask = parts[0], masks.union([part[2] for part in parts])
            number, name = _track_id(annotation), _text(_at_either_level(annotation, "name"))
            given_id = number if isinstance(number, int) else None
            collector.add(key, frame, mask, path, given_id, category, name)
        linker.add(frame, loose, path)
    if file.without_mask:
        collector.note(
            f"{file.without_mask} annotations in {path.name} have no mask, and are left out."
        )
