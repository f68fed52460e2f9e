import ctypes
import json
import logging
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from maskscope.app import api
from maskscope.app.media.demo import nearest_balloon
from maskscope.interop.frames.rgba import to_rgba
from maskscope.interop.gl.context import release_current
from maskscope.interop.gl.egl import EglContext
from maskscope.models.sam2.spec import SamSpec
from maskscope.render.palette import palette
from support import models, tracking
from support.running import environment, eventually, on_thread
from support.videos import write_video

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    """A fallback is a warning, which would fail a test."""
    monkeypatch.setattr(logging.getLogger("maskscope"), "disabled", True)


@pytest.fixture
def model(tmp_path, backend):
    with api.Segmenter(models.write_linear(tmp_path / "m.onnx"), backend=backend, scale=1) as made:
        yield made


@pytest.fixture
def gl(context):
    return context.enter()


def texels(gl, texture):
    pixels = np.empty((texture.height, texture.width, 4), np.uint8)
    gl.glBindTexture(gl.GL_TEXTURE_2D, texture.name)
    gl.glGetTexImage(
        gl.GL_TEXTURE_2D, 0, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, ctypes.c_void_p(pixels.ctypes.data)
    )
    return pixels


def test_importing_it_loads_neither_gl_nor_cuda():
    code = "import sys, maskscope.app.api; print(*{n.split('.')[0] for n in sys.modules})"
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "maskscope" in loaded
    assert not loaded & {"cuda", "OpenGL", "glfw", "imgui_bundle", "onnxruntime", "torch"}


def test_every_form_of_a_frame_gives_the_same_ids(model):
    rgba = np.dstack([RGB, RGB[..., :1]])
    backwards = RGB[..., ::-1].copy()[..., ::-1]
    for frame in (RGB, rgba, RGB.transpose(2, 0, 1)[None], backwards, RGB / 255):
        ids = model.segment(frame).numpy()
        assert ids.dtype == np.uint8
        assert np.array_equal(ids, RGB.argmax(axis=2))


def test_wrong_calls_name_their_cause_and_leave_it_usable(model):
    for frame, cause in (
        ([[1]], "list is no array"),
        (RGB[..., 0], r"not \(24, 32\)"),
        (RGB[:0], r"not \(0, 32, 3\)"),
        (np.int32(RGB), "not int32"),
    ):
        with pytest.raises(api.InputError, match=cause):
            model.segment(frame)
    with pytest.raises(api.OwnershipError, match="thread 'other"):
        on_thread("other", lambda: model.segment(RGB))
    first, second = model.segment(RGB), model.segment(RGB)
    with pytest.raises(api.OwnershipError, match="another frame"):
        first.numpy()
    with pytest.raises(api.InputError, match="CUDA array"):
        second.copy_to(np.empty((24, 32), np.uint8))
    model.close()
    with pytest.raises(api.OwnershipError, match="closed"):
        model.segment(RGB)


def test_a_model_that_cannot_be_made_says_why(tmp_path):
    path = models.write_linear(tmp_path / "m.onnx")
    for make, cause in (
        (lambda: api.Segmenter(path, meen=1), "unknown key 'meen'"),
        (lambda: api.Segmenter(path, std=0), "std in the call"),
        (lambda: api.Segmenter(path, backend="tpu"), "no backend 'tpu'"),
        (lambda: api.Segmenter("sam2"), "Tracker"),
        (lambda: api.Tracker(tmp_path / "nowhere"), "nowhere"),
        (lambda: api.Overlay(view="pretty"), "view takes"),
    ):
        with pytest.raises(api.InputError, match=cause):
            make()


def test_a_mask_prompt_is_its_frames_result_and_is_tracked(tiny, backend):
    pictures = tracking.small_demo(3)
    first, _, last = map(tracking.red_balloon, pictures)
    with api.Tracker(tiny, size=256, backend=backend) as tracker:
        for prompt, cause in (
            ({"mask": first[:, :99]}, "The mask is 99×360, and the picture is 640×360"),
            ({"mask": first & False}, "empty"),
            ({"mask": first, "points": [(5, 5)]}, "not both"),
        ):
            tracker.prompt(4, **prompt)
            with pytest.raises(api.InputError, match=cause):
                tracker.track(to_rgba(pictures[0]))
        for mask, cause in ((first[None], "H×W"), (first * 0.5, "threshold"), ("a", "H×W")):
            with pytest.raises(api.InputError, match=cause):
                tracker.prompt(4, mask=mask)
        tracker.prompt(4, mask=first * np.uint8(255))
        found = [tracker.track(to_rgba(picture)).numpy() for picture in pictures]
    assert np.array_equal(found[0], 4 * first)
    assert tracking.iou(found[2] == 4, last) > 0.85


def test_the_tracker_gives_the_viewers_masks_and_objects_come_and_go(tiny, backend, request):
    pictures, gpu = (
        tracking.read_all("demo", 3),
        backend == "cuda" and request.getfixturevalue("gpu"),
    )
    frames = list(map(to_rgba, pictures))
    with tracking.driver(SamSpec(tiny, 256), gpu or None) as sam:
        editor = tracking.with_boxes(pictures[0], {7: nearest_balloon(0)})
        expected = [sam.labels(editor, picture, 1) for picture in pictures]
    with api.Tracker(tiny, size=256, backend=backend) as tracker:
        assert not tracker.track(frames[0]).numpy().any()
        tracker.reset()
        tracker.prompt(7, box=np.array(nearest_balloon(0)))
        reused = np.empty_like(frames[0])
        for frame, ids in zip(frames, expected, strict=True):
            reused[...] = frame
            assert np.array_equal(tracker.track(reused).numpy(), ids)
        tracker.prompt(3, points=[(2000, 1)])
        with pytest.raises(api.InputError, match="outside the picture"):
            tracker.track(frames[2])
        tracker.prompt(3, points=[(890, 330)])
        assert np.unique(tracker.track(frames[2]).numpy()).tolist() == [0, 3, 7]
        tracker.remove(7)
        assert np.unique(tracker.track(frames[2]).numpy()).tolist() == [0, 3]


def test_an_overlay_gives_a_texture_with_or_without_a_frame(gl):
    scores = np.float32(RGB.transpose(2, 0, 1))
    with api.Overlay(view="mask") as overlay:
        bare = texels(gl, overlay.show(scores))
        assert np.array_equal(bare[..., 3] > 0, scores.argmax(axis=0) > 0)
        assert np.array_equal(bare[..., :3], palette(3)[scores.argmax(axis=0)])
        one = texels(gl, overlay.show(scores[0] / 255, RGB, probabilities=True))
        assert np.array_equal(one[..., :3].any(axis=2), RGB[..., 0] > 127)
        assert (one[..., 3] == 255).all()
        with pytest.raises(api.InputError, match="not int64"):
            overlay.show(scores.argmax(axis=0))


def test_an_overlay_needs_its_own_context_to_be_current(context):
    release_current()
    with pytest.raises(api.UnavailableError, match="No OpenGL context is current"):
        api.Overlay()
    context.enter()
    with api.Overlay() as overlay, closing(EglContext()) as other:
        other.enter()
        with pytest.raises(api.OwnershipError, match="not current"):
            overlay.draw()
        context.enter()


def test_a_cutout_returns_at_once_and_raises_later(gl, tmp_path):
    with api.Cutout(write_video(tmp_path / "v.mp4"), tmp_path / "missing.onnx") as cutout:
        with pytest.raises(api.InputError, match=r"missing\.onnx"):
            eventually(cutout.update)
        cutout.draw()


# With arrays in CUDA


@pytest.fixture
def torch(gpu):
    import torch

    return torch


@pytest.mark.parametrize("runs_on", ["cuda", "cpu"])
def test_device_frames_of_any_layout_give_ids_of_any_type(torch, tmp_path, runs_on):
    import cupy

    tensor = torch.tensor(RGB, device="cuda")
    planar = (tensor.permute(2, 0, 1).contiguous() / 255).half()
    reversed_ = cupy.asarray(RGB[::-1].copy())[::-1]
    with api.Segmenter(models.write_linear(tmp_path / "m.onnx"), backend=runs_on, scale=1) as model:
        for frame, kind in ((tensor, torch.uint8), (planar, torch.int32), (reversed_, torch.int16)):
            ids = torch.full((32, 24), 9, dtype=kind, device="cuda").T
            model.segment(frame).copy_to(ids)
            assert np.array_equal(ids.cpu(), RGB.argmax(axis=2))
        for wrong, cause in ((tensor.bfloat16(), "bfloat16"), (planar.requires_grad_(), "detach")):
            with pytest.raises(api.InputError, match=cause):
                model.segment(wrong)
        with pytest.raises(api.InputError, match=r"need a \(24, 32\) array"):
            model.segment(tensor).copy_to(tensor)


@pytest.mark.parametrize("route", ["zero-copy", "copy"])
def test_scores_are_read_after_their_stream_and_before_the_call_returns(torch, gl, route):
    with api.Overlay(view="mask", route=route) as overlay, torch.cuda.stream(torch.cuda.Stream()):
        scores = torch.zeros((4, 270, 480), device="cuda")
        for label in (1, 2, 3, 1, 2, 3):
            torch.cuda._sleep(20_000_000)
            scores[label] = 1
            texture = overlay.show(scores, size=(1920, 1080))
            scores.zero_()
            assert (texels(gl, texture)[..., :3] == palette(4)[label]).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cupti_sees_no_copy_to_or_from_the_host(torch, gl, tmp_path):
    def copies(route):
        with (
            api.Segmenter(models.write_linear(tmp_path / "m.onnx"), backend="cuda") as model,
            api.Overlay(route=route) as overlay,
            api.Overlay(route=route) as other,
            api.TextureInput(other.show(scores, frame).name, route=route) as texture,
        ):

            def annotations():
                other.show(scores, frame)
                overlay.show(model.segment(texture))
                model.segment(frame).copy_to(ids)

            annotations()
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as seen:
                annotations()
            seen.export_chrome_trace(trace := str(tmp_path / f"{route}.json"))
        names = {
            event.get("name", "") for event in json.loads(Path(trace).read_text())["traceEvents"]
        }
        assert "decode_labels" in names
        return {name for name in names if name.startswith(("Memcpy HtoD", "Memcpy DtoH"))}

    scores, frame = torch.rand((5, 20, 30), device="cuda"), torch.tensor(RGB, device="cuda")
    ids = torch.empty((24, 32), dtype=torch.uint8, device="cuda")
    assert not copies("zero-copy")
    assert copies("copy")


class Place:
    """A path that is no `Path`."""

    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return os.fsencode(self.path)


@pytest.mark.parametrize("given", [str, Path, Place])
def test_any_path_like_names_a_model_its_labels_and_a_second_picture(tmp_path, given):
    rgba, red, _ = models.two_boxes()
    Image.fromarray(rgba * np.uint8([0, 1, 0, 1])).save(tmp_path / "empty.png")
    (tmp_path / "names.txt").write_text("0: background\n1: box")
    path = given(models.write_matting(tmp_path / "m.onnx", "64,96"))
    with pytest.raises(api.InputError, match="second picture for 'bgr'"):
        api.Segmenter(path, backend="cpu")
    files = {"labels": given(tmp_path / "names.txt"), "set": {"bgr": given(tmp_path / "empty.png")}}
    with api.Segmenter(path, backend="cpu", **files) as model:
        assert model.names == ("background", "box")
        assert np.array_equal(model.segment(rgba).numpy(), red)


def test_a_pixel_that_is_no_number_does_not_spoil_the_tracker(tiny, backend):
    clean = models.two_boxes()[0][..., :3] / np.float32(255)
    spoilt = clean.copy()
    spoilt[0, 0], spoilt[20, 20, 0], spoilt[20, 70, 1] = (np.nan, -np.inf, np.nan), np.inf, 3e38
    with api.Tracker(tiny, size=128, backend=backend) as tracker:

        def masks(*frames):
            tracker.reset()
            tracker.prompt(1, box=(12, 16, 36, 48))
            return [tracker.track(frame).numpy() for frame in frames]

        expected = masks(clean, clean, clean)
        assert expected[-1].any()
        assert np.array_equal(masks(spoilt, spoilt, clean), expected)
        spoilt[60, 90] = np.finfo(np.float16).max
        assert np.mean(masks(clean, spoilt, clean)[-1] == expected[-1]) > 0.98
