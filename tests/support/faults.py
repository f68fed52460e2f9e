"""maskscope with a fault that sets in once the file `trigger` exists: faults.py NAME ARGUMENTS."""

import sys
import threading
from pathlib import Path

from maskscope.app import cli
from maskscope.app.commands import forced_exit
from maskscope.app.runtime.engine import CudaEngine, HostEngine
from maskscope.app.runtime.machine import Machine


def hang(*_):
    Path("reached").touch()
    threading.Event().wait()


def bad_address(engine, *_):
    """A real kernel writes where nothing is."""
    source = Path("stray.cu")
    source.write_text('extern "C" __global__ void stray(int* at) { *at = 1; }')
    stream = engine._stream
    stream.launch(stream.gpu.kernel(source, "stray"), (1, 1), 16)


def before(kind, method, fault):
    sound = getattr(kind, method)

    def faulty(*arguments):
        if Path("trigger").exists():
            fault(*arguments)
        return sound(*arguments)

    setattr(kind, method, faulty)


FAULTS = {
    "hanging frame": (HostEngine, "process", hang),
    "hanging load": (Machine, "open_engine", hang),
    "bad address": (CudaEngine, "process", bad_address),
}

if __name__ == "__main__":
    before(*FAULTS[name := sys.argv.pop(1)])
    if name.startswith("hanging"):
        forced_exit.TIMEOUT_S = 1
    cli.main()
