"""Long projects: opening one, redrawing its timeline, the memory of prompts, imports, strokes.

    PYTHONPATH=tests/_dev:tests python tests/benchmarks/projects.py WEIGHTS [PART...]

WEIGHTS is a folder with SAM 2.1 tiny. It all runs on the CPU, and the window under Xvfb.
"""

import multiprocessing
import os
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from command_line import parse, picture_size, run

OBJECTS, PROMPTS, PERIOD = 32, 500, 50


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def write_long_project(folder, weights, frames, size, prompts, objects):
    """Its prompts are spread over the clip, and every object has a mask on every frame."""
    from support.projects import write_project
    from support.videos import write_video

    video = write_video(folder / "clip.mp4", frames, size)
    path = write_project(folder / "p.maskscope", video, weights.resolve(), 1, ["thing"])
    with closing(sqlite3.connect(path)) as db, db:
        (mask,) = db.execute("SELECT side, area, sight, iou, candidate, crc, logits FROM masks")
        for table in ("objects", "prompts", "edits", "masks"):
            db.execute(f"DELETE FROM {table}")
        for key in range(objects):
            db.execute("INSERT INTO objects VALUES (?, ?, 'x', 'x', 'ff8000')", [key, key + 1])
        for n in range(prompts):
            key, frame = n % objects, n * frames // prompts
            row = [key, frame / 25, frame]
            db.execute("INSERT INTO prompts VALUES (?, ?, ?, '[[5, 6, true]]', 'null', 1, 0)", row)
            db.execute("INSERT INTO edits VALUES (?, ?, 1)", [key, frame])
        is_doubtful = (np.random.default_rng(0).random(frames) < 500 / frames).tolist()
        db.executemany(
            f"INSERT INTO masks VALUES ({','.join('?' * 13)})",
            ((k, f, 1, 1, 0, is_doubtful[f], *mask) for f in range(frames) for k in range(objects)),
        )
        db.execute("UPDATE facts SET json = ? WHERE name = 'frame'", [frames // 2])
    return path


def _timed_window(project, variables):
    """Returns when the picture and the whole timeline first showed, and the timeline's times."""
    began = time.perf_counter()
    os.environ.update(variables)
    from maskscope.app import cli
    from maskscope.app.commands.window import _Loop
    from maskscope.app.ui.timeline import Timeline
    from maskscope.models.tracking.mask import Origin
    from support.projects import bar

    moments, times, draw = {}, {"at rest": [], "tracking": [], "an edit": []}, Timeline.draw
    redraw = _Loop._redraw

    def timed(timeline):
        session = timeline._session
        tracking, doing = session.player.tracking, None
        if "listed" in moments and tracking and not session.busy:
            doing = next((name for name, found in times.items() if len(found) < 30), None)
            editor, count = tracking.editor, len(times.get(doing, ()))
            if doing == "tracking":
                mask = bar(0, Origin(editor.annotations.scene.serial, 1))
                for tracked in editor.objects:
                    editor.annotations.history.put(tracked.key, count, mask, count % 2)
            elif doing == "an edit":
                editor.select(editor.objects[count % len(editor.objects)])
                editor.add(session.player.display.picture, (1, 1, 9, 9 + count))
        start = time.perf_counter()
        draw(timeline)
        times.get(doing, []).append(time.perf_counter() - start)

    def noting(loop):
        drawn, session = redraw(loop), loop._session
        if session.player.display.picture:
            moments.setdefault("picture", time.perf_counter() - began)
        if session.documents.current.editor.annotations.history.is_listed:
            moments.setdefault("listed", time.perf_counter() - began)
            loop._woken.set()
        if len(times["an edit"]) == 30:
            loop._context.ask_to_close()
        return drawn

    _Loop._redraw, Timeline.draw = noting, timed
    sys.argv = ["maskscope", str(project), "--backend=cpu"]
    with suppress(SystemExit):
        cli.main()
    return moments, {name: np.median(found) * 1e3 for name, found in times.items()}


def opening(given):
    from support.desktop import virtual_display
    from support.running import succeed

    for frames in [given.frames] if given.frames else [1_000, 10_000, 100_000]:
        with tempfile.TemporaryDirectory() as folder, virtual_display() as display:
            prompts = max(min(PROMPTS, frames), OBJECTS)
            how = given.weights, max(frames, prompts), (128, 72), prompts, OBJECTS
            project = write_long_project(Path(folder), *how)
            began = time.perf_counter()
            succeed("shot", project, "--backend=cpu", "--out", Path(folder, "shot.png"))
            shot = time.perf_counter() - began
            variables = {"DISPLAY": display, "MASKSCOPE_CONFIG": str(Path(folder, "config"))}
            moments, times = in_a_new_process(_timed_window, project, variables)
            print(
                f"{frames} frames, {project.stat().st_size >> 20} MiB: first picture "
                f"{moments['picture']:.2f} s after the start, whole timeline after "
                f"{moments['listed']:.2f} s; shot {shot:.2f} s; timeline",
                ", ".join(f"{ms:.2f} ms {name}" for name, ms in times.items()),
            )


def _memory_of_prompts(project):
    from support.projects import open_project

    def resident():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        )

    before, began = resident(), time.perf_counter()
    with closing(open_project(project)) as document:
        seconds, opened, most = time.perf_counter() - began, resident(), 0
        for prompt in document.editor.objects[0].prompts.values():
            prompt.fetch_picture()
            most = max(most, resident())
    return seconds, opened - before, most - before


def prompts(given):
    for count in [given.frames] if given.frames else [PROMPTS // 5, PROMPTS]:
        with tempfile.TemporaryDirectory() as folder:
            how = given.weights, count, picture_size(given), count, 1
            found = in_a_new_process(_memory_of_prompts, write_long_project(Path(folder), *how))
            words = "{} prompts: opens in {:.2f} s with {} MiB; {} MiB at most as all are fetched"
            print(words.format(count, *found))


def write_annotations(folder, frames, size):
    """Three discs that move, in each format. The frames repeat, or writing them would take long."""
    from PIL import Image, ImageDraw

    from maskscope.app.media.picture_writer import write_mask
    from support.annotations import rle_of, write_coco

    angles, entries = np.linspace(0, 2 * np.pi, 200, endpoint=False), {}
    for name in ("masks", "yolo"):
        (folder / name).mkdir()
    for phase in range(min(PERIOD, frames)):
        image, rows, own = Image.new("L", size), "", []
        for n in (1, 2, 3):
            centre = np.array([n / 4, 0.5 + 0.2 * np.sin(2 * np.pi * phase / PERIOD + n)]) * size
            outline = centre + size[1] / 7 * np.c_[np.cos(angles), np.sin(angles)]
            ImageDraw.Draw(image).polygon(outline.ravel().tolist(), n)
            rows += f"0 {' '.join(f'{value:.6f}' for value in (outline / size).ravel())}\n"
            own.append({"segmentation": rle_of(np.asarray(image) == n), "track_id": n})
        write_mask(first := folder / "masks" / f"{phase:05}.png", np.asarray(image))
        for frame in range(phase, frames, PERIOD):
            first.with_stem(f"{frame:05}").write_bytes(first.read_bytes())
            (folder / "yolo" / f"{frame:05}.txt").write_text(rows)
            entries[f"{frame:05}.jpg"] = own
    return folder / "masks", write_coco(folder / "coco.json", entries, size), folder / "yolo"


def write_long_video(path, frames, size):
    """One stretch of frames is encoded, and its packets are repeated."""
    import av

    from support.videos import write_video

    short = write_video(path.with_stem("short"), min(PERIOD, frames), size)
    with av.open(path, "w") as target:
        for start in range(0, frames, PERIOD):
            with av.open(short) as source:
                if not start:
                    stream = target.add_stream_from_template(source.streams.video[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    shift = round(start / 25 / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    target.mux(packet)
    return path


def _timed_import(video, annotations):
    import psutil

    from maskscope.app.imports.importing import prepare_import
    from maskscope.app.imports.labels import Defaults
    from maskscope.app.media.opening import open_source
    from maskscope.app.projects.document import Document
    from maskscope.app.projects.records import Setup

    source, process = open_source(str(video))[0], psutil.Process()
    with closing(source), closing(Document(str(video), source)) as document:
        before = most = process.memory_info().rss
        began = reported = time.perf_counter()

        def report(done, total):
            nonlocal most, reported
            if time.perf_counter() > reported + 0.05:
                most, reported = max(most, process.memory_info().rss), time.perf_counter()

        found = prepare_import(annotations, document, source, Defaults(), report)
        read = time.perf_counter()
        document.editor.apply(found.edit)
        applied = time.perf_counter()
        document.save_copy(project := video.with_suffix(".maskscope"), Setup())
        saved, most = time.perf_counter(), max(most, process.memory_info().rss)
    return (
        f"{found.summary} Read in {read - began:.1f} s, "
        f"applied in {1e3 * (applied - read):.1f} ms, saved in {saved - applied:.1f} s "
        f"as {project.stat().st_size >> 20} MiB; {(most - before) >> 20} MiB at most"
    )


def imports(given):
    frames, size = given.frames or 10_000, picture_size(given)
    with tempfile.TemporaryDirectory() as folder:
        video = write_long_video(Path(folder, "clip.mp4"), frames, size)
        for annotations in write_annotations(Path(folder), frames, size):
            print(in_a_new_process(_timed_import, video, annotations))


def strokes(given):
    """From the end of a long brush stroke to its edit, which is made beside the window's thread."""
    from maskscope.app.projects.drawing import Stroke, draw
    from support.projects import open_project, write_project
    from support.videos import write_video

    (width, height), times = picture_size(given, 2160), []
    with tempfile.TemporaryDirectory() as folder:
        video = write_video(Path(folder, "v.mp4"), 1, (width, height))
        with closing(
            open_project(write_project(Path(folder, "p.maskscope"), video, frames=1))
        ) as document:
            editor = document.editor
            picture = editor.read_picture(0)
            for n in range(10):
                path = np.linspace((0, n * height / 20), (width / 2, height), 200).tolist()
                began = time.perf_counter()
                editor.apply(draw(editor, editor.objects[0], picture, Stroke(path, 64)))
                times.append((time.perf_counter() - began) * 1e3)
    print(
        f"a stroke at {width}×{height}: {times[0]:.0f} ms the first, then {np.median(times):.0f} ms"
    )


PARTS = opening, prompts, imports, strokes

if __name__ == "__main__":
    run(parse(__doc__, PARTS, ["weights"], ["frames", "height"]))
