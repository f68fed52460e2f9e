"""Infers from their shapes which of a model's outputs are maps and which belong to a detector."""

import math
import re
from collections.abc import Mapping

from maskscope.models.preprocessing.input_spec import InputSpec, Layout

_MAX_STRETCH = math.log(3)  # between the aspect ratios of the input and a map
_LARGE_SIDE = 128  # no list of boxes is both this wide and shaped like a picture
_BOXES = re.compile(r"box|dets|detection", re.IGNORECASE)
FEATURES = re.compile(r"embed|feat|hidden|fpn|pos_enc", re.IGNORECASE)
_FEATURE_CHANNELS = 32

Shape = tuple[int, ...]


def unflattened(shape: Shape, picture: InputSpec | None) -> Shape | None:
    """Returns the HWC shape of a flattened output, or None if it is not one.

    Keras gives a row for each pixel, and a small decoder gives a square picture in one row.
    """
    if picture and len(shape) == 3 and shape[:2] == (picture.batch, math.prod(picture.size)):
        return *picture.size[::-1], shape[2]
    side = math.isqrt(math.prod(shape))
    is_square = not picture and side > 4 and shape == (1, side * side)
    return (side, side, 1) if is_square else None


def candidate_layouts(shape: Shape, picture: InputSpec | None) -> list[tuple[float, Layout]]:
    """Returns the layouts in which the shape could be a map, each with its misfit, best first."""
    found: dict[tuple[int, ...], tuple[float, bool, Layout]] = {}
    while len(shape) > 4 and shape[0] == 1:
        shape = shape[1:]
    for layout in (Layout.NCHW, Layout.NHWC, Layout.NHW, Layout.CHW, Layout.HWC, Layout.HW):
        if len(layout) != len(shape) or 0 in shape:
            continue
        axes = dict(zip(layout, shape, strict=True))
        channels, height, width = axes.get("C", 1), axes["H"], axes["W"]
        is_last = layout[-1] == "C"
        if axes.get("N", 1) not in (
            1,
            picture.batch if picture else shape[0] if "C" in layout else 1,
        ):
            continue
        if picture is None:
            misfit = math.log(channels) if min(height, width) > 1 else math.inf
        else:
            misfit = abs(math.log(width * picture.size[1] / (height * picture.size[0])))
            is_cell = min(height, width) == 1 < min(picture.size)
            lacks_batch = "N" not in layout and picture.batch > 1
            if misfit > _MAX_STRETCH or is_cell or lacks_batch:
                continue
        if misfit < math.inf:
            as_input = picture is not None and is_last == (picture.layout[-1] == "C")
            meaning = height, width, is_last and channels > 1
            found.setdefault(meaning, (misfit, not as_input, layout))
    return [(misfit, layout) for misfit, _, layout in sorted(found.values())]


def _is_list(name: str, shape: Shape, picture: InputSpec) -> bool:
    """Returns whether an output looks like rows of boxes, of their scores, or of tokens."""
    if len(shape) not in (2, 3, 5) or unflattened(shape, picture):
        return False
    is_large = min(shape[-2:]) >= _LARGE_SIDE
    fits = any(misfit < 0.1 or is_large for misfit, _ in candidate_layouts(shape, picture))
    is_row = len(shape) == 2 and shape[0] in (1, picture.batch) and not _BOXES.search(name)
    return not (fits or is_row)


def _maps(shapes: Mapping[str, Shape], picture: InputSpec) -> dict[str, tuple[int, float]]:
    """Returns the channels and the stride of each output that has four axes."""
    maps = {}
    for name, shape in shapes.items():
        if len(shape) == 4:
            layout = next((layout for _, layout in candidate_layouts(shape, picture)), Layout.NCHW)
            axes = dict(zip(layout, shape, strict=True))
            maps[name] = axes["C"], picture.size[0] / max(axes["W"], 1)
    return maps


def features(shapes: Mapping[str, Shape], picture: InputSpec | None) -> dict[str, str]:
    """Returns the outputs that are an encoder's feature maps, each with the reason."""
    maps = _maps(shapes, picture) if picture else {}
    wide = {n: m for n, m in maps.items() if m[0] >= _FEATURE_CHANNELS and min(shapes[n][1:]) > 1}
    found = {name: "its name says so" for name in wide if FEATURES.search(name)}
    widths = [channels for channels, _ in sorted(set(wide.values()), key=lambda m: m[1])]
    if len(widths) > 1 and widths == sorted(set(widths)):
        return dict.fromkeys(wide, "it is one of several maps that widen as they shrink") | found
    return found


def detector_parts(shapes: Mapping[str, Shape], picture: InputSpec | None) -> dict[str, str]:
    """Returns the outputs that belong to a detector, each with a description."""
    if picture is None:
        return {}
    lists = {name: shape for name, shape in shapes.items() if _is_list(name, shape, picture)}
    rows = {shape[-2] for shape in lists.values()}
    lists |= {n: s for n, s in shapes.items() if len(s) == 3 and s[1] in rows and s[1] != s[2]}
    found, maps = dict.fromkeys(lists, "a list of boxes or tokens"), _maps(shapes, picture)
    for name, (channels, stride) in maps.items():
        # YOLO's rows hold a box, its classes, and a weight for each prototype.
        has_weights = channels >= 16 and any(min(s[-2:]) > channels + 4 for s in lists.values())
        is_one_each = channels in rows or (
            shapes[name][0] in rows and not candidate_layouts(shapes[name], picture)
        )
        # A segmenter's auxiliary heads make a pyramid too, but a finer one.
        strides = {other for width, other in maps.values() if width == channels}
        is_coarse = min(strides) >= (8 if len(strides) > 2 else 16)
        if lists and (is_one_each or (has_weights and stride >= 2)):
            found[name] = "the masks or mask prototypes of a list of boxes"
        elif channels > 5 and len(strides) > 1 and is_coarse:
            found[name] = "one of several coarse grids, such as hold boxes"
    return found
