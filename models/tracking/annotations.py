"""The objects and masks of one source, which the window's thread and the tracker share."""

from dataclasses import dataclass, field

from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.prompts import Prompt, Scene


@dataclass(eq=False)
class Annotations:
    """One source's objects and masks, which outlive backends and models.

    One thread replaces `scene` and `hover`; the tracker reads each once a frame.
    """

    scene: Scene = field(default_factory=Scene)
    hover: Prompt | None = None
    history: MaskHistory = field(default_factory=MaskHistory)
    keeps_masks: bool = False  # playback replaces no mask, even one that is outdated or a guess
