"""The real window on a virtual display, driven with xdotool.

Tests give names, not coordinates. A widget is named by its ImGui label without icons, or by either
side of the label's ##: "Export", "GPU##decoder", "setup". An icon alone is "icon:video". Panels,
menus and dialogs are named likewise, and a text by its words. A widget goes before a panel, and a
panel before a text. "export/Export" looks only in that panel, or under that `push_id`, and
"files/title" is a dialog's title bar.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageGrab

from support.running import COMMAND, environment, eventually, with_fault

_KINDS = "widget", "panel", "text"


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


class Rect(NamedTuple):
    """In the window's pixels. Right and bottom lie outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, point, reach=0):
        x, y = point
        return cls(x - reach, y - reach, x + reach + 1, y + reach + 1)

    def at(self, across=0.5, down=0.5):
        """The pixel at those shares of its width and height."""
        width, height = self.right - 1 - self.left, self.bottom - 1 - self.top
        return self.left + round(across * width), self.top + round(down * height)

    def row(self, down):
        _, y = self.at(down=down)
        return self._replace(top=y, bottom=y + 1)


def _names(label):
    """The whole label comes first."""
    return [label, *filter(None, (part.strip("# ") for part in label.split("##", 1)))]


class Item(NamedTuple):
    kind: str
    label: str
    scopes: list  # its panel, the outermost panel, and the pushed ids
    rect: list
    is_enabled: bool

    def rank(self, name):
        """Lower for a better match, and None for no match."""
        scope, _, inner = name.partition("/")
        if inner and any(scope in _names(label) for label in self.scopes):
            name = inner
        if name in _names(self.label):
            return _KINDS.index(self.kind), name != self.label
        return None

    def __str__(self):
        scopes = dict.fromkeys(_names(label)[-1] for label in self.scopes)
        state = "" if self.is_enabled else " (disabled)"
        return f"{self.kind} {self.label!r} in {', '.join(scopes)}{state}"


class Window:
    """A `place` is a name, a point or a `Rect`. A name is waited for."""

    def __init__(self, display, process, published):
        self._display, self._process, self._published = display, process, published
        self._size = None  # that a frame must have, after a resize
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
        self._size = [width, height]

    def close(self):
        """Gives the exit code."""
        self._process.terminate()
        return self._process.wait(60)

    def minimise(self, is_on):
        self._do("windowunmap" if is_on else "windowmap", "--sync", self._id)

    def kill(self):
        self._process.kill()

    @contextmanager
    def stalled(self):
        """The input of the block reaches the window all at once, as it does after a slow redraw."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _frame(self):
        """What named.py wrote of the last redraw."""
        assert self._process.poll() is None, "the viewer has ended"
        if self._published.exists():
            frame = json.loads(self._published.read_text())
            if self._size in (None, frame["size"]):
                return frame | {"items": [Item(*item) for item in frame["items"]]}
        return {"items": [], "picture": None, "mouse": None, "is_typing": False}

    def _best_matches(self, name):
        ranked = [(rank, item) for item in self._frame()["items"] if (rank := item.rank(name))]
        best = min((rank for rank, _ in ranked), default=None)
        return [item for rank, item in ranked if rank == best]

    def _item(self, name, is_enabled=None):
        def only_match():
            found = self._best_matches(name)
            return len(found) == 1 and is_enabled in (None, found[0].is_enabled) and found[0]

        state = {None: "", True: "enabled ", False: "disabled "}[is_enabled]
        try:
            return eventually(only_match, f"exactly one {state}{name!r}")
        except AssertionError as error:
            known = "\n".join(sorted(map(str, self._frame()["items"])))
            raise AssertionError(f"{error}\nThe window shows:\n{known}") from None

    def has(self, name):
        """Now, with no wait."""
        return bool(self._best_matches(name))

    def wait_until_gone(self, name):
        eventually(lambda: not self.has(name), f"{name!r} to go")

    def rect(self, name):
        return Rect(*self._item(name).rect)

    def _picture(self):
        return eventually(lambda: self._frame()["picture"], "a picture")

    @property
    def picture(self):
        """The rectangle that the whole picture has at its present zoom."""
        return Rect(*map(round, self._picture()["rect"]))

    def on_picture(self, x, y):
        """The window's point for one in the source's pixels."""
        picture = self._picture()
        (left, top, right, bottom), (width, height) = picture["rect"], picture["size"]
        return round(left + x * (right - left) / width), round(top + y * (bottom - top) / height)

    def pixels(self, place=None):
        """Of the whole window, unless a place is given."""
        if place is None:
            place = Rect(0, 0, *self.geometry[2:])
        elif isinstance(place, str):
            place = self.rect(place)
        box = place if isinstance(place, Rect) else Rect.around(place)
        return np.asarray(ImageGrab.grab(box, xdisplay=self._display))

    def colour(self, place):
        """The most frequent one, which for a widget is its background."""
        colours, counts = np.unique(self.pixels(place).reshape(-1, 3), axis=0, return_counts=True)
        return tuple(colours[counts.argmax()].tolist())

    def wait_for_colour(self, place, rgb):
        eventually(lambda: self.colour(place) == tuple(rgb), f"{rgb} at {place!r}")

    def wait_for_picture(self, point, rgb):
        """The point is in the source's pixels."""
        eventually(
            lambda: self.colour(self.on_picture(*point)) == tuple(rgb),
            f"{rgb} at {point} of the picture",
        )

    def shows_line(self, point, rgb):
        """A thin line may fall on either of two pixels."""
        return (self.pixels(Rect.around(point, 1)) == rgb).all(axis=-1).any()

    def move(self, place, across=0.5, is_enabled=None):
        """It follows a named item until the window has drawn that under the mouse."""
        if not isinstance(place, str):
            point = place.at(across) if isinstance(place, Rect) else place
            self._do("mousemove", "--window", self._id, *point)
            return

        def has_arrived():
            point = Rect(*self._item(place, is_enabled).rect).at(across)
            if self._frame()["mouse"] == list(point):
                return True
            self.move(point)
            return False

        eventually(has_arrived, f"the mouse to reach {place!r}")

    def move_aside(self):
        """To the window's corner, where it points at nothing."""
        self.move((self.geometry[2] - 1, 0))

    def click(self, place, button=1, across=0.5, is_enabled=True, holding=None):
        """It waits until a named item is enabled, or else disabled."""
        self.move(place, across, is_enabled)
        if holding:
            self._do("keydown", holding, "click", button, "keyup", holding)
        else:
            self._do("click", button)

    def double_click(self, place):
        self.move(place)
        self._do("click", "--repeat", 2, "--delay", 30, 1)

    def drag(self, start, end):
        """To a point."""
        self.move(start)
        self._do("mousedown", 1, "mousemove", "--window", self._id, *end, "mouseup", 1)

    def retype(self, field, text):
        """It waits for the field, which ignores Ctrl A in the redraw that activates it."""
        self.click(field)
        self.wait_until_typing()
        self.press("ctrl+a")
        self.type(text)

    def wait_until_typing(self):
        eventually(lambda: self._frame()["is_typing"], "the cursor in a text field")

    def press(self, *keys):
        self._do("key", *keys)

    def type(self, text):
        self._do("type", text)


@contextmanager
def viewer(display, *arguments, cwd=None, fault=None, **changes):
    python, safe_path, *program = with_fault(fault) if fault else COMMAND
    with tempfile.TemporaryDirectory() as folder:
        launcher, published = Path(__file__).with_name("named.py"), Path(folder, "frame.json")
        command = [python, safe_path, launcher, published, *program, *map(str, arguments)]
        with _child(command, env=environment(DISPLAY=display, **changes), cwd=cwd) as process:
            yield Window(display, process, published)
