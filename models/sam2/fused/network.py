"""Runs the kernels as CUDA graphs, with the image encoder on a stream of its own."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from maskscope.interop.cuda.arrays import Array, DeviceArray, HostArray
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.stream import Event
from maskscope.interop.frames.picture import Picture
from maskscope.models.nn.compiling import compiling
from maskscope.models.nn.launch_budget import BudgetedLaunches, LaunchBudget
from maskscope.models.nn.program import Program
from maskscope.models.nn.storage import Constants
from maskscope.models.nn.workspace import DeviceWorkspace
from maskscope.models.preprocessing.input_spec import IMAGENET, InputSpec, Layout
from maskscope.models.sam2 import mask_prompts
from maskscope.models.sam2.bank import BankSize, BankSlots
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import image_encoder, mask_decoder
from maskscope.models.sam2.fused.mask_decoder import TOKEN_ROWS
from maskscope.models.sam2.fused.parameters import FOCUS_INTS, BankTensors, KernelParameters
from maskscope.models.sam2.fused.tracking_graphs import Steps, TrackingGraphs, TrackingTensors
from maskscope.models.sam2.network import STRIDE, ObjectQuery
from maskscope.models.sam2.tokens import PromptEncoder
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import Prompt

_BRIGHTEST = 64.0  # one far brighter pixel would overflow float16, and spoil the memory
_HALF = np.dtype(np.float16)
_PREVIEW: Steps = "no memory", "decoder"
_ANCHOR: Steps = "no memory", "decoder", "memory"
_TRACK: Steps = "attention", "decoder", "memory"
_CORRECT: Steps = "attention", "previous mask", "decoder", "memory"
_POINTER: Steps = "drawn mask", "decoder"
_REMEMBER: Steps = ("memory",)


class FusedNetwork:
    """Runs SAM 2.1 in float16. Its memory grows with the number of objects."""

    max_batch = 8

    def __init__(
        self, weights: Checkpoint, size: int, space: DeviceWorkspace, is_focused: bool = False
    ) -> None:
        self._weights, self._space, self._side = weights, space, size // STRIDE
        self._features_copied, self._was_encoded = Event(space.stream), Event(space.ahead)
        self._budget = LaunchBudget("SAM 2.1", space.backend)
        self._encoded: Picture | None = None
        self._banks: list[BankTensors] = []
        self._prompted: dict[int, Prompt | None] = {}  # the prompt now in each object's rows
        with weights.building("the network"):
            self._prompt_encoder = PromptEncoder(weights, size)
            self._mask_encoder = mask_prompts.MaskEncoder(weights)
            self._packer = KernelParameters(weights, self._banks)
            self._tensors = self._allocate(is_focused)
            self._record(size)
            self.add_bank()
        self.shown: Array = self._tensors.decoded.shown
        self.mask_stats: Array = self._tensors.decoded.mask_stats
        self.was_exact: Array = self._tensors.was_exact

    def _array(self, *shape: int, dtype: np.typing.DTypeLike = _HALF) -> DeviceArray:
        return DeviceBuffer(self._space.stream).array(shape, dtype)

    def _allocate(self, is_focused: bool) -> TrackingTensors:
        most, cells, width = self.max_batch, 4 * self._side, self._weights.width
        return TrackingTensors(
            self._side,
            is_focused,
            parameters=self._array(most, self._packer.size, dtype=np.uint8),
            prompts=mask_decoder.Prompts(
                self._array(most * TOKEN_ROWS, width),
                self._array(most, dtype=np.int32),
                self._array(self._side**2, self._mask_encoder.width),
                self._array(4 * cells, 4 * cells, dtype=np.uint8),
            ),
            conditioned=self._array(most * self._side**2, width),
            was_exact=self._array(most, dtype=np.int32),
            decoded=mask_decoder.DecoderOutputs(
                self._array(most, cells, cells),
                self._array(most, cells, cells),
                self._array(most, width),
                self._array(most, 3, dtype=np.float32),
            ),
        )

    def _record(self, size: int) -> None:
        ahead, stream = self._space.ahead, self._space.stream
        image = DeviceBuffer(ahead).array((size * size, 4), _HALF)
        ahead.zero(image)  # the fourth channel stays zero, and pads a pixel to eight bytes
        encoder, p = (Program(each, Constants(self._weights, each)) for each in (ahead, stream))
        with compiling(encoder, p) as (dry_encoder, dry):
            encoded = image_encoder.encode(dry_encoder, image, size)
            copied = image_encoder.copy_features(dry, encoded, self._side)
            for count in (1, self.max_batch):  # so that no further object waits for the compiler
                self._tensors.record(dry, copied, count)
            spec = InputSpec("image", Layout.NHWC, (size, size), _HALF, brightest=_BRIGHTEST)
            rgb = image.memory.view(spec.shape, _HALF, strides=(image.nbytes, 8 * size, 8, 2))
            self._input = self._space.picture_input(spec, IMAGENET, rgb)
        encoded = image_encoder.encode(encoder, image, size)
        self._encode = BudgetedLaunches("encoder", ahead, encoder.take_launches(), self._budget)
        copied = image_encoder.copy_features(p, encoded, self._side)
        self._copy_features = p.finish()
        self._graphs = TrackingGraphs(p, self._tensors, copied, self._budget)

    def add_bank(self) -> None:
        weights, shape = self._weights, BankSize.of(self._weights)
        self._graphs.reserve(min(len(self._banks) + 1, self.max_batch))
        memories = self._array(shape.memory_slots, self._side**2, weights.memory_width)
        pointers, foci = self._array(shape.pointer_slots, weights.width), None
        if self._tensors.is_focused:
            foci = self._array(shape.memory_slots, FOCUS_INTS, dtype=np.int32)
        self._banks.append(BankTensors(memories, pointers, foci))

    def timing_frame(self) -> AbstractContextManager[None]:
        return self._budget.timing_frame()

    def warm_up(self) -> None:
        for steps in (_PREVIEW, _ANCHOR, _TRACK, _CORRECT, _REMEMBER):
            self._graphs.graph(1, steps)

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
        self._upload_parameters(queries)
        for number, query in enumerate(queries):
            self._upload_prompt(number, query.prompt)
        steps = _TRACK if queries[0].selection else _ANCHOR if queries[0].slots else _PREVIEW
        if (previous := queries[0].previous_logits) is not None:
            self._upload_mask_features(self._mask_encoder.of_logits(previous))
            steps = _CORRECT
        self._graphs.graph(len(queries), steps).run()

    def encode_drawn(self, prompt: Prompt, slots: BankSlots) -> None:
        assert prompt.mask is not None
        inside = mask_prompts.at_input_size(prompt.mask, STRIDE * self._side)
        self._upload_parameters([ObjectQuery(prompt, slots=slots)])
        self._upload_prompt(0, prompt)
        self._upload_mask_features(self._mask_encoder.of_mask(inside))
        self._graphs.graph(1, _POINTER).run()
        self._space.write(self._tensors.prompts.drawn, inside.view(np.uint8))
        self._remember(mask_prompts.drawn_logits(inside).astype(_HALF), mask_prompts.DRAWN_STATS)

    def encode_mask(self, mask: Mask, slots: BankSlots) -> None:
        self._upload_parameters([ObjectQuery(None, slots=slots)])
        self._remember(mask.logits(4 * self._side), mask.stats)

    def _remember(self, logits: HostArray, stats: HostArray) -> None:
        self._space.write(self._tensors.decoded.logits[0], logits)
        self._space.write(self._tensors.decoded.mask_stats[0], stats)
        self._graphs.graph(1, _REMEMBER).run()

    def _upload_mask_features(self, features: HostArray) -> None:
        self._space.write(self._tensors.prompts.mask_features, features.astype(_HALF))

    def _upload_parameters(self, queries: Sequence[ObjectQuery]) -> None:
        self._space.write(self._tensors.parameters[: len(queries)], self._packer.pack(queries))

    def _upload_prompt(self, number: int, prompt: Prompt | None) -> None:
        if number in self._prompted and self._prompted[number] is prompt:
            return
        assert self._encoded is not None
        tokens = self._prompt_encoder.tokens(prompt, self._encoded.size)
        rows, prompts = np.zeros((TOKEN_ROWS, tokens.shape[1]), _HALF), self._tensors.prompts
        rows[: len(tokens)] = tokens
        self._space.write(prompts.tokens[number * TOKEN_ROWS :][:TOKEN_ROWS], rows)
        self._space.write(prompts.counts[number], np.array(len(tokens), np.int32))
        self._prompted[number] = prompt
