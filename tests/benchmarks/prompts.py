"""What a mask as the prompt, and correcting clicks, are worth.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/prompts.py WEIGHTS DATA [PART...]

WEIGHTS and DATA are as for attention.py. Needs an NVIDIA GPU, or --backend cpu.
"""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
from attention import object_scores
from command_line import parse, run
from scipy import ndimage

from maskscope.app.projects.editor import Editor
from maskscope.app.projects.labels import LabelledTrack, add_labels
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.bitmap import Bitmap, box_of
from maskscope.models.sam2 import tracker
from maskscope.models.sam2.spec import FULL_SIZE, SamSpec
from maskscope.models.tracking.prompts import Point
from support import tracking

CLICKS, EVERY, BELOW_IOU = 3, 5, 0.85


@contextmanager
def opened(given):
    with ExitStack() as stack:
        gpu = stack.enter_context(closing(Gpu())) if given.backend == "cuda" else None
        spec = SamSpec(given.weights, given.size or FULL_SIZE)
        yield stack.enter_context(tracking.driver(spec, gpu))


def sequences(given):
    for folder in sorted((given.data / "tracking").iterdir()):
        pictures = tracking.read_all(next(folder.glob("[fv]*")), given.frames)
        yield folder.name, pictures, tracking.read_truth(folder)[: given.frames]


def with_masks(picture, truth):
    editor, ids = Editor(), tracking.boxes_of(truth)
    tracks = [LabelledTrack(n, {0: Bitmap.of(truth == n)}) for n in ids]
    editor.apply(add_labels(editor, tracks, [0], lambda _: picture))
    return editor


def first_mask(given):
    """J&F from the first frame's true boxes, and from its true masks."""
    scores = []
    with opened(given) as sam:
        for name, pictures, truths in sequences(given):
            boxes = tracking.with_boxes(pictures[0], tracking.boxes_of(truths[0]))
            editors = boxes, with_masks(pictures[0], truths[0])
            scores.append(np.array([object_scores(sam.play(e, pictures), truths) for e in editors]))
            print(f"{name}: box, mask {scores[-1].round(1).tolist()}", flush=True)
    for label, chosen in ("all", scores), ("single", [s for s in scores if s.shape[1] == 1]):
        box, mask = np.hstack(chosen)
        print(f"J&F of {len(box)} objects ({label}): box {box.mean():.1f}, mask {mask.mean():.1f}")


def simulated_click(found, truth):
    """Goes to the wrong pixel that lies deepest within a wrong area."""
    best = 0, None
    for wrong, include in ((truth & ~found, True), (found & ~truth, False)):
        left, top, right, bottom = box_of(wrong)
        depths = ndimage.distance_transform_edt(np.pad(wrong[top:bottom, left:right], 1))
        y, x = np.unravel_index(depths.argmax(), depths.shape)
        if depths[y, x] > best[0]:
            best = depths[y, x], Point(int(left + x - 1), int(top + y - 1), include)
    return best[1]


def clicked(sam, editor, picture, found, truth):
    """Returns the selected object's IoU after each click, and undoes them."""
    ious, count = [], 0
    for _ in range(CLICKS):
        if click := simulated_click(found, truth):
            editor.add(picture, click)
            found, count = sam.labels(editor, picture) == editor.selected.id, count + 1
        ious.append(tracking.iou(found, truth))
    for _ in range(count):
        editor.undo()
    return ious


def corrections(sam, pictures, truths):
    """Yields, for each mask that is poor, its IoU and that after each click."""
    editor = tracking.with_boxes(pictures[0], tracking.boxes_of(truths[0]))
    for picture, truth in zip(pictures, truths, strict=True):
        labels = sam.labels(editor, picture, 1)
        for tracked in editor.objects if picture.index % EVERY == 2 else ():
            masks = labels == tracked.id, truth == tracked.id
            if (iou := tracking.iou(*masks)) < BELOW_IOU:
                editor.select(tracked)
                yield iou, *clicked(sam, editor, picture, *masks)


def clicks(given):
    """With the frame's mask fed back, and without, as in release 0.1."""
    found = {"with": [], "without": []}

    def without_logits(query, **changes):
        return replace(query, **changes | {"previous_logits": None})

    with opened(given) as sam:
        for _, pictures, truths in sequences(given):
            found["with"] += corrections(sam, pictures, truths)
            with mock.patch.object(tracker, "replace", without_logits):
                found["without"] += corrections(sam, pictures, truths)
    for name, rows in found.items():
        ious = 100 * np.array(rows)
        gains = ious[:, 1:] - ious[:, :1]
        errors = gains.std(axis=0) / len(gains) ** 0.5
        each = ", ".join(f"{g:+.1f} ± {e:.1f}" for g, e in zip(gains.mean(0), errors, strict=True))
        print(
            f"{name} feedback: {len(ious)} masks of IoU {ious[:, 0].mean():.1f} gain {each}; "
            f"the first click gains less than a point on {np.mean(gains[:, 0] < 1):.0%}"
        )


PARTS = first_mask, clicks

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), ("frames", "size", "backend")))
