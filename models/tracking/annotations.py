"""What the window's thread and the tracker share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from maskscope.models.tracking.history import History
from maskscope.models.tracking.prompts import Prompt, Scene


@dataclass(eq=False)
class Annotations:
    """All that is known of one source. It outlives backends and models.

    One thread replaces `scene` and `hover`; the tracker reads each once a frame.
    """

    scene: Scene = field(default_factory=Scene)
    hover: Prompt | None = None
    history: History = field(default_factory=History)
    keeps_masks: bool = False  # playback too gives what a seek would, be it outdated or a guess


@dataclass(frozen=True)
class FrameContext:
    """How playback came to a picture."""

    annotations: Annotations
    heading: int = 0  # 1 while playing, −1 while playing backwards
    follows: bool = False  # the picture before it, though frames between may have been dropped
    length: int | None = None  # of the source
    is_outdated: Callable[[], bool] = lambda: False  # nobody waits for the picture any more
