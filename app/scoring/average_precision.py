"""Scores detections against COCO's instances, with pycocotools."""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskscope.app.scoring.truth import TruthRequest
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.class_names import plain_name
from maskscope.interop.frames.detection_table import Found
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Detections
from maskscope.interop.system.errors import InputError
from maskscope.render.decode_detections import instances

_Entry = dict[str, Any]
# In the order of COCOeval's `stats`.
_MEASURES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
_NAMES_LISTED = 5


class TrueInstance(NamedTuple):
    category: int  # its position among the truth's
    box_xywh: Sequence[float]
    area: float
    is_crowd: bool
    mask: Bitmap | None


@dataclass(frozen=True)
class InstanceTruth:
    """A source's annotations in a COCO file. It never changes."""

    request: TruthRequest
    files: Mapping[int, Path]  # each frame's image
    categories: Sequence[tuple[int | None, str]]  # their ids, where those are numbers, and names
    has_masks: bool
    on_frame: Callable[[Picture], list[TrueInstance]]
    notes: Sequence[str] = ()


class Precision(NamedTuple):
    """None stands for a measure without any true instance."""

    measures: Mapping[str, float | None]
    by_category: Sequence[float | None]


class Precisions(NamedTuple):
    frames: int
    boxes: Precision
    masks: Precision | None


def _rle(inside: HostArray) -> Any:
    from pycocotools import mask

    return mask.encode(np.asfortranarray(inside).view(np.uint8))


def _category_of_class(truth: InstanceTruth, layer: Detections) -> tuple[dict[int, int], str]:
    """Returns the position among the truth's categories for each class, and what was assumed."""
    categories, file = truth.categories, truth.request.folder.name
    by_name = {plain_name(name): n for n, (_, name) in enumerate(categories)}
    names = [*layer.names, *[""] * (layer.classes - len(layer.names))]
    plain = (plain_name(name or f"class {n}") for n, name in enumerate(names))
    if found := {n: by_name[name] for n, name in enumerate(plain) if name in by_name}:
        missed = [name for n, (_, name) in enumerate(categories) if n not in found.values()]
        listed = ", ".join(missed[:_NAMES_LISTED]) + ", …" * (len(missed) > _NAMES_LISTED)
        return found, f"No class is named as {listed} in {file}, so none is found." * bool(missed)
    if len(categories) == layer.classes and not layer.names:
        return {n: n for n in range(layer.classes)}, (
            f"The classes are taken for the categories of {file} in the order of their ids; "
            "--labels settles it."
        )
    raise InputError(
        f"No class of the model is named as a category of {file}; give their names with --labels."
    )


class DetectionTally:
    """The detections of the frames so far. One thread adds, and any may read."""

    def __init__(self, truth: InstanceTruth) -> None:
        self.notes: tuple[str, ...] = ()
        self.frames: dict[int, tuple[_Entry, list[_Entry], list[_Entry]]] = {}
        self._truth, self._has_masks = truth, False
        self._category_of: dict[int, int] | None = None

    def add(self, picture: Picture, layer: Detections) -> None:
        """Takes a layer on the host. A frame that is added again replaces its detections."""
        if picture.index not in self._truth.files or picture.is_substitute:
            return
        if self._category_of is None:
            self._category_of, note = _category_of_class(self._truth, layer)
            self.notes = (note,) * bool(note)
        self._has_masks = self._truth.has_masks and layer.logits is not None
        size, true, found = picture.size, [], []
        for each in self._truth.on_frame(picture):
            entry = {"category_id": each.category, "bbox": list(each.box_xywh), "area": each.area}
            true.append(entry | {"iscrowd": int(each.is_crowd)})
            if self._has_masks:
                inside = each.mask.pixels() if each.mask else np.zeros(size[::-1], bool)
                true[-1]["segmentation"] = _rle(inside)
        masks = instances(layer) if self._has_masks else None
        for detection in Found.of(np.asarray(layer.table)).detections:
            instance = next(masks) if masks else None
            if (category := self._category_of.get(detection.class_id)) is not None:
                box = detection.box_xywh
                found.append({"category_id": category, "bbox": box, "score": detection.score})
                if instance:
                    mask = _rle(instance.pixels(size))
                    found[-1] |= {"segmentation": mask, "pixels": int(instance.inside.sum())}
        image = {"id": picture.index, "width": size[0], "height": size[1]}
        self.frames[picture.index] = image, true, found

    def summary(self) -> Precisions:
        """Evaluates all frames anew, which takes seconds for thousands."""
        frames = list(self.frames.copy().values())
        with redirect_stdout(io.StringIO()):
            masks = self._evaluate(frames, "segm") if self._has_masks else None
            return Precisions(len(frames), self._evaluate(frames, "bbox"), masks)

    def _evaluate(self, frames: Sequence[Any], kind: str) -> Precision:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        def with_area(entry: _Entry) -> _Entry:
            area = entry.get("pixels") if kind == "segm" else entry["bbox"][2] * entry["bbox"][3]
            return {"area": area} | entry

        sets = COCO(), COCO()
        for side, each in enumerate(sets, 1):
            entries = ({"image_id": f[0]["id"], **with_area(e)} for f in frames for e in f[side])
            each.dataset = {
                "images": [frame[0] for frame in frames],
                "categories": [{"id": n} for n in range(len(self._truth.categories))],
                "annotations": [entry | {"id": n} for n, entry in enumerate(entries, 1)],
            }
            each.createIndex()
        evaluation = COCOeval(*sets, kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        by_category = evaluation.eval["precision"][..., 0, -1].mean(axis=(0, 1))
        known = [None if x < 0 else x for x in (*evaluation.stats.tolist(), *by_category.tolist())]
        return Precision(dict(zip(_MEASURES, known, strict=False)), known[len(_MEASURES) :])
