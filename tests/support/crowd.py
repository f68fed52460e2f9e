"""As many objects as can be tracked: discs in a grid, which drift to the right."""

from contextlib import closing

import numpy as np
from PIL import Image

from maskscope.app.media.opening import open_source
from maskscope.app.projects.document import Document
from maskscope.app.projects.records import Setup
from maskscope.app.projects.stored_models import StoredSam
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.prompts import Point

COLUMNS, ROWS = 16, 8
IDS = range(1, COLUMNS * ROWS + 1)
SIZE = 640, 320


def centre(number, size=SIZE):
    """Of the disc with that id, on the first frame."""
    row, column = divmod(number - 1, COLUMNS)
    return int((column + 0.5) * size[0] / COLUMNS), int((row + 0.5) * size[1] / ROWS)


def _depth(number, size, frame):
    """How far each position lies inside the disc, in widths of a column."""
    row, column = divmod(number - 1, COLUMNS)
    y, x = (np.ogrid[: size[1], : size[0]][axis] + 0.5 for axis in (0, 1))
    across, down = x * COLUMNS / size[0] - column - frame / 40, y * ROWS / size[1] - row
    return 0.35 - np.hypot(across - 0.5, down - 0.5)


def logits(number, side=64, frame=0):
    return np.float16(40 * _depth(number, (side, side), frame)).clip(-16, 16)


def ids(size=SIZE, frame=0):
    return sum(np.uint8(n) * (_depth(n, size, frame) > 0) for n in IDS)


def write_clip(folder, frames=3, size=SIZE):
    folder.mkdir()
    colours = np.random.default_rng(0).integers(0, 140, (len(IDS) + 1, 3), np.uint8)
    colours[0] = 225
    for frame in range(frames):
        Image.fromarray(colours[ids(size, frame)]).save(folder / f"{frame}.png")
    return folder


def add_objects(editor, first, numbers=IDS, frames=3, doubtful=()):
    """With masks that no model gave. Those of the `doubtful` ids are so on frame 1."""
    for number in numbers:
        editor.add(first, Point(*centre(number, first.size)), as_new_object=True)
        for frame in range(frames):
            origin = Origin(editor.annotations.scene.serial, min(frame, 1))
            mask = Mask.of(logits(number, frame=frame), np.float32([8, 0.9, 1]), origin)
            is_doubtful = frame == 1 and number in doubtful
            editor.annotations.history.put(editor.selected.key, frame, mask, is_doubtful)


def write_project(folder, model, **options):
    """Of a new clip, which needs no tracking. An object's key is its id less one."""
    source, first = open_source(clip := str(write_clip(folder / "clip")))
    with closing(source), closing(Document(clip, source)) as document:
        add_objects(document.editor, first, **options)
        document.save_copy(path := folder / "crowd.maskscope", Setup(StoredSam(model, 128)))
    return path
