"""Effects and backgrounds on the command line, in projects and in the library."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from maskscope.app import api
from maskscope.app.exports.privacy import describe_unsure
from maskscope.app.options.common import Options
from maskscope.app.options.look import LookOptions
from maskscope.interop.system.errors import InputError
from maskscope.render.style import Edges, Effect, Effects, Style, View
from support import models
from support.detectors import TRAFFIC, discs, write_colour_detector, write_rows, write_traffic
from support.projects import open_project, write_project
from support.running import assert_refused, eventually, maskscope, pixels, succeed
from support.videos import number_in, write_video


def frames_of(path):
    with av.open(path) as file:
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)], int)


def has(frames, channel):
    """For each frame, whether a disc of that colour shows."""
    return (frames[..., channel] - frames.mean(axis=-1) > 100).any(axis=(1, 2))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"effect": ["Blur", " fill , 2"]}, Effects(((None, "blur"), (2, "fill")))),
        (
            {"effect": ["blur,Number plate", "fill,number PLATE"]},
            Effects((("number plate", "fill"),)),
        ),
        ({"effect": ["blur", "none"], "effect_margin": 0}, Effects(margin=0)),
    ],
)
def test_effects_are_read_as_they_are_typed(given, expected):
    assert LookOptions(**given).applied_to(Style()).effects == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"effect": ["smudge"]}, "--effect takes blur, pixelate or fill"),
        ({"effect": ["blur,"]}, "--effect takes"),
        ({"effect_strength": 50}, "--effect-strength takes a number from 0 to 1"),
        ({"feather": float("nan")}, "--feather takes a number from 0 to 100"),
        ({"grow": -101}, "--grow takes a number from -100 to 100"),
        ({"background": "#12345"}, "neither a file nor a colour"),
        ({"background": ""}, "neither a file nor a colour"),
    ],
)
def test_a_look_that_cannot_be_used_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Options(look=LookOptions(**given)).settings()


def test_the_view_is_the_plain_picture_unless_another_is_given():
    look = LookOptions(background="00FF00")
    assert Options(look=look).settings().style() == Style(View.PICTURE, background=(0, 255, 0))
    assert Options(look=look, view=View.OUTLINE).settings().style().view == View.OUTLINE


def test_one_command_hides_every_object_of_a_class_that_a_detector_finds(tmp_path, tiny, backend):
    write_traffic(tmp_path / "clip", 7), write_colour_detector(tmp_path / "d.onnx")
    models = "--model", tiny, "--size=128", "--detector=d.onnx", f"--backend={backend}"
    outputs = "--effect=fill,Green", "--video=v.mp4", "--images=i"
    run = succeed("export", "clip", *models, *outputs, cwd=tmp_path)
    frames = frames_of(tmp_path / "v.mp4")
    assert has(frames, 0)[:4].all()
    assert not has(frames, 1).any()
    assert "No effect applies to --images, whose frames show what was hidden." in run.stderr


def test_a_detectors_boxes_are_hidden_by_class_and_an_unknown_one_is_refused(tmp_path):
    write_traffic(tmp_path / "clip", 7), write_colour_detector(tmp_path / "d.onnx")
    export = "export", "clip", "--model=d.onnx", "--video=v.mp4", "--backend=cpu", "--display=copy"
    assert_refused(maskscope(*export, "--effect=fill,gren", cwd=tmp_path), "gren hides nothing")
    succeed(*export, "--effect=fill,0", cwd=tmp_path)
    frames = frames_of(tmp_path / "v.mp4")
    assert not has(frames, 0).any()
    assert has(frames, 1)[3:].all()


def test_a_better_box_of_another_class_cuts_no_hole_and_an_idle_effect_is_told(tmp_path):
    Image.new("RGB", (128, 128), "white").save(tmp_path / "a.png")
    rows = [(10, 10, 100, 100, 0.9, 0), (40, 40, 60, 60, 0.8, 1), (90, 90, 120, 120, 0.7, 1)]
    write_rows(tmp_path / "d.onnx", rows + [(0,) * 6] * 20, ("bus", "person", "dog"))
    effects = "--effect=fill,person", "--effect=blur,dog", "--effect-margin=0"
    run = succeed("shot", "a.png", "--model=d.onnx", *effects, "--out=o.png", cwd=tmp_path)
    is_black = ~pixels(tmp_path / "o.png").any(axis=-1)
    assert is_black[40:60, 40:60].all()
    assert is_black[90:120, 90:120].all()
    assert is_black.sum() < 1700
    assert run.stderr.count("found nothing") == 1
    assert "--effect blur,dog found nothing to hide" in run.stderr


def test_asking_to_hide_more_never_shows_more(web):
    assert LookOptions(effect=["fill"]).view_after(Style(View.BLUR)) == View.BLUR
    run = maskscope("export", f"{web.url}/camera", "--view=blur", "--send=-", "--frames=2")
    assert_refused(run, "nothing to track")


def test_doubtful_outdated_and_untracked_frames_are_told_with_the_first_of_each():
    assert not describe_unsure(np.uint8([1, 1]), 0)
    assert describe_unsure(np.uint8([1, 3, 5, 0, 3]), 10).endswith(
        "2 doubtful, from frame 11; 1 outdated, from frame 12; 1 untracked, from frame 13."
    )


def test_a_background_video_loops_by_the_clips_time_and_is_never_replaced(tmp_path):
    write_video(tmp_path / "v.mp4", 8)
    write_video(tmp_path / "behind.mp4", 3, (256, 128))
    models.write_linear(tmp_path / "nothing.onnx", [(0, 0, 0)], -6, (128, 64))
    export = "export", "v.mp4", "--model=nothing.onnx", "--background=behind.mp4", "--start=1"
    succeed(*export, "--video=out.mp4", cwd=tmp_path)
    assert [*map(number_in, frames_of(tmp_path / "out.mp4"))] == [1, 2, 0, 1, 2, 0, 1]
    assert_refused(maskscope(*export, "--video=behind.mp4", "--force", cwd=tmp_path), "behind.mp4")


def test_a_project_keeps_the_look_and_the_in_and_out_points(tmp_path, tiny, home):
    (work := tmp_path / "work").mkdir()
    write_project(work / "p.maskscope", write_video(work / "v.mp4", 3), tiny)
    Image.new("RGB", (9, 30), (10, 20, 250)).save(work / "sky.png")
    effects = Effects(((1, Effect.FILL), ("cup", Effect.BLUR)), 0.7, 0)
    style = Style(View.PICTURE, edges=Edges(True, 1.5, -1), effects=effects)
    with closing(open_project(work / "p.maskscope", home)) as document:
        look = replace(style, background=work / "sky.png")
        document.setup = replace(document.setup, style=look, bounds=range(1, 3))
        document.save()
    work = work.rename(tmp_path / "moved")
    with closing(sqlite3.connect(work / "p.maskscope")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    with closing(open_project(work / "p.maskscope")) as document:
        assert document.setup.style == replace(style, background=work / "sky.png")
    run = succeed("export", "p.maskscope", "--video=o.mp4", cwd=work)
    assert "only frames 1 to 2 are exported" in run.stderr
    assert "Check that all is hidden on these frames: 1 doubtful, from frame 2" in run.stderr
    frames = frames_of(work / "o.mp4")
    assert len(frames) == 2
    assert np.abs(frames[:, :, -8:] - (10, 20, 250)).max() <= 4
    (work / "sky.png").unlink()
    assert_refused(maskscope("shot", "p.maskscope", "--out=s.png", cwd=work), "sky.png is no file")


def test_the_librarys_overlay_and_cut_out_take_the_look(context, tmp_path):
    rgb = discs(3, TRAFFIC)
    scores = np.float32([np.full(rgb.shape[:2], 200), rgb[..., 0], rgb[..., 1]])
    look = {"effect": "fill,1", "background": "#0000ff", "refine": True, "grow": -2}
    with api.Overlay(view="picture", route="copy", **look) as overlay:
        overlay.show(scores, rgb)
        shown = overlay._display.read()[..., :3]
    assert shown[[30, 90, 5], [168, 49, 5]].tolist() == [[0, 0, 0], [0, 230, 0], [0, 0, 255]]
    with pytest.raises(InputError, match=r"^effect_margin takes"):
        api.Overlay(effect_margin=2)

    Image.fromarray(rgb).save(tmp_path / "a.png")
    Image.new("RGB", (4, 4), "white").save(tmp_path / "white.png")
    model = models.write_linear(tmp_path / "m.onnx", [(0, 9, -9)], -2, (192, 128))
    options = {"backend": "cpu", "route": "copy", "scale": 1 / 255}
    with api.Cutout(tmp_path / "a.png", model, background=tmp_path / "white.png", **options) as cut:
        eventually(lambda: cut.update() and (cut._display.read()[5, 5] == 255).all(), "white")
        assert cut._display.read()[90, 49].tolist() == [0, 230, 0, 255]
