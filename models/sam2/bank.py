"""Records which slot of an object's memory bank holds what. The network owns the tensors."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.tracking.prompts import Prompt, Scene, TrackedObject

ANCHORS = 4  # prompted frames that an object attends to at a time
_SPARE_SLOTS = 4  # the tracker runs ahead of the screen, and a pause takes it back
_MAX_STEP = 2  # frames from one that is tracked to the next, beyond which there is a gap


@dataclass(frozen=True)
class BankSlots:
    memory: int
    pointer: int | None
    bank: int = 0  # each object has its own


@dataclass(frozen=True)
class MemorySelection:
    """The slots that a frame attends to, each with its age. An anchor's memory has age 0."""

    memories: list[tuple[int, int]]
    pointers: list[tuple[int, float]]  # ages as fractions of the span of kept pointers
    is_full: bool
    previous: int | None = None  # the memory of the frame before, unless playback jumped here
    bank: int = 0
    follows_gap: bool = False  # so many frames were dropped that the object may be anywhere

    def includes(self, slots: BankSlots) -> bool:
        is_read = slots.memory in dict(self.memories) or slots.pointer in dict(self.pointers)
        return is_read and slots.bank == self.bank


@dataclass(frozen=True)
class BankSize:
    """The numbers of recent memories and object pointers that the model attends to."""

    memories: int
    pointers: int

    @classmethod
    def of(cls, weights: Checkpoint) -> "BankSize":
        return cls(weights.recent_memories, weights.recent_pointers)

    @property
    def memory_slots(self) -> int:
        return ANCHORS + self.memories + _SPARE_SLOTS

    @property
    def pointer_slots(self) -> int:
        return ANCHORS + self.pointers + _SPARE_SLOTS


@dataclass(frozen=True)
class _Recent:
    frame: int
    tick: int  # counts the frames that the tracker saw, so dropped ones age nothing
    serial: int


def nearest_anchors(anchors: tuple[int, ...], frame: int) -> list[int]:
    """Returns up to `ANCHORS` anchors: the nearest on each side, then the nearest of the rest."""
    at = bisect_left(anchors, frame)
    before, after = list(anchors[max(at - ANCHORS, 0) : at]), list(anchors[at : at + ANCHORS])
    rest = sorted(before[:-1] + after[1:], key=lambda anchor: abs(anchor - frame))
    return (before[-1:] + after[:1] + rest)[:ANCHORS]


class Bank:
    """Manages the slots of one object, whose memory bank is the network's `number`-th."""

    def __init__(self, number: int, bank_size: BankSize) -> None:
        self.number = number
        self.is_guess = False  # the `Origin.is_guess` of the next mask that is tracked
        self._bank_size = bank_size
        self._anchors: list[Prompt | None] = [None] * ANCHORS
        self._memories: dict[int, _Recent] = {}
        self._pointers: dict[int, _Recent] = {}
        self._frame = self._came_from = self._tick = self._direction = 0

    def _recent_slots(self, tick: int) -> tuple[int, int]:
        return (
            ANCHORS + tick % (self._bank_size.memories + _SPARE_SLOTS),
            ANCHORS + tick % (self._bank_size.pointers + _SPARE_SLOTS),
        )

    def has_anchor(self, anchor: Prompt) -> bool:
        return anchor in self._anchors

    def add_anchor(self, anchor: Prompt, keep: list[Prompt]) -> BankSlots:
        """Returns the anchor's slots. A new anchor may evict one that is not in `keep`."""
        if not self.has_anchor(anchor):
            spare = [n for n, held in enumerate(self._anchors) if held not in keep]
            self._anchors[min(spare, key=lambda n: self._anchors[n] is not None)] = anchor
        position = self._anchors.index(anchor)
        return BankSlots(position, position, self.number)

    def has_followed_to(self, frame: int) -> bool:
        """Returns whether that frame was tracked last, and not as a guess."""
        return bool(self._memories) and self._frame == frame and not self.is_guess

    def move_to(
        self, scene: Scene, tracked: TrackedObject, frame: int, direction: int, previous: int | None
    ) -> bool:
        """Drops the memories that do not lead up to `frame`, and returns whether any is left.

        `previous` is the frame that playback came from, if it did not jump.
        """
        turned = direction != self._direction
        for held in (self._memories, self._pointers):
            for slot, recent in list(held.items()):
                if turned or (recent.frame - frame) * direction >= 0:
                    del held[slot]
        self._frame, self._direction, self._tick = frame, direction, 0
        self._came_from = frame - direction if previous is None else previous
        if last := max(self._memories.values(), key=lambda recent: recent.tick, default=None):
            low, high = sorted((last.frame, frame))
            anchors = tracked.anchors[
                bisect_right(tracked.anchors, low) : bisect_left(tracked.anchors, high)
            ]
            unbroken = high - low - 1 == len(anchors) or previous in (last.frame, *anchors)
            edited = last.serial < scene.last_edit(tracked, frame - direction, direction)
            edited |= scene.outdates(tracked, last.frame, last.serial, direction, self.is_guess)
            edited |= last.serial < scene.resets.get(tracked.key, 0)
            if unbroken and not edited:
                self._tick = last.tick + 1 + len(anchors)
                self.is_guess &= not anchors
                return True
        self._memories.clear()
        self._pointers.clear()
        self.is_guess = not any(
            map(tracked.starts_afresh_after, (self._came_from, frame - direction))
        )
        return False

    def add_recent(self, serial: int) -> BankSlots:
        """Returns the slots for the current frame, and marks them as filled."""
        memory, pointer = self._recent_slots(self._tick)
        self._memories[memory] = self._pointers[pointer] = _Recent(self._frame, self._tick, serial)
        return BankSlots(memory, pointer, self.number)

    def add_previous(self, serial: int) -> BankSlots:
        """Returns the slot for the previous frame's memory, which is rebuilt from its mask.

        It has no pointer slot, since the history keeps no pointers.
        """
        memory, _ = self._recent_slots(self._tick - 1)
        self._memories[memory] = _Recent(self._frame - self._direction, self._tick - 1, serial)
        return BankSlots(memory, None, self.number)

    def select(self, anchors: list[Prompt], clip_length: int | None) -> MemorySelection:
        """Returns the memories and pointers that the current frame attends to."""
        memories, pointers, previous = [], [], None
        for anchor in anchors:
            slot = self._anchors.index(anchor)
            memories.append((slot, 0))
            if (age := (self._frame - anchor.picture.index) * self._direction) >= 0:
                pointers.append((slot, age))
            if anchor.picture.index == self._came_from:
                previous = slot
        recent = 0
        for found, held, most in (
            (memories, self._memories, self._bank_size.memories),
            (pointers, self._pointers, self._bank_size.pointers),
        ):
            ages = sorted([(self._tick - entry.tick, slot) for slot, entry in held.items()])
            wanted = [(slot, age) for age, slot in ages if 0 < age <= most]
            found += wanted
            recent += len(wanted)
        # SAM measures a pointer's age against the clip where that is the shorter.
        most = self._bank_size.pointers
        span = max(min(most, (clip_length or most + 1) - 1), 1)
        aged = [(slot, age / span) for slot, age in pointers]
        previous = next((slot for slot, age in memories if age == 1), previous)
        is_full = recent == self._bank_size.memories + most
        follows_gap = abs(self._frame - self._came_from) > _MAX_STEP
        return MemorySelection(memories, aged, is_full, previous, self.number, follows_gap)
