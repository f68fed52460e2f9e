"""Slow work for the window, done on other threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from maskscope.models.backends.backend import CancelledError

FILES = "files"  # a lane of its own: a download must not hold up saving a screenshot

# Runs on its lane's thread, and gives what is then left to do on the GL thread, if anything.
Task = Callable[[], Callable[[], None] | None]


@dataclass
class Job:
    label: str
    lane: str
    fatal: tuple[type[Exception], ...]  # the errors that end the program
    future: "Future[Callable[[], None] | None]"


class Jobs:
    """Jobs in one lane take effect in the order in which they were given."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._lanes: dict[str, ThreadPoolExecutor] = {}
        self._jobs: list[Job] = []
        self._progress: str | None = None
        self._closing = False

    def submit(
        self, lane: str, label: str, task: Task, fatal: tuple[type[Exception], ...] = ()
    ) -> None:
        if lane not in self._lanes:
            self._lanes[lane] = ThreadPoolExecutor(1, lane)
        future = self._lanes[lane].submit(task)
        future.add_done_callback(lambda _: self._wake())
        self._jobs.append(Job(label, lane, fatal, future))

    def report(self, progress: str | None) -> None:
        """For a long task to call, from its thread. Raises once nobody is waiting for it."""
        self._progress = progress
        self._wake()
        if progress and self._closing:
            raise CancelledError("The window was closed.")

    @property
    def progress(self) -> str | None:
        return self._progress

    @property
    def busy(self) -> str | None:
        return self._progress or (self._jobs[0].label if self._jobs else None)

    def has(self, lane: str) -> bool:
        return any(job.lane == lane for job in self._jobs)

    def finished(self) -> Iterator[Job]:
        held_up = set()
        for job in list(self._jobs):
            if job.lane not in held_up and job.future.done():
                self._jobs.remove(job)
                yield job
            else:
                held_up.add(job.lane)

    def finish(self, lane: str) -> None:
        wait([job.future for job in self._jobs if job.lane == lane])

    def close(self) -> None:
        self._closing = True
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)
        for lane in self._lanes.values():
            lane.shutdown()
