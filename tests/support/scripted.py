"""A detector and a tracker that read a script, so that the rules for tracks can be tried alone."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from maskscope.interop.frames.detection_table import TABLE_SHAPE
from maskscope.interop.frames.result import Detections, ModelOutput
from maskscope.interop.frames.sampling import Placement
from maskscope.models.model import Model, ModelSpec, Traits
from maskscope.models.tracking.boxes import box_ious
from maskscope.models.tracking.mask import Mask, Origin

SIDE = 64


@dataclass(frozen=True)
class Scripted(ModelSpec):
    """`make` takes the workspace."""

    make: object
    name: str = "script"

    def read_traits(self):
        return Traits()

    def open(self, space):
        return self.make(space)

    def answers_on(self, backends, picture, prompt):
        raise NotImplementedError

    def files(self):
        return ()


class ScriptedDetector(Model):
    """`boxes_on` gives a frame's boxes, each perhaps with a class."""

    def __init__(self, boxes_on, space, names=("car", "truck")):
        self.info = SimpleNamespace(
            name="script", traits=Traits(detects=True), names=names, doubts=()
        )
        self.frames, self._boxes_on, self._space = [], boxes_on, space

    def run(self, picture, rgba, context, allocate):
        self.frames.append(picture.index)
        boxes, table = self._boxes_on(picture.index), np.zeros(TABLE_SHAPE, np.float32)
        table[0, 0] = len(boxes)
        for row, box in zip(table[1:], boxes, strict=False):
            row[:6] = *box[:4], 0.9, sum(box[4:])
        self._space.write(own := allocate("table", TABLE_SHAPE, np.float32), table)
        return ModelOutput.of(Detections(own, None, Placement.over(picture.size), 2))


def filled(box, origin):
    logits = np.full((SIDE, SIDE), -16, np.float16)
    if box:
        left, top, right, bottom = np.clip(box[:4], 0, SIDE).astype(int)
        logits[top:bottom, left:right] = 16
    return Mask.of(logits, np.float32([8, 0.9, 0]), origin)


class ScriptedTracker(Model):
    """`things_on` gives a frame's boxes by name. A track follows the thing at its last anchor."""

    def __init__(self, things_on):
        self.info = SimpleNamespace(traits=Traits(takes_prompts=True), output_size=(SIDE, SIDE))
        self.things_on, self.overrides, self._names = things_on, {}, {}

    def _name_in(self, frame, box):
        things = self.things_on(frame)
        ious = box_ious([box], [each[:4] for each in things.values()])[0]
        return list(things)[ious.argmax()] if ious.max(initial=0) > 0.1 else None

    def masks_for(self, picture, rgba, prompts):
        things = self.things_on(picture.index)
        boxes = (things.get(self._name_in(picture.index, p.box), p.box) for p in prompts)
        return [filled(box, Origin(0, 0)) for box in boxes]

    def run(self, picture, rgba, context, allocate):
        scene, frame, things = (
            context.annotations.scene,
            picture.index,
            self.things_on(picture.index),
        )
        self._names = {
            (anchor := o.prompts[o.anchors[-1]]): self._names.get(anchor)
            or self._name_in(o.anchors[-1], anchor.box)
            for o in scene.present(frame)
        }
        for tracked, (anchor, name) in zip(scene.present(frame), self._names.items(), strict=True):
            box = things.get(name) if name else anchor.box
            box = (
                self.overrides.get((tracked.id, frame), box)
                if anchor.picture.index != frame
                else box
            )
            mask = filled(box, Origin(scene.serial, 1))
            context.annotations.history.put(tracked.key, frame, mask, 0)
        return ModelOutput()
