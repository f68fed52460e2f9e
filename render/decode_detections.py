"""Decodes detections with NumPy, and gives the same labels as `label_detections` in decode.cu."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.detection_table import CLASS, Detection, Found
from maskscope.interop.frames.result import Detections
from maskscope.interop.frames.sampling import Span, Taps
from maskscope.render.masks import Counts, Masks

_Place = tuple[slice, slice]  # rows and columns


class Instance(NamedTuple):
    """A detection with its whole mask, which others may overlap. A box without one is filled."""

    detection: Detection
    place: _Place  # of `inside` in the picture
    inside: HostArray

    def pixels(self, size: tuple[int, int]) -> HostArray:
        whole = np.zeros(size[::-1], bool)
        whole[self.place] = self.inside
        return whole


@lru_cache(maxsize=8)
def _taps(span: Span, cells: int) -> Taps:
    return span.taps(cells)


def _reach(span: Span, within: slice, has_positive: HostArray) -> tuple[slice, Taps]:
    """Returns the pixels `within` that may lie in a mask along one axis, and their taps."""
    taps, own = _taps(span, len(has_positive)), np.arange(within.start, within.stop) - span.start
    near = own[has_positive[taps.low[own]] | has_positive[taps.high[own]]]
    first, past = (int(near[0]), int(near[-1]) + 1) if len(near) else (0, 0)
    return slice(span.start + first, span.start + past), taps.at(np.arange(first, past))


def _mask(layer: Detections, logits: HostArray, within: _Place) -> tuple[_Place, HostArray]:
    x, y = layer.placement
    positive = np.asarray((values := logits.astype(np.float32)) > 0)
    rows, down = _reach(y, within[0], positive.max(axis=1))
    columns, across = _reach(x, within[1], positive.max(axis=0))
    first = down.low.min(initial=len(values))
    values = values[first : down.high.max(initial=0) + 1]
    with np.errstate(all="ignore"):
        wide = values.take(across.low, axis=1) * across.low_weight
        wide += values.take(across.high, axis=1) * across.high_weight
        blended = wide[down.low - first] * down.low_weight[:, None]
        blended += wide[down.high - first] * down.high_weight[:, None]
        return (rows, columns), blended > 0


def instances(layer: Detections) -> Iterator[Instance]:
    """Yields the detections of a layer that lies on the host, best first."""
    x, y = layer.placement
    for n, detection in enumerate(Found.of(np.asarray(layer.table)).detections):
        left, top, right, bottom = detection.pixel_box
        box = slice(top, bottom), slice(left, right)
        if layer.logits is None:
            yield Instance(detection, box, np.ones((bottom - top, right - left), bool))
        else:
            within = box if layer.crops_masks else (y.pixels, x.pixels)
            yield Instance(detection, *_mask(layer, np.asarray(layer.logits)[n], within))


def labels_of(found: list[Instance], size: tuple[int, int]) -> HostArray:
    """Returns each pixel's instance, from 1. Of several, the best one wins."""
    labels = np.zeros(size[::-1], np.uint8)
    for number, (_, place, inside) in reversed(list(enumerate(found, 1))):
        np.copyto(labels[place], number, where=inside)
    return labels


def class_labels(masks: Masks) -> HostArray:
    """Returns each pixel's class plus 1, or 0 where nothing was detected."""
    classes = masks.cells[:, CLASS].astype(np.uint16) + 1
    classes[0] = 0
    return classes.take(masks.labels)


def decode(layer: Detections, size: tuple[int, int]) -> Masks:
    table = np.asarray(layer.table)
    return Masks(labels_of(list(instances(layer)), size), table, Counts.of_table(table))
