"""Which projects a window has open, and what a window that has ended left behind."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from maskscope.app.projects.records import SUFFIX
from maskscope.app.projects.store import journal_of
from maskscope.interop.system.files import write_atomically

_TIMEOUT_S = 0.2  # `offers` holds a lock for a moment


def drafts_in(home: Path) -> Path:
    return home.resolve() / "drafts"


class ProjectLock:
    """The system lets go of the lock when its process ends, and only then does the note stay."""

    def __init__(self, home: Path, project: Path) -> None:
        self._project = os.fsencode(project.resolve())
        self._note = home / "open" / f"{hashlib.sha256(self._project).hexdigest()[:32]}.path"
        self._lock = FileLock(self._note.with_suffix(".lock"), thread_local=False)

    def take(self, timeout_s: float = _TIMEOUT_S, noted: bool = True) -> bool:
        """False if a window has it."""
        try:
            self._note.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout_s)
            if noted:
                write_atomically(self._note, self._project)
        except Timeout:
            return False
        except OSError:  # a project is still worth saving where the config folder is read-only
            pass
        return True

    def release(self, keep_note: bool = False) -> None:
        if self._lock.is_locked and not keep_note:
            with suppress(OSError):
                self._note.unlink()
        self._lock.release()


@dataclass(frozen=True)
class RecoverableProject:
    path: Path
    is_draft: bool  # or else a project that was open when its window died
    time: float


def offers(home: Path) -> list[RecoverableProject]:
    """The newest first."""
    drafts, found = set(drafts_in(home).glob(f"*{SUFFIX}")), []
    paths = set(drafts)
    for note in (home / "open").glob("*.path"):
        with suppress(OSError):
            paths.add(Path(os.fsdecode(note.read_bytes())))
    for path in paths:
        with suppress(OSError, ValueError):
            time, lock = path.stat().st_mtime, ProjectLock(home, path)
            if lock.take(0, noted=False):
                lock.release(keep_note=True)
                found.append(RecoverableProject(path, path in drafts, time))
    return sorted(found, key=lambda offer: -offer.time)


def decline(home: Path, offer: RecoverableProject) -> None:
    """Deletes a draft. A project is only not offered again."""
    if (lock := ProjectLock(home, offer.path)).take():
        try:
            if offer.is_draft:
                offer.path.unlink(missing_ok=True)
                journal_of(offer.path).unlink(missing_ok=True)
        finally:
            lock.release()
