"""Makes edits that read masks or pictures on another thread, one after the other."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from maskscope.app.projects.edit import Edit
from maskscope.app.runtime.jobs import EDITS, Jobs


class _Request(NamedTuple):
    label: str
    make: Callable[[], Edit]
    apply: Callable[[Edit], None]
    is_stale: Callable[[Edit], bool]


class EditQueue:
    """Each edit is made only once the one before has been applied, so it can build on that."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._requests = jobs, deque[_Request]()

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def submit(
        self,
        label: str,
        make: Callable[[], Edit],
        apply: Callable[[Edit], None],
        is_stale: Callable[[Edit], bool] = lambda _: False,
    ) -> None:
        """`apply` is called on the GL thread. An edit that `is_stale` by then is made again."""
        self._requests.append(_Request(label, make, apply, is_stale))
        if len(self._requests) == 1:
            self._start()

    def run_after(self, label: str, action: Callable[[], None]) -> None:
        """Calls `action` once the edits so far have been applied, which may be at once."""
        if self.is_busy:
            self.submit(label, lambda: Edit([], []), lambda _: action())
        else:
            action()

    def _start(self) -> None:
        label, make, *_ = self._requests[0]

        def task() -> Callable[[], None]:
            try:
                return partial(self._finish, make())
            except Exception as error:
                return partial(self._finish, error)

        self._jobs.submit(EDITS, label, task)

    def _finish(self, outcome: Edit | Exception) -> None:
        if isinstance(outcome, Edit) and self._requests[0].is_stale(outcome):
            self._start()
            return
        try:
            if isinstance(outcome, Exception):
                raise outcome
            self._requests[0].apply(outcome)
        finally:
            self._requests.popleft()
            if self._requests:
                self._start()
