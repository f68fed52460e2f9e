"""From a project's file to its source, and then to its objects."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document, as_stored
from maskscope.app.projects.locks import ProjectLock
from maskscope.app.projects.records import Setup, StoredOnnx
from maskscope.app.projects.sources import find_source
from maskscope.app.projects.store import Store
from maskscope.app.runtime.engine import Model
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import is_writable
from maskscope.models.catalogue.download import Progress
from maskscope.models.catalogue.onnx_models import is_remote, locate
from maskscope.models.onnx.choices import OnnxSpec
from maskscope.models.sam2.request import SamSpec
from maskscope.render.style import Style


@dataclass(frozen=True)
class LocatedProject:
    """A project whose source is there, and is the one that it was made from."""

    path: Path
    source: str | None
    setup: Setup

    @classmethod
    def at(cls, path: Path, elsewhere: str | None = None) -> "LocatedProject":
        with closing(Store(path)) as store:
            project = store.read()
        return cls(path, find_source(project, path, elsewhere), project.setup)

    def request(self, progress: Progress) -> OnnxSpec | SamSpec | None:
        model = self.setup.model
        if isinstance(model, StoredOnnx):
            if not is_remote(model.address):
                self._require_model_at(model.address)
            return replace(locate(model.address, progress), kept=model.choices)
        if model and isinstance(model.origin, Path):
            self._require_model_at(model.origin)
        return model

    def _require_model_at(self, place: str | Path) -> None:
        if not os.path.exists(place):
            raise InputError(
                f"The model of {self.path.name} is no longer at {place}; "
                "open it, or give it with --model."
            )

    def style_for(self, model: Model, usually_hidden: frozenset[int]) -> Style:
        """What the project hides holds for its own model's ids only."""
        own, running = self.setup.model, as_stored(model)
        is_sam = isinstance(own, SamSpec) and isinstance(running, SamSpec)
        is_own = is_sam or running in (own, None)
        return self.setup.style if is_own else replace(self.setup.style, hidden=usually_hidden)

    def open(self, source: Source, home: Path | None) -> Document:
        """With no `home`, the config folder, the work goes on in a temporary copy."""
        lock, remark = home and ProjectLock(home, self.path), None
        with ExitStack() as rollback:
            if not (home and os.access(self.path, os.W_OK) and is_writable(self.path.parent)):
                lock, remark = None, "is read-only"
            elif lock and lock.take():
                rollback.callback(lock.release, keep_note=False)
            else:
                lock, remark = None, "is open in another window"
            store = rollback.enter_context(closing(Store(self.path)))
            project = store.read() if lock else store.detach()
            document = Document.restore(store, project, self.source, source)
            rollback.pop_all()
        document.lock = lock
        if home and remark:
            document.remarks.append(f"{self.path.name} {remark}, so changes go into a draft.")
        return document
