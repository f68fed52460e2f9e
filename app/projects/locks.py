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
    """A lock on a project between processes, with a marker file that names the project.

    The system releases the lock when its process dies. The marker then stays, which shows that
    the project can be recovered.
    """

    def __init__(self, config_dir: Path, project: Path) -> None:
        self._project = os.fsencode(project.resolve())
        self._marker = (
            config_dir / "open" / f"{hashlib.sha256(self._project).hexdigest()[:32]}.path"
        )
        self._lock = FileLock(self._marker.with_suffix(".lock"), thread_local=False)

    def take(self, timeout_s: float = _TIMEOUT_S, write_marker: bool = True) -> bool:
        """Takes the lock, or returns False if a window holds it."""
        try:
            self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout_s)
            if write_marker:
                write_atomically(self._marker, self._project)
        except Timeout:
            return False
        except OSError:  # a project is still worth saving where the config folder is read-only
            pass
        return True

    def release(self, keep_marker: bool = False) -> None:
        if self._lock.is_locked and not keep_marker:
            with suppress(OSError):
                self._marker.unlink()
        self._lock.release()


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
