"""The inference thread: from pictures to results, and from one engine to the next."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from maskscope.app.playback.state import State
from maskscope.app.runtime.engine import WAITING_RESULTS, Engine
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import FrameRecord
from maskscope.interop.system.errors import MaskscopeError, as_exception
from maskscope.models.model import FrameContext


class Inference:
    def __init__(self, state: State) -> None:
        self._state = state

    def _has_picture(self) -> bool:
        state = self._state
        room = state.dropping() or state.results.has_room
        return bool(state.engine and state.pictures and room and not state.handovers)

    def _has_work(self) -> bool:
        state = self._state
        has_stopped = not (state.is_settled or state.reading or state.pictures)
        return bool(state.closing or state.handovers or self._has_picture() or has_stopped)

    def run(self) -> None:
        state = self._state
        last_epoch, last_source = -1, None
        while True:
            with state.lock:
                state.lock.wait_for(self._has_work)
                handover = state.handovers.popleft() if state.handovers else None
                if state.closing and not handover:
                    return
                job = state.pictures.popleft() if state.pictures and not handover else None
                if handover:
                    state.results.keep_back(None)
                state.busy_since, epoch = state.meter.now() if job else None, state.epoch
                source = state.source
                length = source.length if source else None
                heading, is_outdated = (
                    state.direction * state.playing,
                    partial(state.is_past, epoch),
                )
                context = FrameContext(
                    state.annotations, heading, epoch == last_epoch, length, is_outdated
                )
                state.lock.notify_all()
            try:
                if handover:
                    self._adopt(*handover)
                elif job:
                    if last_source not in (None, source):  # only now are its last times all in
                        state.meter.reset()
                    self._process(*job, context, epoch)
                    last_epoch, last_source = epoch, source
                else:
                    self._settle()
                state.wake()
                context.annotations.history.deflate()  # while the result is being drawn
            except BaseException as error:  # if this thread died, all would wait for it for ever
                with state.lock:
                    state.busy_since, state.is_settled = None, True
                    self._give_up(error, state.epoch)

    def _give_up(self, error: BaseException, epoch: int) -> None:
        state = self._state
        with state.lock:
            state.fail(error, epoch)
            if epoch == state.epoch:
                state.pictures.clear()
                state.results.keep_back(None)
                state.epoch += 1

    def _settle(self) -> None:
        """Playback stopped after the last picture was issued."""
        state = self._state
        assert state.engine is not None
        with suppress(MaskscopeError):  # the next picture meets it again
            state.engine.idle()
        with state.lock:
            state.is_settled = True
            state.lock.notify_all()

    def _adopt(self, engine: Engine, adopted: "Future[None]") -> None:
        state = self._state
        retiring: Engine | None = engine
        state.meter.frame = None  # warming up is no part of the last frame
        try:
            try:
                engine.prepare()
                if state.engine:
                    with suppress(MaskscopeError):  # its failure may be the reason for the switch
                        state.engine.idle()
                with state.lock:
                    retiring, state.engine = state.engine, engine
                    state.refresh()
            finally:
                if retiring:
                    retiring.close()
        except BaseException as error:
            adopted.set_exception(as_exception(error))
        else:
            state.meter.switch()
            adopted.set_result(None)

    def _process(
        self, picture: Picture, record: FrameRecord, context: FrameContext, epoch: int
    ) -> None:
        state = self._state
        assert state.engine is not None
        state.meter.frame, result, overlaps = record, None, False
        try:
            result = state.engine.process(picture, context)
            result.record = record
            self._finish_the_one_before()
            if examine := state.examine:
                examine(result, state.engine.model, context.annotations)
            with state.lock:
                # When playback is behind, the GPU gets the next picture before this one is done.
                overlaps = state.may_overlap() and self._has_picture()
                state.is_settled = not overlaps and bool(state.pace or not state.reading)
            if state.is_settled:
                state.engine.idle()
        except Exception as error:
            self._give_up(error, epoch)
        with state.lock:
            state.busy_since = None
            if result and epoch == state.epoch:
                state.results.keep_back(result)
            elif result:
                result.release()
            if not (overlaps and self._has_picture()):
                state.results.keep_back(None)
            if state.dropping():
                state.results.drop_all_but(WAITING_RESULTS)
            state.lock.notify_all()

    def _finish_the_one_before(self) -> None:
        state = self._state
        if before := state.results.unfinished:
            before.wait()
            with state.lock:
                state.results.keep_back(None)
                state.lock.notify_all()
            state.wake()
