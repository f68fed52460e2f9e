"""Opens and checks a project's SQLite database, and changes it in transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from maskscope.app.projects import stored_masks, tables
from maskscope.app.projects.fingerprints import Fingerprint
from maskscope.app.projects.records import Project, Setup
from maskscope.app.projects.stored_models import UnknownModelError
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.interop.system.files import replacing, require_file, writing
from maskscope.models.tracking.mask import Mask, MaskRecord

_TIMEOUT_S = 30  # for another process's transaction, or its copy
_CACHE_KIB = 512
_SMALL_BYTES = 16 << 20  # such a file is checked whole in a moment
_PAGES_AT_A_TIME = 1024  # of a copy; masks are read between


def uri_of(path: Path) -> str:
    """Returns the file's URI. SQLite refuses a host, so a network share's goes into the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _connect(path: Path | None) -> sqlite3.Connection:
    """Opens a database, or for None a temporary one that leaves nothing behind even in a crash."""
    address = f"{uri_of(path)}?mode=rw" if path else ""
    return sqlite3.connect(address, _TIMEOUT_S, uri=True, check_same_thread=False)


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    try:
        yield
    except UnknownModelError as error:
        raise InputError(
            f"The project {path} uses {error}, which this maskscope does not have; "
            "update maskscope."
        ) from error
    except (
        *(sqlite3.Error, InputError, ValueError, TypeError),
        *(LookupError, AttributeError, OverflowError),
    ) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise InputError(f"The project {path} cannot be read: {error}.") from error
        raise InputError(
            f"The project {path} is damaged ({str(error).rstrip('.')}) and was left as it is; "
            "restore it from a copy."
        ) from error


@contextmanager
def _saving(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        subject = path or "A temporary file"
        raise MaskscopeError(f"{subject} cannot be written: {error}.") from error


def _require_ours(db: sqlite3.Connection, path: Path) -> None:
    with _reading(path):
        owner, version = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        )
    if owner != tables.APPLICATION_ID or version < 1:
        raise InputError(f"{path} is a database, but no maskscope project; choose another file.")
    if version > tables.VERSION:
        raise InputError(
            f"The project {path} has format version {version}, and this maskscope reads "
            f"{tables.VERSION}; update maskscope."
        )


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def require_replaceable(path: Path) -> None:
    """Refuses to replace a file that is no readable project.

    A later version, or a repair, may still be able to read it.
    """
    if os.path.lexists(path):
        try:
            with closing(Store(path)) as store:
                store.read()
                store.check()
        except InputError as error:
            raise InputError(f"{error} It is not replaced; save under another name.") from error


class Store:
    """A project's database, which is temporary if there is no `path`.

    Any thread may use it. Opening it does not change the file.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = self._origin = path and path.resolve()  # `_origin` is for messages
        self._lock = threading.RLock()
        self._has_written = self._is_closing = False
        self._version_read: int | None = None  # it changes when another connection commits
        self._held = Project(None, Fingerprint(), Setup())  # what the database holds
        self._is_borrowed = False  # it still reads the file that it was detached from
        self._copier: threading.Thread | None = None
        if path:
            require_file(path, "project")
        with ExitStack() as rollback:
            with _reading(path):
                self._db = _connect(self.path)
            rollback.callback(self._db.close)
            if path:
                _require_ours(self._db, path)
            else:
                with _saving(None):
                    self._db.executescript(f"PRAGMA cache_size = -{_CACHE_KIB}; {tables.SCHEMA}")
            rollback.pop_all()

    def read(self) -> Project:
        with self._lock, _reading(self.path), self._db:
            return self._begin_and_read()

    def _begin_and_read(self) -> Project:
        assert self.path is not None
        self._db.execute("BEGIN")  # so that another process saves before or after
        project = tables.read(self._db, self.path.parent)
        self._version_read, self._held = self._data_version(), project
        return project

    def _data_version(self) -> int:
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    @property
    def is_small(self) -> bool:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self._lock, _reading(self._origin):
            return bool(self._db.execute(query).fetchone()[0] <= _SMALL_BYTES)

    def check(self) -> list[tuple[int, int]]:
        """Checks a small file whole, and returns the key and frame of each damaged mask.

        A large file would take too long, so its masks are checked as they are read.
        """
        if not self.is_small:
            return []
        with self._lock, _reading(self._origin):
            if (verdict := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise ValueError(" ".join(verdict.split()))
            return stored_masks.damaged(self._db)

    def mask(self, key: int, frame: int) -> Mask | None:
        """May raise `DamagedMaskError`."""
        with self._lock, _reading(self._origin):
            return stored_masks.read(self._db, key, frame)

    def mask_rows(self, key: int, frames: range) -> HostArray:
        with self._lock, _reading(self._origin):
            return stored_masks.rows(self._db, key, frames)

    def mask_length(self, key: int) -> int:
        with self._lock, _reading(self._origin):
            return stored_masks.length(self._db, key)

    def last_mask_key(self) -> int:
        with self._lock, _reading(self._origin):
            return stored_masks.last_key(self._db)

    def write(self, project: Project | None, records: Sequence[MaskRecord]) -> None:
        """Writes the project and masks in one transaction. A temporary store needs no `project`."""
        self._wait_for_copy()
        if self._is_borrowed:
            self._copy()
        with self._lock, _saving(self.path):
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                # The lock should prevent this, but not every share has locks.
                if self.path and self._version_read != self._data_version():
                    raise MaskscopeError(f"{self.path} was changed by another window or program.")
                if project and self.path:
                    self._write_project(self._db, project, self.path)
                stored_masks.write(self._db, records)
            self._has_written = True
            if project and self.path:
                self._held = project

    def _write_project(self, db: sqlite3.Connection, project: Project, path: Path) -> None:
        tables.write(db, project, path.parent, self._held.objects)
        if (pictures := project.fingerprint.pictures) != self._held.fingerprint.pictures:
            tables.write_pictures(db, pictures)

    def detach(self) -> Project:
        """Returns the project, and goes on with a temporary copy that is independent of the file.

        The copy is made in the background. Until then a transaction keeps the file as it is.
        """
        with self._lock, _reading(self.path):
            project = self._begin_and_read()
        self.path, self._is_borrowed = None, True
        self._copier = threading.Thread(target=self._try_to_copy, name="copy", daemon=True)
        self._copier.start()
        return project

    def _try_to_copy(self) -> None:
        with suppress(MaskscopeError, CancelledError):  # the first write tries again, and reports
            self._copy()

    def _copy(self) -> None:
        def stop_if_closing(*_: int) -> None:
            if self._is_closing:
                raise CancelledError

        with ExitStack() as rollback, _saving(None):
            rollback.callback(self._db.rollback)  # or no window could save into the file
            copy = rollback.enter_context(closing(_connect(None)))
            copy.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self._db.backup(copy, pages=_PAGES_AT_A_TIME, progress=stop_if_closing)
            rollback.pop_all()
        with self._lock:
            self._switch_to(copy, None)

    def _wait_for_copy(self) -> None:
        if self._copier:
            self._copier.join()

    def copy_to(
        self, path: Path, project: Project, records: Sequence[MaskRecord], move: bool
    ) -> None:
        """Copies the database to `path` with the unsaved work, and with `move` switches to it."""
        path = path.resolve()
        self._wait_for_copy()
        with self._lock, _saving(path), writing(path):
            with replacing(path) as partial:
                partial.touch()
                with closing(_connect(partial)) as copy:
                    copy.execute("PRAGMA journal_mode = OFF")
                    self._db.backup(copy)
                    with copy:
                        self._write_project(copy, project, path)
                        stored_masks.write(copy, records)
                        if not move:  # else undo may still want them
                            stored_masks.drop_orphans(copy)
                # A journal that a crash left would be played back into the new file.
                journal_of(path).unlink(missing_ok=True)
            if move:
                self._switch_to(_connect(path), path)
                self._origin, self._has_written = path, True
                self._version_read = self._data_version()
                self._held = project

    def _switch_to(self, db: sqlite3.Connection, path: Path | None) -> None:
        self._db.close()
        self._db, self.path, self._is_borrowed = db, path, False

    def close(self) -> None:
        self._is_closing = True
        self._wait_for_copy()
        with self._lock, closing(self._db):
            if self._has_written and self.path:
                self._has_written = False
                with suppress(sqlite3.Error), self._db:  # orphans only waste space
                    stored_masks.drop_orphans(self._db)
