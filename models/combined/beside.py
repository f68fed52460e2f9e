"""Runs a second model on the same frames as the first, so that they can be compared."""

from dataclasses import replace
from typing import Any

from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput
from maskscope.interop.profiling.meter import BESIDE_STAGES
from maskscope.interop.system.errors import InputError
from maskscope.models.combined.pair import Pair, PairSpec
from maskscope.models.model import Allocate, FrameContext, Model, ModelSpec, Role
from maskscope.models.nn.workspace import Workspace
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.plan import Plan
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.tracking.annotations import Annotations


def parallel(first: ModelSpec, second: ModelSpec) -> ModelSpec:
    """The second of two ONNX models is set up as the first is, unless its own TOML file says."""
    if second.takes_prompts and not first.read_traits().takes_prompts:
        raise InputError(
            f"{second.name} needs objects, which {first.name} has not; give SAM 2.1 as --model, "
            "and the other as --beside."
        )
    if not (first.read_traits().needs_picture and second.read_traits().needs_picture):
        raise InputError("--beside is for two models that take a picture.")
    if isinstance(first, OnnxSpec) and isinstance(second, OnnxSpec):
        second = replace(second, inherited=Plan.read(first).own_choices)
    return PairSpec(first, second, Beside)


class Beside(Pair):
    role = Role.BESIDE

    def __init__(self, first: Model, second: Model, space: Workspace) -> None:
        super().__init__(first, second, space)
        self._own, self._own_for = Annotations(), object()

    def apply_edits(self, info: Any, shows_input: bool, role: Role | None = None) -> None:
        super().apply_edits(info, shows_input, role)
        if role is None and isinstance(second := self._second.info, Description):
            self._second.apply_edits(second.following(info), False)

    def _annotations_for(self, theirs: Annotations) -> Annotations:
        """Returns the same objects with other masks, which are dropped after an undo."""
        scene = theirs.scene
        if self._own_for != (key := (theirs, scene.resets)):
            self._own, self._own_for = Annotations(), key
            self._own.history.max_bytes = theirs.history.max_bytes
        if self._own.scene is not scene:
            self._own.history.keep_only(scene.keys)
        self._own.scene, self._own.keeps_masks = scene, theirs.keeps_masks
        self._own.history.deflate()
        return self._own

    def run(
        self, picture: Picture, rgba: Any, context: FrameContext, allocate: Allocate
    ) -> ModelOutput:
        output = self._first.run(picture, rgba, context, allocate)
        if self._second.info.traits.takes_prompts:
            context = replace(context, annotations=self._annotations_for(context.annotations))
        with self._space.meter.renaming(BESIDE_STAGES):
            beside = self._second.run(picture, rgba, context, self._for_second(allocate))
        return replace(output, beside=ModelOutput(beside.layers))
