"""Writes a meter's frames in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from maskscope.app.exports.inputs import require_no_input
from maskscope.interop.profiling.meter import STAGES, Clock, FrameRecord, Meter
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import is_writable, write_atomically

_HOST, _GPU = 1, 2  # shown as processes


@contextmanager
def open_meter(
    trace: Path | None, samples: int, files_read: Callable[[], Iterable[Path]]
) -> Iterator[Meter]:
    """Yields a meter, and afterwards writes its trace if a frame was shown, even on an error.

    `files_read` is asked before and after, since a window opens more files as it goes.
    """
    if trace and (trace.suffix.lower() != ".json" or trace.is_dir()):
        raise InputError(f"--trace takes the name of a .json file, not {trace}.")
    if trace and not is_writable(trace.parent):
        raise InputError(f"The folder {trace.parent} is missing or read-only; change --trace.")
    require_no_input("--trace", trace, files_read())
    meter = Meter(samples, tracing=trace is not None)
    try:
        yield meter
    finally:
        if trace and meter.traced:
            require_no_input("--trace", trace, files_read())
            _write(trace, list(meter.traced))


def _write(path: Path, frames: Sequence[FrameRecord]) -> None:
    events = ",\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, _events(frames)))
    try:
        write_atomically(path, f'{{"displayTimeUnit":"ms","traceEvents":[\n{events}]}}'.encode())
    except OSError as error:
        raise InputError(f"The trace {path} cannot be written: {error.strerror}.") from error


def _events(frames: Sequence[FrameRecord]) -> Iterator[dict[str, Any]]:
    """Yields the trace events. Each GPU stage has a track, since streams run side by side."""
    zero = min([frames[0].arrived, *(span.began for span in frames[0].spans if span.began)])
    tracks: dict[tuple[int, str], int] = {}

    def at(moment: float) -> float:
        return round((moment - zero) * 1e6, 1)

    for number, frame in enumerate(frames):
        lifetime = {"name": f"frame {frame.index}", "cat": "frame", "id": number, "pid": _HOST}
        yield lifetime | {"ph": "b", "ts": at(frame.arrived)}
        yield lifetime | {"ph": "e", "ts": at(frame.shown)}
        for span in sorted(frame.spans, key=lambda span: STAGES.index(span.stage)):
            if span.began is None:
                continue
            on_host = span.clock is Clock.CPU
            track = (_HOST, span.thread) if on_host else (_GPU, f"{span.stage} ({span.clock})")
            yield {
                "name": span.stage,
                "ph": "X",
                "ts": at(span.began),
                "dur": round(span.milliseconds * 1e3, 1),
                "pid": track[0],
                "tid": tracks.setdefault(track, 10 + len(tracks)),
                "args": {"frame": frame.index},
            }
    for pid, name in ((_HOST, "CPU"), (_GPU, "GPU")):
        yield {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}
    for (pid, name), tid in tracks.items():
        yield {"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}
