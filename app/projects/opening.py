"""Opens a project in two steps: it finds the source, and then restores the objects."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from maskscope.app.media.opening import SourceOptions, is_pattern, names_no_file
from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document
from maskscope.app.projects.document_source import DocumentSource
from maskscope.app.projects.fingerprints import Match
from maskscope.app.projects.locks import ProjectLock
from maskscope.app.projects.records import SUFFIX, Setup
from maskscope.app.projects.sources import address_of, find_source, stem_of
from maskscope.app.projects.store import Store
from maskscope.app.projects.stored_models import as_stored
from maskscope.interop.system.errors import MaskscopeError
from maskscope.interop.system.files import is_writable
from maskscope.models.model import ModelInfo, ModelSpec, Progress, Role
from maskscope.render.style import Style


@dataclass(frozen=True)
class LocatedProject:
    """A project whose source is there, and is the one that it was made from."""

    path: Path
    source: str | None
    setup: Setup
    match: Match

    @classmethod
    def at(cls, path: Path, elsewhere: str | None = None) -> "LocatedProject":
        with closing(Store(path)) as store:
            project = store.read()
        source, match = find_source(project, path, elsewhere)
        return cls(path, source, project.setup, match)

    @classmethod
    def of(cls, path: Path, document: Document) -> "LocatedProject":
        """Describes a project that is open already."""
        return cls(path, document.source, document.setup, Match(document.origin.take_fingerprint()))

    def source_options(self, given: SourceOptions) -> SourceOptions:
        given = replace(given, levels=given.levels or self.setup.levels)
        return self.match.fingerprint.options_for(self.source, given)

    def model_spec(self, progress: Progress, role: Role | None = None) -> ModelSpec | None:
        stored = self.setup.model_of(role)
        return stored.spec(self.path, progress, role) if stored else None

    def style_for(self, model: ModelInfo | None, usually_hidden: frozenset[int]) -> Style:
        """Returns the project's style. The ids in it hold for its own model only."""
        own, running = self.setup.model, as_stored(model)
        shows_objects = own and running and own.takes_prompts and running.takes_prompts
        is_own = shows_objects or running in (own, None)
        style = self.setup.style
        other = replace(style, hidden=usually_hidden, effects=style.effects.for_all())
        return style if is_own else other

    def open(self, source: Source, config_dir: Path | None) -> Document:
        """Locks the project, and restores its document.

        It uses a temporary copy if there is no `config_dir`, or the project is read-only or locked.
        """
        lock, reason = config_dir and ProjectLock(config_dir, self.path), None
        with ExitStack() as rollback:
            if not (config_dir and os.access(self.path, os.W_OK) and is_writable(self.path.parent)):
                lock, reason = None, "is read-only"
            elif lock and lock.take():
                rollback.callback(lock.release, keep_marker=False)
            else:
                lock, reason = None, "is open in another window"
            store = rollback.enter_context(closing(Store(self.path)))
            project = store.read() if lock else store.detach()
            origin = DocumentSource(self.source, self.match.fingerprint)
            document = Document.restore(store, project, origin, source)
            rollback.pop_all()
        document.lock = lock
        document.warnings += self.match.notes
        if config_dir and reason:
            document.warnings.append(f"{self.path.name} {reason}, so changes go into a draft.")
        return document


def project_beside(source: str | None) -> Path | None:
    """Returns the project that has a source's name, lies beside it and was made from it."""
    if (address := address_of(source)) is None or names_no_file(address):
        return None
    clip = Path(address).parent if is_pattern(address) else Path(address)
    for name in dict.fromkeys((stem_of(address), clip.stem, clip.name)):
        if os.path.isfile(path := clip.parent / f"{name}{SUFFIX}"):
            try:
                if LocatedProject.at(path).source == address:
                    return path
            except MaskscopeError:
                continue  # it may be another clip's
    return None
