"""Detectors alone, the tracks that they start, and SAM 2.1's search for all objects.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/detectors.py WEIGHTS DATA [PART...]

WEIGHTS and DATA are as for attention.py. DATA also holds videos/highway.mp4, models/yolox_nano.onnx
and, for `rates`, models/yolov8n-seg.onnx in float32. Needs an NVIDIA GPU, or --backend cpu.
"""

import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, nullcontext
from functools import partial

import clips
import numpy as np
import prompts
import speed
import trackers
from command_line import parse, run, where
from PIL import Image

from maskscope.app.projects.detected_tracks import DetectedTracks
from maskscope.app.projects.editor import Editor
from maskscope.interop.cuda.gpu import Gpu
from maskscope.models.combined.seeded import seeded
from maskscope.models.sam2.spec import FULL_SIZE, SamSpec
from maskscope.models.tracking.passes import Pass
from maskscope.models.tracking.search import Search
from maskscope.models.tracking.stored_scores import object_cells
from support import tracking
from support.scripted import Scripted, ScriptedDetector

EVERY, SAME_IOU, LEAST_PIXELS = (1, 5), 0.5, 100


def rates(given):
    print("| work | FPS | peer | its FPS | times as fast |\n|---|---|---|---|---|")
    clip = str(clips.video(given, "highway"))
    for name in ("yolox_nano", "yolov8n-seg"):
        model = str(given.data / "models" / f"{name}.onnx")
        fps = speed.ours(clip, model=model, **where(given))["fps"]
        peer = trackers.plain_detector_loop(model, clip, given.frames or 100, given.backend)
        speed.row(f"`{name}`", fps, "OpenCV, ONNX Runtime, NumPy", peer)


def timed_pass(headless, frames):
    """Returns the seconds that those frames take when nothing is drawn."""
    headless.checked.result()
    annotations, began = headless.document.editor.annotations, time.perf_counter()
    passes = [Pass(range(frames), fills_gaps=True)]
    headless.pipeline.set_source(
        headless.source, headless.first, annotations=annotations, passes=passes
    )
    for _ in headless.pipeline.results():
        pass
    return time.perf_counter() - began


def cost(given):
    """A pass with the detector, beside one that tracks the objects which it has left."""
    frames = given.frames or clips.IMAGES
    options = speed.sam_on(given, clips.video(given, "highway"), []) | where(given)
    options["detector"] = str(given.data / "models" / "yolox_nano.onnx")
    for every in EVERY:
        with speed.headless_for(**options, detect_every=every) as headless:
            editor, seconds = headless.document.editor, []
            for _ in range(3):  # one grows the banks, and one records the graphs for each count
                editor.forget_detections()
                seconds.append(timed_pass(headless, frames))
            editor.annotations.history.keep_only(())
            alone = timed_pass(headless, frames)  # all frames are examined, so no detector runs
            present = np.mean([len(editor.annotations.scene.present(n)) for n in range(frames)])
        print(
            f"every {every}: {frames / seconds[-1]:.3g} FPS against {frames / alone:.3g}, "
            f"{100 * (seconds[-1] / alone - 1):.1f}% more; {len(editor.objects)} tracks, "
            f"{present:.1f} at once"
        )


def true_boxes(truth):
    boxes = tracking.boxes_of(truth).items()
    return [box for number, box in boxes if np.count_nonzero(truth == number) >= LEAST_PIXELS]


def track_errors(annotations, truths, side):
    """Counts objects on frames. A track lies on one if their masks have an IoU of over a half."""
    counts, last_on = Counter(tracks=len(annotations.scene.objects)), {}
    for frame, truth in enumerate(truths):
        cells = np.asarray(Image.fromarray(truth).resize((side, side), Image.Resampling.NEAREST))
        present = annotations.scene.present(frame)
        masks = {each.id: object_cells(annotations, each, frame, side) for each in present}
        for number in tracking.boxes_of(truth):
            if np.count_nonzero(truth == number) < LEAST_PIXELS:
                continue
            on = [n for n, mask in masks.items() if tracking.iou(mask, cells == number) > SAME_IOU]
            is_changed = bool(on) and last_on.setdefault(number, on[0]) not in on
            last_on |= {number: on[0]} if is_changed else {}
            counts.update(seen=1, missed=not on, doubled=len(on) > 1, changes=is_changed)
    return counts + Counter(objects=len(np.unique(truths)) - 1)


def tracks(given):
    """A detector that reads its boxes from the labels, beside tracking from their first boxes."""
    tracker, labelled = SamSpec(given.weights, given.size or FULL_SIZE), []
    detector = Scripted(partial(ScriptedDetector, lambda frame: true_boxes(labelled[frame])))
    specs = {"first boxes": tracker} | {f"every {n}": seeded(detector, tracker, n) for n in EVERY}
    for name, spec in specs.items():
        with ExitStack() as stack:
            gpu = stack.enter_context(closing(Gpu())) if given.backend == "cuda" else None
            sam, counts = stack.enter_context(tracking.driver(spec, gpu)), Counter()
            for _, pictures, labelled[:] in prompts.sequences(given):
                first = tracking.boxes_of(labelled[0]) if spec is tracker else {}
                annotations = (editor := tracking.with_boxes(pictures[0], first)).annotations
                warn = partial(print, file=sys.stderr)
                annotations.track_edits = DetectedTracks(editor, False, warn)
                sam.play(editor, pictures)
                counts += track_errors(annotations, labelled, sam.engine.model.output_size[0])
        print(
            f"{name}: {counts['tracks']} tracks for {counts['objects']} objects; of "
            f"{counts['seen']} masks {counts['missed'] / counts['seen']:.1%} are missed and "
            f"{counts['doubled']} doubled; {counts['changes']} changes of id",
            flush=True,
        )


def everything(given):
    """From the request to the proposals, with the picture's encoding."""
    (picture,), seconds = tracking.read_all(clips.video(given, "dog"), 1), []
    with prompts.opened(given) as sam:
        for _ in range(2 if given.backend == "cpu" else 6):
            editor, began = Editor(), time.perf_counter()
            editor.annotations.search = search = Search(picture.index)
            sam.labels(editor, picture)
            seconds.append(time.perf_counter() - began)
    print(
        f"{len(search.found)} objects from {search.total} prompts in "
        f"{np.median(seconds[1:]):.2f} s; {seconds[0]:.2f} s the first time"
    )


PARTS = rates, cost, tracks, everything

if __name__ == "__main__":
    given = parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS)
    with closing(Gpu()) if given.backend == "cuda" else nullcontext():
        run(given)  # the plain loop's ONNX Runtime would set other flags than FFmpeg needs
