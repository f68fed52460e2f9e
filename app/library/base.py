"""Gives the library's classes thread checks, closing, and care for the caller's GPU state."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Literal, Protocol, Self

from maskscope.app.runtime.machine import AUTO, ROUTES, Machine
from maskscope.interop.cuda.gpu import preserved_cuda_state
from maskscope.interop.gl.borrowed import BorrowedContext, current_handle
from maskscope.interop.profiling.meter import FrameRecord, Meter
from maskscope.interop.system.errors import InputError, OwnershipError

Route = Literal["auto", "zero-copy", "copy"]


class Array(Protocol):
    """An array of NumPy, PyTorch, CuPy or any other library with DLPack, on the host or in CUDA."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class LibraryObject:
    """The base of the library's classes.

    An object belongs to the thread that made it. Close it there, or use it in a `with` block.
    """

    def __init__(self, draws: bool) -> None:
        self._owner, self._notes = threading.current_thread(), list[str]()
        self._parts: ExitStack | None = ExitStack()
        self._meter = Meter()
        self._meter.frame = self._untimed = FrameRecord(0, is_timed=False)
        self._context = BorrowedContext() if draws else None
        if self._context:
            self._context.require_version()

    @property
    def notes(self) -> tuple[str, ...]:
        """The fallbacks and warnings so far. They also go to the logger `maskscope`."""
        return tuple(self._notes)

    def _note(self, *notes: str | None) -> None:
        for note in filter(None, notes):
            if note not in self._notes:
                self._notes.append(note)
                logging.getLogger("maskscope").warning(note)

    @contextmanager
    def _entered(self) -> Iterator[ExitStack]:
        """Checks the thread, and restores CUDA's and GL's state after the block.

        It yields the stack that `close` unwinds.
        """
        name, caller = type(self).__name__, threading.current_thread()
        if caller is not self._owner:
            raise OwnershipError(
                f"This {name} belongs to thread {self._owner.name!r} and was called from thread "
                f"{caller.name!r}; make it on the thread that uses it."
            )
        if self._parts is None:
            raise OwnershipError(f"This {name} was used after it was closed.")
        with (
            preserved_cuda_state(),
            self._context.preserved_state() if self._context else nullcontext(),
        ):
            yield self._parts

    @contextmanager
    def _building(self, device: int | None) -> Iterator[ExitStack]:
        """Wraps a constructor's work: sets `_machine`, and rolls back if the block fails."""
        with self._entered() as parts, ExitStack() as rollback:
            rollback.push(parts)
            context = self._context or (BorrowedContext() if current_handle() else None)
            self._machine = parts.enter_context(closing(Machine(context, True, device)))
            yield parts
            rollback.pop_all()

    def _choose_route(self, wanted: str) -> str:
        if wanted not in (AUTO, *ROUTES):
            raise InputError(f"route takes auto, {' or '.join(ROUTES)}, not {wanted!r}.")
        route, fallback = self._machine.choose_route(wanted)
        self._note(fallback)
        return route

    def close(self) -> None:
        """Frees all that it holds. It may be called twice."""
        if self._parts is not None:
            with self._entered() as parts:
                self._parts = None
                parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
