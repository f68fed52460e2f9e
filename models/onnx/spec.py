"""The user's own ONNX model, as a kind of model that can be loaded."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import Backend
from maskscope.models.backends.compared_outputs import Answers
from maskscope.models.model import Model, ModelSpec, Traits
from maskscope.models.nn.workspace import DeviceWorkspace, HostWorkspace, Workspace
from maskscope.models.onnx.choices import OnnxRequest
from maskscope.models.onnx.comparison_run import answers_on
from maskscope.models.onnx.cuda_segmenter import CudaSegmenter
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.header import parse_header
from maskscope.models.onnx.input_detection import needs_picture_text
from maskscope.models.onnx.plan import Plan, companion_files
from maskscope.models.onnx.segmenter import HostSegmenter
from maskscope.models.preprocessing.input_spec import Preprocessing
from maskscope.models.tracking.prompts import Prompt


@dataclass(frozen=True)
class OnnxSpec(OnnxRequest, ModelSpec):
    kind = Description.kind

    def is_same_file(self, other: ModelSpec | None) -> bool:
        return isinstance(other, OnnxSpec) and other.path.resolve() == self.path.resolve()

    def read_traits(self) -> Traits:
        return Plan.read(self).traits

    def files(self) -> Iterable[Path]:
        found, header = [self.path], None
        with suppress(InputError, OSError, ValueError):  # loading reports it
            header = parse_header(self.path)
        with suppress(OSError, ValueError):
            found += companion_files(self.path, header)
        found += [file for layer in self.layers for file in layer.choices.files]
        return list(filter(os.path.exists, found))

    def check_complete(self) -> None:
        for value in Plan.read(self).inputs.values:
            if value.is_missing:
                raise InputError(needs_picture_text(self.name, value.name))

    def check_picture_size(self, size: tuple[int, int]) -> None:
        if (crop := self.given.crop) and (crop[2] > size[0] or crop[3] > size[1]):
            raise Preprocessing(crop=crop).crop_error(size)

    def open(self, space: Workspace) -> Model:
        if isinstance(space, DeviceWorkspace):
            return CudaSegmenter(self, space.backend)
        assert isinstance(space, HostWorkspace)
        return HostSegmenter(self, space.backend, space.meter)

    def answers_on(
        self, backends: Sequence[Backend], picture: Picture, prompt: Prompt | None
    ) -> Answers:
        return answers_on(self, picture, backends)
