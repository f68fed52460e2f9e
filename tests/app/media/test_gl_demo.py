import json

import numpy as np
import pytest
from PIL import Image

from maskscope.app.media.gl_demo import red_ball
from maskscope.interop.frames.rgba import for_model, to_rgba
from support import models
from support.running import maskscope, on_thread


def is_red(rgba):
    return rgba[..., 0] > 2.5 * rgba[..., 1]


def test_the_scene_is_upright_and_its_highlights_are_not_clamped(opened):
    source = opened("demo:gl")
    picture = on_thread("reader", lambda: source.picture(20))
    rows, columns = np.nonzero(is_red(to_rgba(picture)))
    found = columns.min(), rows.min(), columns.max(), rows.max()
    assert found == pytest.approx(red_ball(20), abs=6)
    assert for_model(picture).max() > 1.2
    assert (source.length, source.picture(360)) == (360, None)


def test_a_model_sees_the_scene(tmp_path, backend):
    model = models.write_linear(tmp_path / "m.onnx", [(4, -10, 0)], 0)
    options = "demo:gl", "--model", model, "--backend", backend, "--frames", 30
    assert maskscope("export", *options, "--masks", tmp_path / "out").returncode == 0
    with Image.open(tmp_path / "out" / "00029.png") as mask:
        assert mask.getbbox() == pytest.approx(red_ball(29), abs=25)


def test_without_cuda_it_goes_through_the_host_and_says_so():
    run = maskscope(
        "bench", "demo:gl", "--model=none", "--frames=3", "--json", CUDA_VISIBLE_DEVICES=""
    )
    assert "Reading demo:gl through the host: " in run.stderr
    assert json.loads(run.stdout)["bytes_per_frame"]["to_host"] > 960 * 540


def test_no_pixel_crosses_to_the_host_from_scene_to_screen(gpu, tiny):
    run = maskscope("bench", "demo:gl", "--model", tiny, "--frames=40", "--json")
    figures = json.loads(run.stdout)
    assert (figures["backend"], figures["display"], run.stderr) == ("cuda", "zero-copy", "")
    assert figures["host_bytes_per_frame"] == 0
