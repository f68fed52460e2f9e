"""Records a live source as the window shows it, since no other process can open its camera."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing

from maskscope.app.exports.clip_writer import ClipWriter, describe_kept, open_sinks
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Clip
from maskscope.app.runtime.progress import Progress
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.frames.result import Result
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import explain
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.render.display import Display
from maskscope.render.style import Style


class Recording:
    """An export of a live source's frames as they are shown. It belongs to the GL thread."""

    def __init__(
        self,
        outputs: Outputs,
        clip: Clip,
        gpu: Gpu | None,
        wake: Callable[[], None],
    ) -> None:
        self.progress, self.source = Progress("Recording"), clip.source
        self._outputs, self._wake = outputs, wake
        self._finisher: threading.Thread | None = None
        self._missed = 0
        with ExitStack() as parts:
            self._sinks = open_sinks(outputs, parts)
            writer = ClipWriter(outputs, self._sinks, clip, gpu, Meter())
            self._writer = parts.enter_context(closing(writer))
            self._parts = parts.pop_all()

    def add(
        self, result: Result, objects: tuple[TrackedObject, ...], display: Display, style: Style
    ) -> None:
        """Records a frame, or counts it as missed if the window would have to wait for the disk."""
        if self._finisher:
            return
        try:
            if self._writer.wants(result):
                if self._writer.has_room:
                    self._writer.add(result, objects, display, style)
                    self.progress.done += 1
                else:
                    self._missed += 1
        except Exception as error:
            self.stop(error)

    def stop(self, failure: Exception | None = None) -> None:
        if not self._finisher:
            self.progress.is_stopping = True
            self._finisher = threading.Thread(target=self._finish, args=[failure], name="export")
            self._finisher.start()

    def _finish(self, failure: Exception | None) -> None:
        writer = self._writer
        try:
            with self._parts:
                if failure:
                    raise failure
                writer.finish()
                for sink in self._sinks.values() if writer.written else ():
                    sink.finish()
        except Exception as error:
            clauses = (
                f"The recording ended after {writer.written} frames",
                *describe_kept(self._sinks),
            )
            self.progress.warnings += writer.take_warnings()
            self.progress.end(f"{explain(error)} {'; '.join(clauses)}.", has_failed=True)
        else:
            self.progress.warnings += writer.take_warnings()
            if self._missed:
                self.progress.warnings.append(
                    f"{self._missed} frames were shown but not recorded, since writing fell behind."
                )
            none = "No frame was shown, so nothing was recorded."
            self.progress.end(self._outputs.summary(writer.written) if writer.written else none)
        self._wake()

    def close(self) -> None:
        self.stop()
        assert self._finisher is not None
        self._finisher.join()
