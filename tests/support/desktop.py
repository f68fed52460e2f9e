"""The real window on a virtual display, driven with xdotool."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
from PIL import ImageGrab

from support.running import COMMAND, environment, eventually


@contextmanager
def _child(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def virtual_display():
    """Where Xvfb is not on the path, DISPLAY must name one that was started already."""
    if not shutil.which("Xvfb"):
        yield os.environ["DISPLAY"]
        return
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-noreset"]
    with _child(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{int(server.stdout.readline())}"


class Window:
    def __init__(self, display, process):
        self._display, self._process = display, process
        self._id = eventually(self._find, "the window")
        self._do("windowmove", "--sync", self._id, 0, 0, "windowfocus", "--sync", self._id)

    def _do(self, *arguments):
        assert self._process.poll() is None, "the viewer has ended"
        command, environ = ["xdotool", *map(str, arguments)], environment(DISPLAY=self._display)
        return subprocess.run(command, env=environ, capture_output=True, text=True).stdout.strip()

    def _find(self):
        return self._do("search", "--onlyvisible", "--name", "] - maskscope")

    @property
    def title(self):
        return self._do("getwindowname", self._id)

    @property
    def geometry(self):
        told = dict(
            line.split("=") for line in self._do("getwindowgeometry", "--shell", self._id).split()
        )
        return tuple(int(told[name]) for name in ("X", "Y", "WIDTH", "HEIGHT"))

    def resize(self, width, height):
        self._do("windowsize", "--sync", self._id, width, height)

    def kill(self):
        self._process.kill()

    def pixels(self, box=(0, 0, 1360, 800)):
        return np.asarray(ImageGrab.grab(box, xdisplay=self._display))

    def colour(self, point):
        return tuple(self.pixels((*point, point[0] + 1, point[1] + 1))[0, 0])

    def move(self, point):
        self._do("mousemove", "--window", self._id, *point)

    def click(self, point, button=1):
        self.move(point)
        self._do("click", button)

    def drag(self, start, end):
        self.move(start)
        self._do("mousedown", 1, "mousemove", "--window", self._id, *end, "mouseup", 1)

    def press(self, *keys):
        self._do("key", *keys)

    def type(self, text):
        self._do("type", text)


@contextmanager
def viewer(display, *arguments, cwd=None, **changes):
    command, environ = [*COMMAND, *map(str, arguments)], environment(DISPLAY=display, **changes)
    with _child(command, env=environ, cwd=cwd) as process:
        yield Window(display, process)
