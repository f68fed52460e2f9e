"""Writes one COCO file for any number of clips, as it goes, so that memory stays flat."""

import json
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from maskscope.app.exports.rle import Changes, regions
from maskscope.app.exports.sink import Track
from maskscope.interop.system.files import partial_of, publish, writing

_BATCH_FRAMES, _BATCH_CHANGES = 32, 100_000
_REUSED_ID_STEP = 10_000  # above every id
_HEAD = '{"info":{"description":"Model-labelled, exported by maskscope"},"licenses":[],\n'


def _append(file: IO[str], number: int, entry: Mapping[str, object]) -> None:
    text = json.dumps({"id": number, **entry}, separators=(",", ":"))
    file.write(f"{',' * (number > 1)}\n{text}")


class CocoWriter:
    """Streams a COCO file, which appears at `finish`. It belongs to one thread."""

    def __init__(self, path: Path) -> None:
        self._path, self._partial = path, partial_of(path)
        self._categories: dict[str, int] = {}
        self._videos: list[str] = []
        self._images = self._annotations = self._tracks_before = 0
        self._last_track = -1
        self._identities: dict[int, list[Hashable]] = {}  # each id's objects in this clip
        self._batch: list[tuple[Changes, Mapping[int, Track]]] = []
        with writing(path), ExitStack() as parts:
            parts.callback(self._partial.unlink, missing_ok=True)
            self._file = parts.enter_context(self._partial.open("w"))
            self._spool = parts.enter_context(tempfile.TemporaryFile("w+", dir=path.parent))
            self._file.write(f'{_HEAD}"annotations":[')
            self._parts = parts.pop_all()

    def begin_clip(self, name: str, categories: Iterable[str]) -> None:
        """Starts a clip. Categories of the same name are one, across clips."""
        self._flush_batch()
        self._videos.append(name)
        self._identities = {}
        self._tracks_before = self._last_track + 1  # a class may have the id 0
        for category in categories:
            self._category(category)

    def _category(self, name: str) -> int:
        return self._categories.setdefault(name, len(self._categories) + 1)

    def add(self, file_name: str, frame: int, ids: Changes, tracks: Mapping[int, Track]) -> None:
        """Adds an image and its annotations. Ids that have no track are left out."""
        if self._batch and self._batch[0][0].shape != ids.shape:
            self._flush_batch()
        self._images += 1
        self._batch.append((ids, tracks))
        image = {"file_name": file_name, "width": ids.shape[1], "height": ids.shape[0]}
        with writing(self._path):
            _append(
                self._spool,
                self._images,
                image | {"video_id": len(self._videos), "frame_id": frame},
            )
        changes = sum(len(ids.positions) for ids, _ in self._batch)
        if len(self._batch) == _BATCH_FRAMES or changes > _BATCH_CHANGES:
            self._flush_batch()

    def _track_number(self, id: int, track: Track) -> int:
        """Returns the track id. An id that a recording reuses for another object gets a new one."""
        identities = self._identities.setdefault(id, [])
        if track.identity not in identities:
            identities.append(track.identity)
        return self._tracks_before + id + _REUSED_ID_STEP * identities.index(track.identity)

    def _flush_batch(self) -> None:
        """Encodes the batched frames, and writes their annotations."""
        batch, self._batch = self._batch, []
        with writing(self._path):
            for region in regions([ids for ids, _ in batch]) if batch else ():
                ids, tracks = batch[region.number]
                if region.id not in tracks:
                    continue
                self._annotations += 1
                track = self._track_number(region.id, tracks[region.id])
                self._last_track = max(self._last_track, track)
                annotation = {
                    "image_id": self._images - len(batch) + region.number + 1,
                    "category_id": self._category(tracks[region.id].category),
                    "track_id": track,
                    "bbox": region.box_xywh,
                    "area": region.area,
                    "iscrowd": 0,
                    "segmentation": {"size": ids.shape, "counts": region.counts},
                }
                _append(self._file, self._annotations, annotation)

    def finish(self) -> None:
        self._flush_batch()
        with writing(self._path):
            self._file.write('],\n"images":[')
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, self._file)
            self._file.write('],\n"videos":[')
            for number, name in enumerate(self._videos, 1):
                _append(self._file, number, {"name": name})
            self._file.write('],\n"categories":[')
            for name, number in self._categories.items():
                _append(self._file, number, {"name": name, "supercategory": ""})
            self._file.write("]}\n")
            self._file.close()
            publish(self._partial, self._path)

    def close(self) -> None:
        with suppress(OSError):  # a full disk may refuse to flush what we discard anyway
            self._parts.close()
