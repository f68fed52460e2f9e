"""Locks the projects that a window has open, and finds the work that earlier windows left."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from maskscope.app.projects.records import SUFFIX
from maskscope.app.projects.store import journal_of
from maskscope.interop.system.files import write_atomically

_TIMEOUT_S = 0.2  # `recoverable_projects` holds a lock for a moment


def drafts_in(config_dir: Path) -> Path:
    return config_dir.resolve() / "drafts"


class ProjectLock:
    """A lock on a project between processes, which the system releases when its process dies.

    Its file lies beside the project, so that it holds for every user. A marker in the config folder
    names the project. It stays after a crash, which shows that the project can be recovered.
    """

    def __init__(self, config_dir: Path, project: Path) -> None:
        project = project.resolve()
        self._project = os.fsencode(project)
        self._marker = (
            config_dir / "open" / f"{hashlib.sha256(self._project).hexdigest()[:32]}.path"
        )
        # A short name, since the project's own may be as long as a name can be.
        tag = hashlib.sha256(os.fsencode(project.name)).hexdigest()[:12]
        self._beside = project.with_name(f".maskscope-{tag}.lock")
        # Windows of release 0.1 know only the lock in the config folder.
        self._locks = [
            FileLock(path, mode=mode, thread_local=False)
            for path, mode in ((self._marker.with_suffix(".lock"), 0o644), (self._beside, 0o666))
        ]

    def take(self, timeout_s: float = _TIMEOUT_S, write_marker: bool = True) -> bool:
        """Takes the lock, or returns False if a window holds it."""
        # A project is still worth saving where the config folder is read-only.
        for lock in self._locks[: 1 + self._beside.parent.is_dir()]:
            try:
                lock.acquire(timeout_s)
            except Timeout:
                self.release(keep_marker=True)
                return False
            except OSError:
                continue
        if write_marker:
            with suppress(OSError):
                write_atomically(self._marker, self._project)
        return True

    def release(self, keep_marker: bool = False) -> None:
        in_config, beside = self._locks
        for lock, file in ((beside, self._beside), (in_config, not keep_marker and self._marker)):
            if lock.is_locked and file:
                with suppress(OSError):
                    file.unlink()
            lock.release()


@dataclass(frozen=True)
class RecoverableProject:
    path: Path
    is_draft: bool  # or else a project that was open when its window died
    time: float


def recoverable_projects(config_dir: Path) -> list[RecoverableProject]:
    """Returns the drafts and crashed projects that no window has open, newest first."""
    drafts, found = set(drafts_in(config_dir).glob(f"*{SUFFIX}")), []
    paths = set(drafts)
    for marker in (config_dir / "open").glob("*.path"):
        with suppress(OSError):
            paths.add(Path(os.fsdecode(marker.read_bytes())))
    for path in paths:
        with suppress(OSError, ValueError):
            time, lock = path.stat().st_mtime, ProjectLock(config_dir, path)
            if lock.take(0, write_marker=False):
                lock.release(keep_marker=True)
                found.append(RecoverableProject(path, path in drafts, time))
    return sorted(found, key=lambda offer: -offer.time)


def dismiss(config_dir: Path, offer: RecoverableProject) -> None:
    """Stops offering the work for recovery. A draft is deleted, and a project is kept."""
    if (lock := ProjectLock(config_dir, offer.path)).take():
        try:
            if offer.is_draft:
                offer.path.unlink(missing_ok=True)
                journal_of(offer.path).unlink(missing_ok=True)
        finally:
            lock.release()
