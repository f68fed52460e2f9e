"""Implements the reader thread, which reads pictures from the source and queues them."""

from collections.abc import Callable
from functools import partial

from maskscope.app.media.source import Source, WaitInterruptedError
from maskscope.app.playback.state import Job, State
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import FrameRecord

_WAITING_PICTURES = 2
_KEEPS_UP_AFTER = 3  # pictures since a drop; even the slowest model takes one now and then
_RECENT_PICTURES = 8  # the reader runs ahead, so a pause would otherwise cost a seek


class Reader:
    def __init__(self, state: State) -> None:
        self._state = state
        self._since_drop = _KEEPS_UP_AFTER

    def run(self) -> None:
        state = self._state
        while True:
            with state.lock:
                state.lock.wait_for(
                    lambda: state.closing or state.sources_to_close or state.reading
                )
                sources_to_close, state.sources_to_close = state.sources_to_close, []
                source, index, epoch = state.source, state.cursor, state.epoch
                known = state.recent_pictures.get(index)
                if state.shown and state.shown.index == index and not state.is_shown_outdated:
                    known = state.shown
                closing, reading, current = state.closing, state.reading, state.current_pass
                is_wanted = index in current.frames if current else not state.is_past_bounds(index)
            try:
                for old in sources_to_close:
                    old.close()
                if closing:
                    return
                if source and reading:
                    record = state.meter.begin(index)
                    picture = (known or self._read(source, index)) if is_wanted else None
                    self._deliver(source, picture, record, epoch)
            except WaitInterruptedError:
                pass  # a command came first
            except BaseException as error:
                state.fail(error, epoch)

    def _read(self, source: Source, index: int) -> Picture | None:
        state = self._state
        if index < 0 or (state.end is not None and index >= state.end and not state.run):
            return None
        if source.live:  # not timed, since that would be mostly waiting
            return source.picture(index)
        with state.meter.stage("read"):
            return source.picture(index)

    def _deliver(
        self, source: Source, picture: Picture | None, record: FrameRecord, epoch: int
    ) -> None:
        state = self._state
        is_cancelled = partial(state.is_stale, epoch)
        with state.lock:
            is_current = source is state.source and epoch >= state.reread_epoch
            if picture and is_current and not source.live:
                state.recent_pictures[picture.index] = picture
                while len(state.recent_pictures) > _RECENT_PICTURES:
                    state.recent_pictures.popitem(last=False)
            if is_cancelled():
                return
            if picture is None:
                self._handle_end(source, is_cancelled)
                return
            record.index, record.arrived = picture.index, (now := state.meter.now())
            if state.pace and not (source.live or state.skipping()):
                # A picture that is decoded late counts as late.
                record.arrived = state.clock.due(picture.timestamp * state.direction, now)
                state.lock.wait_for(is_cancelled, record.arrived - now)
            state.lock.wait_for(lambda: is_cancelled() or self._make_room())
            if not is_cancelled():
                state.pictures.append(Job(picture, record, current := state.current_pass))
                self._look_ahead(picture, record)
                state.cursor = picture.index + (current.frames.step if current else state.direction)
                state.reading = state.playing
                state.lock.notify_all()

    def _look_ahead(self, picture: Picture, record: FrameRecord) -> None:
        """Lets the engine start on a queued picture, unless that is likely to be dropped."""
        state = self._state
        self._since_drop += 1
        keeps_up = self._since_drop >= _KEEPS_UP_AFTER or not state.dropping()
        if state.engine and state.playing and keeps_up:
            state.engine.look_ahead(picture, record)

    def _make_room(self) -> bool:
        state = self._state
        if state.dropping() and state.engine and state.pictures:
            state.pictures.popleft()
            state.meter.dropped()
            self._since_drop = 0
        reads_ahead = state.pace is None or state.skipping() or state.may_overlap()
        return len(state.pictures) < (_WAITING_PICTURES if reads_ahead else 1)

    def _handle_end(self, source: Source, is_cancelled: Callable[[], bool]) -> None:
        state = self._state
        first, last = state.bounds.start if state.bounds else 0, (source.length or 1) - 1
        can_loop = state.direction > 0 and state.cursor > first + 1 and state.end is None
        if state.run:
            state.run.remaining.popleft()
            state.start_pass()
            state.wake()
        elif state.waiting and state.cursor == state.position > last:  # the length was an estimate
            state.go_to(last)
        elif state.looping and state.playing and can_loop:
            # Show the last frame for its full duration before looping.
            state.lock.wait_for(is_cancelled, 0 if state.skipping() else 1 / source.rate)
            if not is_cancelled():
                state.cursor = first
                state.clock.restart()
        else:
            state.reading = False
            state.lock.notify_all()
            state.wake()
