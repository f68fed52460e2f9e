"""What the tracker asks of SAM 2.1, whichever way it is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maskscope.interop.cuda.arrays import Array, HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.models.sam2.bank import Place, Recall
from maskscope.models.tracking.history import Mask
from maskscope.models.tracking.prompts import Prompt

STRIDE = 16  # pixels of the input to a token
CANDIDATES = 4
DECISIVE = 10.0  # outweighs any difference in expected IoU
OUT_OF_SIGHT = -1024.0
FAR_OUTSIDE, FLAT = -3.0, -16.0  # logits that decide no pixel are flattened, so that they compress


@dataclass(frozen=True)
class ObjectQuery:
    """One object on the picture that was encoded last."""

    prompt: Prompt | None
    recall: Recall | None = None  # else the prompt alone says what the object is
    place: Place | None = None  # where it is to be remembered

    @property
    def rule(self) -> HostArray:
        """A bonus for each candidate, and whether candidate 0 wins if it is stable.

        Candidates 1 to 3 are SAM's readings of an ambiguous prompt; 0 is for a clear one.
        """
        prompt = self.prompt
        if prompt and prompt.candidate is not None:
            return np.array(np.eye(CANDIDATES + 1)[prompt.candidate] * DECISIVE, np.float32)
        is_clear = bool(prompt and (prompt.box or len(prompt.points) > 1))
        return np.array([-DECISIVE, 0, 0, 0, is_clear], np.float32)


class Network(Protocol):
    most_at_once: int
    shown: Array  # float16 logits for each of the last turns, at a quarter of the input's size
    verdicts: Array  # for each: the logit that it is in sight, the expected IoU, the candidate

    def warm_up(self) -> None:
        """So that the first click finds it ready."""

    def encode(self, picture: Picture, rgba: Array | None = None) -> None:
        """Does nothing if it was the last one. `rgba` saves converting it again."""

    def segment(self, queries: Sequence[ObjectQuery]) -> None:
        """Several must all have a recall and a place. A prompted mask is remembered firmly."""

    def relearn(self, mask: Mask, place: Place) -> None:
        """Remembers a mask from the history, which keeps no pointer."""
