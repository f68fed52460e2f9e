"""The objects and masks of one source, which the window's thread and the tracker share."""

from dataclasses import dataclass, field
from typing import Protocol

from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.prompts import Prompt, Scene, TrackedObject
from maskscope.models.tracking.search import Search
from maskscope.models.tracking.spans import NO_FRAMES, Spans


class TrackEdits(Protocol):
    """How a detector changes the objects, from the thread that runs it."""

    is_live: bool

    def start(self, anchor: Prompt, category: str, frames: range) -> TrackedObject | None:
        """Adds an object that is absent outside the frames, unless there is no room for it."""

    def prompt(self, tracked: TrackedObject, anchor: Prompt) -> None: ...

    def retire(self, tracked: TrackedObject, frame: int) -> None:
        """Ends its track before that frame."""

    def join(self, earlier: TrackedObject, later: TrackedObject) -> None:
        """Makes the earlier track the beginning of the later one."""

    def drop(self, tracked: TrackedObject) -> None: ...

    def warn(self, warning: str) -> None:
        """Tells the user, once."""


@dataclass(eq=False)
class Annotations:
    """One source's objects and masks, which outlive backends and models.

    An editor replaces `scene`, and the window `hover`; the tracker reads each once a frame.
    """

    scene: Scene = field(default_factory=Scene)
    hover: Prompt | None = None
    history: MaskHistory = field(default_factory=MaskHistory)
    keeps_masks: bool = False  # playback replaces no mask, even one that is outdated or a guess
    keeps_false_starts: bool = False  # of a detector, since what it saw briefly is to be hidden too
    examined: Spans = NO_FRAMES  # the frames on which a detector has had its say
    track_edits: TrackEdits | None = None
    revision: int = 0  # counts the edits that are not a detector's
    search: Search | None = None
