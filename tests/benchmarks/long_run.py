"""What random actions leave behind, or the load at rest: long_run.py WEIGHTS [ACTIONS | idle]."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from maskscope.interop.gl.egl import EglContext
from maskscope.models.sam2.spec import SamSpec
from support import models
from support.desktop import viewer, virtual_display
from support.sessions import running
from support.soak import User
from support.videos import write_video

WEIGHTS, STOCKS = Path(sys.argv[1]), 10


def actions(count, folder):
    sources = [str(write_video(folder / f"{n}.mp4", 60, (320 * n, 180 * n))) for n in (2, 4)]
    loaded = [*[str(WEIGHTS)] * 3, str(models.write_linear(folder / "m.onnx"))]
    options = {"source": sources[0], "model": SamSpec(WEIGHTS, 128)}
    with (
        closing(EglContext()) as context,
        running(context, paced=True, home=folder, **options) as session,
    ):
        backends = [session.runtime.backend, "cpu"]
        with closing(User(session, 1, sources, loaded, backends, 0.07)) as user:
            began = time.monotonic()
            for _ in range(STOCKS):
                user.act(count // STOCKS)
                stock = user.take_stock()
                print(user.done.total(), f"{time.monotonic() - began:.0f} s", stock, flush=True)
            print(dict(user.done), "errors:", len(user.errors), *set(user.errors), sep="\n")


def idle(folder):
    """Paused on a tracked frame, and untouched."""
    video = write_video(folder / "v.mp4", size=(1280, 720))
    options = video, "--model", WEIGHTS, "--size=256"
    with (
        virtual_display() as display,
        viewer(display, *options, MASKSCOPE_CONFIG=str(folder)) as window,
    ):
        process = psutil.Process(window._process.pid)
        while process.cpu_percent(2) > 30:
            pass
        window.click(window.picture)
        time.sleep(5)
        print(f"{window.title}: {process.cpu_percent(10):.1f}% of a core")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        request = sys.argv[2] if sys.argv[2:] else "10000"
        idle(Path(name)) if request == "idle" else actions(int(request), Path(name))
