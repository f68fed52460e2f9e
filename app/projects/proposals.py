"""Makes objects of what a search has found."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from maskscope.app.projects.edit import Edit, with_prompt
from maskscope.app.projects.editor import Editor
from maskscope.models.tracking.mask import MaskRecord
from maskscope.models.tracking.prompts import MAX_OBJECTS, TrackedObject, most_at_once
from maskscope.models.tracking.search import Proposal


def adding(editor: Editor, found: Sequence[Proposal]) -> tuple[Edit, str]:
    """Returns the edit, which brings their masks, and a warning if some do not fit."""
    room = MAX_OBJECTS - most_at_once([tracked.absent for tracked in editor.objects])
    taken = {tracked.id for tracked in editor.objects} | editor.recorded_ids
    ids, objects, masks = (n for n in count(1) if n not in taken), list[TrackedObject](), []
    for (prompt, mask), number in zip(found[:room], ids, strict=False):
        anchor = replace(prompt, picture=editor.link_to(prompt.fetch_picture()))
        objects.append(with_prompt(editor.new_object(anchor, number, objects), anchor))
        masks.append(MaskRecord(objects[-1].key, anchor.picture.index, mask.deflated()))
    left_out = (
        f"{MAX_OBJECTS} objects are the limit, so the smallest {len(found) - room} are left out."
    )
    return Edit([], objects, masks=masks), left_out * (len(found) > room)
