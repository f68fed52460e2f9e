"""Reads and writes the project file's tables. docs/projects.md describes them."""

import json
import os
import sqlite3
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from maskscope.app.media.levels import parse_levels
from maskscope.app.media.opening import names_no_file
from maskscope.app.playback.pacing import Pace
from maskscope.app.projects import stored_drawings, stored_style
from maskscope.app.projects.fingerprints import Fingerprint, StoredPicture
from maskscope.app.projects.records import Project, Setup, StoredObject, StoredPrompt
from maskscope.app.projects.sources import joined, relative
from maskscope.app.projects.stored_models import STORED_MODELS, StoredModel, UnknownModelError
from maskscope.models.model import Role
from maskscope.models.tracking.prompts import MAX_ID, MAX_OBJECTS, MAX_TRACK_ID, Point, most_at_once
from maskscope.models.tracking.spans import Spans

VERSION = 2  # the newest that is read
APPLICATION_ID = int.from_bytes(b"MSKP")
MAX_FRAMES = 1 << 27
_VERSION_1_OBJECTS = 32  # release 0.1 calls a file with more damaged

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE objects (
    key INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE,
    name TEXT NOT NULL, category TEXT NOT NULL, colour TEXT NOT NULL);
CREATE TABLE prompts (
    object INTEGER NOT NULL, time REAL NOT NULL, frame INTEGER NOT NULL,
    points TEXT NOT NULL, box TEXT NOT NULL, candidate INTEGER, is_correction INTEGER NOT NULL);
CREATE TABLE edits (object INTEGER NOT NULL, frame INTEGER NOT NULL, serial INTEGER NOT NULL);
CREATE TABLE masks (
    object INTEGER NOT NULL, frame INTEGER NOT NULL,
    serial INTEGER NOT NULL, direction INTEGER NOT NULL, is_guess INTEGER NOT NULL,
    is_doubtful INTEGER NOT NULL, side INTEGER NOT NULL, area INTEGER NOT NULL,
    sight REAL NOT NULL, iou REAL NOT NULL, candidate INTEGER NOT NULL,
    crc INTEGER NOT NULL, logits BLOB NOT NULL, PRIMARY KEY (object, frame));
CREATE INDEX mask_list ON masks (object, frame, serial, direction, is_guess, is_doubtful);
"""
_PICTURES = """
CREATE TABLE pictures (
    name BLOB NOT NULL, size INTEGER NOT NULL, crc INTEGER NOT NULL, pages INTEGER NOT NULL)
"""


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _model_facts(model: StoredModel | None, folder: Path) -> dict[str, Any] | None:
    if model is None:
        return None
    origin = model.origin
    where = {"name": origin} if isinstance(origin, str) else {"path": relative(origin, folder)}
    return {"kind": model.kind, **where, **model.to_json(folder)}


def _model(facts: dict[str, Any] | None, folder: Path) -> StoredModel | None:
    if facts is None:
        return None
    if facts["kind"] not in STORED_MODELS:
        raise UnknownModelError(f"a model of the kind {facts['kind']!r}")
    origin = Path(joined(folder, facts["path"])) if "path" in facts else str(facts["name"])
    return STORED_MODELS[facts["kind"]].from_json(origin, facts, folder)


def write(
    db: sqlite3.Connection, project: Project, folder: Path, held: Sequence[StoredObject]
) -> None:
    """Writes everything but the masks and the list of pictures.

    Paths are stored relative to `folder`. `held` are the objects that the database has now.
    """
    source, style = project.source, project.setup.style
    is_path = source is not None and not names_no_file(source)
    facts: dict[str, object] = {
        "source": {"path": relative(source, folder)} if source and is_path else {"name": source},
        "fingerprint": project.fingerprint.digest,
        "model": _model_facts(project.setup.model, folder),
        "style": stored_style.first_facts(style),
        "frame": project.setup.frame,
        "serial": project.serial,
        "floor": project.min_serial,
    }
    # Version 1 is written where it can hold the work, so that earlier releases open the file.
    optional: dict[str, object] = {
        "pace": project.setup.is_max_pace and Pace.MAX,
        "levels": project.setup.levels,
        "categories": project.setup.categories,
        "new_frames": project.fingerprint.has_new_frames,
        **{
            str(role): _model_facts(model, folder)
            for role, model in project.setup.companions.items()
        },
        **stored_style.newer_facts(style, Role.BESIDE in project.setup.companions, folder),
        "bounds": (bounds := project.setup.bounds) and [bounds[0], bounds[-1]],
        "detect_every": project.setup.detect_every > 1 and project.setup.detect_every,
        "examined": project.setup.examined.bounds,
        "detected": [o.key for o in project.objects if o.is_detected],
    }
    newer_facts = {name: value for name, value in optional.items() if value}
    facts |= newer_facts
    rows: dict[str, list[tuple[object, ...]]] = {
        "facts": [(name, json.dumps(value)) for name, value in facts.items()],
        "objects": [
            (o.key, o.id, o.name, o.category, bytes(o.colour).hex()) for o in project.objects
        ],
        "prompts": [
            _prompt_row(o.key, p) for o in project.objects for p in o.prompts if not p.mask
        ],
        "edits": [(key, *edit) for key, own in project.edits.items() for edit in own.items()],
    }
    for table, values in rows.items():
        db.execute(f"DELETE FROM {table}")
        if values:
            db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(values[0]))})", values)
    is_newer = newer_facts or (project.setup.model and project.setup.model.needs_version_2)
    has_drawings = stored_drawings.write(db, project.objects, held)
    is_newer = is_newer or has_drawings or len(project.objects) > _VERSION_1_OBJECTS
    is_newer = is_newer or stored_style.needs_version_2(style)
    is_newer = is_newer or any(o.id > MAX_ID for o in project.objects)
    db.execute(f"PRAGMA user_version = {2 if is_newer else 1}")


def _prompt_row(key: int, p: StoredPrompt) -> tuple[object, ...]:
    points = json.dumps([(point.x, point.y, point.include) for point in p.points])
    return key, p.time, p.frame, points, json.dumps(p.box), p.candidate, p.is_correction


def _prompts(db: sqlite3.Connection, key: int) -> Iterator[StoredPrompt]:
    rows = db.execute("SELECT * FROM prompts WHERE object = ? ORDER BY frame", [key])
    for _, time, frame, points, box, candidate, is_correction in rows:
        _require(0 <= frame < MAX_FRAMES and candidate in (None, 0, 1, 2, 3), "a bad prompt")
        if corners := json.loads(box):
            left, top, right, bottom = map(float, corners)
            corners = left, top, right, bottom
        clicks = tuple(Point(float(x), float(y), bool(on)) for x, y, on in json.loads(points))
        yield StoredPrompt(float(time), int(frame), clicks, corners, candidate, bool(is_correction))


def _objects(
    db: sqlite3.Connection, detected: Container[int], warnings: list[str]
) -> Iterator[StoredObject]:
    (drawn, damaged), ranges = stored_drawings.read_drawn(db), stored_drawings.read_ranges(db)
    for key, number, name, category, colour in db.execute("SELECT * FROM objects ORDER BY id"):
        by_frame = {prompt.frame: prompt for prompt in (*drawn[key], *_prompts(db, key))}
        prompts = tuple(by_frame[frame] for frame in sorted(by_frame))
        (red, green, blue), has_anchor = (
            bytes.fromhex(colour),
            not all(p.is_correction for p in prompts),
        )
        if lost := [frame for frame in damaged[key] if frame not in by_frame]:
            more = f", as are {len(lost) - 1} more" * (len(lost) > 1)
            then = "It is tracked there instead." if has_anchor else "The object is left out."
            warnings.append(f"The drawn mask of {name} on frame {lost[0]} is damaged{more}. {then}")
            if not has_anchor:
                continue
        _require(has_anchor, f"object {number} has no prompt")
        _require(1 <= number <= MAX_TRACK_ID, f"an object has the id {number}")
        absent, locked, reviewed = (ranges[key, kind] for kind in stored_drawings.RANGE_KINDS)
        look = str(name), str(category), (red, green, blue)
        yield StoredObject(
            key, int(number), *look, prompts, absent, locked, reviewed, key in detected
        )


def read(db: sqlite3.Connection, folder: Path) -> Project:
    facts = {name: json.loads(text) for name, text in db.execute("SELECT * FROM facts")}
    warnings: list[str] = []
    source, objects = facts["source"], tuple(_objects(db, set(facts.get("detected", ())), warnings))
    address = joined(folder, source["path"]) if "path" in source else source["name"]
    _require("path" in source or address is None or names_no_file(address), "unknown source")
    most = most_at_once([o.absent for o in objects])
    _require(most <= MAX_OBJECTS and facts["frame"] >= 0, "a number is out of range")
    style = stored_style.read(facts, folder, warnings)
    edits: dict[int, dict[int, int]] = {}
    for key, frame, serial in db.execute("SELECT * FROM edits"):
        edits.setdefault(key, {})[int(frame)] = int(serial)
    levels = parse_levels(",".join(map(str, facts["levels"]))) if "levels" in facts else None
    model, is_max_pace = _model(facts["model"], folder), facts.get("pace") == Pace.MAX
    categories = tuple(map(str, facts.get("categories", ())))
    setup = Setup(model, style, int(facts["frame"]), is_max_pace, levels, categories)
    companions = {role: found for role in Role if (found := _model(facts.get(role), folder))}
    bounds, every = tuple(map(int, facts.get("examined", ()))), int(facts.get("detect_every", 1))
    examined = Spans.of(*map(range, bounds[::2], bounds[1::2]))
    setup = replace(setup, companions=companions, detect_every=max(every, 1), examined=examined)
    if "bounds" in facts:
        first, last = map(int, facts["bounds"])
        _require(0 <= first <= last < MAX_FRAMES, "a number is out of range")
        setup = replace(setup, bounds=range(first, last + 1))
    serials = int(facts["serial"]), int(facts["floor"])
    fingerprint = Fingerprint(str(facts["fingerprint"]), _pictures(db), "new_frames" in facts)
    return Project(address, fingerprint, setup, objects, *serials, edits, tuple(warnings))


def write_pictures(db: sqlite3.Connection, pictures: Sequence[StoredPicture]) -> None:
    db.execute("DROP TABLE IF EXISTS pictures")
    if pictures:
        db.execute(_PICTURES)
        rows = ((os.fsencode(name), *numbers) for name, *numbers in pictures)
        db.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?)", rows)


def _pictures(db: sqlite3.Connection) -> tuple[StoredPicture, ...]:
    if not stored_drawings.has_table(db, "pictures"):
        return ()
    rows = db.execute("SELECT * FROM pictures ORDER BY rowid")
    pictures = tuple(
        StoredPicture(os.fsdecode(name), *map(int, numbers)) for name, *numbers in rows
    )
    _require(sum(abs(picture.pages) for picture in pictures) < MAX_FRAMES, "too many pages")
    return pictures
