"""Runs an export in a child process, since a process draws through either GLX or EGL, not both."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from maskscope.app.projects.document import Document
from maskscope.app.projects.records import SUFFIX, Setup
from maskscope.app.runtime.progress import Progress
from maskscope.interop.system.errors import explain

_TIMEOUT_S = 20


class ChildExport:
    """An export in a child process. It reads a copy of the document, so editing can go on.

    `check` runs first, in the background, for what only the window knows. It raises to refuse.
    The child starts only after `begin`.
    """

    def __init__(
        self,
        document: Document,
        setup: Setup,
        arguments: list[str],
        check: Callable[[], None],
        wake: Callable[[], None],
    ) -> None:
        self.progress = Progress("Starting the export")
        self._snapshot = ExitStack()
        self._save_copy = self._snapshot.enter_context(document.snapshot(setup))
        self._arguments, self._check, self._wake = arguments, check, wake
        self._process: subprocess.Popen[str] | None = None
        self._summary = self._error = ""
        self._lock, self._may_begin = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="export")
        self._thread.start()

    def begin(self) -> None:
        self._may_begin.set()

    def _run(self) -> None:
        try:
            with self._snapshot, tempfile.TemporaryDirectory(prefix="maskscope-") as folder:
                self._save_copy(copy := Path(folder, f"export{SUFFIX}"))
                self._snapshot.close()
                self._check()
                self._may_begin.wait()
                self._run_child(copy)
        except Exception as error:
            self.progress.end(explain(error), has_failed=True)
        self._wake()

    def _run_child(self, project: Path) -> None:
        """Starts the child, and passes its reports to `progress` until it exits."""
        command = [sys.executable, "-P", "-m", "maskscope.app", "export", "--watched", str(project)]
        with self._lock:
            if self.progress.is_stopping:
                self.progress.end("The export was stopped before it began.", has_failed=True)
                return
            self._process = process = subprocess.Popen(
                [*command, *self._arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONIOENCODING": "utf-8:replace", "PYTHONUNBUFFERED": "1"},
            )
        with process:
            assert process.stdout is not None
            for line in process.stdout:
                self._read_line(line)
        if process.returncode == 0:
            self.progress.end(self._summary)
        elif self._error:
            self.progress.end(self._error, has_failed=True)
        else:
            cause = (
                "was stopped"
                if self.progress.is_stopping
                else f"died with code {process.returncode}"
            )
            self.progress.end(f"The export {cause}; only its pictures were kept.", has_failed=True)

    def _read_line(self, line: str) -> None:
        with suppress(ValueError):  # a library may print anything
            match json.loads(line):
                case {"doing": doing, "done": done, "total": total}:
                    self.progress.advance(doing, done, total)
                case {"warning": warning}:
                    self.progress.warnings.append(warning)
                case {"error": error}:
                    self._error = error
                case {"summary": summary}:
                    self._summary = summary
        self._wake()

    def stop(self) -> None:
        with self._lock:
            self.progress.is_stopping = True
            self._may_begin.set()
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        self._thread.join(_TIMEOUT_S)
        if self._process and self._thread.is_alive():
            self._process.kill()
        self._thread.join()
