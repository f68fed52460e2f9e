import ctypes
import itertools
from contextlib import closing, contextmanager

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.frames.gl_input import GlInput
from maskscope.interop.frames.rgba import DeviceConverter, for_model
from maskscope.interop.gl.images import GlBuffer, GlTexture, packing_into
from maskscope.interop.gl.texture_copier import TextureCopier
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import InputError, OwnershipError
from maskscope.models.preprocessing.input_spec import InputSpec, Layout, Preprocessing
from maskscope.models.preprocessing.preprocess import DevicePreprocessor, preprocess
from maskscope.render.gl_objects import Target
from maskscope.render.program import Program
from support.device import own_gpu_bytes, to_host
from support.gl_images import KINDS, Scene
from support.running import on_thread

STATE = (
    *("PACK_ROW_LENGTH", "PACK_ALIGNMENT", "PIXEL_PACK_BUFFER_BINDING", "RASTERIZER_DISCARD"),
    *("ACTIVE_TEXTURE", "TEXTURE_BINDING_2D", "SAMPLER_BINDING", "CURRENT_PROGRAM"),
    *("VERTEX_ARRAY_BINDING", "DRAW_FRAMEBUFFER_BINDING", "RENDERBUFFER_BINDING"),
    *("TRANSFORM_FEEDBACK_BINDING", "TRANSFORM_FEEDBACK_BUFFER_BINDING"),
)


@pytest.fixture
def way(backend, request):
    """The GPU for an input, or None for the way through the host."""
    return request.getfixturevalue("gpu") if backend == "cuda" else None


@pytest.fixture
def scene(context):
    gl, made = context.enter(), []
    yield lambda kind, size=(37, 21): made.append(Scene(gl, kind, size)) or made[-1]
    for image in (scene.image for scene in made):
        if isinstance(image, GlBuffer):
            gl.glDeleteBuffers(1, [image.name])
        else:
            gl.glDeleteTextures([image.name])


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_arrives_unclamped_in_either_order(context, scene, way, kind):
    drawn = scene(kind)
    for flip, bgr in itertools.product((False, True), repeat=2):
        with closing(GlInput(context, drawn.image, way, Meter(), flip, bgr)) as source:
            for _ in range(2):
                expected = drawn.paint()[:: -1 if flip else 1, :, :: -1 if bgr else 1]
                plane = for_model(source.picture())
                assert np.array_equal(plane[..., :3], expected)
                assert (plane[..., 3] == (255 if kind == "GL_RGBA8" else 1)).all()


@pytest.mark.parametrize("size", [(448, 224), (100, 300)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tensor_is_the_same_as_by_the_host_and_no_pixel_crosses(
    context, scene, stream, kind, size
):
    drawn, how = scene(kind, (448, 224)), Preprocessing()
    spec = InputSpec("x", Layout.NCHW, size, np.dtype(np.float32))
    converter, preprocessor = DeviceConverter(stream), DevicePreprocessor(stream, spec, how)
    rgba = DeviceBuffer(stream).array((224, 448, 4), np.uint8)
    with (
        closing(GlInput(context, drawn.image, stream.gpu, stream.meter)) as direct,
        closing(GlInput(context, drawn.image, None, Meter())) as by_host,
    ):
        for _ in range(3):
            stream.meter.reset()  # the first turn uploads the filter's weights
            pixels = drawn.paint()
            preprocessor.run(converter.convert(direct.picture(), rgba))
            tensor = to_host(stream, preprocessor.tensor)
            assert np.array_equal(tensor, preprocess(for_model(by_host.picture()), spec, how))
    traffic = stream.meter.report().bytes_per_frame
    assert traffic[Traffic.TO_HOST] == traffic[Traffic.TO_DEVICE] == 0
    if size == (448, 224) and kind != "GL_RGBA8":
        assert tensor[0, :, 0, 0].tolist() == [-0.5] * 3
        assert np.array_equal(tensor[0], pixels.transpose(2, 0, 1))


@contextmanager
def drivers_remarks(gl):
    remarks = []
    listener = gl.GLDEBUGPROC(lambda *said: remarks.append(ctypes.string_at(said[5], said[4])))
    gl.glDebugMessageCallback(listener, None)
    gl.glEnable(gl.GL_DEBUG_OUTPUT)
    gl.glEnable(gl.GL_DEBUG_OUTPUT_SYNCHRONOUS)
    try:
        yield remarks
    finally:
        gl.glDisable(gl.GL_DEBUG_OUTPUT)


@pytest.mark.parametrize("kind", KINDS)
def test_the_driver_makes_no_copy_to_the_host_either(context, scene, gpu, kind):
    """Our own counters cannot see one, but the driver warns of it."""
    drawn = scene(kind, (448, 224))
    with closing(GlInput(context, drawn.image, gpu, Meter())) as source:
        for _ in range(3):
            drawn.paint()
            with drivers_remarks(context.enter()) as remarks:
                source.picture()
            assert not [remark for remark in remarks if b"HOST memory" in remark]


def test_a_picture_stays_as_it_was_while_others_come_and_after_the_input_closes(
    context, scene, way
):
    drawn = scene("GL_RGBA32F")
    with closing(GlInput(context, drawn.image, way, Meter())) as source:
        kept = [(drawn.paint(), source.picture()) for _ in range(2)]
        for _ in range(20):
            drawn.paint()
            source.picture()
        assert np.array_equal(
            on_thread("other", lambda: for_model(kept[0][1]))[..., :3], kept[0][0]
        )
    assert np.array_equal(for_model(kept[1][1])[..., :3], kept[1][0])


def test_pictures_that_nobody_holds_do_not_leak_gpu_memory(context, scene, stream):
    drawn, rgba = (
        scene("GL_RGB32F", (1920, 1080)),
        DeviceBuffer(stream).array((1080, 1920, 4), "u1"),
    )
    expected, converter, used = drawn.paint(), DeviceConverter(stream), []
    with closing(GlInput(context, drawn.image, stream.gpu, Meter())) as source:
        for count in (6, 54):
            for _ in range(count):
                converter.convert(picture := source.picture(), rgba)
            used.append(own_gpu_bytes(stream.gpu))
    assert used[1] <= used[0]
    assert np.array_equal(to_host(stream, converter.convert(picture, rgba))[..., :3], expected)


@contextmanager
def odd_state(context, scene):
    """Binds other objects everywhere, and checks that they are still bound after the block."""
    gl, buffer = context.enter(), scene("buffer").image.name
    with closing(Target(context)) as target, closing(Program(context, "scene.frag")) as program:
        target.draw_into((2, 2))
        program.run()
        target.bind(3)
        gl.glPixelStorei(gl.GL_PACK_ROW_LENGTH, 50)
        gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 8)
        gl.glBindBuffer(gl.GL_PIXEL_PACK_BUFFER, buffer)
        gl.glBindBufferBase(gl.GL_TRANSFORM_FEEDBACK_BUFFER, 0, buffer)
        before = {name: gl.glGetIntegerv(getattr(gl, f"GL_{name}")) for name in STATE}
        try:
            yield
            assert {name: gl.glGetIntegerv(getattr(gl, f"GL_{name}")) for name in STATE} == before
        finally:
            gl.glPixelStorei(gl.GL_PACK_ROW_LENGTH, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_gl_state_neither_matters_nor_changes(context, scene, way, kind):
    expected = (drawn := scene(kind)).paint()
    with odd_state(context, scene), closing(GlInput(context, drawn.image, way, Meter())) as source:
        assert np.array_equal(for_model(source.picture())[..., :3], expected)


def test_the_relay_packs_three_channels_into_its_buffer(context, scene):
    gl, expected = context.enter(), (drawn := scene("GL_RGB32F")).paint()
    with odd_state(context, scene):
        copier = TextureCopier(gl, drawn.image.name, 37 * 21)
        copier.fill()
        with packing_into(gl, copier.buffer):
            data = gl.glGetBufferSubData(gl.GL_PIXEL_PACK_BUFFER, 0, expected.nbytes)
        copier.delete()
    assert bytes(data) == expected.tobytes()


def test_the_relay_does_not_bring_back_a_program_that_was_deleted_in_use(context, scene):
    gl, texture = context.enter(), scene("GL_RGB32F").image.name
    with closing(Target(context)) as target, closing(Program(context, "scene.frag")) as program:
        target.draw_into((2, 2))
        program.run()
    TextureCopier(gl, texture, 37 * 21).delete()
    assert (gl.glGetError(), gl.glGetIntegerv(gl.GL_CURRENT_PROGRAM)) == (0, 0)


def test_what_is_no_picture_is_refused_with_the_cause(context, scene, way):
    gl, cube = context.enter(), int(context.enter().glGenTextures(1))
    gl.glBindTexture(gl.GL_TEXTURE_CUBE_MAP, cube)
    for image, cause in (
        (GlTexture(9999), "no texture 9999"),
        (GlTexture(cube), "not a GL_TEXTURE_2D"),
        (GlBuffer(9999, (1, 1)), "no buffer 9999"),
        (GlBuffer(scene("buffer").image.name, (38, 21)), "no picture of 38×21"),
        (scene("GL_RGB8").image, "use one of GL_RGBA8, "),
        (scene("GL_RGBA8", (0, 0)).image, "is empty"),
    ):
        with pytest.raises(InputError, match=cause):
            GlInput(context, image, way, Meter())
    gl.glDeleteTextures([cube])


def test_another_thread_and_a_change_of_size_are_refused(context, scene):
    gl = context.enter()
    with closing(GlInput(context, scene("GL_RGBA8").image, None, Meter())) as source:
        with pytest.raises(OwnershipError, match="stranger"):
            on_thread("stranger", source.picture)
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, gl.GL_RGBA8, 5, 5, 0, gl.GL_RGB, gl.GL_FLOAT, None)
        with pytest.raises(InputError, match="changed its size"):
            source.picture()
