"""Edits the objects and their prompts, with undo and redo."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count

from maskscope.app.projects.object_colours import colour_for
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.prompts import (
    MAX_ID,
    MAX_OBJECTS,
    Box,
    PictureLink,
    Point,
    Prompt,
    Scene,
    TrackedObject,
)
from maskscope.render.style import Rgb

_UNDO_STEPS = 200
_ALL_IDS = frozenset(range(1, MAX_ID + 1))
_Objects = tuple[TrackedObject, ...]


@dataclass(frozen=True)
class GivenPrompt:
    """A point or a box from the command line, with the id of its object."""

    id: int
    shape: Point | Box


class Editor:
    """Edits one scene, from one thread. A change that is refused raises and changes nothing.

    `link_to` gives what a prompt keeps of its picture.
    """

    def __init__(
        self,
        annotations: Annotations | None = None,
        first_key: int = 0,
        link_to: Callable[[Picture], Picture | PictureLink] = lambda picture: picture,
    ) -> None:
        self.annotations, self._link_to = annotations or Annotations(), link_to
        self.recorded_ids: set[int] = set()  # a recording holds them, so new objects avoid them
        self._selected: int | None = None
        self._keys = count(first_key)
        self._undo_stack: deque[_Objects] = deque(maxlen=_UNDO_STEPS)
        self._redo_stack: list[_Objects] = []
        self._last_change: object = None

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
            tracked = self._with_id(number) or self._new_object(number, anchor)
            self._put_prompt(tracked, anchor, picture)
        for number, category in categories:
            if not (found := self._with_id(number)):
                raise InputError(f"There is no object {number} for --category {category}.")
            self.categorise(found, category)
        self._undo_stack.clear()

    def _with_id(self, number: int) -> TrackedObject | None:
        return next((tracked for tracked in self.objects if tracked.id == number), None)

    # Queries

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
        return min(_ALL_IDS - taken - self.recorded_ids or _ALL_IDS - taken)

    def mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        return self.annotations.history.get(tracked.key, frame)

    def cached_mask(self, tracked: TrackedObject, frame: int) -> Mask | None:
        """Returns the mask if it is in memory, as those of the frame that is shown are."""
        return self.annotations.history.cached(tracked.key, frame)

    def anchor_on(self, frame: int) -> Prompt | None:
        """Returns the anchor of the first object that has one on the frame."""
        return next((o.prompts[frame] for o in self.objects if frame in o.anchors), None)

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
        tracked = tracked or self._new_object(self.next_id, prompt)
        self._put_prompt(tracked, prompt, picture)
        self.select(tracked)

    def cycle_candidate(self, frame: int) -> None:
        tracked, prompt = self._selected_prompt(frame)
        mask = self.mask(tracked, frame)
        current = mask.candidate if prompt.candidate is None and mask else prompt.candidate
        first = 0 if prompt.box or len(prompt.points) > 1 else 1
        prompt = replace(prompt, candidate=first if current in (None, 3) else (current or 0) + 1)
        self._put(replace(tracked, prompts={**tracked.prompts, frame: prompt}))

    def clear_prompt(self, frame: int) -> None:
        """Clears the selected object's prompt. An object left with no anchor is removed."""
        tracked, _ = self._selected_prompt(frame)
        rest = replace(tracked, prompts={f: p for f, p in tracked.prompts.items() if f != frame})
        self._put(rest) if rest.anchors else self.remove(tracked)

    def remove(self, tracked: TrackedObject) -> None:
        self._change(tuple(other for other in self.objects if other.key != tracked.key))

    def rename(self, tracked: TrackedObject, name: str) -> None:
        self._put(replace(tracked, name=name), merges_with=("name", tracked.key))

    def categorise(self, tracked: TrackedObject, category: str) -> None:
        self._put(replace(tracked, category=category))

    def recategorise(self, old: str, new: str) -> None:
        """Gives every object of one category another, as one step."""
        self._change(
            tuple(replace(o, category=new) if o.category == old else o for o in self.objects)
        )

    def recolour(self, tracked: TrackedObject, colour: Rgb) -> None:
        self._put(replace(tracked, colour=colour), merges_with=("colour", tracked.key))

    def outdate_masks(self) -> None:
        scene = self.annotations.scene
        self.annotations.scene = replace(
            scene, serial=scene.serial + 1, min_serial=scene.serial + 1
        )

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def undo(self) -> int | None:
        """Undoes the last change, and returns a frame whose prompts changed, if any did."""
        if not self._undo_stack:
            return None
        self._redo_stack.append(self.objects)
        return self._publish(self._undo_stack.pop())

    def redo(self) -> int | None:
        if not self._redo_stack:
            return None
        self._undo_stack.append(self.objects)
        return self._publish(self._redo_stack.pop())

    def _selected_prompt(self, frame: int) -> tuple[TrackedObject, Prompt]:
        tracked = self.selected
        if tracked is None or frame not in tracked.prompts:
            raise InputError("Select an object that has a click or a box on this frame.")
        return tracked, tracked.prompts[frame]

    def _new_object(self, number: int, anchor: Prompt) -> TrackedObject:
        if len(self.objects) >= MAX_OBJECTS:
            raise InputError(f"At most {MAX_OBJECTS} objects can be tracked; remove one first.")
        colour = colour_for(number, anchor, self.objects)
        return TrackedObject(next(self._keys), number, f"Object {number}", colour, {})

    def _put_prompt(self, tracked: TrackedObject, prompt: Prompt, picture: Picture) -> None:
        prompt = replace(prompt, picture=self._link_to(picture))
        self._put(replace(tracked, prompts={**tracked.prompts, picture.index: prompt}))

    def _put(self, tracked: TrackedObject, merges_with: object = None) -> None:
        others = [other for other in self.objects if other.key != tracked.key]
        self._change(tuple(sorted([*others, tracked], key=lambda o: o.id)), merges_with)

    def _change(self, objects: _Objects, merges_with: object = None) -> None:
        """Makes an undoable change. Consecutive ones with the same `merges_with` are one step.

        That is for typing a name, or dragging a colour.
        """
        if merges_with is None or merges_with != self._last_change:
            self._undo_stack.append(self.objects)
        self._redo_stack.clear()
        self._publish(objects)
        self._last_change = merges_with
        self._forget_removed_objects()

    def _forget_removed_objects(self) -> None:
        """Drops the masks and edits of objects that undo can no longer bring back."""
        scene = self.annotations.scene
        keys = {
            tracked.key for objects in (scene.objects, *self._undo_stack) for tracked in objects
        }
        self.annotations.history.keep_only(keys)
        if scene.edits.keys() - keys:
            edits = {key: own for key, own in scene.edits.items() if key in keys}
            self.annotations.scene = replace(scene, edits=edits)

    def _publish(self, objects: _Objects) -> int | None:
        """Sets a new scene with the objects, and returns a frame whose prompts changed, if any."""
        scene, edited = self.annotations.scene, None
        serial, edits = scene.serial + 1, dict(scene.edits)
        before = {tracked.key: tracked.prompts for tracked in scene.objects}
        for tracked in objects:
            # An object that undo restores unchanged keeps its masks valid.
            old = before.get(tracked.key, tracked.prompts)
            for frame in {*old, *tracked.prompts}:
                if old.get(frame) is not tracked.prompts.get(frame):
                    edits[tracked.key] = {**edits.get(tracked.key, {}), frame: serial}
                    edited = frame
        self.annotations.scene = Scene(objects, serial, edits, scene.min_serial)
        self._last_change = None
        return edited
