"""Reads and writes the tables that only format 2 has: drawn masks, and ranges of frames."""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from maskscope.app.projects.records import StoredObject, StoredPrompt
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.models.tracking.spans import NO_END, Spans

RANGE_KINDS = "absent", "locked", "reviewed"
_DRAWN = """
CREATE TABLE IF NOT EXISTS drawn (
    object INTEGER NOT NULL, frame INTEGER NOT NULL, time REAL NOT NULL,
    width INTEGER NOT NULL, height INTEGER NOT NULL,
    x0 INTEGER NOT NULL, y0 INTEGER NOT NULL, x1 INTEGER NOT NULL, y1 INTEGER NOT NULL,
    bits BLOB NOT NULL, crc INTEGER NOT NULL, PRIMARY KEY (object, frame))
"""
_RANGES = """
CREATE TABLE IF NOT EXISTS ranges (
    object INTEGER NOT NULL, kind TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER)
"""


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute(f"PRAGMA table_info({name})").fetchall())


def _checksum(numbers: Sequence[Any], bits: Any) -> int:
    return zlib.crc32(bits, zlib.crc32(",".join(map(str, numbers)).encode()))


def _drawn(objects: Sequence[StoredObject]) -> dict[tuple[int, int], StoredPrompt]:
    return {(o.key, p.frame): p for o in objects for p in o.prompts if p.mask}


def write(
    db: sqlite3.Connection, objects: Sequence[StoredObject], held: Sequence[StoredObject]
) -> bool:
    """Writes what differs from the objects that the file holds. Returns whether there is any."""
    drawn, old = _drawn(objects), _drawn(held)
    if drawn or old:
        db.execute(_DRAWN)
        db.executemany(
            "DELETE FROM drawn WHERE object = ? AND frame = ?", old.keys() - drawn.keys()
        )
    for place, prompt in drawn.items():
        if (mask := prompt.mask) and prompt != old.get(place):
            numbers = *mask.size, *mask.box
            row = *place, prompt.time, *numbers, mask.data, _checksum((*place, *numbers), mask.data)
            db.execute(f"INSERT OR REPLACE INTO drawn VALUES ({','.join('?' * len(row))})", row)
    ranges = [
        (o.key, kind, run[0], None if run.stop == NO_END else run[-1])
        for o in objects
        for kind in RANGE_KINDS
        for run in getattr(o, kind)
    ]
    if ranges or has_table(db, "ranges"):
        db.execute(_RANGES)
        db.execute("DELETE FROM ranges")
        db.executemany("INSERT INTO ranges VALUES (?, ?, ?, ?)", ranges)
    return bool(drawn or ranges)


def read_drawn(
    db: sqlite3.Connection,
) -> tuple[dict[int, list[StoredPrompt]], dict[int, list[int]]]:
    """Returns, by key, the drawn masks and the frames of those that are damaged."""
    found, damaged = defaultdict[int, list[StoredPrompt]](list), defaultdict[int, list[int]](list)
    rows = db.execute("SELECT * FROM drawn") if has_table(db, "drawn") else ()
    for key, frame, time, *numbers, bits, crc in rows:
        if isinstance(bits, bytes) and _checksum((key, frame, *numbers), bits) == crc:
            mask = Bitmap(tuple(numbers[:2]), tuple(numbers[2:]), bits)
            found[key].append(StoredPrompt(float(time), frame, (), None, None, False, mask))
        else:
            damaged[key].append(frame)
    return found, damaged


def read_ranges(db: sqlite3.Connection) -> dict[tuple[int, str], Spans]:
    """Returns the frames of each key and kind."""
    runs = defaultdict[tuple[int, str], list[range]](list)
    rows = db.execute("SELECT * FROM ranges") if has_table(db, "ranges") else ()
    for key, kind, first, last in rows:
        stop = NO_END if last is None else last + 1
        if kind not in RANGE_KINDS or not 0 <= first < stop <= NO_END:
            raise ValueError("a bad range of frames")
        runs[key, kind].append(range(first, stop))
    return defaultdict(Spans, {place: Spans.of(*own) for place, own in runs.items()})
