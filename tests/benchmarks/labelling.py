"""How well review finds failures, and a whole labelling job in the real window.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/labelling.py WEIGHTS DATA [PART...]

WEIGHTS and DATA are as for attention.py. Needs an NVIDIA GPU, and for `job` a DISPLAY that it
draws, or else --backend cpu. `job` leaves a screenshot of each sequence in the current folder.
"""

import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, nullcontext
from os import getenv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import prompts
from attention import object_scores
from command_line import parse, run, where
from PIL import Image

from maskscope.app.projects.frame_ids import ids_on
from maskscope.interop.frames.rgba import to_rgba
from maskscope.models.tracking.mask_table import Mark
from maskscope.models.tracking.spans import true_runs
from maskscope.models.tracking.timeline_marks import TimelineMarks
from support import running, tracking
from support.desktop import viewer, virtual_display
from support.projects import marks_in, open_project
from support.running import eventually, pixels

FAILURE_IOU, FAILURE_FRAMES, REACH = 0.5, 10, 5


class Standard(NamedTuple):
    iou: float
    frames: int  # a shorter error is left
    visible: float  # of the object's first area; a box on less may mislead the tracker


STANDARDS = Standard(0.5, 6, 0.3), Standard(0.5, 3, 0.05), Standard(0.8, 3, 0.05)  # met in turn


def ious_of(labels, truths, number):
    return np.array(
        [tracking.iou(a == number, b == number) for a, b in zip(labels, truths, strict=True)]
    )


def errors_of(ious, limit, shortest):
    return [each for each in true_runs(ious < limit) if len(each) >= shortest]


def flags(given):
    """From the first frame's true boxes. A flag counts if it is the failing object's own."""
    found, flagged = [], []
    with prompts.opened(given) as sam:
        for _, pictures, truths in prompts.sequences(given):
            editor = tracking.with_boxes(pictures[0], tracking.boxes_of(truths[0]))
            labels, history = sam.play(editor, pictures), editor.annotations.history
            doubts = [history.rows(o.key, range(len(labels)))["doubts"] for o in editor.objects]
            flagged += np.any(doubts, axis=0).tolist()
            for tracked, own in zip(editor.objects, doubts, strict=True):
                ious = ious_of(labels, truths, tracked.id)
                starts = (each.start for each in errors_of(ious, FAILURE_IOU, FAILURE_FRAMES))
                found += [own[max(at - REACH, 0) : at + REACH + 1].any() for at in starts if at]
    print(
        f"{sum(found)} of {len(found)} failures begin within {REACH} frames of a flag; "
        f"{np.mean(flagged):.1%} of {len(flagged)} frames are flagged"
    )


class Labeller:
    """Works the window with mouse and keys. In place of eyes it has the project and the truth."""

    def __init__(self, window, project, truths):
        self._window, self._project, self._truths = window, project, truths
        self.actions, self.edited = Counter(), set()
        self._tried = set()

    def press(self, key, purpose):
        self._window.press(key)
        self.actions[purpose] += 1

    def _box(self, frame, number):
        left, top, right, bottom = tracking.boxes_of(self._truths[frame])[number]
        corners = (left + 0.5, top + 0.5), (right + 0.5, bottom + 0.5)
        self._window.drag(*(self._window.on_picture(*corner) for corner in corners))
        self.actions["boxes"] += 1

    def start(self):
        for number in tracking.boxes_of(self._truths[0]):
            if number > 1:
                self.press("n", "new objects")
            self._box(0, number)
            self._window.rect(f"lane {number}")
        self.edited.add(0)
        self.press("ctrl+s", "saving")
        self._window.wait_until_typing()
        self.press("Return", "saving")
        self._window.wait_until_gone("files")
        eventually(self._project.exists, "the project")

    def _serial(self):
        with closing(sqlite3.connect(self._project)) as db:
            return db.execute("SELECT json FROM facts WHERE name = 'serial'").fetchone()

    def _stored_labels(self):
        """Returns None while a mask is missing or outdated."""
        count, size = len(self._truths), self._truths[0].shape[::-1]
        with closing(open_project(self._project)) as document:
            marks = np.array(marks_in(document, count)) & (Mark.TRACKED | Mark.OUTDATED)
            if (marks == Mark.TRACKED).all():
                return [ids_on(document.editor.annotations, n, size) for n in range(count)]
        return None

    def track(self):
        self._window.move_aside()
        self.press("t", "tracking")
        labels = eventually(self._stored_labels, "all masks")
        self._window.rect("Track all")
        return labels

    def _remedy(self, number, error, standard):
        """Returns the first frame of the error on which the object is gone, or well in sight."""
        enough = standard.visible * np.count_nonzero(self._truths[0] == number)
        for frame in error[: 1 - standard.frames]:
            area = np.count_nonzero(self._truths[frame] == number)
            if frame and (area == 0 or area > enough) and (number, frame) not in self._tried:
                return frame, number, area > 0
        return None

    def correct(self, labels):
        """Mends the earliest of the grossest errors, and returns whether there was one."""
        ious = {n: ious_of(labels, self._truths, n) for n in tracking.boxes_of(self._truths[0])}
        for standard in STANDARDS:
            remedies = [
                self._remedy(number, error, standard)
                for number, own in ious.items()
                for error in errors_of(own, standard.iou, standard.frames)
            ]
            if any(remedies):
                self._mend(*min(filter(None, remedies)))
                return True
        return False

    def _mend(self, frame, number, is_there):
        self._tried |= {(number, frame + n) for n in range(3)}
        serial, count = self._serial(), len(self._truths)
        x, _ = self._window.rect("timeline").at((frame + 0.5) / count)
        self._window.click((x, self._window.rect(f"lane {number}").at()[1]))
        self._window.rect(f"{frame} / {count - 1}")
        self.actions["seeks"] += 1
        self._box(frame, number) if is_there else self.press("a", "absences")
        self.edited.add(frame)
        eventually(lambda: self._serial() != serial, "the edit")

    def review(self):
        """Accepts each doubtful stretch that is left, and then the rest."""
        self._window.click("Review")
        self.actions["review"] += 1
        self._window.rect("Mark")
        with closing(open_project(self._project)) as document:
            count = count_stretches(document, len(self._truths))
        for n in range(count):
            if not n:
                self.press("shift+d", "review")
            self._window.rect(f"DOUBTFUL STRETCHES: {count - n}")
            self.press("Return", "review")
        self._window.rect("DOUBTFUL STRETCHES: 0")
        self.press("shift+Return", "review")
        self._window.rect("{0} of {0} frames, 100%".format(len(self._truths)))

    def export(self):
        self.press("x", "export")
        for name in ("export/reviewed", "export/YOLO", "export/Export"):
            self._window.click(name)
            self.actions["export"] += 1
        folder = self._project.with_name(f"{self._project.stem}-export")
        eventually((folder / "yolo" / "data.yaml").exists, "the data set")
        return [pixels(path) for path in sorted((folder / "masks").iterdir())]


def count_stretches(document, length):
    annotations = document.editor.annotations
    annotations.history.list_frames(range(length))
    marks = TimelineMarks(annotations.history)
    marks.update(annotations.scene, length)
    return len(marks.stretches())


def label(given, name, pictures, truths, screen, folder):
    (clip := folder / name).mkdir()
    for n, picture in enumerate(pictures):
        Image.fromarray(to_rgba(picture)[..., :3]).save(clip / f"{n:05}.bmp")
    options = where(given) | {"model": given.weights, "size": given.size or 1024, "decoder": "cpu"}
    words = (f"--{option}={value}" for option, value in options.items())
    with viewer(screen, name, *words, cwd=folder, MASKSCOPE_CONFIG=str(folder)) as window:
        window.rect("New")
        user = Labeller(window, clip.with_suffix(".maskscope"), truths)
        try:
            user.start()
            before = np.mean(object_scores(labels := user.track(), truths))
            while len(user.edited) < len(truths) // 10 and user.correct(labels):
                labels = user.track()
            user.review()
            after = np.mean(object_scores(user.export(), truths))
        finally:
            Image.fromarray(window.pixels()).save(f"{name}.png")
    print(
        f"{name}: J&F {before:.1f} to {after:.1f}, with edits on {len(user.edited)} of "
        f"{len(truths)} frames, in {user.actions.total()} actions: {dict(user.actions)}",
        flush=True,
    )


def job(given):
    """From nothing to a reviewed data set, with edits on at most one frame in ten."""
    running.PATIENCE_S = 300  # a whole clip is tracked in one wait
    with nullcontext(getenv("DISPLAY")) if getenv("DISPLAY") else virtual_display() as screen:
        for sequence in prompts.sequences(given):
            with tempfile.TemporaryDirectory() as folder:
                label(given, *sequence, screen, Path(folder))


PARTS = flags, job

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), ("frames", "size", "backend")))
