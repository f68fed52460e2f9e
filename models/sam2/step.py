"""Answers the tracker's questions about one picture, from the prompts and the mask history."""

from dataclasses import dataclass, field
from functools import cached_property

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.models.model import FrameContext
from maskscope.models.sam2.bank import nearest_anchors
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.passes import covers
from maskscope.models.tracking.prompts import Prompt, Scene, TrackedObject
from maskscope.models.tracking.recorder import Entry
from maskscope.models.tracking.stored_scores import current_mask


@dataclass(frozen=True)
class Step:
    """Holds what the tracker knows while it works on one picture."""

    picture: Picture
    context: FrameContext
    scene: Scene
    previous: Picture | None  # None if playback jumped
    direction: int  # 0 after a jump, or on the same frame again
    kept_logits: list[HostArray] = field(default_factory=list)  # of the masks from the history

    @property
    def frame(self) -> int:
        return self.picture.index

    @cached_property
    def present(self) -> list[TrackedObject]:
        return self.scene.present(self.frame)

    def mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        return self.context.annotations.history.get(tracked.key, frame)

    def unedited_mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        return current_mask(self.context.annotations, self.scene, tracked, frame)

    def entry(self, tracked: TrackedObject, frame: int, origin: Origin) -> Entry:
        return Entry(
            self.context.annotations.history,
            tracked.key,
            frame,
            origin,
            is_prompted=frame in tracked.prompts,
            follows_tracked=frame - origin.direction not in tracked.given,
            others=self.kept_logits,
        )

    def is_up_to_date(self, tracked: TrackedObject, frame: int) -> bool:
        return self.context.annotations.history.is_up_to_date(self.scene, tracked, frame)

    def is_covered(self, tracked: TrackedObject) -> bool:
        """Returns False for an object that the pass in the other direction tracks here."""
        return not self.context.fills_gaps or covers(self.direction, tracked, self.frame)

    def direction_for(self, tracked: TrackedObject) -> int:
        if self.direction:
            return self.direction
        if (mask := self.mask(tracked, self.frame)) and mask.origin.direction:
            return mask.origin.direction
        return 1 if tracked.anchors[0] <= self.frame else -1

    def anchors(self, tracked: TrackedObject) -> list[Prompt]:
        return [tracked.prompts[frame] for frame in nearest_anchors(tracked.anchors, self.frame)]
