"""Opens sources for the window, which neither waits for a silent server nor queues behind one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from maskscope.app.media.blank import BlankSource
from maskscope.app.media.opening import GL_DEMO, LiveWishes, open_source
from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document
from maskscope.app.projects.opening import Found
from maskscope.app.projects.sources import changed
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.context import GlContext


@dataclass(frozen=True)
class Wish:
    source: str | None  # None for a project whose model takes no picture
    name: str
    live: LiveWishes | None = None
    project: Found | None = None
    document: Document | None = None  # if the window has it already
    may_be_new: bool = False  # if the source has changed, it then opens without that document


@dataclass(frozen=True)
class Opened:
    wish: Wish
    source: Source
    first: Picture
    document: Document


@dataclass(frozen=True)
class _Attempt:
    name: str
    outcome: "Future[Opened]" = field(default_factory=Future)


def _checked(wish: Wish) -> tuple[Wish, list[str]]:
    """The source may have changed since the window last showed it."""
    if wish.document is None or wish.document.fits_its_source():
        return wish, []
    if not wish.may_be_new:
        raise changed(wish.source, wish.name)
    return Wish(wish.source, wish.name), [
        f"{wish.name} has changed, so its objects were set aside."
    ]


class Opener:
    """Belongs to the GL thread. A new request takes the place of the one under way."""

    def __init__(self, context: GlContext, wake: Callable[[], None], home: Path | None) -> None:
        self._context, self._wake, self._home = context, wake, home
        self._attempt: _Attempt | None = None
        self._drawing: list[threading.Thread] = []  # these must end before the context does

    @property
    def busy(self) -> str | None:
        return f"Opening {self._attempt.name}" if self._attempt else None

    def open(self, wish: Wish) -> None:
        new_context = self._context.offer_another() if wish.source == GL_DEMO else None
        self._abandon()
        self._attempt = attempt = _Attempt(wish.name)

        def work() -> None:
            try:
                attempt.outcome.set_result(self._open(wish, new_context))
            except Exception as error:
                attempt.outcome.set_exception(error)
            if attempt is self._attempt:
                self._wake()

        thread = threading.Thread(target=work, name="opener", daemon=True)
        self._drawing += [thread] if new_context else []
        thread.start()

    def _open(self, wish: Wish, new_context: Callable[[], GlContext] | None) -> Opened:
        wish, remarks = _checked(wish)
        project, blank = wish.project, BlankSource((1, 1))
        opened: tuple[Source, Picture] = blank, blank.frame(0)
        if wish.source is not None:
            start = project.setup.frame if project else 0
            opened = open_source(wish.source, start, wish.live, new_context)
        with ExitStack() as rollback:
            rollback.callback(opened[0].close)
            document = wish.document or (
                project.open(opened[0], self._home) if project else Document(wish.source)
            )
            document.take_fingerprint()
            document.remarks += remarks
            rollback.pop_all()
        return Opened(wish, *opened, document)

    def take(self) -> Opened | None:
        """Raises if it did not open."""
        if not ((attempt := self._attempt) and attempt.outcome.done()):
            return None
        self._attempt = None
        return attempt.outcome.result()

    def _abandon(self) -> None:
        def discard(outcome: "Future[Opened]") -> None:
            if not outcome.exception():
                (opened := outcome.result()).source.close()
                if opened.document is not opened.wish.document:
                    opened.document.close()

        attempt, self._attempt = self._attempt, None
        if attempt:
            attempt.outcome.add_done_callback(discard)

    def close(self) -> None:
        self._abandon()
        while self._drawing:
            self._drawing.pop().join()
