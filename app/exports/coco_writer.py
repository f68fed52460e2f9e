"""Writes one COCO file for any number of clips, as it goes, so that memory stays flat."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from maskscope.app.exports.growing_json import GrowingJson
from maskscope.app.exports.numbering import Categories, TrackNumbers
from maskscope.app.exports.rle import Changes, Region, regions
from maskscope.app.exports.sink import Track
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.files import writing

_BATCH_FRAMES, _BATCH_CHANGES = 32, 100_000
_HEAD = {"info": {"description": "Model-labelled, exported by maskscope"}, "licenses": []}
_ARRAYS = "annotations", "images", "videos", "categories"

_Entry = dict[str, Any]


class LabelMap(NamedTuple):
    """Is written as its `polygons`, or else as RLE. Ids that have no track are left out."""

    ids: Changes
    tracks: Mapping[int, Track]
    polygons: Mapping[int, HostArray] | None = None


class CocoWriter:
    """Streams a COCO file. One thread at a time uses it.

    The file appears at `finish`, or with a live clip's first frame, and is then always valid.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._categories, self._track_numbers = Categories(), TrackNumbers()
        self._videos: list[_Entry] = []
        self._lists_written = 0, 0  # how many categories and videos the file has
        self._images = self._annotations = 0
        self._last_track = -1
        self._batch: list[tuple[_Entry, LabelMap]] = []
        self._is_live = self._is_finished = False
        with writing(path):
            self._file = GrowingJson(path, _HEAD, _ARRAYS)

    @property
    def is_written(self) -> bool:
        return self._file.is_shown

    def begin_clip(
        self,
        name: str,
        tracks: Iterable[Track],
        is_live: bool = False,
        categories: Iterable[str] = (),
        has_wide_ids: bool = False,
    ) -> None:
        """Starts a clip. Categories of the same name are one, across clips."""
        self._flush_batch()
        self._videos.append({"id": len(self._videos) + 1, "name": name})
        self._is_live, offset = is_live, self._last_track + 1  # a class may have the id 0
        self._track_numbers = TrackNumbers(offset, has_wide_ids)
        self._categories.add(categories, tracks)

    def add(self, file_name: str, frame: int, maps: Sequence[LabelMap]) -> None:
        """Adds an image with the masks of all its maps."""
        ids = maps[0].ids
        if self._batch and self._batch[0][1].ids.shape != ids.shape:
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
        self._batch += [(image, each) for each in maps]
        changes = sum(len(each.ids.positions) for _, each in self._batch)
        if self._is_live or len(self._batch) >= _BATCH_FRAMES or changes > _BATCH_CHANGES:
            self._flush_batch()

    def _annotate_batch(self) -> Iterator[_Entry]:
        for region in regions([each.ids for _, each in self._batch]):
            image, (ids, tracks, polygons) = self._batch[region.number]
            if track := tracks.get(region.id):
                entry = self._annotation(image, track, region, bool(polygons))
                yield entry | {
                    "segmentation": [polygons[region.id].ravel().tolist()]
                    if polygons
                    else {"size": ids.shape, "counts": region.counts}
                }
            elif region.area == math.prod(ids.shape):  # a detection counts without a mask too
                for track in (each for each in tracks.values() if each.detection):
                    entry = self._annotation(image, track, region._replace(area=0), False)
                    yield entry | {"segmentation": []}

    def _annotation(self, image: _Entry, track: Track, region: Region, is_polygon: bool) -> _Entry:
        self._annotations += 1
        entry = {
            "id": self._annotations,
            "image_id": image["id"],
            "category_id": self._categories.number(track.category) + 1,
        }
        if found := track.detection:
            entry |= {"score": round(found.score, 7), "bbox": found.box_xywh}
        else:
            number = self._track_numbers.number(region.id, track)
            self._last_track = max(self._last_track, number)
            # Datumaro and CVAT look for the track here. CVAT's editor has no tracks of masks.
            attributes = {"track_id": number} | ({"keyframe": True} if is_polygon else {})
            entry |= {"track_id": number, "attributes": attributes, "bbox": region.box_xywh}
        return entry | {"area": region.area, "iscrowd": 0}

    def _flush_batch(self) -> None:
        """Writes the batched frames, each entry after those that it refers to."""
        if not self._batch:
            return
        annotations = list(self._annotate_batch())
        images = list({image["id"]: image for image, _ in self._batch}.values())
        self._batch, lists = [], {}
        listed = self._categories.listed
        if (lengths := (len(listed), len(self._videos))) != self._lists_written:
            categories = [
                {"id": number + 1, "name": name, "supercategory": ""}
                for number, name in listed.items()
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
