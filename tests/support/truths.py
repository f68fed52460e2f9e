"""Writes label pictures, and reads them as scoring does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from maskscope.app.media.pictures import PictureSource
from maskscope.app.scoring.class_mapping import Classes
from maskscope.app.scoring.truth import Truth, TruthRequest
from support.scores import result_of

BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (250, 50, 83), (12, 200, 7)
_SIDE = 16


def blocks(*values, palette=None, dtype=np.uint8):
    """A row of squares, each of one value or colour."""
    image = Image.fromarray(np.array([values], dtype).repeat(_SIDE, 0).repeat(_SIDE, 1))
    if palette:
        image.putpalette([level for colour in palette for level in colour])
    return image


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_bytes(content.encode())
        else:
            content.save(folder / name)


def read_truth(folder, classes=2, stems=("a", "b"), **options):
    """Gives the id of each square of each label picture, and the notes. `classes` may be names."""
    source = PictureSource("frames", [Path(f"{stem}.jpg") for stem in stems])
    truth = Truth(TruthRequest(folder, **options), source)
    model = Classes(len(classes), classes) if isinstance(classes, tuple) else Classes(classes)
    notes, rows = list(truth.notes), []
    for index, path in truth.files.items():
        with Image.open(path) as image:
            picture = replace(result_of(None, image.size).picture, index=index)
        ids = truth.ids(picture, model, notes.append)
        assert (ids == ids[::_SIDE, ::_SIDE].repeat(_SIDE, 0).repeat(_SIDE, 1)).all()
        rows.append(ids[0, ::_SIDE].tolist())
    return rows, " ".join(notes)
