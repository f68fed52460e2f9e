import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands import bench, export, shot
from maskscope.app.exports import inputs
from maskscope.app.exports.inputs import source_files
from maskscope.app.exports.outputs import Outputs
from maskscope.app.options.common import Options, TruthOptions
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from support import models
from support.desktop import viewer
from support.running import assert_refused, eventually, maskscope
from support.sessions import finish_jobs, running
from support.videos import numbered, write_video


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("real", "picks", "twins", "truth"):
        Path(name).mkdir()
    for name in ("00000.png", "b.png"):
        Image.fromarray(numbered(1)).save(f"real/{name}")
        Image.fromarray(np.zeros((64, 128), np.uint8)).save(f"truth/{name}")
        Path("picks", name).symlink_to(f"../real/{name}")
        os.link(f"real/{name}", f"twins/{name}")
    Path("alias").symlink_to("real")
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    Path("n.json").write_text('["background", "stripe"]')
    Path("config.json").write_text("{}")
    Path("map.png").write_text("0=0")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def options(source, **more):
    return Options(source, "m.onnx", onnx=OnnxOptions(labels=Path("n.json")), **more)


@pytest.mark.parametrize(
    ("source", "kind", "path", "lost"),
    [
        ("real", "coco", "n.json", "n.json"),
        ("real", "coco", "m.onnx", "m.onnx"),
        ("real", "coco", "config.json", "config.json"),
        ("real", "coco", "new/../m.onnx", "m.onnx"),
        ("real", "coco", "alias/b.png", "real/b.png"),
        ("picks", "masks", "real", "picks/00000.png"),
        ("picks/b.png", "cutout", "new/../alias", "picks/b.png"),
        ("real/*.png", "masks", "twins", "real/00000.png"),
        ("real", "masks", "picks", "real/00000.png"),
    ],
)
def test_no_export_replaces_a_file_that_it_reads(folder, source, kind, path, lost):
    before = contents(folder)
    with pytest.raises(InputError, match=f"{lost} is a source .* another --{kind}"):
        export.run([options(source).settings()], Outputs({kind: Path(path)}, force=True), False)
    assert contents(folder) == before


def test_one_clip_of_a_data_set_does_not_replace_the_pictures_of_another(folder):
    Path("out").mkdir()
    Path("out/v").symlink_to("../real")
    clips = [options(text).settings() for text in (str(write_video(folder / "v.mp4", 1)), "picks")]
    with pytest.raises(InputError, match=r"picks/00000\.png is a source"):
        export.run(clips, Outputs({"masks": Path("out")}, force=True), False)


def test_an_input_may_lie_beside_the_outputs(folder):
    Path("picks/other.png").symlink_to("../real/b.png")
    settings, before = options("picks/other.png").settings(), contents(folder)
    export.run([settings], Outputs({"masks": Path("real")}, force=True), False)
    assert before.items() < contents(folder).items()


def test_a_page_of_a_stack_shares_no_file_with_a_picture(folder):
    page = Image.fromarray(numbered(1))
    page.save("real/s.tif", save_all=True, append_images=[page])
    page.save("real/s_00001.png")
    with pytest.raises(InputError, match="2 pictures are named 's_00001'"):
        export.run([options("real").settings()], Outputs({"masks": Path("out")}), False)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("t*/b.png", ["truth/b.png", "twins/b.png"]), ("tw*/*.png", ["00000.png", "b.png"])],
)
def test_coco_tells_pictures_of_one_name_apart_by_their_folders(folder, pattern, names):
    export.run([options(pattern).settings()], Outputs({"coco": Path("c.json")}), False)
    images = json.loads(Path("c.json").read_text())["images"]
    assert [image["file_name"] for image in images] == names


def test_a_path_through_a_missing_folder_still_needs_force(folder):
    with pytest.raises(InputError, match="add --force"):
        export.run([options("real").settings()], Outputs({"coco": Path("x/../map.png")}), False)


@pytest.mark.parametrize("out", ["real/b.png", "twins/b.png", "truth/b.png", "map.png"])
def test_no_shot_replaces_a_file_that_it_reads(folder, out):
    settings = options("picks").settings(TruthOptions(Path("truth"), mapping="map.png"))
    with pytest.raises(InputError, match="would be lost; give another --out"):
        shot.run(settings, Path(out), None, False)


def test_no_trace_replaces_a_file_that_is_read(folder):
    settings = replace(options("real").settings(), trace=Path("n.json"))
    with pytest.raises(InputError, match="would be lost; give another --trace"):
        bench.run(settings, False)


def test_files_are_told_apart_on_a_drive_that_numbers_none(folder, monkeypatch):
    stat = os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda *a, **k: os.stat_result((stat(*a, **k)[0], *[0] * 9)))
        inputs.require_no_input("--out", Path("map.png"), [Path("n.json")])
        with pytest.raises(InputError, match="would be lost"):
            inputs.require_no_input("--out", Path("alias/b.png"), [Path("picks/b.png")])


@pytest.mark.parametrize("is_live", [False, True])
def test_the_window_exports_over_no_labels_file_that_it_opened(context, folder, web, is_live):
    source, before = f"{web.url}/camera" if is_live else "real", contents(folder)
    with running(context, is_live, settings=Options(source, "m.onnx").settings()) as session:
        session.open("n.json")
        finish_jobs(session)
        try:
            session.export(Outputs({"coco": folder / "n.json"}, force=True))
            told = eventually(lambda: session.exports.progress.outcome)[0]
        except InputError as error:
            told = str(error)
    assert "n.json is a source" in told
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["real/b.png", "truth/b.png", "map.png"])
def test_the_windows_screenshot_replaces_no_file_that_it_reads(context, folder, name):
    settings = options("picks").settings(TruthOptions(Path("truth"), mapping="map.png"))
    before = contents(folder)
    with running(context, settings=settings) as session:
        session.save_screenshot(folder / name, session.screenshot())
        finish_jobs(session)
        assert "would be lost; give another name" in session.messages[-1].text
    assert contents(folder) == before


def test_the_windows_trace_replaces_no_file_that_was_opened_later(display, folder, capfd):
    Path("late").mkdir()
    Path("late/a.png").symlink_to("../t.json")
    Image.fromarray(numbered(2)).save("t.json", "PNG")
    before = contents(folder)
    with viewer(display, "real", "--model=none", "--trace=t.json", cwd=folder) as window:
        window.press("o")
        window.rect("files/title")
        window.type("late/a.png")
        window.press("Return")
        eventually(lambda: window.title.startswith("a.png"), "the other source")
        assert window.close() == 2
    assert "would be lost; give another --trace" in capfd.readouterr().err
    assert contents(folder) == before


def test_no_output_replaces_a_file_that_a_playlist_names(tmp_path):
    before = write_video(part := tmp_path / "part.mp4", 3).read_bytes()
    (playlist := tmp_path / "all.ffconcat").write_text("ffconcat version 1.0\nfile 'part.mp4'\n")
    run = maskscope("export", playlist, "--model=none", "--video", part, "--force")
    assert_refused(run, "part.mp4 is a source of this run")
    assert part.read_bytes() == before
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nb.m3u8\n")
    (tmp_path / "b.m3u8").write_text('#EXTM3U\r\n#EXT-X-MAP:URI="0.mp4"\r\n1.m4s\r\na.m3u8\r\n')
    names = {path.name for path in source_files(str(tmp_path / "a.m3u8"))}
    assert names == {"a.m3u8", "b.m3u8", "0.mp4", "1.m4s"}
