"""The real window on a virtual display, driven with xdotool."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import ImageGrab

from support.running import COMMAND, environment, eventually, with_fault


@contextmanager
def _child(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def virtual_display(size="1400x900"):
    """Where Xvfb is not on the path, DISPLAY must name one that was started already."""
    if not shutil.which("Xvfb"):
        yield os.environ["DISPLAY"]
        return
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-noreset"]
    with _child(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{int(server.stdout.readline())}"


def set_scale(display, scale):
    """As a desktop does it: through the resource Xft.dpi."""
    script = f"""
import ctypes as c
x = c.CDLL("libX11.so.6")
x.XOpenDisplay.restype, x.XDefaultRootWindow.restype = c.c_void_p, c.c_ulong
server, text = c.c_void_p(x.XOpenDisplay(None)), b"Xft.dpi: {96 * scale}"
resources, string, root = c.c_ulong(23), c.c_ulong(31), c.c_ulong(x.XDefaultRootWindow(server))
x.XChangeProperty(server, root, resources, string, 8, 0, text, len(text))
x.XCloseDisplay(server)
"""
    subprocess.run([sys.executable, "-c", script], env=environment(DISPLAY=display), check=True)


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

    def close(self):
        """Gives the exit code."""
        self._process.terminate()
        return self._process.wait(60)

    def minimise(self, is_on):
        self._do("windowunmap" if is_on else "windowmap", "--sync", self._id)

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
def viewer(display, *arguments, cwd=None, fault=None, **changes):
    command, environ = (
        [*(with_fault(fault) if fault else COMMAND), *map(str, arguments)],
        environment(DISPLAY=display, **changes),
    )
    with _child(command, env=environ, cwd=cwd) as process:
        yield Window(display, process)
