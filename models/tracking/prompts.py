"""Immutable records of the tracked objects and the user's prompts for them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError

MAX_OBJECTS = 32
MAX_ID = 255
MAX_POINTS = 64
DEFAULT_CATEGORY = "object"

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    include: bool = True


def _listed(*numbers: float) -> str:
    return ",".join(f"{number:g}" for number in numbers)


@dataclass(frozen=True, eq=False)
class Prompt:
    """The points and box for one object on one frame, in the picture's pixels.

    An anchor defines the object by itself. A correction amends what was tracked.
    The prompt keeps its picture, so that it can be encoded again on another backend.
    """

    picture: Picture
    points: tuple[Point, ...] = ()
    box: Box | None = None
    candidate: int | None = None  # else SAM chooses
    is_correction: bool = False

    def __post_init__(self) -> None:
        width, height = self.picture.size
        outside = f"lies outside the picture, which is {width}×{height}."
        for point in self.points:
            if not (0 <= point.x < width and 0 <= point.y < height):
                raise InputError(f"The point {_listed(point.x, point.y)} {outside}")
        if self.box:
            left, top, right, bottom = self.box
            if right <= left or bottom <= top:
                raise InputError(
                    f"The box {_listed(*self.box)} is empty; it needs X0 < X1 and Y0 < Y1."
                )
            if not (left >= 0 and top >= 0 and right <= width and bottom <= height):
                raise InputError(f"The box {_listed(*self.box)} {outside}")
        if len(self.points) > MAX_POINTS:
            raise InputError(f"An object takes at most {MAX_POINTS} points on one frame.")
        if not (self.is_correction or self.box or any(point.include for point in self.points)):
            raise InputError("There is no mask to exclude from; first give a point or a box.")


@dataclass(frozen=True, eq=False)
class TrackedObject:
    key: int  # never given out again, unlike `id`
    id: int  # its value in the masks
    name: str
    colour: tuple[int, int, int]
    prompts: Mapping[int, Prompt]  # by frame; at least one is an anchor
    category: str = DEFAULT_CATEGORY

    @cached_property
    def anchors(self) -> tuple[int, ...]:
        return tuple(sorted(f for f, prompt in self.prompts.items() if not prompt.is_correction))


@dataclass(frozen=True)
class Scene:
    """The objects, in order of id. A mask is outdated by edits with a later serial than its own."""

    objects: tuple[TrackedObject, ...] = ()
    serial: int = 0
    edits: Mapping[int, Mapping[int, int]] = field(default_factory=dict)  # key → frame → serial
    min_serial: int = 0  # every mask with a lower serial is outdated

    def tracks_like(self, other: "Scene") -> bool:
        """Returns whether both give the same masks: only names, colours or categories differ."""
        ours, theirs = ([(o.key, o.id, o.prompts) for o in s.objects] for s in (self, other))
        return self is other or (self.min_serial, ours) == (other.min_serial, theirs)

    def last_edit(self, key: int, frame: int, direction: int) -> int:
        """Returns the serial of the last edit on `frame`, or before it in that `direction`."""
        edits = self.edits.get(key, {})
        behind = (serial for at, serial in edits.items() if (frame - at) * direction > 0)
        return max(self.min_serial, edits.get(frame, 0), *behind)

    def outdates(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any, is_guess: Any
    ) -> Any:
        """Returns whether an edit has changed a mask's inputs. Takes scalars, or arrays of them."""
        # These masks depend on the anchors alone, wherever those lie.
        from_anchors_only = is_guess | ((frame < tracked.anchors[0]) & (direction > 0))
        edits = self.edits.get(tracked.key, {})
        outdated = serial < self.min_serial
        outdated |= (direction != 0) & from_anchors_only & (serial < max(edits.values(), default=0))
        for at, edit in edits.items():
            outdated = outdated | ((frame == at) & (serial < edit))
        return outdated | self.has_edit_behind(tracked, frame, serial, direction)

    def has_edit_behind(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any
    ) -> Any:
        """Returns whether tracking in `direction` would carry an edit to a mask that lacks it.

        An edit is carried as far as the next anchor. Takes scalars, or arrays of them.
        """
        found: Any = False
        for at, edit in self.edits.get(tracked.key, {}).items():
            low = max((anchor for anchor in tracked.anchors if anchor < at), default=-1)
            high = min((anchor for anchor in tracked.anchors if anchor > at), default=math.inf)
            beyond = ((frame - at) * direction > 0) & (low < frame) & (frame < high)
            found = found | (beyond & (serial < edit))
        return found

    def is_up_to_date(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any, is_guess: Any
    ) -> Any:
        """Returns whether Track all leaves a mask as it is. Takes scalars, or arrays of them.

        That tracks away from the first anchor, whichever way the mask was tracked.
        """
        away = np.sign(frame - tracked.anchors[0])
        is_stale = is_guess | self.outdates(tracked, frame, serial, direction, is_guess)
        return np.logical_not(is_stale | self.has_edit_behind(tracked, frame, serial, away))
