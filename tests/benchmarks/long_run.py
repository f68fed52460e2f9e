"""What random actions leave behind, or the load at rest: long_run.py WEIGHTS [actions | idle]."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from command_line import parse, picture_size

from maskscope.interop.gl.egl import EglContext
from maskscope.models.sam2.spec import SamSpec
from support import models
from support.desktop import viewer, virtual_display
from support.sessions import running
from support.soak import Files, User
from support.videos import write_video

STOCKS = 10


def actions(given, folder):
    count, stocks = given.actions, min(STOCKS, given.actions)
    sources = [str(write_video(folder / f"{n}.mp4", 60, (320 * n, 180 * n))) for n in (2, 4)]
    loaded = [*[str(given.weights)] * 3, str(models.write_linear(folder / "m.onnx"))]
    options = {"source": sources[0], "model": SamSpec(given.weights, 128)}
    with (
        closing(EglContext()) as context,
        running(context, paced=True, home=folder, **options) as session,
    ):
        backends = [session.runtime.backend, "cpu"]
        with closing(
            User(session, 1, Files(sources, loaded, *Files.extras(folder)), backends, 0.07)
        ) as user:
            began = time.monotonic()
            for _ in range(stocks):
                user.act(count // stocks)
                stock = user.take_stock()
                print(user.done.total(), f"{time.monotonic() - began:.0f} s", stock, flush=True)
            print(dict(user.done), "errors:", len(user.errors), *set(user.errors), sep="\n")


def idle(given, folder):
    """Paused on a tracked frame, and untouched."""
    video = write_video(folder / "v.mp4", size=picture_size(given, 720))
    options = video, "--model", given.weights, "--size=256"
    with (
        virtual_display() as display,
        viewer(display, *options, MASKSCOPE_CONFIG=str(folder)) as window,
    ):
        process = psutil.Process(window._process.pid)
        window.rect("New")  # the model has loaded
        while process.cpu_percent(given.seconds / 5) > 30:
            pass
        window.click(window.picture)
        time.sleep(given.seconds / 2)
        print(f"{window.title}: {process.cpu_percent(given.seconds):.1f}% of a core")


PARTS = actions, idle

if __name__ == "__main__":
    given = parse(__doc__, PARTS, ["weights"], ("actions", "seconds", "height"), usual=[actions])
    for part in given.parts:
        with tempfile.TemporaryDirectory() as name:
            part(given, Path(name))
