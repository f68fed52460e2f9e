"""Makes the edit that adds imported masks to the objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from maskscope.app.projects.edit import Edit, with_absence
from maskscope.app.projects.editor import Editor
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.models.tracking.prompts import PictureLink, Prompt, TrackedObject
from maskscope.models.tracking.spans import Spans


@dataclass(frozen=True)
class LabelledTrack:
    id: int
    masks: Mapping[int, Bitmap]  # by frame; none is empty
    name: str | None = None
    category: str | None = None


def add_labels(
    editor: Editor,
    tracks: Sequence[LabelledTrack],
    labelled: Iterable[int],
    link: Callable[[int], Picture | PictureLink],
) -> Edit:
    """A track joins the object that has its id. On a `labelled` frame that lacks it, it is absent.

    `link` gives what a prompt keeps of a frame's picture.
    """
    link, frames, existing = cache(link), Spans.of_frames(labelled), editor.objects
    by_id, after = {tracked.id: tracked for tracked in existing}, list[TrackedObject]()
    for track in tracks:
        prompts = {frame: Prompt(link(frame), mask=mask) for frame, mask in track.masks.items()}
        anchor, drawn = prompts[min(prompts)], Spans.of_frames(prompts)
        tracked = by_id.get(track.id) or editor.new_object(anchor, track.id, beside=after)
        tracked = with_absence(tracked, frames - drawn)
        after.append(
            replace(
                tracked,
                prompts={**tracked.prompts, **prompts},
                absent=tracked.absent - drawn,
                name=track.name or tracked.name,
                category=track.category or tracked.category,
            )
        )
    return Edit([by_id[track.id] for track in tracks if track.id in by_id], after)
