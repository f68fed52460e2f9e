"""Describes one undoable change to the objects. Clicks, brushes and importers all make them."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from maskscope.models.tracking.mask import MaskRecord
from maskscope.models.tracking.prompts import Prompt, TrackedObject
from maskscope.models.tracking.spans import NO_END, Spans


@dataclass(frozen=True)
class Edit:
    """Replaces the objects `before` with those `after`. Any thread may make one."""

    before: Sequence[TrackedObject]
    after: Sequence[TrackedObject]
    cleared: Mapping[int, Spans] = field(default_factory=dict)  # by key: frames whose masks go
    replaced: Sequence[MaskRecord] = ()  # the masks that were there, for undo
    # If given, these take their place and are up to date, and the edit outdates nothing.
    masks: Sequence[MaskRecord] | None = None

    @classmethod
    def of(cls, before: TrackedObject | None, after: TrackedObject) -> "Edit":
        """An object that is left with no anchor is removed."""
        return cls([before] if before else [], [after] if after.anchors else [])

    def is_stale(self, objects: Sequence[TrackedObject]) -> bool:
        """Returns whether an object that it replaces is no longer among `objects`."""
        return not set(self.before).issubset(objects)


def with_prompt(tracked: TrackedObject, prompt: Prompt) -> TrackedObject:
    """Sets a frame's prompt. If the object was absent there, it is back from that frame on."""
    frame = prompt.picture.index
    rest = Spans.of(range(frame, tracked.absent.run_around(frame).stop))
    return replace(
        tracked, prompts={**tracked.prompts, frame: prompt}, absent=tracked.absent - rest
    )


def with_absence(tracked: TrackedObject, frames: Spans) -> TrackedObject:
    """Makes the object absent on the frames, and drops its prompts there."""
    prompts = {frame: prompt for frame, prompt in tracked.prompts.items() if frame not in frames}
    return replace(tracked, prompts=prompts, absent=tracked.absent | frames)


def without_review(tracked: TrackedObject, frames: Spans) -> TrackedObject:
    """Makes the frames neither reviewed nor locked."""
    if not frames:
        return tracked
    return replace(tracked, locked=tracked.locked - frames, reviewed=tracked.reviewed - frames)


def changed_frames(old: TrackedObject, new: TrackedObject) -> Spans:
    """Returns the frames on which the prompt, or whether the object is absent, differs."""
    frames = () if old.prompts is new.prompts else {*old.prompts, *new.prompts}
    prompted = (frame for frame in frames if old.prompts.get(frame) is not new.prompts.get(frame))
    return Spans.of_frames(prompted) | (old.absent ^ new.absent)


def edited_frames(tracked: TrackedObject, changed: Spans) -> list[int]:
    """Returns the changed frames from which tracking carries the change to all the others."""
    ends = {end for run in changed for end in (run[0], run[-1]) if end + 1 < NO_END}
    return sorted(ends | {frame for frame in tracked.prompts if frame in changed})


def without_outdated_reviews(tracked: TrackedObject, changed: Spans) -> TrackedObject:
    """Takes back the review of the frames that the change will have tracked again."""
    if not (tracked.reviewed and changed):
        return tracked
    anchors, reached = [*tracked.anchors, NO_END], []
    for frame in edited_frames(tracked, changed):
        start = 0 if frame <= anchors[0] else frame
        reached.append(range(start, anchors[bisect_right(anchors, frame)]))
    outdated = (Spans.of(*reached) - tracked.given - tracked.locked) | changed
    return replace(tracked, reviewed=tracked.reviewed - outdated)
