"""Runs the window's exports and recordings, one at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from maskscope.app.exports import output_checks
from maskscope.app.exports.child_process import ChildExport
from maskscope.app.exports.inputs import source_files
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.recording import Recording
from maskscope.app.exports.sink import Clip
from maskscope.app.media.source import Source
from maskscope.app.projects.document import Document
from maskscope.app.projects.records import with_models
from maskscope.app.runtime.messages import Messages
from maskscope.app.runtime.progress import Progress
from maskscope.app.scoring.truth import TruthRequest
from maskscope.app.session.importer import Importer
from maskscope.app.session.runtime_controller import RuntimeController
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import CUDA
from maskscope.models.model import Role
from maskscope.render.route_check import COPY


class Exports:
    """Holds the running export. It belongs to the GL thread; close it before its GPU."""

    def __init__(
        self,
        runtime: RuntimeController,
        importer: Importer,
        messages: Messages,
        wake: Callable[[], None],
    ) -> None:
        self._runtime, self._messages, self._wake = runtime, messages, wake
        self._importer = importer
        self._running: ChildExport | Recording | None = None
        self.has_failed_on_closing = False  # a recording's end was lost
        self._return_to_gpu: Callable[[], None] | None = None  # if it was left to the export
        self._is_returning = False

    @property
    def progress(self) -> Progress | None:
        return self._running.progress if self._running else None

    @property
    def recording(self) -> Recording | None:
        return self._running if isinstance(self._running, Recording) else None

    def files_read(self, document: Document, truth: TruthRequest | None) -> Iterator[Path]:
        """Returns the files that the window reads now. Any thread may then list them."""
        return chain(source_files(document.source), self._side_files(document, truth))

    def _side_files(self, document: Document, truth: TruthRequest | None) -> Iterator[Path]:
        readers = [reader for reader in (*self._runtime.specs, truth, self._importer) if reader]
        files = (file for reader in readers for file in reader.files())
        own = document.path, document.setup.style.background
        return chain(files, (path for path in own if isinstance(path, Path)))

    def start(
        self,
        outputs: Outputs,
        document: Document,
        source: Source,
        route: str,
        truth: TruthRequest | None = None,
        frames: range | None = None,
    ) -> None:
        """Starts an export, or a recording if the source is live.

        Raises `InputError` if it would replace something, or has nowhere to write.
        """
        assert self._running is None
        if self._is_returning:  # the export would run on the CPU
            raise InputError("The model is still returning to the GPU; export again in a moment.")
        output_checks.require_no_overwrite(outputs, "tick Replace")
        output_checks.make_folders(outputs)
        others = self._side_files(document, truth)
        check = partial(output_checks.require_sources_safe, outputs, {"": document.source}, others)
        if source.live:
            check()
            clip = Clip(source, is_shown=True, categories=document.setup.categories)
            clip = replace(clip, has_wide_ids=Role.DETECTOR in self._runtime.companions)
            self._running = Recording(outputs, clip, self._runtime.machine.gpu, self._wake)
            return
        runtime = self._runtime
        arguments = [*outputs.arguments(), *runtime.arguments()]
        arguments += [f"--start={frames.start}", f"--frames={len(frames)}"] if frames else []
        arguments += [f"--display={COPY}"] * (route == COPY)
        if document.source and document.source != document.address:  # a URL's password is not kept
            arguments.append(f"--relocate={document.source}")
        setup = with_models(document.setup, runtime.loaded)
        self._running = ChildExport(document, setup, arguments, check, self._wake)
        gpu = runtime.machine.gpu
        if gpu and runtime.spec and runtime.backend == CUDA and not gpu.fits_another_process():
            self._return_to_gpu = runtime.leave_gpu()
            self._messages.say("The GPU has no room for two, so the window uses the CPU meanwhile.")
        else:
            self._running.begin()

    def stop(self) -> None:
        """Cancels an export, and finishes a recording."""
        if self._running:
            self._running.stop()

    def update(self, source: Source | None) -> None:
        if (recording := self.recording) and recording.source is not source:
            recording.stop()
        self._is_returning &= self._runtime.is_busy
        if isinstance(self._running, ChildExport) and not self._runtime.is_busy:
            self._running.begin()
        if self._running and (outcome := self._running.progress.outcome):
            for warning in self._running.progress.warnings:
                self._messages.warn(warning)
            self._messages.say(*outcome)
            self._running.close()
            self._running = None
            if self._return_to_gpu:
                self._return_to_gpu()
                self._return_to_gpu, self._is_returning = None, True

    def close(self) -> str | None:
        """Closes the running export, and returns the message about its outcome, if any."""
        running, self._running = self._running, None
        if running is None:
            return None
        running.close()
        message, has_failed = running.progress.outcome or (None, False)
        self.has_failed_on_closing = has_failed and isinstance(running, Recording)
        return message
