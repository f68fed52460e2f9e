"""Knows the data sets whose label pictures are not numbered as the models trained on them are."""

import re
from pathlib import Path

from maskscope.app.scoring.class_table import plain
from maskscope.app.scoring.map_options import IGNORED

# The 19 classes that are evaluated, in the order of their train ids, with their label ids.
_CITYSCAPES = {
    **{"road": 7, "sidewalk": 8, "building": 11, "wall": 12, "fence": 13, "pole": 17},
    **{"trafficlight": 19, "trafficsign": 20, "vegetation": 21, "terrain": 22, "sky": 23},
    **{"person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "train": 31},
    **{"motorcycle": 32, "bicycle": 33},
}
_CITYSCAPES_IDS, _ADE_CLASSES = 34, 150


def usual_ids(path: Path, classes: int, names: tuple[str, ...]) -> tuple[dict[int, int], str]:
    """Returns the model's id for each value of a known data set's file, and a note; or nothing."""
    if re.search(r"_gt(Fine|Coarse)_labelIds$", path.stem):
        own = {plain(name): n for n, name in enumerate(names)}
        if not own.keys() >= _CITYSCAPES.keys():
            if classes != len(_CITYSCAPES):
                return {}, "Cityscapes' label ids are taken as they are, not as its 19 train ids."
            own = {name: n for n, name in enumerate(_CITYSCAPES)}
        ids = dict.fromkeys(range(_CITYSCAPES_IDS), IGNORED)
        ids |= {value: own[name] for name, value in _CITYSCAPES.items()}
        return ids, "Of Cityscapes' label ids, the 19 that it evaluates are matched to the model's."
    # A model's saved predictions have these names too, but lie elsewhere.
    is_ade = (
        re.fullmatch(r"ADE_(train|val)_\d{8}", path.stem) and "annotations" in path.absolute().parts
    )
    if is_ade and _ADE_CLASSES in (classes, len(names)):
        ids = {value: value - 1 for value in range(1, _ADE_CLASSES + 1)}
        return {
            0: IGNORED,
            **ids,
        }, "ADE20K's 1 to 150 are taken as classes 0 to 149, and 0 is ignored."
    return {}, ""
