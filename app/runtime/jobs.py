"""Runs the window's slow work on other threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from maskscope.models.backends.backend import CancelledError

# Each queue has a thread of its own, so that a download does not hold up saving a screenshot.
FILES, MODELS, CHECKS, EDITS, IMPORTS = "files", "models", "checks", "edits", "imports"
FatalErrors = tuple[type[Exception], ...]  # those that end the program

# A task runs on its queue's thread, and returns what is left to do on the GL thread, if anything.
Task = Callable[[], Callable[[], None] | None]


@dataclass
class Job:
    label: str
    queue: str
    fatal: FatalErrors
    future: "Future[Callable[[], None] | None]"

    def complete(self) -> None:
        """Waits for the task, and does what it has left for the GL thread. Raises its error."""
        if callback := self.future.result():
            callback()


class Jobs:
    """Named queues of background jobs. Those in one queue take effect in the order given."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._queues: dict[str, ThreadPoolExecutor] = {}
        self._jobs: list[Job] = []
        self._progress: str | None = None
        self._closing = False
        self._cancelled: Job | None = None

    def submit(self, queue: str, label: str, task: Task, fatal: FatalErrors = ()) -> None:
        if queue not in self._queues:
            self._queues[queue] = ThreadPoolExecutor(1, queue)
        future = self._queues[queue].submit(task)
        future.add_done_callback(lambda _: self._wake())
        self._jobs.append(Job(label, queue, fatal, future))

    def report(self, progress: str | None) -> None:
        """Sets the progress text, from a task's thread. Raises `CancelledError` after `close`."""
        self._progress = progress
        self._wake()
        if progress and self._closing:
            raise CancelledError("The window was closed.")
        if progress and (job := self._cancelled) and job.future.running():
            raise CancelledError(f"{job.label} was cancelled.")

    def first_of(self, queue: str) -> Job | None:
        return next((job for job in self._jobs if job.queue == queue), None)

    def cancel(self, job: Job) -> None:
        """Makes its next report raise `CancelledError`."""
        self._cancelled = job

    @property
    def progress(self) -> str | None:
        return self._progress

    @property
    def busy(self) -> str | None:
        return self._progress or (self._jobs[0].label if self._jobs else None)

    def has(self, queue: str) -> bool:
        return any(job.queue == queue for job in self._jobs)

    def finished(self) -> Iterator[Job]:
        held_up = set()
        for job in list(self._jobs):
            if job.queue not in held_up and job.future.done():
                self._jobs.remove(job)
                yield job
            else:
                held_up.add(job.queue)

    def drain(self, queue: str) -> Iterator[Job]:
        """Yields each of the queue's jobs, done or not, and those that they lead to."""
        while job := self.first_of(queue):
            self._jobs.remove(job)
            yield job

    def finish(self, queue: str) -> None:
        wait([job.future for job in self._jobs if job.queue == queue])

    def close(self) -> None:
        self._closing = True
        for queue in self._queues.values():
            queue.shutdown(wait=False, cancel_futures=True)
        for queue in self._queues.values():
            queue.shutdown()
