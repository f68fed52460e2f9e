"""Other people's files, against what FFmpeg's filters and Pillow make of them."""

import itertools
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from maskscope.app.runtime.engine import CudaEngine, HostEngine
from maskscope.app.runtime.machine import ROUTES
from maskscope.interop.frames.rgba import quick_rgba, to_rgba
from maskscope.interop.profiling.meter import Meter
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.render.display import Display
from support import models
from support.videos import all_pictures

# Frames, size on the screen, the matrix, and the filters that turn it upright.
VIDEOS = {
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4": (120, (1137, 640), "bt709", ""),
    "bear-vp9-odd-dimensions.webm": (30, (161, 121), "bt601", ""),
    "iibbibb_editlist_videoonly.mp4": (12, (704, 576), "bt601", ""),
    "iss634.gif": (42, (245, 245), "bt601", ""),
    "long_1080p_videoonly_lowbitrate.mp4": (10883, (1920, 1080), "bt709", ""),
    "sample_android_slow_motion.mp4": (7, (1280, 720), "bt601", ""),
    "sample_h262_mpeg_audio.ts": (3, (640, 426), "bt601", ""),
    "sample_rotate_and_reflect.mp4": (30, (720, 1080), "bt709", "cclock_flip"),
    "sample_still_photo.heic": (1, (1080, 1920), "bt601", ""),
}
HDR = {"dolbyVision-hdr.MOV": (4, (720, 1280), "clock"), "hdr10-av1.mp4": (127, (720, 1280), "")}
PICTURES = ("Landscape_6.jpg", "pil123p.png", "pil_sample_cmyk.jpg", "16bit.cropped.tif")


def filtered(frame, turn, scaling):
    graph = av.filter.Graph()
    steps = [("transpose", turn)] * bool(turn) + [("scale", scaling), ("format", "rgba")]
    size = {"width": frame.width, "height": frame.height}
    source = graph.add_buffer(**size, format=frame.format, time_base=frame.time_base)
    graph.link_nodes(source, *(graph.add(*step) for step in steps), graph.add("buffersink"))
    graph.configure()
    graph.push(frame)
    rgba = graph.pull().to_ndarray()
    return rgba[..., :3] * (rgba[..., 3:] / 255)


def first_frames(path, most=40):
    with av.open(str(path)) as container:
        return [frame for frame, _ in zip(container.decode(video=0), range(most), strict=False)]


def test_every_file_is_listed_here(data):
    assert {path.name for path in (data / "media").iterdir()} == {*VIDEOS, *HDR, *PICTURES}


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_seeks_to_what_ffmpeg_shows(opened, data, name):
    length, size, matrix, turn = VIDEOS[name]
    source, frames = opened(data / "media" / name), first_frames(data / "media" / name)
    for index in (len(frames) - 1, len(frames) // 2, 0):
        picture, scaling = source.picture(index), f"{size[0]}:{size[1]}:in_color_matrix={matrix}"
        assert picture.size == size
        assert np.abs(to_rgba(picture)[..., :3] - filtered(frames[index], turn, scaling)).mean() < 2
        assert picture.timestamp == pytest.approx(frames[index].time - frames[0].time)
    assert (bool(source.picture(length - 1)), source.picture(length)) == (True, None)
    assert (source.length, source.damage) == (length, [])


@pytest.mark.parametrize("name", HDR)
def test_hdr_comes_close_to_ffmpegs_own_tone_mapping(opened, data, name):
    length, size, turn = HDR[name]
    pictures, (frame,) = (
        all_pictures(opened(data / "media" / name)),
        first_frames(data / "media" / name, 1),
    )
    ours = to_rgba(pictures[0])[..., :3]
    mapped = filtered(frame, turn, "out_primaries=bt709:out_transfer=bt709:intent=perceptual")
    assert (len(pictures), pictures[0].size) == (length, size)
    # The curves differ in brightness. Without mapping, saturation would be about half.
    assert np.corrcoef(ours.ravel(), mapped.ravel())[0, 1] > 0.99
    saturations = [np.ptp(rgb, axis=2).mean() / rgb.mean() for rgb in (ours, mapped)]
    assert saturations[0] == pytest.approx(saturations[1], rel=0.15)


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_what_pillow_makes_of_it(opened, data, name):
    with Image.open(data / "media" / name) as image:
        rgba = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
        expected = rgba[..., :3] * (rgba[..., 3:] / 255)
        if image.mode == "I;16":  # its range is narrow, so it is stretched
            values = np.asarray(image, float)[..., None]
            expected = (values - values.min()) * 255 / np.ptp(values)
    assert np.abs(to_rgba(opened(data / "media" / name).picture(0))[..., :3] - expected).max() < 1


@pytest.mark.parametrize("name", [*VIDEOS, *HDR, *PICTURES])
def test_the_hosts_picture_is_within_two_levels_of_cudas_on_smooth_areas(opened, data, name):
    picture = opened(data / "media" / name).picture(0)
    exact = to_rgba(picture)
    spread = cv2.morphologyEx(exact, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    is_smooth = spread.max(axis=2) <= 2
    with closing(HostEngine(None, Meter())) as engine:
        apart = np.abs(engine.process(picture).rgba - exact.astype(int))
    assert apart[is_smooth].max(initial=0) <= 2
    assert apart.mean() < 1


@pytest.mark.parametrize("name", [*VIDEOS, *HDR, *PICTURES])
def test_screen_and_model_get_the_same_picture_on_every_backend_and_route(
    context, gpu, opened, data, tmp_path, name
):
    picture, meter = opened(data / "media" / name).picture(0), Meter()
    request = OnnxSpec(models.write_linear(tmp_path / "m.onnx", size=picture.size))
    with closing(CudaEngine(request, gpu, meter)) as cuda:
        cuda.prepare()
        cases = (cuda, to_rgba(picture)), (HostEngine(request, meter), quick_rgba(picture))
        for (engine, expected), route in itertools.product(cases, ROUTES):
            with (
                closing(Display(context, gpu, meter, route)) as display,
                engine.process(picture) as result,
            ):
                display.present(result)
                assert np.array_equal(display.textures.picture.read(), expected)
                labels = display.textures.labels.read()
                brightest = np.take_along_axis(expected, labels[..., None], axis=2)
                assert np.array_equal(brightest[..., 0], expected[..., :3].max(axis=2))
