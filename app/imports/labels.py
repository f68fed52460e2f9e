"""What the reader of every annotation format gives: tracks, each with a mask on some frames."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from maskscope.app.projects.labels import LabelledTrack
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import MAX_ID, MAX_OBJECTS


@dataclass(frozen=True)
class Labels:
    """On a labelled frame, a track that has no mask is absent. `notes` says what was assumed."""

    path: Path
    tracks: tuple[LabelledTrack, ...]  # in order of id
    times: Mapping[int, float]  # the timestamp of each labelled frame
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Defaults:
    """What holds where the labels do not say."""

    frame: int = 0  # of a single file
    mask_id: int = 1  # of the object in a black and white mask
    taken_ids: Collection[int] = ()  # a track that has no id of its own gets none of these


@dataclass
class _Track:
    given_id: int | None
    name: str
    categories: Counter[str] = field(default_factory=Counter)
    masks: dict[int, Bitmap] = field(default_factory=dict)


def too_many(path: Path) -> InputError:
    return InputError(
        f"With those in {path} there would be more than {MAX_OBJECTS} objects; remove some first."
    )


class TrackCollector:
    """Gathers the masks of one import into tracks, and numbers those."""

    def __init__(self, path: Path, defaults: Defaults) -> None:
        self.path, self.defaults = path, defaults
        self.notes: list[str] = []
        self._tracks: dict[Hashable, _Track] = {}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(
        self,
        key: Hashable,
        frame: int,
        mask: Bitmap,
        file: Path,
        given_id: int | None = None,
        category: str = "",
        name: str = "",
    ) -> None:
        """Gives the track with that key its mask on a frame. `file` holds the mask."""
        if key not in self._tracks and len(self._tracks) == MAX_OBJECTS:
            raise InputError(
                f"{file} takes the labels past {MAX_OBJECTS} objects at frame {frame}, and no more "
                "can be tracked; import fewer frames or objects."
            )
        track = self._tracks.setdefault(key, _Track(given_id, name))
        track.masks[frame] = mask
        track.categories[category] += 1

    def _ids(self) -> list[int]:
        """Keeps each given id that a mask can hold, and gives the others the lowest free ones."""
        given = [track.given_id for track in self._tracks.values()]
        kept = {n: given.index(n) for n in given if n is not None and 1 <= n <= MAX_ID}
        ids = {place: n for n, place in kept.items()}
        others = sorted(set(range(len(given))) - ids.keys(), key=lambda p: (given[p] or 0, p))
        free = sorted(set(range(1, MAX_ID + 1)).difference(kept, self.defaults.taken_ids))
        if len(others) > len(free):
            raise too_many(self.path)
        ids.update(zip(others, free, strict=False))
        if moved := [place for place in others if given[place] is not None]:
            more = f", and {len(moved) - 1} more are renumbered" if len(moved) > 1 else ""
            self.note(
                f"Ids are unique and run from 1 to {MAX_ID}, so {given[moved[0]]} in "
                f"{self.path.name} is object {ids[moved[0]]}{more}."
            )
        return [ids[place] for place in range(len(given))]

    def labels(self, times: Mapping[int, float]) -> Labels:
        if not self._tracks:
            raise InputError(f"{self.path} shows no object on any frame that it labels.")
        tracks = []
        for number, track in zip(self._ids(), self._tracks.values(), strict=True):
            ((category, _),) = track.categories.most_common(1)
            if len(track.categories) > 1:
                self.note(f"Object {number} has several categories, and gets the commonest.")
            tracks.append(LabelledTrack(number, track.masks, track.name or None, category or None))
        if empty := len(times.keys() - {frame for track in tracks for frame in track.masks}):
            self.note(
                f"{empty} of the {len(times)} labelled frames show no object, so all are absent "
                "there."
            )
        tracks.sort(key=lambda track: track.id)
        return Labels(self.path, tuple(tracks), times, tuple(self.notes))
