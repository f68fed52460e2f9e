"""Gives a mask history the masks of a store, and reports those that are damaged."""

from collections.abc import Callable

import numpy as np

from maskscope.app.projects.store import Store
from maskscope.app.projects.stored_masks import DamagedMaskError
from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask import Mask
from maskscope.models.tracking.mask_table import ROW

_MAX_REPORTS = 5


class MaskArchive:
    """Treats a damaged mask as one that was never tracked. Any thread may call `warn`."""

    def __init__(self, store: Store, annotations: Annotations, warn: Callable[[str], None]) -> None:
        self._store, self._annotations, self._warn = store, annotations, warn
        self._reports = 0

    def mask(self, key: int, frame: int) -> Mask | None:
        try:
            return self._store.mask(key, frame)
        except DamagedMaskError:
            self._report(key, f"frame {frame}")
            return None

    def rows(self, key: int, frames: range) -> HostArray:
        try:
            return self._store.mask_rows(key, frames)
        except DamagedMaskError:
            self._report(key, f"frames {frames[0]} to {frames[-1]}")
            return np.zeros(len(frames), ROW)

    def _report(self, key: int, where: str) -> None:
        self._reports += 1
        names = (tracked.name for tracked in self._annotations.scene.objects if tracked.key == key)
        if self._reports <= _MAX_REPORTS:
            self._warn(
                f"The stored mask of {next(names, 'an object')} on {where} is damaged, "
                "and will be tracked again."
            )
        elif self._reports == _MAX_REPORTS + 1:
            self._warn("More stored masks are damaged, and will be tracked again too.")
