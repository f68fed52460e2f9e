"""Makes the edits that mark ranges of frames: absent, locked and reviewed."""

from collections.abc import Sequence
from dataclasses import replace

from maskscope.app.projects.edit import Edit, with_absence
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.models.tracking.spans import Spans, true_runs


def mark_absent(tracked: TrackedObject, frames: range) -> Edit:
    """The object's prompts on those frames go. To say "from here on", stop at `NO_END`."""
    after = with_absence(tracked, Spans.of(frames))
    if not after.anchors:
        raise InputError(
            f"{tracked.name} would be absent wherever it is prompted; remove the object instead."
        )
    return Edit.of(tracked, after)


def mark_present(tracked: TrackedObject, frames: range) -> Edit:
    return Edit.of(tracked, replace(tracked, absent=tracked.absent - Spans.of(frames)))


def _up_to_date(annotations: Annotations, tracked: TrackedObject, frames: range) -> Spans:
    if not annotations.history.is_listed:
        raise InputError("The project is still being read; the timeline shows how far.")
    runs = true_runs(annotations.history.up_to_date(annotations.scene, tracked, frames))
    return Spans.of(*(frames[run.start : run.stop] for run in runs))


def lock(annotations: Annotations, objects: Sequence[TrackedObject], frames: range) -> Edit:
    """Locked frames count as reviewed too."""
    wanted = Spans.of(frames)
    for tracked in objects:
        if missing := wanted - _up_to_date(annotations, tracked, frames):
            raise InputError(
                f"{tracked.name} has no up-to-date mask on frame {missing.bounds[0]}; "
                "track it before you lock it."
            )
    after = [replace(o, locked=o.locked | wanted, reviewed=o.reviewed | wanted) for o in objects]
    return Edit(objects, after)


def unlock(objects: Sequence[TrackedObject], frames: range) -> Edit:
    """The frames stay reviewed, so their masks stay until an edit outdates them."""
    return Edit(objects, [replace(o, locked=o.locked - Spans.of(frames)) for o in objects])


def mark_reviewed(
    annotations: Annotations, objects: Sequence[TrackedObject], frames: range
) -> Edit:
    """Marks those of the frames that have an up-to-date mask."""
    found = {tracked: _up_to_date(annotations, tracked, frames) for tracked in objects}
    if not any(found.values()):
        raise InputError("There is no up-to-date mask to review here; track the clip first.")
    return Edit(objects, [replace(o, reviewed=o.reviewed | found[o]) for o in objects])


def mark_unreviewed(objects: Sequence[TrackedObject], frames: range) -> Edit:
    """Locked frames stay reviewed."""
    gone = Spans.of(frames)
    return Edit(objects, [replace(o, reviewed=o.reviewed - (gone - o.locked)) for o in objects])
