"""Writes `--save-project`: a project with every mask that was tracked."""

from pathlib import Path

from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Sink
from maskscope.app.projects.locks import ProjectLock
from maskscope.app.projects.store import require_replaceable
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import config_folder


class ProjectSink(Sink):
    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        require_replaceable(path)
        self._lock = ProjectLock(config_folder(), path)
        if not self._lock.take(write_marker=False):
            raise InputError(f"{path} is open in a window; close it, or use another name.")

    def end_clip(self, last_frame_lasts: int) -> None:
        assert self.clip.save_project is not None
        self.clip.save_project(self.path)
        self.is_written = True

    def close(self) -> None:
        self._lock.release()
