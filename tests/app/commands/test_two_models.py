"""Several outputs at once, and a second model beside the first."""

import json

import numpy as np
import pytest
from PIL import Image

from maskscope.app.commands import bench, score, shot
from maskscope.app.options.common import Options, TruthOptions
from maskscope.app.options.onnx import OnnxOptions
from maskscope.interop.system.errors import InputError
from maskscope.render.palette import colour_of
from maskscope.render.style import BesideView, View
from support import models
from support.detectors import write_colour_detector
from support.running import pixels, succeed

SCENE, RED, GREEN = models.two_boxes()
IN_RED, IN_GREEN, OUTSIDE = (32, 24), (32, 72), (4, 4)
ORANGE = 255, 140, 26


@pytest.fixture(params=["copy", pytest.param("zero-copy", marks=pytest.mark.gpu)])
def where(request):
    if request.param == "zero-copy":
        request.getfixturevalue("gpu")
    return {"display": request.param, "backend": "cpu" if request.param == "copy" else "cuda"}


@pytest.fixture
def files(tmp_path):
    """`two.onnx` has an output for each colour. The others find red, or both, given bytes."""
    Image.fromarray(SCENE).save(tmp_path / "scene.png")
    graph = """(float[1,3,64,96] x) => (float[1,1,64,96] red, float[1,1,64,96] green) {
        r, g, b = Split<axis=1>(x)  red = Sub(r, half)  green = Sub(g, half) }"""
    models.write(tmp_path / "two.onnx", graph, half=np.float32(0.5))
    for name, weights in (("red", (1, 0, 0)), ("both", (1, 1, 0))):
        models.write_linear(tmp_path / f"{name}.onnx", [weights], -128, (96, 64))
    (tmp_path / "truth").mkdir()
    Image.fromarray((RED | GREEN).astype(np.uint8)).save(tmp_path / "truth" / "scene.png")
    return tmp_path


def options(files, model, beside=None, onnx=None, **more):
    paths = {
        "model": str(files / f"{model}.onnx"),
        "beside": beside and str(files / f"{beside}.onnx"),
    }
    onnx = OnnxOptions(**{"scale": "1", "kind": "mask"} if onnx is None else onnx)
    return Options(str(files / "scene.png"), onnx=onnx, **paths, **{"backend": "cpu"} | more)


def drawn(files, *arguments, **more):
    shot.run(options(files, *arguments, **more).settings(), files / "out.png", None, ui=False)
    return pixels(files / "out.png")[..., :3]


def colours(picture, *places):
    return [tuple(picture[place].tolist()) for place in places]


def test_several_outputs_are_drawn_each_in_its_colour_and_the_last_named_is_exported(files, where):
    both = {"tensor": ["red", "green"], "scores": "logits"}
    picture = drawn(files, "two", onnx=both, view=View.MASK, **where)
    assert colours(picture, IN_GREEN, IN_RED, OUTSIDE) == [colour_of(1), colour_of(2), (0, 0, 0)]
    named = "--tensor=green", "--tensor=red", "--save-project=p.maskscope", "--opacity=1"
    succeed("export", "scene.png", "--model=two.onnx", *named, "--masks=m", cwd=files)
    assert np.array_equal(pixels(files / "m" / "scene.png"), RED)
    shot.run(Options(str(files / "p.maskscope"), **where).settings(), files / "p.png", None, False)
    assert colours(pixels(files / "p.png"), IN_RED, IN_GREEN) == [colour_of(1), colour_of(2)]


def test_two_models_show_as_a_wipe_as_halves_or_as_their_difference(files, where):
    def both(view):
        return drawn(files, "red", "both", view=View.MASK, beside_view=view, **where)

    on, off = colour_of(1), (0, 0, 0)
    assert colours(both(None), IN_RED, IN_GREEN, (4, 48)) == [on, on, (255, 255, 255)]
    halves = both(BesideView.HALVES)
    assert halves.shape[:2] == (64, 192)
    assert colours(halves, IN_RED, IN_GREEN, (32, 96 + 24), (32, 96 + 72)) == [on, off, on, on]
    difference = both(BesideView.DIFFERENCE).astype(int)
    assert np.array_equal(np.abs(difference - ORANGE).max(axis=-1) <= 1, GREEN)


def test_each_has_its_score_and_its_time(files, capsys):
    given = options(files, "red", "both")
    score.run(given.settings(TruthOptions(files / "truth")), as_json=True)
    first = json.loads(capsys.readouterr().out)
    assert (first["classes"][1]["iou"], first["beside"]["classes"][1]["iou"]) == (0.5, 1)
    assert first["beside"]["model"] == "both.onnx"
    bench.run(given.settings(), as_json=True)
    figures = json.loads(capsys.readouterr().out)
    times = [figures["stages"][name]["p50"] for name in ("inference", "beside_inference")]
    assert [(m["name"], m["ms"]) for m in figures["models"]] == [
        *zip(("red.onnx", "both.onnx"), times, strict=True)
    ]


def test_the_second_is_set_up_as_the_first_unless_its_own_file_says(files, capsys):
    (files / "both.maskscope.toml").write_text('scale = "1/255"')
    picture = drawn(files, "red", "both", view=View.MASK)
    assert colours(picture, IN_RED, IN_GREEN) == [colour_of(1), (0, 0, 0)]
    write_colour_detector(files / "detector.onnx")
    drawn(files, "red", "detector", onnx={"scale": "1"})
    assert "detector.onnx: It gets the scale of the model beside it" in capsys.readouterr().err


def test_a_project_keeps_both_and_no_output_replaces_either(files):
    pair = "--model=red.onnx", "--beside=both.onnx", "--beside-view=halves", "--scale=1"
    succeed("export", "scene.png", *pair, "--save-project=p.maskscope", cwd=files)
    settings = Options(str(files / "p.maskscope"), backend="cpu").settings()
    shot.run(settings, files / "out.png", None, ui=False)
    assert pixels(files / "out.png").shape[:2] == (64, 192)
    assert files / "both.onnx" in list(settings.files())
    (files / "both.onnx").unlink()
    with pytest.raises(InputError, match="--beside none"):
        Options(str(files / "p.maskscope")).settings()
    assert not Options(str(files / "p.maskscope"), beside="none").settings().companions


def test_two_trackers_keep_their_masks_apart(files, tiny, where):
    given = Options(
        str(files / "scene.png"), str(tiny), beside=str(tiny), box=["12,16,36,48"], view=View.MASK,
        beside_view=BesideView.HALVES, onnx=OnnxOptions(size="128"), **where
    )  # fmt: skip
    shot.run(given.settings(), files / "out.png", None, ui=False)
    left, right = np.hsplit(pixels(files / "out.png"), 2)
    assert np.array_equal(left, right)
    assert colours(left, IN_RED, IN_GREEN) == [colour_of(1), (0, 0, 0)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "red.onnx", "beside": "sam2"}, "give SAM 2.1 as --model"),
        ({"model": "red.onnx", "detector": "both.onnx"}, "--detector is for SAM 2.1"),
        ({"model": "red.onnx", "everything": True}, "--everything is for SAM 2.1"),
        ({"model": "none", "beside": "red.onnx"}, "need a main model"),
        ({"detector": "sam2"}, "is no detector"),
        ({"detect_every": 3}, "--detect-every is for --detector"),
        ({"beside_view": BesideView.WIPE}, "--beside-view is for --beside"),
    ],
)
def test_a_combination_that_cannot_run_is_refused(files, monkeypatch, given, cause):
    monkeypatch.chdir(files)
    with pytest.raises(InputError, match=cause):
        Options("scene.png", **given).settings().load_request.combined()
