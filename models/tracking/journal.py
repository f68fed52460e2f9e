"""Notes the masks that an edit's tracking replaces, so that undo can put them back."""

from collections.abc import Collection, Iterable, Mapping

from maskscope.models.tracking.mask import MaskRecord, Origin
from maskscope.models.tracking.prompts import Scene
from maskscope.models.tracking.spans import NO_FRAMES, Spans

MAX_BYTES = 128 << 20  # of all journals; beyond that the oldest lose their masks


class Journal:
    """Belongs to the edit that made `scene`, and changed the objects with those keys.

    `released` holds the frames whose masks the edit took out, or whose review it took back.
    """

    def __init__(self, scene: Scene, keys: Collection[int], released: Mapping[int, Spans]) -> None:
        self.scene, self.bytes, self._released = scene, 0, released
        self.objects = {tracked.key: tracked for tracked in scene.objects if tracked.key in keys}
        self.replaced: dict[tuple[int, int], MaskRecord] = {}

    def has_caused(self, key: int, frame: int, origin: Origin) -> bool:
        """Returns whether a mask would be outdated, had it been tracked just before the edit."""
        scene, tracked = self.scene, self.objects.get(key)
        if tracked is None or origin.serial < scene.serial:
            return False
        if frame in self._released.get(key, NO_FRAMES):
            return True
        before = scene.serial - 1, origin.direction, origin.is_guess
        return bool(scene.outdates(tracked, frame, *before))

    def drop_masks(self) -> None:
        """Frees them, so that undo leaves their frames to be tracked again."""
        self.replaced, self.bytes = {place: MaskRecord(*place, None) for place in self.replaced}, 0

    def note(self, records: Iterable[MaskRecord]) -> None:
        """Keeps the first that it is told of each place."""
        for record in records:
            if self.replaced.setdefault((record.key, record.frame), record) is record:
                self.bytes += len(record.mask.data) if record.mask else 0
