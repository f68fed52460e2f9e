"""Projects with masks that no model gave, so that a test can tell them from tracked ones."""

import sqlite3
from contextlib import closing

import numpy as np

from maskscope.app.media.opening import SourceOptions, open_source
from maskscope.app.projects.document import Document
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.projects.records import Setup
from maskscope.app.projects.stored_models import StoredSam
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.prompts import Point
from maskscope.models.tracking.timeline_marks import marks_of


def bar(column, origin):
    """Four of 32 columns."""
    logits = np.full((32, 32), -16, np.float16)
    logits[:, column : column + 4] = 16
    return Mask.of(logits, np.float32([8, 0.9, 1]), origin)


def write_project(path, source, model="sam2", frames=3, categories=("cup", "plate")):
    """An object for each category, prompted on frame 0. Its bar moves by a column a frame."""
    opened, first = open_source(str(source))
    with closing(opened), closing(Document(str(source), opened)) as document:
        editor = document.editor
        for n, category in enumerate(categories):
            editor.select(None)
            editor.add(first, Point(5 + n, 6))
            editor.categorise(editor.selected, category)
            for frame in range(frames):
                mask = bar(
                    16 * n + frame % 12, Origin(editor.annotations.scene.serial, min(frame, 1))
                )
                editor.annotations.history.put(editor.selected.key, frame, mask, frame == 2)
        document.save_copy(path, Setup(StoredSam(model, 128), frame=1))
    return path


def open_project(path, home=None, elsewhere=None):
    found = LocatedProject.at(path, elsewhere)
    with closing(
        open_source(found.source, options=found.source_options(SourceOptions()))[0]
    ) as source:
        return found.open(source, home)


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def marks_in(document, length):
    annotations = document.editor.annotations
    return marks_of(annotations.history, annotations.scene, range(length)).tolist()
