"""Defines the interface between the tracker and the two implementations of SAM 2.1."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.models.sam2.bank import BankSlots, MemorySelection
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import Prompt

STRIDE = 16  # input pixels per token, along each side
CANDIDATES = 4
DECISIVE_BONUS = 10.0  # outweighs any difference in predicted IoU
NO_OBJECT_LOGIT = -1024.0
FAR_OUTSIDE = -3.0  # such logits decide no pixel, and are set to a constant


@dataclass(frozen=True)
class ObjectQuery:
    """A request to segment one object on the picture that was encoded last."""

    prompt: Prompt | None
    selection: MemorySelection | None = None  # if None, only the prompt defines the object
    slots: BankSlots | None = None  # where to store the result in the memory bank
    previous_logits: HostArray | None = None  # the frame's mask, which a correction amends

    @property
    def rule(self) -> HostArray:
        """Returns a bonus for each candidate mask, then whether candidate 0 wins if it is stable.

        Candidates 1 to 3 are SAM's masks for an ambiguous prompt, and 0 is for an unambiguous
        one.
        """
        prompt = self.prompt
        if prompt and prompt.candidate is not None:
            return np.array(np.eye(CANDIDATES + 1)[prompt.candidate] * DECISIVE_BONUS, np.float32)
        is_unambiguous = bool(prompt and (prompt.box or len(prompt.points) > 1))
        return np.array([-DECISIVE_BONUS, 0, 0, 0, is_unambiguous], np.float32)


class Network(Protocol):
    max_batch: int
    shown: Array  # float16 logits for each of the last queries, at a quarter of the input's size
    mask_stats: Array  # for each: the object score, the predicted IoU and the chosen candidate
    was_exact: Array  # for each, if attention is focused: 1 if it was exact nonetheless, else 0

    def add_bank(self) -> None:
        """Makes room for one more object. A new network has room for one."""

    def timing_frame(self) -> AbstractContextManager[None]:
        """Marks a frame's work, which is cut into pieces once it takes the GPU too long."""

    def warm_up(self) -> None:
        """Does the slow first runs, so that the first click does not wait for them."""

    def encode(self, picture: Picture, rgba: Array | None = None) -> None:
        """Encodes a picture, unless it was encoded last. Passing `rgba` saves a conversion."""

    def segment(self, queries: Sequence[ObjectQuery]) -> None:
        """Segments the objects. A prompted mask is binarised before it is stored.

        Of several queries, either all or none have a `selection` and `slots`, and none has
        `previous_logits`.
        """

    def encode_drawn(self, prompt: Prompt, slots: BankSlots) -> None:
        """Stores a prompt's drawn mask in the memory bank, with an object pointer."""

    def encode_mask(self, mask: Mask, slots: BankSlots) -> None:
        """Stores a mask from the history in the memory bank, without an object pointer."""
