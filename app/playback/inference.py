"""Implements the inference thread, which runs pictures through the engine and swaps engines."""

from concurrent.futures import Future
from contextlib import closing
from functools import partial

from maskscope.app.playback.mask_compressor import MaskCompressor
from maskscope.app.playback.state import Job, State
from maskscope.app.runtime.engine import WAITING_RESULTS, Engine
from maskscope.interop.system.errors import MaskscopeError, as_exception
from maskscope.models.model import FrameContext


class Inference:
    def __init__(self, state: State) -> None:
        self._state = state

    def _has_picture(self) -> bool:
        state = self._state
        room = state.dropping() or state.skipping() or state.results.has_room
        return bool(state.engine and state.pictures and room and not state.pending_engines)

    def _has_work(self) -> bool:
        state = self._state
        has_stopped = not (state.is_settled or state.reading or state.pictures)
        return bool(state.closing or state.pending_engines or self._has_picture() or has_stopped)

    def run(self) -> None:
        with closing(MaskCompressor()) as compressor:
            self._work(compressor)

    def _work(self, compressor: MaskCompressor) -> None:
        state = self._state
        last_sequence: object = None  # the epoch and pass of the last picture
        last_source = None
        while True:
            with state.lock:
                state.lock.wait_for(self._has_work)
                pending = state.pending_engines.popleft() if state.pending_engines else None
                if state.closing and not pending:
                    return
                job = state.pictures.popleft() if state.pictures and not pending else None
                if pending:
                    state.results.mark_ready()
                state.busy_since, epoch = state.meter.now() if job else None, state.epoch
                source, part_of = state.source, job.part_of if job else None
                context = FrameContext(
                    state.annotations,
                    part_of.direction if part_of else state.direction * state.playing,
                    follows=(epoch, part_of) == last_sequence,
                    length=source.length if source else None,
                    is_cancelled=partial(state.is_stale, epoch),
                    fills_gaps=part_of is not None and part_of.fills_gaps,
                )
                state.lock.notify_all()
            try:
                if pending:
                    self._switch_engine(*pending)
                elif job:
                    if last_source not in (None, source):  # the old source's timings are complete
                        state.meter.reset()
                    self._process(job, context, epoch)
                    last_sequence, last_source = (epoch, part_of), source
                else:
                    self._settle()
                state.wake_consumer()
                compressor.submit(context.annotations.history, has_time=state.is_settled)
            except BaseException as error:  # if this thread died, all would wait for it for ever
                with state.lock:
                    state.busy_since, state.is_settled = None, True
                    self._abort(error, state.epoch)

    def _abort(self, error: BaseException, epoch: int) -> None:
        """Reports the error and cancels the queued pictures, unless the epoch has ended."""
        state = self._state
        with state.lock:
            state.fail(error, epoch)
            if epoch == state.epoch:
                state.pictures.clear()
                state.results.mark_ready()
                state.epoch += 1

    def _settle(self) -> None:
        """Waits for the last pictures, when playback stopped after they were issued."""
        state = self._state
        self._collect_last_frames()
        with state.lock:
            state.is_settled = True
            state.lock.notify_all()

    def _collect_last_frames(self) -> None:
        """Waits for the engine. An error is reported whatever command has come since."""
        state = self._state
        try:
            if state.engine:
                state.engine.idle()
        except MaskscopeError as error:
            state.report(error)

    def _switch_engine(self, engine: Engine | None, switched: "Future[None]") -> None:
        """Prepares a new engine and switches to it. If that fails, the old one stays in use."""
        state = self._state
        to_close = engine
        state.meter.frame = None  # warming up is no part of the last frame
        try:
            try:
                if engine:
                    engine.prepare()
                self._collect_last_frames()
                with state.lock:
                    to_close, state.engine = state.engine, engine
                    state.results.clear()  # closing an engine waits for its results
                    state.refresh()
            finally:
                if to_close:
                    to_close.close()
        except BaseException as error:
            switched.set_exception(as_exception(error))
        else:
            state.meter.switch()
            switched.set_result(None)

    def _process(self, job: Job, context: FrameContext, epoch: int) -> None:
        state = self._state
        assert state.engine is not None
        state.meter.frame, result, overlaps = job.record, None, False
        try:
            result = state.engine.process(job.picture, context)
            result.record = job.record
            # Where nobody waits to see each frame, the host may get further ahead of the GPU.
            self._finish_earlier_results(keep=int(state.skipping()))
            is_partial = context.fills_gaps and context.direction < 0  # objects may be missing
            if (result_hook := state.result_hook) and not is_partial:
                result_hook(result, state.engine.model, context.annotations)
            with state.lock:
                # When playback is behind, the GPU gets the next picture before this one is done.
                overlaps = state.may_overlap() and self._has_picture()
                state.is_settled = not overlaps and (self._keeps_time() or not state.reading)
            if state.is_settled:
                state.engine.idle()
        except Exception as error:
            self._abort(error, epoch)
        with state.lock:
            state.busy_since = None
            if result and epoch == state.epoch:
                state.results.unfinished.append(result)
                if state.run:
                    state.run.frames_done += 1
            elif result:
                result.release()
            if not (overlaps and self._has_picture()):
                state.results.mark_ready()
            state.discard_old_results(WAITING_RESULTS)
            state.lock.notify_all()

    def _keeps_time(self) -> bool:
        """Returns whether there is time to wait for the GPU when no next picture is there yet."""
        return self._state.pace is not None and not self._state.skipping()

    def _finish_earlier_results(self, keep: int) -> None:
        """Waits until the GPU has finished all results but the newest `keep`, and hands them on."""
        state = self._state
        if len(earlier := state.results.unfinished.copy()) > keep:
            earlier[-1 - keep].wait()
            with state.lock:
                state.results.mark_ready(keep)
                state.lock.notify_all()
            state.wake_consumer()
