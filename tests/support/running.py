"""Runs the program, or a piece of it, somewhere else: in a process or on a thread."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from support import ROOT

COMMAND = [sys.executable, "-P", "-m", "maskscope.app"]
PATIENCE_S = 40
# Or `auto` would take it wherever CUDA is hidden.
HIDDEN_WEBGPU = {"VK_DRIVER_FILES": os.devnull, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": None}


def environment(**changes):
    """With no display unless one is given. None removes a variable."""
    path = os.pathsep.join(filter(None, [str(ROOT / "tests" / "_dev"), os.getenv("PYTHONPATH")]))
    merged = {**os.environ, "PYTHONPATH": path, "DISPLAY": None, "WAYLAND_DISPLAY": None}
    merged |= HIDDEN_WEBGPU | changes
    return {name: value for name, value in merged.items() if value is not None}


def maskscope(*arguments, cwd=None, **changes):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**changes), timeout=150
    )


def with_fault(name):
    """In place of `COMMAND`. See faults.py."""
    return [sys.executable, "-P", str(ROOT / "tests" / "support" / "faults.py"), name]


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def succeed(*arguments, **options):
    run = maskscope(*arguments, **options)
    assert run.returncode == 0, run.stderr
    return run


def assert_refused(run, cause, code=2):
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (code, "", 1), run.stderr
    assert cause in run.stderr


def on_thread(name, work):
    with ThreadPoolExecutor(1, name) as thread:
        return thread.submit(work).result()


def eventually(condition, what="the condition"):
    """Polls something that gives no signal. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value
