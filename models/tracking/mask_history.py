"""Stores the masks of tracked frames: in host memory up to a limit, or in an archive."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from typing import Protocol

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking import journal
from maskscope.models.tracking.journal import Journal
from maskscope.models.tracking.mask import Mask, MaskRecord
from maskscope.models.tracking.mask_table import MaskTable, ask_by_runs
from maskscope.models.tracking.prompts import MAX_OBJECTS, Scene, TrackedObject

MAX_BYTES = 256 << 20
STREAMING_BYTES = 2 << 20  # per object, where only the last few masks are needed
_BOOKKEEPING_BYTES = 500  # what Python adds to each mask
# Archived masks to cache, so that neither the window nor the tracker waits for a disk: those of
# the frame that is shown, and of the last few that were tracked.
_RECENT_MASKS = 4 * MAX_OBJECTS
_BLOCK = 2048  # frames of one object that are listed at a time


class Archive(Protocol):
    def mask(self, key: int, frame: int) -> Mask | None:
        """Returns None for a mask that it never had, or has lost."""

    def rows(self, key: int, frames: range) -> HostArray:
        """Returns a `MaskTable` row for each of the frames."""


class MaskHistory:
    """A thread-safe store of masks by object key and frame. When full, it drops the oldest.

    Masks that have been saved to its `archive` do not count towards the limit. What an archive held
    before is listed block by block when it is needed, so that a long project opens at once.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.bytes = 0
        self.archive: Archive | None = None
        self.shown_frame: int | None = None  # its masks stay in memory, for the window
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._masks: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        self._uncompressed: dict[tuple[int, int], Mask] = {}  # a subset of `_masks`
        self._recent: OrderedDict[tuple[int, int], Mask] = OrderedDict()
        # What edits have put in or taken out, until it is saved. It cannot be tracked again.
        self._edited: dict[tuple[int, int], MaskRecord] = {}
        self._min_serials: dict[int, int] = {}  # by key; `put` drops a mask that comes too late
        self.journals: tuple[Journal, ...] = ()  # the oldest first
        self._tables = defaultdict[int, MaskTable](MaskTable)  # by key
        self._unlisted: set[tuple[int, int]] = set()  # blocks, by number and key

    def restore(self, archive: Archive, lengths: dict[int, int]) -> None:
        """Takes an archive that holds, for each key, masks on frames below its length."""
        self.archive = archive
        for key, length in lengths.items():
            self._tables[key] = MaskTable()
            self._unlisted |= {(block, key) for block in range(-(-length // _BLOCK))}

    @property
    def is_listed(self) -> bool:
        return not self._unlisted

    def unlisted_frames(self) -> list[range]:
        """Returns the ranges that `list_frames` has yet to read, in order."""
        with self._lock:
            blocks = sorted({block for block, _ in self._unlisted})
        return [range(block * _BLOCK, (block + 1) * _BLOCK) for block in blocks]

    def list_frames(self, frames: range, keys: Iterable[int] | None = None) -> None:
        """Reads from the archive which of the frames have masks, unless that is known."""
        if not (self._unlisted and frames):
            return
        with self._lock:
            keys = list(self._tables if keys is None else keys)
        for block in range(frames.start // _BLOCK, frames[-1] // _BLOCK + 1):
            for key in keys:
                if self.archive and (block, key) in self._unlisted:
                    rows = self.archive.rows(key, range(block * _BLOCK, (block + 1) * _BLOCK))
                    with self._lock:
                        if (block, key) in self._unlisted:
                            self._tables[key].fill_gaps(block * _BLOCK, rows)
                            self._unlisted.remove((block, key))
                            for record in self._edited.values():
                                if record.key == key and record.mask is None:
                                    self._tables[key].clear(record.frame)

    def cached(self, key: int, frame: int) -> Mask | None:
        """Returns the mask if it is in memory. It never waits for the archive."""
        with self._lock:
            return self._in_memory((key, frame))

    def _in_memory(self, entry: tuple[int, int]) -> Mask | None:
        if entry in self._edited:
            return self._edited[entry].mask
        return self._masks.get(entry) or self._recent.get(entry)

    def get(self, key: int, frame: int) -> Mask | None:
        entry = key, frame
        with self._lock:
            if (mask := self._in_memory(entry)) or entry in self._edited:
                return mask
            if not (self.archive and self._may_have(key, frame)):
                return None
        mask = self.archive.mask(key, frame)
        if mask is None:  # or else a later listing would mark a damaged mask again
            self.list_frames(range(frame, frame + 1), [key])
        with self._lock:
            if (newer := self._in_memory(entry)) or entry in self._edited:
                return newer
            if mask is None and key in self._tables:
                self._tables[key].clear(frame)
            return mask and self._cache(entry, mask)

    def _may_have(self, key: int, frame: int) -> bool:
        if key not in self._tables:
            return False
        return bool(self._tables[key].row(frame).mark) or (frame // _BLOCK, key) in self._unlisted

    def _cache(self, entry: tuple[int, int], mask: Mask) -> Mask:
        self._recent[entry] = mask
        if len(self._recent) > _RECENT_MASKS:
            del self._recent[next(old for old in self._recent if old[1] != self.shown_frame)]
        return mask

    def record(self, key: int, frame: int) -> MaskRecord:
        mask = self.get(key, frame)
        self.list_frames(range(frame, frame + 1), [key])
        with self._lock:
            return MaskRecord(key, frame, mask, self._tables[key].row(frame).doubts)

    def _replaced_by(self, key: int, frame: int, mask: Mask) -> tuple[Journal, MaskRecord] | None:
        """Returns the journal of the last edit that led to the mask, and what is to go into it."""
        journals = self.journals
        causes = (each for each in journals[::-1] if each.has_caused(key, frame, mask.origin))
        if (cause := next(causes, None)) is None or (key, frame) in cause.replaced:
            return None
        spare = journal.MAX_BYTES - sum(each.bytes for each in journals)
        if spare <= 0 and (oldest := next(each for each in journals if each.bytes)) is not cause:
            with self._lock:
                spare += oldest.bytes
                oldest.drop_masks()
        has_room = spare > 0
        return cause, self.record(key, frame) if has_room else MaskRecord(key, frame, None)

    def put(self, key: int, frame: int, mask: Mask, doubts: int) -> None:
        replaced = self._replaced_by(key, frame, mask)
        with self._lock:
            if mask.origin.serial < self._min_serials.get(key, 0):
                return
            if replaced:
                replaced[0].note(replaced[1:])
            self._forget(key, frame)
            self._masks[key, frame] = self._uncompressed[key, frame] = mask
            self.bytes += len(mask.data) + _BOOKKEEPING_BYTES
            self._tables[key].put(frame, mask.origin, doubts)
            while self.bytes > self.max_bytes:
                self._forget(*next(iter(self._masks)))

    def refuse_older(self, keys: Iterable[int], serial: int) -> None:
        """Has `put` drop the objects' masks that are still on their way from before `serial`."""
        with self._lock:
            self._min_serials |= dict.fromkeys(keys, serial)

    def exchange(self, records: Iterable[MaskRecord]) -> None:
        """Puts in or takes out masks for an edit. It never waits for the archive."""
        with self._lock:
            for record in records:
                key, frame, mask, doubts = record
                self._forget(key, frame)
                self._edited[key, frame] = record
                if mask:
                    self._tables[key].put(frame, mask.origin, doubts)
                else:
                    self._tables[key].clear(frame)

    def unsaved(self) -> list[MaskRecord]:
        with self._lock:
            return [
                MaskRecord(key, frame, mask, self._tables[key].row(frame).doubts)
                for (key, frame), mask in self._masks.items()
            ] + list(self._edited.values())

    def saved(self, records: Iterable[MaskRecord]) -> None:
        """Notes that the archive now holds these masks, so that they may leave memory."""
        with self._lock:
            for key, frame, mask, _ in records:
                entry = key, frame
                if self._in_memory(entry) is not mask:  # a newer one still needs saving
                    continue
                if entry in self._masks:
                    self._remove_unsaved(entry)
                self._edited.pop(entry, None)
                if mask:
                    self._cache(entry, mask)

    def keep_only(self, keys: Collection[int]) -> None:
        """Forgets every other object."""
        with self._lock:
            if gone := self._tables.keys() - keys:
                for key, frame in [*self._masks, *self._recent, *self._edited]:
                    if key in gone:
                        self._forget(key, frame)
                for key in gone:
                    del self._tables[key]
                    self._min_serials.pop(key, None)
                self._unlisted = {entry for entry in self._unlisted if entry[1] not in gone}

    def clear_cache(self) -> None:
        """Frees the cached masks that can be read from the archive again."""
        with self._lock:
            self._recent.clear()

    @property
    def uncompressed_bytes(self) -> int:
        """The size of the masks that the next `deflate` will take."""
        with self._lock:
            return sum(len(mask.data) for mask in self._uncompressed.values())

    def deflate(self) -> None:
        """Compresses the new masks, which takes milliseconds."""
        with self._lock:
            uncompressed, self._uncompressed = self._uncompressed, {}
        for entry, mask in uncompressed.items():
            packed = mask.deflated()
            with self._lock:
                if self._masks.get(entry) is mask:
                    self._masks[entry] = packed
                    self.bytes += len(packed.data) - len(mask.data)

    def _remove_unsaved(self, entry: tuple[int, int]) -> None:
        self._uncompressed.pop(entry, None)
        self.bytes -= len(self._masks.pop(entry).data) + _BOOKKEEPING_BYTES

    def _forget(self, key: int, frame: int) -> None:
        self._recent.pop((key, frame), None)
        self._edited.pop((key, frame), None)
        if (key, frame) in self._masks:
            self._remove_unsaved((key, frame))
            self._tables[key].clear(frame)

    @property
    def length(self) -> int:
        """The number of the frame after the last that is listed with a mask."""
        with self._lock:
            return max((table.length for table in self._tables.values()), default=0)

    def rows(self, key: int, frames: range) -> HostArray:
        """Returns the object's `MaskTable` rows, and waits for the archive if it must."""
        self.list_frames(frames, [key])
        return self.listed_rows(key, frames)

    def listed_rows(self, key: int, frames: range) -> HostArray:
        with self._lock:
            return self._tables[key].rows(frames)

    def take_changes(self, keys: Collection[int]) -> dict[int, range]:
        """Returns, for those of the objects that have any, a range around their changed frames."""
        with self._lock:
            changed = ((key, table) for key, table in self._tables.items() if table.changed)
            return {key: table.take_changes() for key, table in changed if key in keys}

    def is_up_to_date(self, scene: Scene, tracked: TrackedObject, frame: int) -> bool:
        """Returns whether one frame's mask exists, and needs no tracking again."""
        if frame in tracked.given:
            return True
        self.list_frames(range(frame, frame + 1), [tracked.key])
        with self._lock:
            serial, direction, is_guess, mark, _ = self._tables[tracked.key].row(frame)
        return bool(mark and scene.is_up_to_date(tracked, frame, serial, direction, is_guess))

    def up_to_date(self, scene: Scene, tracked: TrackedObject, frames: range) -> HostArray:
        """Does as `is_up_to_date` for each of the frames."""
        rows, bounds = self.rows(tracked.key, frames), scene.bounds(tracked)
        flags = ask_by_runs(partial(scene.is_up_to_date, tracked), frames, rows, bounds)
        return flags & (rows["mark"] > 0) | tracked.given.flags(frames)
