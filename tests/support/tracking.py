"""Drives the tracker picture by picture, and scores its masks."""

from contextlib import closing, contextmanager

import numpy as np
from PIL import Image

from maskscope.app.media import demo
from maskscope.app.media.opening import open_source
from maskscope.app.projects.editor import Editor, GivenPrompt
from maskscope.app.runtime.engine import CudaEngine, HostEngine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.models.model import FrameContext
from maskscope.render.readback import Readback

# On the first frame, with transformers' mean IoU over all frames.
DAVIS = {"car-shadow": ((313, 88, 654, 281), 0.974), "libby": ((292, 171, 567, 347), 0.905)}
RED = 196, 108, 314, 276  # the balloon on the first frame of `small_demo`


class Driver:
    def __init__(self, engine, readback, meter):
        self.engine, self.meter, self._readback = engine, meter, readback

    def labels(self, editor, picture, heading=0, length=None):
        """Object ids, or None if there is no object."""
        with self.engine.process(
            picture, FrameContext(editor.annotations, heading, bool(heading), length)
        ) as r:
            masks = self._readback.masks(r)
            self.engine.idle()
            editor.annotations.history.deflate()
            return r.scores and np.array(r.scores.ids).take(masks.labels)

    def play(self, editor, pictures, heading=1):
        return [self.labels(editor, picture, heading, len(pictures)) for picture in pictures]


@contextmanager
def driver(request, gpu=None):
    meter = Meter()
    engine = CudaEngine(request, gpu, meter) if gpu else HostEngine(request, meter)
    with closing(engine), closing(Readback(gpu, meter, Traffic.EXPORT)) as readback:
        engine.prepare()
        yield Driver(engine, readback, meter)


def small_demo(count):
    """The demo at half its size and twice its speed."""
    scene = demo.DemoSource()
    frames = (Image.fromarray(scene.picture(2 * n).planes[0]).reduce(2) for n in range(count))
    return [Picture((np.asarray(frame),), index=n) for n, frame in enumerate(frames)]


def red_balloon(picture):
    red, green, blue = picture.planes[0][..., :3].astype(int).transpose(2, 0, 1)
    return (red > green + 60) & (red > blue + 60) & (abs(green - blue) < 25)


def with_boxes(picture, boxes):
    editor = Editor()
    editor.add_initial_prompts([GivenPrompt(n, box) for n, box in boxes.items()], picture)
    return editor


def read_all(what, most=None):
    source, first = open_source(str(what))
    with closing(source):
        pictures = [first]
        while len(pictures) != most and (picture := source.picture(len(pictures))):
            pictures.append(picture)
    return pictures


def read_truth(sequence):
    """Object ids, where a single object may be stored as 255."""
    masks = [np.asarray(Image.open(path)) for path in sorted((sequence / "masks").glob("*.png"))]
    return [mask // 255 for mask in masks] if masks[0].max() == 255 else masks


def boxes_of(truth):
    places = {n: np.nonzero(truth == n) for n in np.unique(truth).tolist() if n}
    return {
        n: tuple(map(int, (x.min(), y.min(), x.max(), y.max()))) for n, (y, x) in places.items()
    }


def iou(a, b):
    union = np.count_nonzero(a | b)
    return np.count_nonzero(a & b) / union if union else 1.0


def mean_iou(labels, truths):
    ids = boxes_of(truths[0])
    return np.mean([iou(a == n, b == n) for a, b in zip(labels, truths, strict=True) for n in ids])
