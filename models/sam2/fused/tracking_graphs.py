"""Records the steps that follow the image encoder, for as many objects at a time as are needed."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from maskscope.interop.cuda.arrays import DeviceArray
from maskscope.interop.cuda.launches import Launch
from maskscope.models.nn.launch_budget import BudgetedLaunches, LaunchBudget
from maskscope.models.nn.program import Program
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import mask_decoder, memory_attention, memory_encoder
from maskscope.models.sam2.fused.image_encoder import ImageFeatures
from maskscope.models.sam2.fused.parameters import Batch

Step = Literal["attention", "no memory", "drawn mask", "previous mask", "decoder", "memory"]
Steps = tuple[Step, ...]


@dataclass(frozen=True)
class TrackingTensors:
    """Holds what the steps read and write, with room for the largest batch."""

    side: int
    is_focused: bool
    parameters: DeviceArray
    prompts: mask_decoder.Prompts
    conditioned: DeviceArray
    was_exact: DeviceArray
    decoded: mask_decoder.DecoderOutputs

    def record(
        self, p: Program[Checkpoint], encoded: ImageFeatures, count: int
    ) -> dict[Step, list[Launch]]:
        batch = Batch(p, self.parameters[:count], self.side, self.is_focused)
        features, conditioned = encoded.features, self.conditioned[: count * batch.tokens]
        memory_attention.condition_on_memory(p, batch, features, conditioned, self.was_exact)
        steps: dict[Step, list[Launch]] = {"attention": p.take_launches()}
        memory_attention.skip_memory(p, features, conditioned)
        steps["no memory"] = p.take_launches()
        first = conditioned[: batch.tokens]
        mask_decoder.add_mask(p, self.prompts, features, first)
        steps["drawn mask"] = p.take_launches()
        mask_decoder.add_mask(p, self.prompts, first, first)
        steps["previous mask"] = p.take_launches()
        mask_decoder.decode(p, batch, conditioned, encoded, self.prompts, self.decoded)
        steps["decoder"] = p.take_launches()
        memory_encoder.encode_memory(p, batch, features, self.decoded, self.prompts.drawn)
        return steps | {"memory": p.take_launches()}


class TrackingGraphs:
    """Makes one CUDA graph for each run of steps and each size of batch, when it is first needed.

    All graphs share the scratch memory of the largest batch.
    """

    def __init__(
        self,
        program: Program[Checkpoint],
        tensors: TrackingTensors,
        encoded: ImageFeatures,
        budget: LaunchBudget,
    ) -> None:
        self._program, self._tensors, self._encoded = program, tensors, encoded
        self._budget, self._owned = budget, ExitStack()
        self._launches: dict[int, dict[Step, list[Launch]]] = {}
        self._graphs: dict[tuple[int, Steps], BudgetedLaunches] = {}

    def reserve(self, count: int) -> None:
        """Makes room for batches of `count`. The old scratch goes first, so both need not fit."""
        if count <= max(self._launches, default=0):
            return
        self._launches.clear()
        self._graphs.clear()
        self._owned.close()
        self._program = self._owned.enter_context(closing(self._program.fresh()))
        self._record(count)

    def _record(self, count: int) -> None:
        self._program.take_launches()  # a recording that ran out of memory leaves some
        self._launches[count] = self._tensors.record(self._program, self._encoded, count)

    def graph(self, count: int, steps: Steps) -> BudgetedLaunches:
        if (count, steps) not in self._graphs:
            self.reserve(count)
            if count not in self._launches:
                self._record(count)
            launches = list(chain.from_iterable(self._launches[count][step] for step in steps))
            name = f"{', '.join(steps)} for {count}"
            graph = BudgetedLaunches(name, self._program.stream, launches, self._budget)
            self._graphs[count, steps] = self._owned.enter_context(closing(graph))
        return self._graphs[count, steps]
