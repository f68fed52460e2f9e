"""YOLO, MOT, and polygons in COCO."""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from maskscope.app.commands import export
from maskscope.app.exports.clip_writer import ClipWriter
from maskscope.app.exports.outputs import Outputs
from maskscope.app.options.common import Options
from maskscope.app.options.onnx import OnnxOptions
from maskscope.app.projects import drawing
from maskscope.app.projects.range_edits import mark_absent
from maskscope.interop.system.errors import InputError, MaskscopeError
from support import models
from support.data_sets import read_mot, read_yolo
from support.desktop import Rect, viewer
from support.projects import open_project, write_project
from support.running import eventually, pixels, succeed
from support.sessions import running
from support.videos import number_in, numbered, write_video

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from pycocotools


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """White stripes are class 1."""
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "v.mp4", 20)
    models.write_linear(tmp_path / "m.onnx", [(4, 4, 4)], -6, (128, 64))
    return tmp_path


def run(paths, *sources, options=None, **outputs):
    given = {"model": "m.onnx", "backend": "cpu"} | (options or {})
    clips = [Options(source, **given).settings() for source in sources or ["v.mp4"]]
    export.run(clips, Outputs({k: Path(v) for k, v in paths.items()}, **outputs), False)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def stripes(n):
    return numbered(n)[..., 0] > 0


def box(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


def test_a_models_classes_come_back_from_every_format_with_gaps_between_frames(folder, backend):
    Path("names.txt").write_text("background\nstripe")
    outputs = "--yolo=y", "--validation=0.3", "--mot=t", "--coco=c.json", "--polygons"
    how = "--every=3", "--labels=names.txt", "--backend", backend
    done = succeed("export", "v.mp4", "--model=m.onnx", *outputs, *how, cwd=folder)
    assert done.stdout == "7 frames in y, t, c.json\n"
    for split, numbers in (("train", [0, 3, 6, 9, 12]), ("val", [15, 18])):
        names, frames = read_yolo(folder / "y", split)
        assert (names, list(frames)) == (["stripe"], [f"{n:05}" for n in numbers])
        for n, (stem, rows) in zip(numbers, frames.items(), strict=True):
            assert [np.array_equal(mask, stripes(n)) for _, mask in rows] == [True] * bool(n)
            assert number_in(pixels(f"y/images/{split}/{stem}.jpg")) == n
    info, names, rows = read_mot(folder / "t")
    assert list(info.values()) == ["v.mp4", "img1", "25", "20", "128", "64", ".jpg"]
    assert names == ["stripe"]
    assert rows == [[n + 1, 1, *box(stripes(n)), 1, 1, 1] for n in range(3, 20, 3)]
    coco = COCO("c.json")
    assert len(coco.anns) == 6
    for annotation in coco.anns.values():
        mask = stripes(coco.imgs[annotation["image_id"]]["frame_id"])
        assert np.array_equal(coco.annToMask(annotation), mask)
        assert (len(annotation["segmentation"]), annotation["area"]) == (1, mask.sum())
        assert annotation["attributes"] == {"track_id": 1, "keyframe": True}
    assert not list(folder.rglob(".*"))


def test_class_numbers_follow_the_projects_list_across_clips(folder, tiny):
    listed = "no", "1.0", "plate", "a: b", "1e3", 'Tür "#2"', "cup"
    write_project(folder / "a.maskscope", folder / "v.mp4", tiny, 2, ["fork"])
    with closing(open_project(write_project(folder / "p.maskscope", "v.mp4", tiny))) as document:
        document.save_copy(folder / "b.maskscope", replace(document.setup, categories=listed))
    paths = {"yolo": "y", "mot": "t", "coco": "c.json", "masks": "m"}
    run(paths, "a.maskscope", "b.maskscope", options={"model": None, "frames": 2})
    names, frames = read_yolo(folder / "y", "val")
    assert names == [*listed, "fork"] == [each["name"] for each in COCO("c.json").cats.values()]
    assert list(frames) == ["a_00000", "a_00001", "b_00000", "b_00001"]
    ids = pixels("m/b/00001.png")
    assert [(name, *np.unique(ids[mask]), mask.sum()) for name, mask in frames["b_00001"]] == [
        ("cup", 1, 16 * 64),
        ("plate", 2, 16 * 64),
    ]
    assert read_mot(folder / "t" / "a")[1:] == (
        names,
        [[1, 1, 0, 0, 16, 64, 1, 8, 1], [2, 1, 4, 0, 16, 64, 1, 8, 1]],
    )
    assert read_mot(folder / "t" / "b")[2][2:] == [
        [2, 1, 4, 0, 16, 64, 1, 7, 1],
        [2, 2, 68, 0, 16, 64, 1, 3, 1],
    ]


def test_a_drawn_mask_is_exact_and_an_absent_object_has_no_row(folder, tiny, home):
    drawn = np.random.default_rng(0).random((64, 128)) < 0.4
    project = write_project(folder / "p.maskscope", "v.mp4", tiny, categories=["cup"])
    with closing(open_project(project, home)) as document:
        editor = document.editor
        paint = partial(np.copyto, src=drawn)
        editor.apply(drawing.draw(editor, editor.objects[0], editor.read_picture(1), paint))
        editor.apply(mark_absent(editor.objects[0], range(2, 3)))
        document.save()
    run({"yolo": "y", "mot": "t"}, "p.maskscope", options={"model": None, "frames": 3})
    frames = read_yolo(folder / "y")[1]
    assert (np.array_equal(frames["00001"][0][1], drawn), frames["00002"]) == (True, [])
    info, _, rows = read_mot(folder / "t")
    assert (info["seqlength"], [row[0] for row in rows]) == ("3", [1, 2])


def test_a_class_with_the_id_0_is_written_and_its_mot_id_is_1(folder):
    Path("names.txt").write_text("dark\nlight")
    options = {"onnx": OnnxOptions(labels=Path("names.txt")), "start": 5, "frames": 1}
    run({"yolo": "y", "mot": "t"}, options=options)
    (dark, mask), (light, _) = read_yolo(folder / "y")[1]["00005"]
    assert (dark, light, np.array_equal(mask, ~stripes(5))) == ("dark", "light", True)
    assert [(*row[:2], row[7]) for row in read_mot(folder / "t")[2]] == [(6, 1, 1), (6, 2, 2)]


def test_force_leaves_nothing_of_an_earlier_data_set_and_all_else_alone():
    run({"yolo": "old", "mot": "old"}, validation=0.5, image_format="png")
    for name in ("labels/train.cache", "images/train/00000.npy", "notes.txt"):
        Path("old", name).write_text("kept by a trainer, or by the user")
    for kind in ("yolo", "mot"):
        with pytest.raises(InputError, match=f"old holds a {kind.upper()} data set .* --force"):
            run({kind: "old"})
    for name in ("old", "new"):
        run({"yolo": name, "mot": name}, options={"frames": 3}, force=True)
    Path("old/notes.txt").unlink()
    assert contents("old") == contents("new")
    assert not Path("old/images/val").exists()


def test_the_sequences_of_other_clips_are_left_and_counted(capsys):
    run({"mot": "t"}, "v.mp4", "v.mp4", options={"frames": 1})
    run({"mot": "t"}, options={"frames": 1})
    assert capsys.readouterr().err.count("2 sequences in t are not from this export") == 1
    assert len(contents("t")) == 9


@pytest.mark.parametrize("is_ours", [False, True])
def test_force_deletes_no_frames_that_came_from_elsewhere(is_ours):
    run({"yolo": "y"}, options={"frames": 2})
    if is_ours:
        shutil.copy("y/images/train/00000.jpg", "y/images/train/mine.jpg")
    else:
        Path("y/data.yaml").write_text("names: [cat]")
    before = contents("y")
    with pytest.raises(InputError, match="y holds frames that are not from a finished export"):
        run({"yolo": "y"}, force=True)
    assert contents("y") == before


def test_an_export_that_fails_leaves_the_earlier_data_sets(monkeypatch):
    def fail(writer, end):
        raise KeyboardInterrupt

    run(paths := {"yolo": "d", "mot": "d"}, options={"frames": 2})
    before = contents("d")
    monkeypatch.setattr(ClipWriter, "finish", fail)
    with pytest.raises(MaskscopeError, match=r"through 20 frames.*; nothing was written to d"):
        run(paths, force=True)
    assert contents("d") == before


def test_a_data_set_replaces_no_input_and_no_other_output():
    run({"yolo": "y"}, options={"frames": 2})
    Path("t").mkdir()
    Path("t/gt").touch()
    Path("twins").mkdir()
    for name in ("a.png", "a.jpg"):
        Image.fromarray(numbered(1)).save(f"twins/{name}")
    before = contents(".")
    for paths, source, cause in (
        ({"yolo": "y"}, "y/images/train", "is a source of this run"),
        ({"yolo": "x", "images": "x/images/val"}, "v.mp4", "--yolo and --images would overwrite"),
        ({"mot": "x", "coco": "x/gt"}, "v.mp4", "--mot and --coco would overwrite"),
        ({"yolo": "x", "coco": "x/data.yaml"}, "v.mp4", "--yolo and --coco would overwrite"),
        ({"yolo": "v.mp4"}, "v.mp4", "v.mp4 is a file"),
        ({"mot": "t"}, "v.mp4", "t/gt is a file"),
        ({"yolo": "x"}, "twins", "2 pictures are named 'a'"),
    ):
        with pytest.raises(InputError, match=cause):
            run(paths, source, force=True)
    assert contents(".") == before


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("yolo", {"polygons": True}, "--polygons is for --coco"),
        ("coco", {"validation": 0.2}, "--validation is for --yolo"),
        *(("yolo", {"validation": n}, "as in 0.2; not") for n in (20, 1, -0.1, float("nan"))),
    ],
)
def test_an_option_that_cannot_apply_is_refused(kind, options, cause):
    with pytest.raises(InputError, match=cause):
        Outputs({kind: Path("x")}, **options).check(1)


def test_a_recording_is_a_data_set_while_it_grows_and_is_split_at_its_end(context, web, folder):
    run({"yolo": "y"}, options={"frames": 2}, image_format="png")
    paths = {"yolo": folder / "y", "mot": folder / "t", "masks": folder / "m"}
    settings = Options(f"{web.url}/camera", "m.onnx").settings()
    with running(context, playing=True, settings=settings) as session:
        session.export(Outputs(paths, force=True, validation=0.5))
        eventually(lambda: (session.update(), len(list(folder.glob("m/*.png"))) > 12)[1], "frames")
        rows, (info, *_) = read_mot(folder / "t")[2], read_mot(folder / "t")
        assert rows[-1][0] <= int(info["seqlength"])
        assert "val: images/train" in Path("y/data.yaml").read_text()
        assert list(folder.glob("y/images/train/*.jpg"))
        session.exports.stop()
        eventually(lambda: (session.update(), not session.exports.progress)[1], "its end")
    masks = {path.stem: pixels(path) > 0 for path in sorted(folder.glob("m/*.png"))}
    train, val = (read_yolo(folder / "y", split)[1] for split in ("train", "val"))
    assert ([*train, *val], len(val)) == (list(masks), round(len(masks) / 2))
    assert all(np.array_equal(m, masks[stem]) for stem, rows in val.items() for _, m in rows)
    assert [[row[0], *row[2:6]] for row in read_mot(folder / "t")[2]] == [
        [int(stem) + 1, *box(mask)] for stem, mask in masks.items() if mask.any()
    ]


def test_the_dialog_offers_and_exports_them(display, folder, match_reference):
    with viewer(display, "v.mp4", "--model=m.onnx", cwd=folder) as window:
        window.rect("Export")
        window.move_aside()
        window.press("x")
        window.wait_for_colour("export/Export", (0x2F, 0x74, 0xC0))
        left, top, _, _ = window.rect("export/Masks")
        right, bottom = window.rect("export/Choose…").right, window.rect("export/validation").bottom
        rgb = window.pixels(Rect(left, top, right, bottom))
        match_reference("export-dialog", np.asarray(Image.fromarray(rgb).convert("RGBA")))
        for name in ("YOLO", "MOT", "Polygons in COCO"):
            window.click(f"export/{name}")
        window.retype("export/validation", "25")
        window.click("export/Export")
        eventually((out := folder / "v-export").joinpath("mot/gt/gt.txt").exists, "the export")
    assert list(read_yolo(out / "yolo", "val")[1]) == [f"{n:05}" for n in range(15, 20)]
    assert len(read_mot(out / "mot")[2]) == 19
    assert COCO(out / "coco.json").anns[1]["attributes"]["keyframe"]
