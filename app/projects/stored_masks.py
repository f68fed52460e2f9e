"""Reads, lists and writes the rows of a project's `masks` table."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any

import numpy as np

from maskscope.app.projects.tables import MAX_FRAMES
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.mask import Mask, MaskRecord, Origin
from maskscope.models.tracking.mask_table import ROW, Mark

_ROWS_AT_A_TIME = 64  # an old SQLite takes 999 values in a statement
# One text for the whole range, since Python gives up the GIL for each row that it fetches.
_LIST = """
SELECT group_concat(
    (frame | 0) || ',' || (serial | 0) || ',' || (direction | 0) || ',' ||
    (is_guess != 0) || ',' || (is_doubtful & 255))
FROM masks WHERE object = ? AND frame >= ? AND frame < ?
"""


class DamagedMaskError(Exception):
    """A mask is not as it was saved."""


def write(db: sqlite3.Connection, records: Sequence[MaskRecord]) -> None:
    def row(key: int, frame: int, mask: Mask, doubts: int) -> tuple[object, ...]:
        origin, data = mask.origin, mask.deflated().data
        return (
            *(key, frame, origin.serial, origin.direction, origin.is_guess, doubts),
            *(mask.side, mask.area, mask.object_score, mask.iou, mask.candidate),
            *(zlib.crc32(data), data),
        )

    if gone := [(key, frame) for key, frame, mask, _ in records if mask is None]:
        db.executemany("DELETE FROM masks WHERE object = ? AND frame = ?", gone)
    rows = [row(key, frame, mask, doubts) for key, frame, mask, doubts in records if mask]
    # `executemany` would take the GIL from the tracker several times for each row.
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        batch = rows[start : start + _ROWS_AT_A_TIME]
        places = ",".join([f"({','.join('?' * 13)})"] * len(batch))
        db.execute(f"INSERT OR REPLACE INTO masks VALUES {places}", [*chain(*batch)])


def _is_sound(crc: Any, data: Any) -> bool:
    return isinstance(data, bytes) and zlib.crc32(data) == crc


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise DamagedMaskError from error
    except sqlite3.DatabaseError as error:
        # The sqlite3 module's own errors, such as for text that is not UTF-8, have no name.
        if getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith("SQLITE_CORRUPT"):
            raise DamagedMaskError from error
        raise


@_reading()
def read(db: sqlite3.Connection, key: int, frame: int) -> Mask | None:
    row = db.execute("SELECT * FROM masks WHERE object = ? AND frame = ?", [key, frame]).fetchone()
    if row is None:
        return None
    _, _, serial, direction, is_guess, _, side, area, sight, iou, candidate, crc, data = row
    if not (_is_sound(crc, data) and direction in (-1, 0, 1) and candidate in range(4)):
        raise DamagedMaskError
    origin = Origin(int(serial), int(direction), bool(is_guess))
    return Mask(data, int(side), int(area), float(sight), float(iou), candidate, origin, True)


def damaged(db: sqlite3.Connection) -> list[tuple[int, int]]:
    """Reads every mask, and returns the key and frame of those whose checksum fails."""
    rows = db.execute("SELECT object | 0, frame | 0, crc | 0, CAST(logits AS BLOB) FROM masks")
    return [(key, frame) for key, frame, crc, data in rows if not _is_sound(crc, data)]


@_reading()
def rows(db: sqlite3.Connection, key: int, frames: range) -> HostArray:
    """Returns a `MaskTable` row for each of the frames."""
    (text,) = db.execute(_LIST, [key, frames.start, frames.stop]).fetchone()
    found = np.fromstring(text or "", np.int64, sep=",").reshape(-1, 5)
    frame, serial, direction, is_guess, doubts = found[abs(found[:, 2]) <= 1].T
    table, at = np.zeros(len(frames), ROW), frame - frames.start
    table["serial"][at], table["direction"][at], table["is_guess"][at] = serial, direction, is_guess
    table["mark"][at] = Mark.TRACKED.value + Mark.DOUBTFUL.value * (doubts > 0)
    table["doubts"][at] = doubts
    return table


def length(db: sqlite3.Connection, key: int) -> int:
    """Returns the number of the frame after the object's last mask."""
    query = "SELECT max(frame) FROM masks WHERE object = ? AND frame < ?"
    (last,) = db.execute(query, [key, MAX_FRAMES]).fetchone()
    return 0 if last is None else int(last) + 1


def last_key(db: sqlite3.Connection) -> int:
    (key,) = db.execute("SELECT max(object) FROM masks").fetchone()
    return -1 if key is None else int(key)


def drop_orphans(db: sqlite3.Connection) -> None:
    """Deletes the masks of objects that were removed, without reading the others."""
    keys = [key for (key,) in db.execute("SELECT key FROM objects ORDER BY key")]
    gaps = pairwise([-1, *keys, last_key(db) + 1])
    db.executemany("DELETE FROM masks WHERE object > ? AND object < ?", gaps)
