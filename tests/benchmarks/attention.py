"""Focused memory attention beside exact: what it gains in speed, and what it loses in accuracy.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/attention.py WEIGHTS DATA [PART...]

WEIGHTS is the folder of SAM 2.1 tiny. DATA holds videos/dog.mp4, and labelled sequences as
tracking/NAME/frames (or video.mp4) and tracking/NAME/masks. Needs an NVIDIA GPU, or --backend cpu.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import cv2
import numpy as np
import speed
from command_line import parse, picture_size, run, where

from maskscope.interop.cuda.gpu import Gpu
from maskscope.models.sam2.focus import ATTENTIONS
from maskscope.models.sam2.spec import FULL_SIZE, SamSpec
from support import tracking

BOUNDARY_REACH = 0.008  # of the picture's diagonal, as in DAVIS
ON_THE_BACKGROUND = [(40 + 230 * (n % 8), 330 + 240 * (n // 8)) for n in range(24)]


def boundary(mask):
    """The pixels that differ from a neighbour to their right or below."""
    extended = np.pad(mask, (0, 1), "edge")
    neighbours = extended[1:, :-1], extended[:-1, 1:], extended[1:, 1:]
    return np.any([mask != other for other in neighbours], axis=0)


def share_near(pixels, others):
    distances = cv2.distanceTransform(np.uint8(~others), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.mean(distances[pixels] <= np.ceil(BOUNDARY_REACH * np.hypot(*pixels.shape)))


def j_and_f(found, truth):
    ours, theirs = boundary(found), boundary(truth)
    if ours.any() and theirs.any():
        precision, recall = share_near(ours, theirs), share_near(theirs, ours)
        f = 2 * precision * recall / (precision + recall or 1)
    else:
        f = ours.any() == theirs.any()
    return 50 * (tracking.iou(found, truth) + f)


def object_scores(labels, truths):
    """DAVIS leaves out the first and last frames."""
    frames = list(zip(labels, truths, strict=True))[1:-1]
    ids = tracking.boxes_of(truths[0])
    return [np.mean([j_and_f(a == n, b == n) for a, b in frames]) for n in ids]


def accuracy(given):
    """J&F of each object, from its box on the first frame."""
    with ExitStack() as stack:
        gpu = stack.enter_context(closing(Gpu())) if given.backend == "cuda" else None
        specs = [SamSpec(given.weights, given.size or FULL_SIZE, attention=a) for a in ATTENTIONS]
        trackers = [stack.enter_context(tracking.driver(spec, gpu)) for spec in specs]
        pool, scores = stack.enter_context(ThreadPoolExecutor(2)), []
        for sequence in sorted((given.data / "tracking").iterdir()):
            pictures = tracking.read_all(next(sequence.glob("[fv]*")), given.frames)
            truths = tracking.read_truth(sequence)[: given.frames]
            boxes, scoring = tracking.boxes_of(truths[0]), []
            for sam in trackers:
                labels = sam.play(tracking.with_boxes(pictures[0], boxes), pictures)
                scoring.append(pool.submit(object_scores, labels, truths))
            scores.append(np.array([each.result() for each in scoring]))
            print(f"{sequence.name}: exact, focused {scores[-1].round(1).tolist()}", flush=True)
        share = trackers[1].meter.report().exact_share
    exact, focused = np.hstack(scores)
    change = focused - exact
    print(
        f"J&F of {len(change)} objects: exact {exact.mean():.2f}, focused {focused.mean():.2f} "
        f"± {change.std(ddof=1) / len(change) ** 0.5:.2f}; the worst object {change.min():+.1f}; "
        f"{share:.0%} of the frames were exact"
    )


def rates(given):
    """`bench` with more and more objects. Past the eighth, they lie on the background."""
    scale = picture_size(given)[1] / 1080
    more = [[round(at * scale) for at in (x, y, x + 200, y + 210)] for x, y in ON_THE_BACKGROUND]
    boxes = [",".join(map(str, (*box, n))) for n, box in enumerate(more, 9)]
    cases = [(4, 512)] if given.backend == "cpu" else [(1, 1024), (8, 1024), (32, 1024), (1, 512)]
    for objects, size in speed.sam_cases(given, *cases):
        work = speed.sam(given, objects, size) | where(given)
        work["box"] = (work["box"] + boxes)[:objects]
        exact, focused = (speed.ours(**work, attention=name) for name in ATTENTIONS)
        print(
            f"{objects} at {size}: exact {exact['fps']:.3g} FPS, focused {focused['fps']:.3g} FPS "
            f"with {focused['exact_share']:.0%} exact",
            flush=True,
        )


PARTS = accuracy, rates

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS))
