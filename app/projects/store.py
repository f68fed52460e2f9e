"""Opens and checks a project's SQLite database, and changes it in transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from maskscope.app.projects import tables
from maskscope.app.projects.records import Project
from maskscope.app.projects.stored_models import UnknownModelError
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.interop.system.files import replacing, require_file, writing
from maskscope.models.tracking.mask_history import Mask, MaskRecord, Origin

_TIMEOUT_S = 30  # for another process's transaction, or its copy
_CACHE_KIB = 512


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
                store.check_and_list_masks()
        except InputError as error:
            raise InputError(f"{error} It is not replaced; save under another name.") from error


class Store:
    """A project's database, which is temporary if there is no `path`.

    Any thread may use it. Opening it does not change the file.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = self._origin = path and path.resolve()  # `_origin` is for messages
        self._lock = threading.RLock()
        self._has_written = False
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
        assert self.path is not None
        with self._lock, _reading(self.path), self._db:
            self._db.execute("BEGIN")  # so that another process saves before or after
            return tables.read(self._db, self.path.parent)

    def check_and_list_masks(self) -> list[tuple[int, int, Origin, bool]]:
        """Checks the whole file, and lists its masks."""
        with self._lock, _reading(self._origin):
            if (verdict := self._db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise ValueError(" ".join(verdict.split()))
            masks = tables.read_masks(self._db)
            return [(key, frame, mask.origin, doubt) for key, frame, mask, doubt in masks]

    def mask(self, key: int, frame: int) -> Mask | None:
        with self._lock, _reading(self._origin):
            return tables.read_mask(self._db, key, frame)

    def write(self, project: Project | None, records: Sequence[MaskRecord]) -> None:
        """Writes the project and masks in one transaction. A temporary store needs no `project`."""
        with self._lock, _saving(self.path), self._db:
            if project and self.path:
                tables.write(self._db, project, self.path.parent)
            tables.write_masks(self._db, records)
            self._has_written = True

    def detach(self) -> Project:
        """Switches to a temporary copy that is independent of the file, and returns the project."""
        with self._lock, ExitStack() as rollback:
            copy = rollback.enter_context(closing(_connect(None)))
            with _saving(None):
                copy.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            with _reading(self.path), self._db:
                assert self.path is not None
                self._db.execute("BEGIN")
                project = tables.read(self._db, self.path.parent)
                self._db.backup(copy)
            rollback.pop_all()
            self._switch_to(copy, None)
            return project

    def copy_to(
        self, path: Path, project: Project, records: Sequence[MaskRecord], move: bool
    ) -> None:
        """Copies the database to `path` with the unsaved work, and with `move` switches to it."""
        path = path.resolve()
        with self._lock, _saving(path), writing(path):
            with replacing(path) as partial:
                partial.touch()
                with closing(_connect(partial)) as copy:
                    copy.execute("PRAGMA journal_mode = OFF")
                    self._db.backup(copy)
                    with copy:
                        tables.write(copy, project, path.parent)
                        tables.write_masks(copy, records)
                        if not move:  # else undo may still want them
                            tables.drop_orphans(copy)
                # A journal that a crash left would be played back into the new file.
                journal_of(path).unlink(missing_ok=True)
            if move:
                self._switch_to(_connect(path), path)
                self._origin, self._has_written = path, True

    def _switch_to(self, db: sqlite3.Connection, path: Path | None) -> None:
        self._db.close()
        self._db, self.path = db, path

    def close(self) -> None:
        with self._lock, closing(self._db):
            if self._has_written and self.path:
                self._has_written = False
                with suppress(sqlite3.Error), self._db:  # orphans only waste space
                    tables.drop_orphans(self._db)
