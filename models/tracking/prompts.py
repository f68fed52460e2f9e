"""Immutable records of the tracked objects and the user's prompts for them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.edit_index import EditIndex
from maskscope.models.tracking.spans import NO_END, NO_FRAMES, Spans

MAX_OBJECTS = 128  # on one frame
MAX_ID = 255  # that fits a byte, as those that a user gives must
MAX_TRACK_ID = 65_535
_BLOCK = 64  # frames
MAX_POINTS = 64
DEFAULT_CATEGORY = "object"
_NO_EDITS: Mapping[int, int] = {}

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    include: bool = True


def _listed(*numbers: float) -> str:
    return ",".join(f"{number:g}" for number in numbers)


@dataclass(frozen=True, eq=False)
class PictureLink:
    """Stands for a picture that its source can give again, so that no pixels are held."""

    index: int
    timestamp: float
    fetch: Callable[[], Picture]  # any thread may call it


@dataclass(frozen=True, eq=False)
class Prompt:
    """The points and box, or the drawn mask, for one object on one frame, in the picture's pixels.

    An anchor defines the object by itself. A correction amends what was tracked. A drawn mask is an
    anchor that is shown as it is.
    The prompt keeps its picture or a link to it, so that it can be encoded again.
    """

    picture: Picture | PictureLink
    points: tuple[Point, ...] = ()
    box: Box | None = None
    candidate: int | None = None  # else SAM chooses
    is_correction: bool = False
    mask: Bitmap | None = None

    def __post_init__(self) -> None:
        width, height = self.picture.size if isinstance(self.picture, Picture) else (np.inf, np.inf)
        if self.mask:
            self._check_mask(self.mask)
            return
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

    def _check_mask(self, mask: Bitmap) -> None:
        if self.points or self.box or self.is_correction:
            raise InputError("An object takes a mask on a frame, or points and a box, not both.")
        if isinstance(self.picture, Picture) and mask.size != self.picture.size:
            sizes = *mask.size, *self.picture.size
            raise InputError("The mask is {}×{}, and the picture is {}×{}.".format(*sizes))
        if mask.is_empty:
            raise InputError("The mask is empty.")

    @property
    def centre(self) -> tuple[float, float]:
        """The middle of its box, or else its first point that is included. For an anchor."""
        if box := self.mask.box if self.mask else self.box:
            left, top, right, bottom = box
            return (left + right) / 2, (top + bottom) / 2
        return next((point.x, point.y) for point in self.points if point.include)

    def fetch_picture(self) -> Picture:
        return self.picture if isinstance(self.picture, Picture) else self.picture.fetch()


@dataclass(frozen=True, eq=False)
class TrackedObject:
    key: int  # never given out again, unlike `id`
    id: int  # its value in the masks
    name: str
    colour: tuple[int, int, int]
    prompts: Mapping[int, Prompt]  # by frame; at least one is an anchor
    category: str = DEFAULT_CATEGORY
    absent: Spans = NO_FRAMES  # it has no prompts there, and is not tracked
    locked: Spans = NO_FRAMES
    reviewed: Spans = NO_FRAMES  # until an edit outdates them
    is_detected: bool = False  # a detector started it, and may end it

    @cached_property
    def extent(self) -> range:
        """The frames from the first to the last on which it is not absent."""
        return range(
            self.absent.run_around(0).stop, self.absent.run_around(NO_END - 1).start or NO_END
        )

    @cached_property
    def anchors(self) -> tuple[int, ...]:
        return tuple(sorted(f for f, prompt in self.prompts.items() if not prompt.is_correction))

    def has_anchor_on(self, frame: int) -> bool:
        return frame in self.prompts and not self.prompts[frame].is_correction

    def starts_afresh_after(self, frame: int) -> bool:
        """Returns whether the anchors alone are a sound start for the frame beside that one."""
        return self.has_anchor_on(frame) or frame in self.absent

    def drawn_on(self, frame: int) -> Bitmap | None:
        return self.prompts[frame].mask if frame in self.prompts else None

    @cached_property
    def drawn(self) -> Spans:
        return Spans.of_frames(frame for frame, prompt in self.prompts.items() if prompt.mask)

    @cached_property
    def given(self) -> Spans:
        """The frames that need no tracking, since it is drawn or absent there."""
        return self.drawn | self.absent

    @cached_property
    def kept(self) -> Spans:
        """The frames whose masks no tracking replaces."""
        return self.locked | self.reviewed

    @cached_property
    def _indexes(self) -> list[tuple[Mapping[int, int], EditIndex]]:
        return []

    def edit_index(self, edits: Mapping[int, int]) -> EditIndex:
        """Keeps the last index, which takes a while to make for thousands of anchors."""
        for known, index in self._indexes:
            if known is edits:
                return index
        self._indexes[:] = [(edits, index := EditIndex(edits, self.anchors))]
        return index


def most_at_once(absences: Sequence[Spans]) -> int:
    """Returns how many objects with those absences are there on one frame, at most."""
    bounds = np.array([bound for spans in absences for bound in spans.bounds], np.int64)
    starts, stops = np.sort(bounds[::2]), np.sort(bounds[1::2])
    frames = np.append(0, stops[stops < NO_END])
    absent = np.searchsorted(starts, frames, "right") - np.searchsorted(stops, frames, "right")
    return len(absences) - int(absent.min())


@dataclass(frozen=True)
class Scene:
    """The objects, in order of id. A mask is outdated by edits with a later serial than its own."""

    objects: tuple[TrackedObject, ...] = ()
    serial: int = 0
    edits: Mapping[int, Mapping[int, int]] = field(default_factory=dict)  # key → frame → serial
    min_serial: int = 0  # every mask with a lower serial is outdated
    # By key: the serial before which what a tracker remembers, or has under way, is void.
    resets: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def keys(self) -> frozenset[int]:
        return frozenset(tracked.key for tracked in self.objects)

    @cached_property
    def _last_block(self) -> list[tuple[int, list[TrackedObject]]]:
        return [(-1, [])]

    def present(self, frame: int) -> list[TrackedObject]:
        """Returns the objects that are not absent there, quickly even among thousands."""
        (first, near), start = self._last_block[0], frame - frame % _BLOCK
        if first != start:
            near = [
                o for o in self.objects if start - len(o.extent) < o.extent.start < start + _BLOCK
            ]
            self._last_block[0] = start, near
        return [tracked for tracked in near if frame not in tracked.absent]

    @cached_property
    def reviewed(self) -> Spans:
        """The frames on which every object is reviewed or absent."""
        each = [tracked.kept | tracked.absent for tracked in self.objects]
        return reduce(operator.and_, each) if each else NO_FRAMES

    def tracks_like(self, other: "Scene") -> bool:
        """Returns whether both give the same masks: only names, colours or categories differ."""
        if self is other:
            return True
        ours, theirs = (
            (
                s.min_serial,
                s.resets,
                [(o.key, o.id, o.prompts, o.absent, o.kept) for o in s.objects],
            )
            for s in (self, other)
        )
        return ours == theirs

    def edit_index(self, tracked: TrackedObject) -> EditIndex:
        return tracked.edit_index(self.edits.get(tracked.key, _NO_EDITS))

    def bounds(self, tracked: TrackedObject) -> list[int]:
        """Returns the frames at which like masks may begin to be outdated, or cease to be."""
        return [*self.edit_index(tracked).bounds, *tracked.kept.bounds]

    def last_edit(self, tracked: TrackedObject, frame: int, direction: int) -> int:
        """Returns the serial of the last edit on `frame`, or before it in that `direction`."""
        return max(self.min_serial, self.edit_index(tracked).up_to(frame, direction))

    def outdates(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any, is_guess: Any
    ) -> Any:
        """Returns whether an edit has changed a mask's inputs. Takes scalars, or arrays of them."""
        # These masks depend on the anchors alone, wherever those lie.
        from_anchors_only = is_guess | ((frame < tracked.anchors[0]) & (direction > 0))
        edits = self.edit_index(tracked)
        outdated = (serial < self.min_serial) | (serial < edits.on(frame))
        outdated |= (direction != 0) & from_anchors_only & (serial < edits.latest)
        outdated |= self.has_edit_behind(tracked, frame, serial, direction)
        return outdated > tracked.kept.holds(frame) if tracked.kept else outdated

    def has_edit_behind(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any
    ) -> Any:
        """Returns whether tracking in `direction` would carry an edit to a mask that lacks it.

        An edit is carried as far as the next anchor. Takes scalars, or arrays of them.
        """
        return serial < self.edit_index(tracked).carried_to(frame, direction)

    def is_up_to_date(
        self, tracked: TrackedObject, frame: Any, serial: Any, direction: Any, is_guess: Any
    ) -> Any:
        """Returns whether Track all leaves a mask as it is. Takes scalars, or arrays of them.

        That tracks away from the first anchor, whichever way the mask was tracked.
        """
        away = np.sign(frame - tracked.anchors[0])
        is_stale = is_guess | self.outdates(tracked, frame, serial, direction, is_guess)
        is_stale = is_stale | self.has_edit_behind(tracked, frame, serial, away)
        return np.logical_not(is_stale) | tracked.kept.holds(frame)
