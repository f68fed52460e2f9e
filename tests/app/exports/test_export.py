import errno
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from maskscope.app.commands import export as export_command
from maskscope.app.exports.child_process import ChildExport
from maskscope.app.exports.kinds import KINDS, ExportKind
from maskscope.app.exports.output_checks import require_no_overwrite, require_sources_safe
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.sink import Sink
from maskscope.app.media.demo import nearest_balloon
from maskscope.app.options.common import Options
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.models.tracking.prompts import Point
from maskscope.render.style import View
from support import models, tracking
from support.projects import open_project, write_project
from support.running import (
    COMMAND,
    assert_refused,
    environment,
    eventually,
    maskscope,
    pixels,
    succeed,
)
from support.sessions import running, settle, wait_for_progress
from support.videos import number_in, numbered, write_video, write_with_sound

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools


@pytest.fixture
def folder(tmp_path):
    """White stripes are class 1."""
    write_video(tmp_path / "v.mp4")
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    return tmp_path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def load_coco(path, masks):
    """Holds every annotation to the masks. Gives each image's tracks with their categories."""
    coco, tracks = COCO(path), {}
    assert len(coco.anns) == len(coco.dataset["annotations"])
    for image in coco.dataset["images"]:
        ids = pixels((masks / image["file_name"]).with_suffix(".png"))
        annotations = coco.imgToAnns[image["id"]]
        for annotation, number in zip(annotations, np.unique(ids[ids > 0]), strict=True):
            assert np.array_equal(coco.annToMask(annotation), ids == number)
            assert annotation["attributes"] == {"track_id": annotation["track_id"]}
            assert annotation["area"] == np.count_nonzero(ids == number)
        tracks[image["file_name"]] = [
            (a["track_id"], coco.cats[a["category_id"]]["name"]) for a in annotations
        ]
    return tracks


def test_all_outputs_come_from_one_pass_and_are_thinned_alike(folder, backend):
    (folder / "names.txt").write_text("background\nstripe")
    outputs = "--masks=m", "--images=i", "--coco=c.json", "--video=o.mp4", "--cutout=c"
    how = "--start=2", "--every=3", "--labels=names.txt", "--opacity=0.1", "--backend", backend
    run = succeed("export", "v.mp4", "--model=m.onnx", *outputs, *how, cwd=folder)
    assert run.stdout == "13 frames in m, i, c, c.json, o.mp4\n"
    frames = list(range(2, 40, 3))
    assert names_in(folder / "m") == names_in(folder / "c") == [f"{n:05}.png" for n in frames]
    tracks = load_coco(folder / "c.json", folder / "m")
    assert tracks == {f"{n:05}.jpg": [(1, "stripe")] for n in frames}
    for n in frames:
        with Image.open(folder / "m" / f"{n:05}.png") as mask:
            assert mask.mode == "P"
            assert np.array_equal(mask, numbered(n)[..., 0] > 0)
        assert number_in(pixels(folder / "i" / f"{n:05}.jpg")) == n
    cutout = pixels(folder / "c" / "00002.png")
    assert cutout[9, 14:19, 3].tolist() == [0, 64, 191, 255, 255]
    assert (cutout[9, 24].min() > 245, cutout[9, 60].any()) == (True, False)
    with av.open(folder / "o.mp4") as video:
        assert video.duration == 38 / 25 * av.time_base
        shown = [(f.time, number_in(f.to_ndarray(format="rgb24"))) for f in video.decode(video=0)]
    assert shown == [(pytest.approx((n - 2) / 25), n) for n in frames]
    assert not list(folder.glob("**/.*"))


def test_masks_frames_and_coco_need_no_gl(folder):
    outputs = "--masks=m", "--images=i", "--image-format=png", "--coco=c.json"
    no_gl = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/dev/null", "cwd": folder}
    succeed("export", "v.mp4", "--model=m.onnx", "--frames=2", *outputs, **no_gl)
    assert list(load_coco(folder / "c.json", folder / "m")) == names_in(folder / "i")
    assert "EGL" in maskscope("export", "v.mp4", "--model=m.onnx", "--cutout=c", **no_gl).stderr


def test_several_projects_make_one_data_set(folder, tiny, backend):
    for name in ("one", "other"):
        (folder / name).mkdir()
    first = write_project(folder / "one" / "p.maskscope", folder / "v.mp4", tiny)
    second = write_project(folder / "other" / "p.maskscope", folder / "v.mp4", tiny, 3, ["plate"])
    outputs = "--masks=m", "--images=i", "--coco=c.json"
    succeed("export", first, second, "--frames=3", *outputs, "--backend", backend, cwd=folder)
    assert load_coco(folder / "c.json", folder / "m") == {
        **{f"one-p/{n:05}.jpg": [(1, "cup"), (2, "plate")] for n in range(3)},
        **{f"other-p/{n:05}.jpg": [(4, "plate")] for n in range(3)},
    }
    assert names_in(folder / "i" / "other-p") == ["00000.jpg", "00001.jpg", "00002.jpg"]
    stored = np.zeros(128, np.uint8)
    stored[8:24], stored[72:88] = 1, 2
    assert (pixels(folder / "m" / "one-p" / "00002.png") == stored).all()


def test_a_fault_of_a_later_source_is_found_before_any_work(folder, tiny):
    project = write_project(folder / "p.maskscope", folder / "v.mp4", tiny)
    assert_refused(maskscope("export", project, "v.mp4", "--masks=m", cwd=folder), "v: SAM 2.1 has")
    assert not (folder / "m").exists()


def test_frames_before_the_first_prompt_are_tracked_back_from_it(tiny, tmp_path, backend):
    box = ",".join(map(str, nearest_balloon(3)))
    how = f"--model={tiny}", "--size=256", "--start=3", "--frames=1", f"--box={box},5"
    succeed(
        "export",
        *how,
        "--category=red, round,5",
        "--save-project=p.maskscope",
        "--backend",
        backend,
        cwd=tmp_path,
    )
    outputs = "--masks=m", "--coco=c.json", "--save-project=q.maskscope"
    succeed("export", "p.maskscope", "--frames=5", *outputs, "--backend", backend, cwd=tmp_path)
    assert (
        list(load_coco(tmp_path / "c.json", tmp_path / "m").values()) == [[(5, "red, round")]] * 5
    )
    found = tracking.boxes_of(pixels(tmp_path / "m" / "00000.png"))[5]
    assert np.abs(np.subtract(found, nearest_balloon(0)))[:3].max() < 15
    with closing(open_project(tmp_path / "q.maskscope")) as document:
        origins = [document.editor.mask(document.editor.objects[0], n).origin for n in range(5)]
    assert [(o.direction, o.is_guess) for o in origins] == [(d, False) for d in (-1, -1, -1, 0, 1)]


def test_a_later_prompt_changes_only_its_frame_unless_masks_are_renewed(folder, tiny):
    project = write_project(folder / "p.maskscope", folder / "v.mp4", tiny, 3, ["cup"])
    how = project, "--start=1", "--frames=2", "--box=0,0,16,64"
    assert "add --renew" in succeed("export", *how, "--masks=kept", cwd=folder).stderr
    assert "add --renew" not in succeed("export", *how, "--masks=new", "--renew", cwd=folder).stderr
    kept, new = ([pixels(folder / f / f"0000{n}.png") for n in (1, 2)] for f in ("kept", "new"))
    assert np.flatnonzero(kept[1].all(axis=0)).tolist() == list(range(8, 24))
    assert [np.array_equal(a, b) for a, b in zip(kept, new, strict=True)] == [True, False]


def test_nothing_is_replaced_without_force_and_no_source_ever(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "pictures").mkdir()
    Image.fromarray(numbered(1)).save(folder / "pictures" / "a.jpg")
    path = type(folder)
    for outputs, source, cause in (
        (Outputs({"video": path("v.mp4")}), "demo", "add --force"),
        (Outputs({"images": path("pictures")}), "demo", "holds JPG files already"),
        (Outputs({"video": folder / "v.mp4"}, force=True), "v.mp4", "is a source"),
        (Outputs({"images": path("pictures")}, force=True), "pictures", "the source's pictures"),
        (Outputs({"masks": path("x"), "cutout": folder / "x"}), "demo", "overwrite each other"),
        (
            Outputs({"masks": path("x"), "coco": path("x/00000.png")}),
            "demo",
            "overwrite each other",
        ),
        (Outputs({"masks": path("x"), "coco": path("x")}), "demo", "overwrite each other"),
        (Outputs({"masks": path("pictures")}), "pictures", "join the source's pictures"),
        (Outputs({"coco": path("pictures")}, force=True), "demo", "takes a plain file"),
    ):
        with pytest.raises(InputError, match=cause):
            [require_no_overwrite(outputs), require_sources_safe(outputs, {"": source})]
    for outputs, cause in (
        (Outputs(), "nothing to write"),
        (Outputs({"video": path("a.mp4")}), "takes one source"),
    ):
        with pytest.raises(InputError, match=cause):
            outputs.check(2)


def run_export(folder, source, model="m.onnx", options=None, **paths):
    settings = Options(str(folder / source), str(folder / model), **options or {}).settings()
    export_command.run([settings], Outputs({k: folder / v for k, v in paths.items()}), False)


def test_a_dash_is_standard_output_or_is_refused(folder):
    before = names_in(folder)
    run = succeed("export", "v.mp4", "--model=m.onnx", "--frames=2", "--coco", "-", cwd=folder)
    assert len(json.loads(run.stdout)["images"]) == 2
    assert "2 frames in standard output" in run.stderr
    assert names_in(folder) == before
    refused = maskscope("export", "v.mp4", "--model=none", "--video=/dev/stdout", cwd=folder)
    assert_refused(refused, "--video cannot write to standard output")
    for name in KINDS.keys() - {"coco", "send"}:
        with pytest.raises(InputError, match=rf"{KINDS[name].option} cannot write to standard"):
            Outputs({name: Path("-")}).check(1)


def test_standard_output_that_is_full_is_named(folder, monkeypatch):
    settings = Options(str(folder / "v.mp4"), str(folder / "m.onnx"), frames=1).settings()

    def write(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=write))
    with pytest.raises(MaskscopeError, match="Standard output cannot be written: No space"):
        export_command.run([settings], Outputs({"coco": Path("-")}), False)


def test_a_video_says_once_what_it_cannot_hold(folder, capsys):
    (folder / "mixed").mkdir()
    for n, size in enumerate([(128, 64), (64, 64), (32, 64)]):
        Image.fromarray(numbered(1, size)).save(folder / "mixed" / f"{n}.png")
    run_export(folder, "mixed", options={"view": View.CUTOUT}, video="o.mp4")
    told = capsys.readouterr().err
    assert (told.count("alpha is dropped"), told.count("differ in size")) == (1, 1)


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({}, 7), ({"frames": 99}, 7), ({"frames": 5}, 0.5), ({"start": 5}, 0.5)],
)
def test_only_a_whole_clip_keeps_sound_that_outlasts_it(folder, options, seconds):
    write_with_sound(folder / "s.mp4", "aac", 0, shown=range(10))
    run_export(folder, "s.mp4", options=options, video="o.mp4")
    with av.open(folder / "o.mp4") as file:
        assert list(file.decode(audio=0))[-1].time == pytest.approx(seconds, abs=0.06)


def test_a_label_map_gets_only_categories_that_are_named_or_occur(folder):
    graph = """(float[1,3,64,128] x) => (int64[1,64,128] y) {
        five = Constant<value = float {5}>()
        top = ReduceMax<axes = [1], keepdims = 0>(x) bit = Round(top) id = Mul(bit, five)
        y = Cast<to = 7>(id) }"""
    models.write(folder / "map.onnx", graph)
    (folder / "names.txt").write_text("background\na\nb\nc\nd\ne\nf")
    named = {"onnx": OnnxOptions(labels=folder / "names.txt")}
    for options, expected in (({}, {5: "class 5"}), (named, dict(enumerate("abcdef", 1)))):
        run_export(
            folder, "v.mp4", "map.onnx", options | {"frames": 3}, coco=f"{len(options)}.json"
        )
        coco = COCO(folder / f"{len(options)}.json")
        assert {number: each["name"] for number, each in coco.cats.items()} == expected
        assert [each["category_id"] for each in coco.anns.values()] == [5, 5]


def test_videos_and_coco_files_are_synced_before_they_get_their_names(folder, monkeypatch):
    synced, fsync, paths = {}, os.fsync, [folder / "o.mp4", folder / "c.json"]

    def noting(descriptor):
        status = os.fstat(descriptor)
        synced[status.st_ino] = status.st_size, [path for path in paths if path.exists()]
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    run_export(folder, "v.mp4", options={"frames": 2}, video="o.mp4", coco="c.json")
    for path in paths:
        size, named = synced[path.stat().st_ino]
        assert (size, path in named) == (path.stat().st_size, False)


def started(folder, *arguments, **options):
    command = [*COMMAND, "export", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = environment(PYTHONDONTWRITEBYTECODE="1")  # a limit on size would cut that short
    return subprocess.Popen(command, cwd=folder, env=variables, **pipes, **options)


def test_ctrl_c_leaves_whole_pictures_and_the_old_files_and_says_how_far(
    tmp_path, balloons, backend
):
    (tmp_path / "c.json").write_text("old")
    outputs = "--masks=m", "--coco=c.json", "--video=o.mp4", "--force"
    with started(tmp_path, "--model", balloons, *outputs, "--backend", backend) as export:
        eventually(lambda: (tmp_path / "m" / "00002.png").exists(), "some masks")
        export.send_signal(signal.SIGINT)
        out, told = export.communicate()
    masks = [pixels(path) for path in (tmp_path / "m").iterdir()]
    assert (export.returncode, out) == (1, "")
    assert f"stopped. It got through {len(masks)} frames, up to frame {len(masks) - 1}" in told
    assert (names_in(tmp_path), (tmp_path / "c.json").read_text()) == (["c.json", "m"], "old")


@pytest.mark.parametrize(
    "output",
    ["--video=out/o.mp4", "--coco=out/c.json", "--images=out", "--save-project=out/p.maskscope"],
)
def test_a_full_disk_leaves_nothing_that_looks_complete(folder, output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    with started(folder, "v.mp4", "--model=m.onnx", output, preexec_fn=limit) as export:
        out, told = export.communicate()
    assert (export.returncode, out, names_in(folder / "out")) == (1, "", []), told
    assert "cannot be written" in told
    assert "got through" in told or "No frame was finished" in told


# From the window


def finish(session):
    eventually(lambda: (session.update(), not session.exports.progress)[1], "the export")
    return session.messages[-1]


def test_the_window_exports_what_it_had_while_editing_goes_on(context, folder, tiny, backend):
    project = write_project(folder / "p.maskscope", write_video(folder / "v.mp4", 3), tiny)
    with running(context, settings=Options(str(project), backend=backend).settings()) as session:
        session.export(
            Outputs({"masks": folder / "m", "coco": folder / "c.json", "video": folder / "o.mp4"})
        )
        wait_for_progress(session)
        session.player.tracking.add(
            session.player.display.picture, Point(120, 9), as_new_object=True
        )
        assert finish(session).text.startswith("3 frames in ")
        settle(session)
        with pytest.raises(InputError, match="tick Replace"):
            session.export(Outputs({"masks": folder / "m"}))
    assert (
        list(load_coco(folder / "c.json", folder / "m").values())
        == [[(1, "cup"), (2, "plate")]] * 3
    )


def test_cancelling_or_closing_the_window_stops_its_export(context, balloons, tmp_path):
    with running(context, settings=Options(model=str(balloons)).settings()) as session:
        session.export(Outputs({"video": tmp_path / "o.mp4"}))
        wait_for_progress(session, 3)
        assert session.exports.progress.total == 480
        session.exports.stop()
        assert "stopped. It got through" in finish(session).text
        session.export(Outputs({"coco": tmp_path / "c.json"}))
    assert "was stopped" in session.closing_messages[0]
    assert not names_in(tmp_path)


def test_an_edit_right_after_the_start_stays_out_of_the_export(
    context, folder, tiny, home, monkeypatch
):
    project = write_project(folder / "p.maskscope", write_video(folder / "v.mp4", 3), tiny)
    edited, run = threading.Event(), ChildExport._run
    monkeypatch.setattr(ChildExport, "_run", lambda export: edited.wait(60) and run(export))
    with running(context, home=home, settings=Options(str(project)).settings()) as session:
        session.export(Outputs({"masks": folder / "m", "coco": folder / "c.json"}))
        tracking = session.player.tracking
        tracking.edit(lambda editor: editor.remove(editor.objects[1]))
        tracking.editor.select(tracking.editor.objects[0])
        tracking.add(session.player.display.picture, (90, 0, 128, 64))
        settle(session)
        edited.set()
        assert finish(session).text.startswith("3 frames in ")
    assert np.flatnonzero(pixels(folder / "m" / "00001.png")[0]).tolist() == [
        *range(4, 20),
        *range(68, 84),
    ]
    with closing(open_project(project)) as saved:
        assert len(saved.editor.objects) == 1


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        ({}, {"--decoder=auto"}),
        ({"decoder": "cpu", "budget": 5}, {"--decoder=cpu", "--budget=5"}),
        ({"display": "copy", "no_rewrite": True}, {"--display=copy", "--no-rewrite"}),
    ],
)
def test_the_window_exports_as_it_runs_itself(
    context, folder, backend, monkeypatch, options, passed
):
    commands, start = [], subprocess.Popen
    settings = Options(str(folder / "v.mp4"), str(folder / "m.onnx"), backend=backend, **options)
    with running(context, settings=settings.settings()) as session:
        monkeypatch.setattr(subprocess, "Popen", lambda c, **k: commands.append(c) or start(c, **k))
        session.export(Outputs({"masks": folder / "m"}))
        assert finish(session).text.startswith("40 frames in ")
    assert {f"--backend={backend}", *passed} <= set(commands[0])


def test_a_new_kind_of_export_takes_a_sink_and_an_entry(folder, monkeypatch):
    class AreaSink(Sink):
        def encode(self, frame, pixels):
            return np.count_nonzero(pixels.ids)

        def append(self, frame, encoded):
            with self.path.open("a") as file:
                print(frame.index, encoded, file=file)

    module = SimpleNamespace(AreaSink=AreaSink)
    monkeypatch.setitem(sys.modules, "maskscope.app.exports.sinks.areas", module)
    kind = ExportKind("areas", "areas:AreaSink", "", "Areas", "areas.txt", needs_masks=True)
    monkeypatch.setitem(KINDS, "areas", kind)
    settings = Options(str(folder / "v.mp4"), str(folder / "m.onnx"), frames=4).settings()
    export_command.run([settings], Outputs({"areas": folder / "a.txt"}), is_watched=False)
    expected = [f"{n} {np.count_nonzero(numbered(n)[..., 0])}" for n in range(4)]
    assert (folder / "a.txt").read_text().splitlines() == expected
