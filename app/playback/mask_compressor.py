"""Compresses tracked masks on a thread of its own, while inference waits for the GPU."""

from concurrent.futures import Future, ThreadPoolExecutor

from maskscope.models.tracking.mask_history import MaskHistory

_BATCH_BYTES = 256 << 10  # for less, waking the thread costs about as much as it saves


class MaskCompressor:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "compressor")
        self._running: Future[None] | None = None

    def submit(self, history: MaskHistory, has_time: bool) -> None:
        """Starts on the history's new masks, if there are enough or nothing is in a hurry.

        It first waits for the batch before and raises its error, so masks cannot pile up.
        """
        if history.uncompressed_bytes >= (1 if has_time else _BATCH_BYTES):
            before, self._running = self._running, None
            if before:
                before.result()
            self._running = self._thread.submit(history.deflate)

    def close(self) -> None:
        self._thread.shutdown()
