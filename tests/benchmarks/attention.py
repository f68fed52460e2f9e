"""Focused memory attention beside exact: what it gains in speed, and what it loses in accuracy.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/attention.py WEIGHTS DATA [PART...]

WEIGHTS is the folder of SAM 2.1 tiny. DATA holds videos/dog.mp4, and labelled sequences as
tracking/NAME/frames (or video.mp4) and tracking/NAME/masks. Needs an NVIDIA GPU, or --backend cpu.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import clips
import numpy as np
import speed
from command_line import parse, picture_size, run, where

from maskscope.app.scoring.j_and_f import FrameMeasures, TrackTally
from maskscope.interop.cuda.gpu import Gpu
from maskscope.models.sam2.focus import ATTENTIONS
from maskscope.models.sam2.spec import FULL_SIZE, SamSpec
from support import tracking

CORES_PER_PROCESS = 4


def object_scores(labels, truths):
    tally = TrackTally()
    for index, pair in enumerate(zip(truths, labels, strict=True)):
        tally.add(index, FrameMeasures.of(*pair))
    return [100 * each.j_and_f for each in tally.scores().objects.values()]


def score_sequences(given, sequences):
    """Returns each sequence's scores by attention and object, and counts of exact and all masks."""
    with ExitStack() as stack:
        gpu = stack.enter_context(closing(Gpu())) if given.backend == "cuda" else None
        specs = [SamSpec(given.weights, given.size or FULL_SIZE, attention=a) for a in ATTENTIONS]
        trackers = [stack.enter_context(tracking.driver(spec, gpu)) for spec in specs]
        pool, scores, masks = stack.enter_context(ThreadPoolExecutor(2)), [], 0
        for sequence in sequences:
            pictures = tracking.read_all(next(sequence.glob("[fv]*")), given.frames)
            truths = tracking.read_truth(sequence)[: given.frames]
            boxes, scoring = tracking.boxes_of(truths[0]), []
            for sam in trackers:
                labels = sam.play(tracking.with_boxes(pictures[0], boxes), pictures)
                scoring.append(pool.submit(object_scores, labels, truths))
            scores.append(np.array([each.result() for each in scoring]))
            masks += len(boxes) * (len(pictures) - 1)
            print(f"{sequence.name}: exact, focused {scores[-1].round(1).tolist()}", flush=True)
        return np.hstack(scores), masks * trackers[1].meter.report().exact_share, masks


def accuracy(given):
    """J&F of each object, from its box on the first frame."""
    sequences = sorted((given.data / "tracking").iterdir())
    count = min(max(os.cpu_count() // CORES_PER_PROCESS, 1), len(sequences))
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        shares = [sequences[n::count] for n in range(count)]
        scores, exact_masks, masks = zip(
            *pool.map(partial(score_sequences, given), shares), strict=True
        )
    share = sum(exact_masks) / sum(masks)
    exact, focused = np.hstack(scores)
    change = focused - exact
    print(
        f"J&F of {len(change)} objects: exact {exact.mean():.2f}, focused {focused.mean():.2f} "
        f"± {change.std(ddof=1) / len(change) ** 0.5:.2f}; the worst object {change.min():+.1f}; "
        f"{share:.0%} of the frames were exact"
    )


def work_for_rates(given):
    """Yields a name, the options, and a count of frames that takes some seconds."""
    if given.backend == "cpu":
        yield "4 objects at 512", speed.sam(given, 4, 512), 60
        return
    yield "1 object", speed.sam(given, 1, 1024), 1200
    yield "1 object at 512", speed.sam(given, 1, 512), 1200
    yield "8 objects", speed.sam(given, 8, 1024), 600
    first = tracking.read_truth(given.data / "tracking" / "schoolgirls")[0]
    scale = np.tile(np.divide(size := picture_size(given), first.shape[::-1]), 2)
    boxes = [(box * scale).astype(int) for box in tracking.boxes_of(first).values()]
    yield "schoolgirls", speed.sam_on(given, clips.sequence(given, "schoolgirls"), boxes), 600
    yield "32 objects", speed.sam(given, 32, 1024), 300
    yield "128 discs", speed.sam_on(given, clips.discs(given), clips.disc_boxes(size)), 60


def rates(given):
    """`bench` with more and more objects. Of the dog's, all but two lie on the background."""
    for label, options, frames in work_for_rates(given):
        work = options | where(given) | {"frames": given.frames or frames}
        exact, focused = (speed.ours(**work, attention=name) for name in ATTENTIONS)
        print(
            f"{label}: exact {exact['fps']:.3g} FPS, focused {focused['fps']:.3g} FPS "
            f"with {focused['exact_share']:.0%} exact and {focused['gpu_memory_mib']} MiB",
            flush=True,
        )


PARTS = accuracy, rates

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS))
