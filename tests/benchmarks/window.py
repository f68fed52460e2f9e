"""The real window at full speed: Track all beside `bench`, and `--pace max`.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/window.py WEIGHTS DATA [PART...]

WEIGHTS and DATA are as for speed.py. `track_all` needs an NVIDIA GPU and a DISPLAY that it draws,
or else --backend cpu. `software` runs on the CPU and llvmpipe, under Xvfb.
"""

import multiprocessing
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import clips
import numpy as np
import speed
from command_line import parse, run, where

from maskscope.app import cli
from maskscope.app.commands.window import _Loop
from support import models
from support.desktop import virtual_display
from support.running import succeed
from support.videos import write_video


def _timed_window(arguments, variables, tracks):
    """Starts once the window is idle. Returns the seconds taken, and when it redrew."""
    os.environ.update(variables)
    times, redraws, redraw, report = [], [], _Loop._redraw, _Loop._report

    def noting(loop):
        redraws.append(time.perf_counter())
        return redraw(loop)

    def driving(loop):
        session, player = loop._session, loop._session.player
        if not times and (session.busy or player.position.playing):
            player.pipeline.pause()
        elif not times and player.display.picture and player.position.finished:
            player.pipeline.looping = False
            if not tracks:
                player.pipeline.seek(0)
            times.append(time.perf_counter())
            player.toggle_track_all() if tracks else player.pipeline.play()
        elif len(times) == 1 and not (player.track_all.progress or player.position.playing):
            times.append(time.perf_counter())
            loop._context.ask_to_close()
        report(loop)

    _Loop._redraw, _Loop._report, sys.argv = noting, driving, ["maskscope", *arguments]
    with suppress(SystemExit):
        cli.main()
    start, end = times
    return end - start, [start, *(moment for moment in redraws if start < moment < end), end]


def in_a_window(frames, arguments, tracks, **variables):
    """Returns frames a second, and words on the redraws."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        words = list(map(str, arguments))
        seconds, redraws = process.submit(_timed_window, words, variables, tracks).result()
    rate, longest = (len(redraws) - 2) / seconds, np.diff(redraws).max()
    return frames / seconds, f"{rate:.1f} redraws a second, at most {longest * 1e3:.0f} ms apart"


def masks_in(project):
    with closing(sqlite3.connect(project)) as db:
        return {
            (o, f): data for o, f, data in db.execute("SELECT object, frame, logits FROM masks")
        }


def track_all(given):
    """From a project with prompts on its first frame, into which the window saves as it goes."""
    frames = given.frames or clips.FRAMES
    how = [f"--{name}={value}" for name, value in where(given).items()]
    for objects, size in speed.sam_cases(given, (1, 1024), (8, 1024)):
        work = speed.sam(given, objects, size)
        with (
            tempfile.TemporaryDirectory() as folder,
            nullcontext(os.environ["DISPLAY"])
            if os.getenv("DISPLAY")
            else virtual_display() as screen,
        ):
            start, tracked, exported = (Path(folder, f"{name}.maskscope") for name in "abc")
            model = (
                f"--model={work['model']}",
                f"--size={size}",
                *(f"--box={b}" for b in work["box"]),
            )
            succeed("export", work["source"], *model, *how, "--frames=1", "--save-project", start)
            shutil.copy(start, tracked)
            bench = speed.ours(**work, **where(given))["fps"]
            variables = {"DISPLAY": screen, "MASKSCOPE_CONFIG": folder}
            fps, redraws = in_a_window(frames, [tracked, *how], True, **variables)
            succeed("export", start, *how, "--save-project", exported)
            ours, theirs = masks_in(tracked), masks_in(exported)
        same = sum(ours.get(place) == data for place, data in theirs.items())
        print(
            f"{objects} at {size}: {fps:.1f} of {bench:.1f} FPS, {fps / bench:.0%}; {redraws}; "
            f"{same} of {len(theirs)} masks are the export's",
            flush=True,
        )


def software(given):
    """A linear model on a 320×180 clip."""
    frames = given.frames or 3000
    with tempfile.TemporaryDirectory() as folder, virtual_display() as screen:
        video = write_video(Path(folder, "v.mp4"), frames, (320, 180))
        model = models.write_linear(Path(folder, "m.onnx"), [(4, 4, 4)], -6, (128, 64))
        arguments = video, "--model", model, "--pace=max", "--backend=cpu"
        variables = {"DISPLAY": screen, "MASKSCOPE_CONFIG": folder, "LIBGL_ALWAYS_SOFTWARE": "1"}
        fps, redraws = in_a_window(frames, arguments, False, **variables)
    print(f"--pace max in software: {fps:.0f} FPS; {redraws}")


PARTS = track_all, software

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ("weights", "data"), speed.OPTIONS))
