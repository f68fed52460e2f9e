"""Edits the objects and their prompts, with undo and redo."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import count

from maskscope.app.projects.edit import Edit, with_prompt
from maskscope.app.projects.object_colours import colour_for
from maskscope.app.projects.undo_stack import UndoStack
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import Mask, MaskRecord
from maskscope.models.tracking.prompts import (
    MAX_ID,
    MAX_OBJECTS,
    Box,
    PictureLink,
    Point,
    Prompt,
    TrackedObject,
)
from maskscope.models.tracking.spans import NO_FRAMES, Spans
from maskscope.render.palette import colour_of
from maskscope.render.style import Rgb

_ALL_IDS = frozenset(range(1, MAX_ID + 1))
_Objects = tuple[TrackedObject, ...]


@dataclass(frozen=True)
class GivenPrompt:
    """A point or a box from the command line, with the id of its object."""

    id: int
    shape: Point | Box


def _no_pictures(frame: int) -> Picture:
    raise InputError(f"There is no source to read frame {frame} from.")


def _require_not_drawn(tracked: TrackedObject | None, frame: int) -> None:
    if tracked and tracked.drawn_on(frame):
        raise InputError(
            f"The mask of {tracked.name} on frame {frame} is drawn, and a click or a box would "
            "discard it. Use the brush or the eraser, or clear it first."
        )


class Editor:
    """Edits one scene, from one thread and a detector's. A refused change raises, with no effect.

    `link_to` gives what a prompt keeps of its picture, and `read_picture` any frame's picture.
    """

    def __init__(
        self,
        annotations: Annotations | None = None,
        first_key: int = 0,
        link_to: Callable[[Picture], Picture | PictureLink] = lambda picture: picture,
        read_picture: Callable[[int], Picture] = _no_pictures,
    ) -> None:
        self.annotations = annotations or Annotations()
        self.link_to, self.read_picture = link_to, read_picture
        self.recorded_ids: set[int] = set()  # a recording holds them, so new objects avoid them
        self._selected: int | None = None
        self._keys = count(first_key)
        self._undo_stack = UndoStack(self.annotations)

    def add_initial_prompts(
        self,
        prompts: Iterable[GivenPrompt],
        picture: Picture,
        categories: Iterable[tuple[int, str]] = (),
    ) -> None:
        """Adds the prompts as anchors, and sets the categories. This cannot be undone.

        An anchor replaces the prompt that its object had on that picture.
        """
        shapes = dict[int, list[Point | Box]]()
        for prompt in prompts:
            shapes.setdefault(prompt.id, []).append(prompt.shape)
        for number, own in shapes.items():
            points = tuple(shape for shape in own if isinstance(shape, Point))
            boxes = [shape for shape in own if not isinstance(shape, Point)]
            if len(boxes) > 1:
                raise InputError(f"Object {number} has {len(boxes)} boxes; give each its own ID.")
            anchor = Prompt(picture, points, boxes[0] if boxes else None)
            tracked = self._with_id(number) or self.new_object(anchor, number)
            _require_not_drawn(tracked, picture.index)
            self._put_prompt(tracked, anchor, picture)
        for number, category in categories:
            if not (found := self._with_id(number)):
                raise InputError(f"There is no object {number} for --category {category}.")
            self.categorise(found, category)
        self.forget_undo()

    def forget_detections(self) -> None:
        """Removes a detector's tracks that have no work in them, so that it can begin again."""
        untouched = [
            o
            for o in self.objects
            if o.is_detected and o.name == f"Object {o.id}" and not (o.kept or o.drawn)
            if not any(prompt.points for prompt in o.prompts.values())
        ]
        self.apply(Edit(untouched, []))
        self.annotations.examined = NO_FRAMES

    def _with_id(self, number: int) -> TrackedObject | None:
        return next((tracked for tracked in self.objects if tracked.id == number), None)

    # Queries

    @property
    def lock(self) -> AbstractContextManager[bool]:
        """While this is held, a detector changes nothing."""
        return self._undo_stack.lock

    @property
    def objects(self) -> _Objects:
        return self.annotations.scene.objects

    @property
    def selected(self) -> TrackedObject | None:
        """The object that gets the next prompt. With None, that prompt starts a new object."""
        return next((tracked for tracked in self.objects if tracked.key == self._selected), None)

    def select(self, tracked: TrackedObject | None) -> None:
        self._selected = tracked.key if tracked else None

    @property
    def next_id(self) -> int:
        taken = {tracked.id for tracked in self.objects}
        free = _ALL_IDS - taken - self.recorded_ids or _ALL_IDS - taken
        return min(free) if free else next(n for n in count(MAX_ID) if n not in taken)

    def mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        """Returns the tracked mask, unless the object is drawn or absent there."""
        return None if frame in tracked.given else self.annotations.history.get(tracked.key, frame)

    def cached_mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        """Returns the mask if it is in memory, as those of the frame that is shown are."""
        history = self.annotations.history
        return None if frame in tracked.given else history.cached(tracked.key, frame)

    def anchor_on(self, frame: int) -> Prompt | None:
        """Returns the anchor of the first object that has one here, with a box for a drawn mask."""
        anchor = next((o.prompts[frame] for o in self.objects if o.has_anchor_on(frame)), None)
        return Prompt(anchor.picture, box=anchor.mask.box) if anchor and anchor.mask else anchor

    def preview_of(self, picture: Picture, shape: Point | Box) -> Prompt:
        """Returns the prompt that `add` would make, without reading the disk."""
        return self._prompt_with(self.selected, picture, shape, self.cached_mask)

    def _prompt_with(
        self,
        tracked: TrackedObject | None,
        picture: Picture,
        shape: Point | Box,
        mask_of: Callable[[TrackedObject, int], Mask | None],
    ) -> Prompt:
        frame = picture.index
        _require_not_drawn(tracked, frame)
        old = tracked.prompts.get(frame) if tracked else None
        points, box = (old.points, old.box) if old else ((), None)
        if not isinstance(shape, Point):
            return Prompt(picture, points, shape)  # a box needs no tracked mask to make sense
        mask, (width, height) = mask_of(tracked, frame) if tracked else None, picture.size
        if old:
            is_correction = old.is_correction
        elif mask and shape.include:  # SAM's memory would overrule a click far from the mask
            is_correction = mask.is_near(shape.x / width, shape.y / height)
        else:
            is_correction = bool(mask and mask.in_sight)
        return Prompt(picture, (*points, shape), box, is_correction=is_correction)

    # Changes

    def add(self, picture: Picture, shape: Point | Box, as_new_object: bool = False) -> None:
        """Adds a point or a box to the selected object, or starts an object with it."""
        tracked = None if as_new_object else self.selected
        prompt = self._prompt_with(tracked, picture, shape, self.mask)
        tracked = tracked or self.new_object(prompt)
        self._put_prompt(tracked, prompt, picture)
        self.select(tracked)

    def cycle_candidate(self, frame: int) -> None:
        tracked, prompt = self._selected_prompt(frame)
        if prompt.mask:
            raise InputError("A drawn mask has no other candidates.")
        mask = self.mask(tracked, frame)
        current = mask.candidate if prompt.candidate is None and mask else prompt.candidate
        first = 0 if prompt.box or len(prompt.points) > 1 else 1
        prompt = replace(prompt, candidate=first if current in (None, 3) else (current or 0) + 1)
        self._put(replace(tracked, prompts={**tracked.prompts, frame: prompt}))

    def clear_prompt(self, frame: int) -> None:
        """Clears the selected object's prompt. An object left with no anchor is removed."""
        tracked, _ = self._selected_prompt(frame)
        self._put(
            replace(tracked, prompts={f: p for f, p in tracked.prompts.items() if f != frame})
        )

    def remove(self, tracked: TrackedObject) -> None:
        self.apply(Edit([other for other in self.objects if other.key == tracked.key], []))

    def rename(self, tracked: TrackedObject, name: str) -> None:
        self._put(replace(tracked, name=name), merges_with=("name", tracked.key))

    def categorise(self, tracked: TrackedObject, category: str) -> None:
        self._put(replace(tracked, category=category))

    def recategorise(self, old: str, new: str) -> None:
        """Gives every object of one category another, as one step."""
        found = [tracked for tracked in self.objects if tracked.category == old]
        self.apply(Edit(found, [replace(tracked, category=new) for tracked in found]))

    def recolour(self, tracked: TrackedObject, colour: Rgb) -> None:
        self._put(replace(tracked, colour=colour), merges_with=("colour", tracked.key))

    def moving_point(
        self, tracked: TrackedObject, frame: int, number: int, to: Point | None
    ) -> Edit:
        """Returns the edit that puts `to` in place of one of a frame's points, or removes it."""
        old = tracked.prompts[frame]
        points = (*old.points[:number], *([to] if to else []), *old.points[number + 1 :])
        prompts = {at: prompt for at, prompt in tracked.prompts.items() if at != frame}
        if old.box or any(point.include or old.is_correction for point in points):
            prompts[frame] = replace(old, points=points)
        edit = Edit.of(tracked, replace(tracked, prompts=prompts))
        # A correction amends the frame's mask, in which the old point would live on.
        seen = MaskRecord(tracked.key, frame, self.cached_mask(tracked, frame))
        return replace(edit, cleared={tracked.key: Spans.of_frames([frame])}, replaced=[seen])

    def apply(self, edit: Edit, merges_with: object = None) -> None:
        if edit.before or edit.after:
            with self.lock:
                self._undo_stack.apply(edit, merges_with)
                self.annotations.revision += 1

    def apply_detected(self, edit: Edit, can_be_undone: bool) -> None:
        """All that a detector does between two of the user's edits is one step, if any."""
        with self.lock:
            if can_be_undone:
                self._undo_stack.apply(edit, merges_with="detector")
            else:
                self._undo_stack.apply_throughout(edit)

    def outdate_masks(self) -> None:
        with self.lock:
            self._undo_stack.outdate_masks()
            self.annotations.revision += 1

    @property
    def can_undo(self) -> bool:
        return self._undo_stack.can_undo

    @property
    def can_redo(self) -> bool:
        return self._undo_stack.can_redo

    def undo(self) -> int | None:
        """Undoes the last change, and returns a frame whose prompts changed, if any did."""
        with self.lock:
            self.annotations.revision += 1
            return self._undo_stack.undo()

    def redo(self) -> int | None:
        with self.lock:
            self.annotations.revision += 1
            return self._undo_stack.redo()

    def forget_undo(self) -> None:
        with self.lock:
            self._undo_stack.clear()

    def new_object(
        self, anchor: Prompt, number: int | None = None, beside: Sequence[TrackedObject] = ()
    ) -> TrackedObject:
        """Returns an object for an edit to add, with no prompts yet. Any thread may call it.

        Its colour suits the anchor's place, among the objects and those `beside` them.
        """
        number = number or self.next_id
        present = self.annotations.scene.present(anchor.picture.index)
        others = self.objects if len(self.objects) <= MAX_OBJECTS else present
        colour = colour_for(number, anchor, [*others, *beside])
        return replace(self.plain_object(number), colour=colour)

    def plain_object(self, number: int) -> TrackedObject:
        """Does likewise, but in the id's own colour."""
        return TrackedObject(next(self._keys), number, f"Object {number}", colour_of(number), {})

    def _selected_prompt(self, frame: int) -> tuple[TrackedObject, Prompt]:
        tracked = self.selected
        if tracked is None or frame not in tracked.prompts:
            raise InputError("Select an object that has a click or a box on this frame.")
        return tracked, tracked.prompts[frame]

    def _put_prompt(self, tracked: TrackedObject, prompt: Prompt, picture: Picture) -> None:
        self._put(with_prompt(tracked, replace(prompt, picture=self.link_to(picture))))

    def _put(self, tracked: TrackedObject, merges_with: object = None) -> None:
        before = next((other for other in self.objects if other.key == tracked.key), None)
        self.apply(Edit.of(before, tracked), merges_with)
