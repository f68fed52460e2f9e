"""Opens ground truth, which may be a COCO file as well as label pictures."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.app.imports.coco import CocoFile, as_id, damage_in
from maskscope.app.imports.target import Target
from maskscope.app.media.source import Source
from maskscope.app.scoring.average_precision import InstanceTruth, TrueInstance
from maskscope.app.scoring.scorer import AnyTruth
from maskscope.app.scoring.truth import Truth, TruthRequest
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError


def open_truth(request: TruthRequest, source: Source) -> AnyTruth:
    return _read(request, source) if request.is_coco else Truth(request, source)


def _instance(annotation: dict[str, Any], category: int, mask: Bitmap | None) -> TrueInstance:
    if annotation.get("bbox") or mask is None:
        left, top, width, height = map(float, annotation["bbox"])
    else:
        (left, top), (width, height) = mask.box[:2], np.subtract(mask.box[2:], mask.box[:2])
    box = left, top, float(width), float(height)
    if not all(map(math.isfinite, box)):
        raise ValueError("its box is not finite")
    area = annotation.get("area")
    area = (mask.cropped().sum() if mask else width * height) if area is None else area
    return TrueInstance(category, box, float(area), bool(int(annotation.get("iscrowd") or 0)), mask)


def _read(request: TruthRequest, source: Source) -> InstanceTruth:
    path, scored = request.folder, dict[int, Picture]()
    if request.ignore or request.mapping or request.pattern:
        raise InputError(
            f"--ignore, --map and --truth-files are for label pictures, and {path.name} is COCO; "
            "its categories are matched by the names in --labels."
        )
    target = Target(source, scored.__getitem__)  # only the frame that is being scored is asked for
    file = CocoFile(path, target)
    images: dict[int, Path] = target.match(path, file.images)
    unused = file.images.keys() - images.values()
    notes = [f"{len(unused)} images of {path.name} are not in {source.name}."] * bool(unused)
    every = [annotation for own in file.annotations.values() for annotation in own]
    named = file.categories or {
        n: f"class {n}" for n in (as_id(a.get("category_id")) for a in every)
    }
    ids = sorted(named, key=lambda n: (0, n) if isinstance(n, int) else (1, str(n)))
    positions = {number: n for n, number in enumerate(ids)}

    def on_frame(picture: Picture) -> list[TrueInstance]:
        scored.clear()
        scored[frame := picture.index] = picture
        found, image = [], images[frame]
        size = file.size(frame, image)
        for annotation in file.annotations.get(image, ()):
            with damage_in(f"Annotation {annotation.get('id', '')} of {file.label(image)}"):
                if (number := as_id(annotation["category_id"])) not in positions:
                    raise ValueError(f"its category {number} is not listed")
                parts = annotation.get("segmentation")
                mask = file.mask(parts, frame, image, size) if parts else None
                found.append(_instance(annotation, positions[number], mask))
        return found

    categories = [(n if isinstance(n, int) else None, named[n]) for n in ids]
    return InstanceTruth(request, images, categories, file.has_masks, on_frame, notes)
