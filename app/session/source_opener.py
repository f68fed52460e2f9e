"""Opens each source on a thread of its own, so that a silent server holds up nothing else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from maskscope.app.media.blank import BlankSource
from maskscope.app.media.opening import GL_DEMO, SourceOptions, open_source
from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document
from maskscope.app.projects.opening import LocatedProject
from maskscope.app.projects.sources import changed
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.context import GlContext


@dataclass(frozen=True)
class OpenRequest:
    source: str | None  # None for a project whose model takes no picture
    name: str
    options: SourceOptions | None = None
    project: LocatedProject | None = None
    document: Document | None = None  # if the window has it already
    may_be_new: bool = False  # if the source has changed, it then opens without that document


@dataclass(frozen=True)
class Opened:
    request: OpenRequest
    source: Source
    first: Picture
    document: Document


@dataclass(frozen=True)
class _Attempt:
    name: str
    outcome: "Future[Opened]" = field(default_factory=Future)


def _validated(request: OpenRequest) -> tuple[OpenRequest, list[str]]:
    """Returns the request and any warnings, after checking that its source has not changed."""
    known = request.document
    if known is None or known.origin.is_unchanged(allows_additions=not known.is_blank):
        return request, []
    if not request.may_be_new:
        raise changed(request.source, request.name)
    warning = f"{request.name} has changed, so its objects were set aside."
    return OpenRequest(request.source, request.name), [] if known.is_blank else [warning]


def _options(request: OpenRequest) -> SourceOptions:
    """Returns options under which a document's or a project's frames keep their numbers."""
    if request.document:
        return request.document.origin.options
    given = request.options or SourceOptions()
    return request.project.source_options(given) if request.project else given


class SourceOpener:
    """Opens sources in the background. It belongs to the GL thread.

    A new request replaces the one under way.
    """

    def __init__(
        self, context: GlContext, wake: Callable[[], None], config_dir: Path | None
    ) -> None:
        self._context, self._wake, self._config_dir = context, wake, config_dir
        self._attempt: _Attempt | None = None
        self._gl_threads: list[threading.Thread] = []  # these must end before the context does

    @property
    def busy(self) -> str | None:
        return f"Opening {self._attempt.name}" if self._attempt else None

    def open(self, request: OpenRequest) -> None:
        new_context = self._context.context_factory() if request.source == GL_DEMO else None
        self._abandon()
        self._attempt = attempt = _Attempt(request.name)

        def work() -> None:
            try:
                attempt.outcome.set_result(self._open(request, new_context))
            except Exception as error:
                attempt.outcome.set_exception(error)
            if attempt is self._attempt:
                self._wake()

        thread = threading.Thread(target=work, name="opener", daemon=True)
        self._gl_threads += [thread] if new_context else []
        thread.start()

    def _open(self, request: OpenRequest, new_context: Callable[[], GlContext] | None) -> Opened:
        request, warnings = _validated(request)
        project, blank = request.project, BlankSource((1, 1))
        opened: tuple[Source, Picture] = blank, blank.frame(0)
        if request.source is not None:
            start = project.setup.frame if project else 0
            opened = open_source(request.source, start, _options(request), new_context)
        with ExitStack() as rollback:
            rollback.callback(opened[0].close)
            document = request.document or (
                project.open(opened[0], self._config_dir)
                if project
                else Document(request.source, opened[0])
            )
            document.origin.take_fingerprint()
            document.warnings += warnings
            rollback.pop_all()
        return Opened(request, *opened, document)

    def take(self) -> Opened | None:
        """Returns the opened source once it is ready, or raises the error from opening it."""
        if not ((attempt := self._attempt) and attempt.outcome.done()):
            return None
        self._attempt = None
        return attempt.outcome.result()

    def _abandon(self) -> None:
        def discard(outcome: "Future[Opened]") -> None:
            if not outcome.exception():
                (opened := outcome.result()).source.close()
                if opened.document is not opened.request.document:
                    opened.document.close()

        attempt, self._attempt = self._attempt, None
        if attempt:
            attempt.outcome.add_done_callback(discard)

    def close(self) -> None:
        self._abandon()
        while self._gl_threads:
            self._gl_threads.pop().join()
