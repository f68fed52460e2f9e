import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.system.errors import InputError
from maskscope.models.preprocessing.input_spec import Fit, InputSpec, Layout, Preprocessing, Resize
from maskscope.models.preprocessing.preprocess import (
    DevicePreprocessor,
    fitted,
    input_preview,
    preprocess,
)
from maskscope.models.preprocessing.resize import filter_table
from support.device import to_device, to_host
from support.scores import result_of, wild_floats

HOW = Preprocessing(1 / 128, (0.1, 0.2, 0.3), (0.5, 1.0, 2.0), bgr=True)
LAYOUTS = Layout.NCHW, Layout.NHWC
PEERS = {
    Resize.PILLOW: lambda a, size: Image.fromarray(a).resize(size, Image.Resampling.BILINEAR),
    Resize.BICUBIC: lambda a, size: Image.fromarray(a).resize(size, Image.Resampling.BICUBIC),
    Resize.OPENCV: cv2.resize,
}


@pytest.fixture
def across_first(monkeypatch):
    """The kernels' order of passes. Pillow 13 takes the other where mostly the height shrinks."""
    plain = Image.Image.resize
    monkeypatch.setattr(
        Image.Image,
        "resize",
        lambda image, size, how: plain(plain(image, (size[0], image.height), how), size, how),
    )


def in_bytes(rgba, size, channels=3, **how):
    spec = InputSpec("x", Layout.HWC, size, np.dtype(np.uint8), channels)
    return preprocess(rgba, spec, Preprocessing(scale=1, **how))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_input_is_pillows_resize_normalised_in_the_models_channel_order(layout):
    rgba = result_of(None, (101, 57)).rgba
    tensor = preprocess(rgba, InputSpec("x", layout, (32, 24), np.dtype(np.float32)), HOW)
    rgb = np.asarray(Image.fromarray(rgba[..., :3]).resize((32, 24), Image.Resampling.BILINEAR))
    expected = (rgb[None, ..., ::-1] / 128 - HOW.mean) / HOW.std
    assert np.allclose(tensor, expected if layout == "NHWC" else expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("resize", Resize)
@pytest.mark.parametrize("size", [(32, 24), (40, 20), (80, 40), (197, 113), (1, 1)], ids=str)
def test_a_crop_is_resized_to_the_bytes_of_pillow_or_opencv(resize, size):
    rgba = result_of(None, (101, 57)).rgba
    expected = PEERS[resize](rgba[7:47, 11:91, :3].copy(), size)
    assert np.array_equal(in_bytes(rgba, size, crop=(11, 7, 91, 47), resize=resize), expected)


@pytest.mark.parametrize("resize", Resize)
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(640, 360), (1024, 1024), (1300, 90)], ids=str)
def test_a_large_picture_shows_no_seams_between_its_stripes(resize, mode, size):
    rgba = result_of(None, (1301, 733)).rgba
    whole = np.asarray(Image.fromarray(rgba).convert(mode))[2:, 1:].copy()
    found = in_bytes(rgba, size, len(mode), crop=(1, 2, 1301, 733), resize=resize)
    assert np.array_equal(found, np.atleast_3d(PEERS[resize](whole, size)))


@pytest.mark.parametrize("resize", [Resize.PILLOW, Resize.BICUBIC])
def test_pillow_gives_the_bytes_of_the_kernels_tables_in_their_order(across_first, resize):
    expected = rgba = result_of(None, (30, 200)).rgba
    for count in (97, 64):
        lines = expected.swapaxes(0, 1).astype(int)
        table = filter_table(len(lines), count, resize)
        at = (table[:, :1] + np.arange(table.shape[1] - 1)).clip(max=len(lines) - 1)
        sums = np.einsum("nt,nt...->n...", table[:, 1:], lines[at])
        expected = (sums + (1 << 21) >> 22).clip(0, 255)
    assert np.array_equal(in_bytes(rgba, (97, 64), resize=resize), expected[..., :3])


def test_every_item_of_a_batch_gets_the_picture():
    for rgba in (result_of(None, (101, 57)).rgba, wild_floats((101, 57))):
        one, three = (
            preprocess(rgba, InputSpec("x", Layout.NHWC, (9, 7), np.dtype("f4"), batch=n), HOW)
            for n in (1, 3)
        )
        assert np.array_equal(three, one.repeat(3, axis=0), equal_nan=True)


@pytest.mark.parametrize("size", [(160, 90), (50, 200)])
def test_a_letterbox_is_centred_between_bars(size):
    rgba = result_of(None, size).rgba
    image, grey = Image.fromarray(rgba[..., :3]), (114,) * 3
    expected = ImageOps.pad(image, (64, 64), Image.Resampling.BILINEAR, grey)
    assert np.array_equal(in_bytes(rgba, (64, 64), fit=Fit.LETTERBOX, pad=114), expected)


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
def test_one_channel_is_grey_and_a_second_or_fourth_is_opaque(mode):
    rgba = result_of(None, (101, 57)).rgba
    expected = Image.fromarray(rgba).convert(mode).resize((32, 24), Image.Resampling.BILINEAR)
    assert np.array_equal(in_bytes(rgba, (32, 24), len(mode)), np.atleast_3d(expected))


def test_a_crop_ends_at_the_edge_and_must_meet_the_picture():
    rgba = result_of(None, (40, 30)).rgba
    assert np.array_equal(in_bytes(rgba, (10, 20), crop=(30, 10, 99, 99)), rgba[10:, 30:, :3])
    with pytest.raises(InputError, match="does not fit the picture, which is 40×30"):
        in_bytes(rgba, (8, 8), crop=(40, 0, 50, 10))


def test_floats_are_resized_as_pillow_does_and_not_clamped():
    plane = np.random.default_rng(0).uniform(-3, 3, (57, 101, 4)).astype(np.float32)
    tensor = preprocess(plane, InputSpec("x", Layout.NHWC, (32, 64), np.dtype(np.float32)), HOW)
    channels = (Image.fromarray(plane[..., channel]) for channel in (2, 1, 0))
    bgr = np.dstack([image.resize((32, 64), Image.Resampling.BILINEAR) for image in channels])
    assert np.allclose(tensor[0], (bgr * 255 / 128 - HOW.mean) / HOW.std, atol=1e-4)


def test_float_pixels_are_clipped_to_the_brightest_that_a_model_takes(backend, request):
    rgba = np.float32([[[65504, -1e6, 2, 1]]])
    spec = InputSpec("x", Layout.HWC, (1, 1), np.dtype(np.float16), brightest=64)
    tensor = preprocess(rgba, spec, Preprocessing())
    if backend == "cuda":
        stream = request.getfixturevalue("stream")
        preprocessor = DevicePreprocessor(stream, spec, Preprocessing())
        preprocessor.run(to_device(stream, rgba))
        tensor = to_host(stream, preprocessor.tensor)
    assert tensor.tolist() == [[[64, -64, 2]]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_kernels_give_the_same_bytes_at_any_size(stream, across_first, layout, dtype):
    spec = InputSpec("x", layout, (97, 64), np.dtype(dtype))
    preprocessor = DevicePreprocessor(stream, spec, HOW)
    for size in ((1920, 1080), (97, 64), (1, 1), (30, 200), (98, 63), (7680, 4320), (31, 17)):
        rgba = result_of(None, size).rgba
        preprocessor.run(to_device(stream, rgba))
        assert np.array_equal(to_host(stream, preprocessor.tensor), preprocess(rgba, spec, HOW))
        if size[0] < 2000:
            preprocessor.run(to_device(stream, floats := wild_floats(size)))
            expected = preprocess(floats, spec, HOW)
            assert np.array_equal(to_host(stream, preprocessor.tensor), expected, equal_nan=True)


@pytest.mark.parametrize("seed", range(60))
def test_the_kernels_agree_on_any_input_and_framing(stream, across_first, seed):
    random = np.random.default_rng(seed)
    layout, dtype = list(Layout)[seed % 6], [np.float32, np.float16, np.uint8][seed // 6 % 3]
    channels = int(random.integers(1, 5)) if "C" in layout else 1
    size, source = (tuple(random.integers(5, 90, 2).tolist()) for _ in range(2))
    spec = InputSpec("x", layout, size, np.dtype(dtype), channels, 1 + 2 * ("N" in layout))
    normalisation = (1, (0,), (1,)) if dtype == np.uint8 else (HOW.scale, HOW.mean, HOW.std)
    preprocessor = DevicePreprocessor(stream, spec, HOW)
    seen = DeviceBuffer(stream).array((*size[::-1], 4), np.uint8)
    for resize in Resize:
        crop = (1, 2, source[0] - 1, 200) if random.random() < 0.5 else None
        bgr, fit = bool(random.integers(2)), list(Fit)[random.integers(2)]
        preprocessor.how = how = Preprocessing(*normalisation, bgr, crop, fit, 114, resize)
        for rgba in (result_of(None, source).rgba, wild_floats(source)):
            preprocessor.run(to_device(stream, rgba), seen)
            tensor = to_host(stream, preprocessor.tensor)
            assert np.array_equal(tensor, preprocess(rgba, spec, how), equal_nan=True)
            assert np.array_equal(to_host(stream, seen), input_preview(fitted(rgba, spec, how)))
