"""Writes one COCO file for any number of clips, as it goes, so that memory stays flat."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from maskscope.app.exports.growing_json import GrowingJson
from maskscope.app.exports.rle import Changes, regions
from maskscope.app.exports.sink import Track
from maskscope.interop.system.files import writing

_BATCH_FRAMES, _BATCH_CHANGES = 32, 100_000
_REUSED_ID_STEP = 10_000  # above every id
_HEAD = {"info": {"description": "Model-labelled, exported by maskscope"}, "licenses": []}
_ARRAYS = "annotations", "images", "videos", "categories"

_Entry = dict[str, Any]


class CocoWriter:
    """Streams a COCO file. One thread at a time uses it.

    The file appears at `finish`, or with a live clip's first frame, and is then always valid.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._category_ids: dict[str, int] = {}
        self._listed: set[str] = set()  # of the categories
        self._videos: list[_Entry] = []
        self._lists_written = 0, 0  # how many categories and videos the file has
        self._images = self._annotations = self._tracks_before = 0
        self._last_track = -1
        self._identities: dict[int, list[Hashable]] = {}  # each id's objects in this clip
        self._batch: list[tuple[_Entry, Changes, Mapping[int, Track]]] = []
        self._is_live = self._is_finished = False
        with writing(path):
            self._file = GrowingJson(path, _HEAD, _ARRAYS)

    @property
    def is_written(self) -> bool:
        return self._file.is_shown

    def begin_clip(self, name: str, tracks: Iterable[Track], is_live: bool = False) -> None:
        """Starts a clip. Categories of the same name are one, across clips."""
        self._flush_batch()
        self._videos.append({"id": len(self._videos) + 1, "name": name})
        self._identities, self._is_live = {}, is_live
        self._tracks_before = self._last_track + 1  # a class may have the id 0
        for track in tracks:
            self._category(track.category, lists=track.is_known)

    def _category(self, name: str, lists: bool = True) -> int:
        """Returns the category's id, which does not depend on whether others are listed."""
        if lists:
            self._listed.add(name)
        return self._category_ids.setdefault(name, len(self._category_ids) + 1)

    def add(self, file_name: str, frame: int, ids: Changes, tracks: Mapping[int, Track]) -> None:
        """Adds an image and its annotations. Ids that have no track are left out."""
        if self._batch and self._batch[0][1].shape != ids.shape:
            self._flush_batch()
        self._images += 1
        image = {
            "id": self._images,
            "file_name": file_name,
            "width": ids.shape[1],
            "height": ids.shape[0],
            "video_id": len(self._videos),
            "frame_id": frame,
        }
        self._batch.append((image, ids, tracks))
        changes = sum(len(ids.positions) for _, ids, _ in self._batch)
        if self._is_live or len(self._batch) == _BATCH_FRAMES or changes > _BATCH_CHANGES:
            self._flush_batch()

    def _track_number(self, id: int, track: Track) -> int:
        """Returns the track id. An id that a recording reuses for another object gets a new one."""
        identities = self._identities.setdefault(id, [])
        if track.identity not in identities:
            identities.append(track.identity)
        return self._tracks_before + id + _REUSED_ID_STEP * identities.index(track.identity)

    def _annotate_batch(self) -> Iterator[_Entry]:
        for region in regions([ids for _, ids, _ in self._batch]):
            image, ids, tracks = self._batch[region.number]
            if region.id not in tracks:
                continue
            self._annotations += 1
            track = self._track_number(region.id, tracks[region.id])
            self._last_track = max(self._last_track, track)
            yield {
                "id": self._annotations,
                "image_id": image["id"],
                "category_id": self._category(tracks[region.id].category),
                "track_id": track,
                "attributes": {"track_id": track},  # where Datumaro and CVAT look for it
                "bbox": region.box_xywh,
                "area": region.area,
                "iscrowd": 0,
                "segmentation": {"size": ids.shape, "counts": region.counts},
            }

    def _flush_batch(self) -> None:
        """Writes the batched frames, each entry after those that it refers to."""
        if not self._batch:
            return
        annotations, images = list(self._annotate_batch()), [each[0] for each in self._batch]
        self._batch, lists = [], {}
        if (lengths := (len(self._listed), len(self._videos))) != self._lists_written:
            categories = [
                {"id": number, "name": name, "supercategory": ""}
                for name, number in self._category_ids.items()
                if name in self._listed
            ]
            lists = {"categories": categories, "videos": self._videos}
        with writing(self._path):
            self._file.write(lists | {"images": images, "annotations": annotations}, anew=lists)
            self._lists_written = lengths
            if self._is_live:
                self._file.show()

    def finish(self) -> None:
        self._flush_batch()
        with writing(self._path):
            self._file.finish()
        self._is_finished = True

    def close(self) -> None:
        """Removes an unfinished file, unless it holds a recording."""
        if self.is_written and not self._is_finished:
            with suppress(OSError):  # with its spaces it is just as valid
                self._file.finish()
        self._file.close()
