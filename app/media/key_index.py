"""Indexes a video's key frames on a background thread, so that a long file opens at once."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing
from operator import attrgetter

from maskscope.app.media.container import STALLED_READ_S
from maskscope.app.media.demuxing import TruncatedError
from maskscope.app.media.packets import KeyFrame, Packets
from maskscope.interop.system.errors import InputError

_RAW_INDEX = attrgetter("raw_index")


def _from_table(packets: Packets) -> Iterator[tuple[KeyFrame | None, int]]:
    """Yields each frame's key, if any, and the count so far, from MP4's table of frames."""
    raw_index, size = 0, packets.container.size
    for entry in packets.stream.index_entries:
        if size and entry.pos + entry.size > size:
            return
        key = KeyFrame(raw_index, entry.pos, entry.timestamp) if entry.is_keyframe else None
        raw_index += not entry.is_discard
        yield key, raw_index


class KeyIndex:
    def __init__(self, open_packets: Callable[[], Packets]) -> None:
        self.count: int | None = None  # the number of frames, once the scan is complete
        self._keys: list[KeyFrame] = []
        self._reached = 0
        self._wanted: set[int] = set()  # counts that someone has waited for
        self._state = threading.Condition()
        self._done = self._stopping = False
        self._thread = threading.Thread(
            target=self._scan, args=(open_packets,), name="index", daemon=True
        )
        self._thread.start()

    def _scan(self, open_packets: Callable[[], Packets]) -> None:
        try:
            with closing(open_packets()) as packets:
                read = ((timed.key, packets.raw_index) for timed in packets)
                for key, raw_index in _from_table(packets) if packets.has_table else read:
                    with self._state:
                        if self._stopping:
                            return
                        self._keys += [key] if key else []
                        self._reached = raw_index
                        if raw_index in self._wanted:
                            self._state.notify_all()
            self.count = self._reached or None
        except TruncatedError as error:
            self.count = None if error.cause else self._reached or None
        except InputError:
            pass  # playback reports it on getting there, and seeks start from an earlier key
        finally:
            with self._state:
                self._done = True
                self._state.notify_all()

    def before(
        self, raw_index: int, limit: int, check_interrupt: Callable[[], None]
    ) -> list[KeyFrame]:
        """Returns the last `limit` keys up to a frame, nearest first, once the scan is past it.

        `check_interrupt` may end the wait by raising. It is called again after each `wake`.
        """
        with self._state:
            while not (self._done or self._reached > raw_index):
                self._wanted.add(raw_index + 1)
                check_interrupt()
                self._state.wait()
            end = bisect_right(self._keys, raw_index, key=_RAW_INDEX)
            return self._keys[max(end - limit, 0) : end][::-1]

    def within(self, start: int, stop: int) -> list[int]:
        """Returns the raw indices of the keys in that range that the scan has found so far."""
        with self._state:
            low, high = (bisect_left(self._keys, at, key=_RAW_INDEX) for at in (start, stop))
            return [key.raw_index for key in self._keys[low:high]]

    def wake(self) -> None:
        with self._state:
            self._state.notify_all()

    def close(self) -> None:
        self._stopping = True
        self._thread.join(STALLED_READ_S)
