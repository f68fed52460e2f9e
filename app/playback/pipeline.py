"""Runs a source through an engine, on a reader and an inference thread. It knows no window."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from maskscope.app.media.source import Source
from maskscope.app.playback.inference import Inference
from maskscope.app.playback.pacing import Pace
from maskscope.app.playback.reader import Reader
from maskscope.app.playback.state import PassRun, State
from maskscope.app.runtime.engine import Engine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import OwnershipError
from maskscope.models.model import ModelInfo
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.passes import Pass

_STALLED_SOURCE_S = 5
_SIGNAL_POLL_S = 0.2  # on Windows, Ctrl-C does not end a wait


@dataclass(frozen=True)
class Position:
    """A snapshot of the state of playback."""

    source: Source | None
    annotations: Annotations | None  # once one of the source's pictures has been taken
    index: int  # shown, or about to be
    playing: bool
    direction: int  # −1 while it plays backwards
    busy_since: float | None  # when the model took up the picture that it is working on
    waiting: bool  # for the frame that a seek or a switch asked for
    finished: bool  # nothing more comes without a new command
    run: PassRun | None
    is_skipping: bool  # it plays at full speed, and only the newest result is kept

    @property
    def length(self) -> int:
        """The number of frames, or 0 where the source is live or that is unknown."""
        return 0 if self.source is None or self.source.live else self.source.length or 0


class Pipeline:
    """Plays a source through an engine. It closes the sources and engines that it is given.

    Any thread may send commands, and none of them blocks. One thread takes the results. With no
    `pace` it runs as fast as the results are taken.
    """

    def __init__(self, meter: Meter, wake: Callable[[], None] = lambda: None) -> None:
        self._state = state = State(meter, wake)
        self._reader = threading.Thread(target=Reader(state).run, name="reader", daemon=True)
        self._worker = threading.Thread(target=Inference(state).run, name="inference", daemon=True)
        self._reader.start()
        self._worker.start()

    def set_pace(self, pace: Pace | None) -> None:
        state = self._state
        if pace != state.chosen_pace:
            with state.lock:
                state.chosen_pace = pace
                state.clock.restart()
                state.lock.notify_all()

    @property
    def looping(self) -> bool:
        return self._state.looping

    @looping.setter
    def looping(self, looping: bool) -> None:
        self._state.looping = looping

    @property
    def bounds(self) -> range | None:
        """The frames that playback keeps to, if not all. Seeks and passes go anywhere."""
        return self._state.bounds

    @bounds.setter
    def bounds(self, bounds: range | None) -> None:
        self._state.bounds = bounds

    def set_result_hook(
        self, result_hook: Callable[[Result, ModelInfo | None, Annotations], None] | None
    ) -> None:
        """Sets a function for the inference thread to call on each result, shown or not."""
        self._state.result_hook = result_hook

    # Commands

    def set_source(
        self,
        source: Source,
        first: Picture,
        frames: int | None = None,
        playing: bool = True,
        annotations: Annotations | None = None,
        passes: Sequence[Pass] = (),
    ) -> None:
        """Shows `first`, and plays at most `frames` from there, or else runs the `passes`."""
        state = self._state
        with state.lock:
            state.playing, state.direction, state.run = playing, 1, None
            state.annotations = annotations or Annotations()
            if state.source and state.source is not source:
                state.sources_to_close.append(state.source)
                state.source.interrupt()
            source.set_meter(state.meter)
            state.source, state.shown, state.next_seek, state.bounds = source, None, None, None
            state.recent_pictures = OrderedDict({first.index: first})
            state.end = None if frames is None else first.index + frames
            state.go_to(first.index)
            if passes:
                self.run_passes(passes)

    def run_passes(self, passes: Sequence[Pass]) -> PassRun:
        """Runs the passes in order at full speed, until a pause, a seek or a new source.

        Once they are `finished`, seek to the frame that is to be shown.
        """
        state = self._state
        with state.lock:
            run = PassRun(
                deque(passes), is_refresh_due=bool(state.run and state.run.is_refresh_due)
            )
            state.run, state.playing, state.next_seek = run, True, None
            state.flush(state.cursor, reading=False)
            state.start_pass()
        return run

    def set_engine(self, engine: Engine | None) -> "Future[None]":
        """Switches engines. The future is done once the new one runs; on failure the old stays.

        With None the old one is closed, and playback waits for the next.
        """
        state = self._state
        switched: Future[None] = Future()
        with state.lock:
            if state.closing:
                if engine:
                    engine.close()
                raise OwnershipError("The pipeline was used after it was closed.")
            state.pending_engines.append((engine, switched))
            state.lock.notify_all()
        return switched

    def use_engine(self, engine: Engine | None) -> None:
        """Calls `set_engine`, and waits until the engine runs."""
        self.set_engine(engine).result()

    def play(self, direction: int = 1) -> None:
        state = self._state
        with state.lock:
            if state.source is None or (direction < 0 and state.source.live):
                return
            if state.run:
                self.pause()
            if state.playing and direction == state.direction:
                return
            turned = direction != state.direction
            state.playing, state.direction = True, direction
            if (bounds := state.bounds) and state.position + direction not in bounds:
                if direction < 0 and state.position <= bounds.start:
                    self.pause()
                else:
                    state.go_to(bounds[0 if direction > 0 else -1])
            elif state.waiting and turned:
                state.go_to(state.position)
            elif state.waiting:
                state.reading = True
                state.lock.notify_all()
            elif direction < 0:
                state.flush(state.position - 1, reading=True)
            else:
                at_end = state.position + 1 >= (state.source.length or state.position + 2)
                state.flush(0 if at_end else state.position + 1, reading=True)

    def pause(self) -> None:
        """Stays on the frame that is shown, not on the one that the reader has reached."""
        state = self._state
        with state.lock:
            run, state.run, state.playing, state.direction = state.run, None, False, 1
            if state.waiting or (run and run.is_refresh_due):
                state.go_to(state.position)
            else:
                state.flush(state.position + 1, reading=False)

    def seek(self, index: int) -> None:
        state = self._state
        with state.lock:
            if state.source is None or state.source.live:
                return
            if state.run:
                self.pause()
            index = max(0, min(index, (state.source.length or index + 1) - 1))
            if state.waiting:  # a drag would otherwise cancel each frame before it shows
                state.next_seek = index
            else:
                state.go_to(index)

    def step(self, frames: int) -> None:
        state = self._state
        with state.lock:
            if state.playing:
                self.pause()
            # Steps that pile up would skip frames, which the tracker needs to see.
            self.seek(
                (state.position if state.annotations.scene.objects else self.position().index)
                + frames
            )

    def renew(self) -> None:
        """Shows a live source's newest picture, even while it is paused."""
        state = self._state
        with state.lock:
            if state.source and state.source.live and not state.playing:
                state.flush(state.position + 1, reading=True)

    def refresh(self) -> None:
        """Runs the frame that is shown through the engine again."""
        with self._state.lock:
            self._state.refresh()

    def reread(self) -> None:
        """Reads the shown frame again, after the source's pixels changed. It ends any passes."""
        state = self._state
        with state.lock:
            if state.run:
                self.pause()
            state.recent_pictures.clear()
            state.refresh()
            state.is_shown_outdated, state.reread_epoch = True, state.epoch

    # Results

    def position(self) -> Position:
        state = self._state
        with state.lock:
            index = state.position if state.next_seek is None else state.next_seek
            finished = state.finished()
            if finished:
                state.playing, state.waiting, state.direction = False, False, 1
            return Position(
                state.source,
                state.annotations if state.shown else None,
                index,
                state.playing,
                state.direction,
                state.busy_since,
                state.waiting,
                finished,
                state.run,
                state.playing and state.skipping(),
            )

    @property
    def has_result(self) -> bool:
        return bool(self._state.results)

    def take(self) -> Result | None:
        """Returns the next result, if any. The caller releases it before taking another."""
        state = self._state
        with state.lock:
            state.discard_old_results(1)
            if (result := state.results.take()) is None:
                return None
            state.shown, state.position, state.waiting = result.picture, result.picture.index, False
            state.is_shown_outdated = False
            if state.next_seek is not None:
                index, state.next_seek = state.next_seek, None
                state.go_to(index)
            state.lock.notify_all()
            return result

    def take_error(self) -> Exception | None:
        state = self._state
        with state.lock:
            return state.errors.popleft() if state.errors else None

    def results(self) -> Generator[Result, None, None]:
        """Yields and releases each result, then raises the error that ended them, if any."""
        state = self._state
        while True:
            with state.lock:
                while not (state.results or state.finished()):
                    state.lock.wait(_SIGNAL_POLL_S)
                result = self.take()
            if result is None:
                break
            with result:
                yield result
        if error := self.take_error():
            raise error

    def close(self) -> None:
        state = self._state
        with state.lock:
            if state.closing:
                return
            state.closing = True
            state.flush(0, reading=False)
            state.sources_to_close += [state.source] if state.source else []
            state.source = None
        self._worker.join()
        self._reader.join(_STALLED_SOURCE_S)  # a server that hangs must not keep us from leaving
        if state.engine:
            state.engine.close()
