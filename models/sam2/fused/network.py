"""Runs the kernels as CUDA graphs, with the image encoder on a stream of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.launches import LaunchGraph
from maskscope.interop.cuda.stream import Event
from maskscope.interop.frames.picture import Picture
from maskscope.models.nn.program import Program
from maskscope.models.nn.sliced_launches import SlicedLaunches
from maskscope.models.nn.storage import Constants
from maskscope.models.nn.workspace import DeviceWorkspace
from maskscope.models.preprocessing.input_spec import IMAGENET, InputSpec, Layout
from maskscope.models.sam2.bank import BankSize, BankSlots
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import (
    image_encoder,
    mask_decoder,
    memory_attention,
    memory_encoder,
)
from maskscope.models.sam2.fused.mask_decoder import TOKEN_ROWS
from maskscope.models.sam2.fused.parameters import Batch, KernelParameters
from maskscope.models.sam2.network import STRIDE, ObjectQuery
from maskscope.models.sam2.tokens import PromptEncoder
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import MAX_OBJECTS, Prompt

_BRIGHTEST = 64.0  # one far brighter pixel would overflow float16, and spoil the memory
_HALF = np.dtype(np.float16)
_Runnable = LaunchGraph | SlicedLaunches


@dataclass(frozen=True)
class _Steps:
    """Holds the graphs that were recorded for one number of objects."""

    attend: _Runnable
    decode: _Runnable
    encode_memory: _Runnable


class FusedNetwork:
    """Runs SAM 2.1 in float16.

    All graphs are built at the start, so no prompt has to wait for one.
    """

    max_batch = 8

    def __init__(self, weights: Checkpoint, size: int, space: DeviceWorkspace) -> None:
        self._space, self._side = space, size // STRIDE
        self._features_copied, self._was_encoded = Event(space.stream), Event(space.ahead)
        self._encoded: Picture | None = None
        with weights.building("the network"):
            self._prompt_encoder = PromptEncoder(weights, size)
            self._allocate(weights)
            self._record_tracking(weights, self._record_encoder(weights, size))
        self.shown: Array = self._decoded.shown
        self.mask_stats: Array = self._decoded.mask_stats
        self._prompted: dict[int, Prompt | None] = {}  # the prompt now in each object's rows

    def _array(self, *shape: int, dtype: np.typing.DTypeLike = _HALF) -> DeviceArray:
        return DeviceBuffer(self._space.stream).array(shape, dtype)

    def _allocate(self, weights: Checkpoint) -> None:
        most, tokens, cells = self.max_batch, self._side**2, 4 * self._side
        shape, width = BankSize.of(weights), weights.width
        self._packer = KernelParameters(weights)
        self._parameters = self._array(most, self._packer.size, dtype=np.uint8)
        self._conditioned = self._array(most * tokens, width)
        self._slots = memory_attention.BankTensors(
            self._array(MAX_OBJECTS * shape.memory_slots, tokens, weights.memory_width),
            self._array(MAX_OBJECTS * shape.pointer_slots, width),
        )
        self._prompts = mask_decoder.Prompts(
            self._array(most * TOKEN_ROWS, width), self._array(most, dtype=np.int32)
        )
        self._decoded = mask_decoder.DecoderOutputs(
            self._array(most, cells, cells),
            self._array(most, cells, cells),
            self._array(most, width),
            self._array(most, 3, dtype=np.float32),
        )

    def _finish(self, program: Program[Checkpoint], stage: str) -> _Runnable:
        backend = self._space.backend
        if not backend.execution.budget_ms:
            return program.finish()
        return SlicedLaunches(
            f"SAM 2.1's {stage}", program.stream, program.take_launches(), backend
        )

    def _record_encoder(self, weights: Checkpoint, size: int) -> image_encoder.ImageFeatures:
        ahead = self._space.ahead
        image = DeviceBuffer(ahead).array((size * size, 4), _HALF)
        ahead.zero(image)  # the fourth channel stays zero, and pads a pixel to eight bytes
        spec = InputSpec("image", Layout.NHWC, (size, size), _HALF, brightest=_BRIGHTEST)
        rgb = image.memory.view(spec.shape, _HALF, strides=(image.nbytes, 8 * size, 8, 2))
        self._input = self._space.picture_input(spec, IMAGENET, rgb)
        program = Program(ahead, Constants(weights, ahead))
        encoded = image_encoder.encode(program, image, size)
        self._encode = self._finish(program, "encoder")
        return encoded

    def _record_tracking(self, weights: Checkpoint, encoded: image_encoder.ImageFeatures) -> None:
        p = Program(self._space.stream, Constants(weights, self._space.stream))
        encoded = image_encoder.copy_features(p, encoded, self._side)
        self._copy_features = p.finish()
        features, slots, decoded = encoded.features, self._slots, self._decoded
        self._steps: dict[int, _Steps] = {}
        for count in range(self.max_batch, 0, -1):  # largest first, so its scratch is reused
            batch = Batch(p, self._parameters[:count], self._side)
            conditioned = self._conditioned[: count * batch.tokens]
            memory_attention.condition_on_memory(p, batch, slots, features, conditioned)
            attend = self._finish(p, f"attention for {count}")
            mask_decoder.decode(p, batch, conditioned, encoded, self._prompts, decoded)
            decode = self._finish(p, f"decoder for {count}")
            memory_encoder.encode_memory(p, batch, slots, features, decoded)
            self._steps[count] = _Steps(attend, decode, self._finish(p, f"memory for {count}"))
        memory_attention.skip_memory(p, features, conditioned)
        self._skip_memory = p.finish()

    def warm_up(self) -> None:
        """Does nothing, because the graphs are already on the GPU."""

    def encode(self, picture: Picture, rgba: Array | None = None) -> None:
        if picture is self._encoded:
            return
        ahead, stream, self._encoded = self._space.ahead, self._space.stream, None
        self._input.load(picture, rgba)
        ahead.wait_for(self._features_copied)
        with ahead.stage("encoder"):
            self._encode.run()
        ahead.record(self._was_encoded)
        stream.wait_for(self._was_encoded)
        self._copy_features.run()
        stream.record(self._features_copied)
        self._encoded = picture

    def segment(self, queries: Sequence[ObjectQuery]) -> None:
        steps = self._steps[len(queries)]
        self._upload_parameters(queries)
        for number, query in enumerate(queries):
            self._upload_prompt(number, query.prompt)
        (steps.attend if queries[0].selection else self._skip_memory).run()
        steps.decode.run()
        if queries[0].slots:
            steps.encode_memory.run()

    def encode_mask(self, mask: Mask, slots: BankSlots) -> None:
        self._upload_parameters([ObjectQuery(None, slots=slots)])
        self._space.write(self._decoded.logits[0], mask.logits(4 * self._side))
        self._space.write(self._decoded.mask_stats[0], mask.stats)
        self._steps[1].encode_memory.run()

    def _upload_parameters(self, queries: Sequence[ObjectQuery]) -> None:
        self._space.write(self._parameters[: len(queries)], self._packer.pack(queries))

    def _upload_prompt(self, number: int, prompt: Prompt | None) -> None:
        if number in self._prompted and self._prompted[number] is prompt:
            return
        assert self._encoded is not None
        tokens = self._prompt_encoder.tokens(prompt, self._encoded.size)
        rows = np.zeros((TOKEN_ROWS, tokens.shape[1]), _HALF)
        rows[: len(tokens)] = tokens
        self._space.write(self._prompts.tokens[number * TOKEN_ROWS :][:TOKEN_ROWS], rows)
        self._space.write(self._prompts.counts[number], np.array(len(tokens), np.int32))
        self._prompted[number] = prompt
