import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from maskscope.interop.cuda.arrays import Memory
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.registered import RegisteredBuffer
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import OwnershipError
from maskscope.render.display import Display
from maskscope.render.gl_objects import R8UI, RGBA8, StagingBuffer, Texture
from maskscope.render.style import Style
from support.device import own_gpu_bytes
from support.running import on_thread
from support.scores import result_of, smooth_scores

BOTH_THREADS = "belongs to thread 'MainThread' and was called from thread 'stranger"


@pytest.fixture
def buffer(context, stream):
    with closing(RegisteredBuffer(context, stream, 64)) as opened:
        yield opened


def use(block):
    with block:
        pass


def test_gl_from_another_thread_names_both_threads(context):
    with closing(Texture(context, RGBA8)) as texture:
        for call in (context.enter, context.close, texture.read, texture.close):
            with pytest.raises(OwnershipError, match=BOTH_THREADS):
                on_thread("stranger", call)
        assert texture.read().shape == (1, 1, 4)


def test_closing_a_context_closes_its_objects_and_may_be_repeated():
    context = EglContext()
    texture = Texture(context, RGBA8)
    for closable in (context, context, texture):
        closable.close()
    with pytest.raises(OwnershipError, match="Texture was used after it was closed"):
        texture.read()
    with pytest.raises(OwnershipError, match="context was used after it was closed"):
        Texture(context, RGBA8)


def test_two_contexts_on_one_thread_keep_their_objects_apart(context):
    with closing(Texture(context, RGBA8)) as ours, closing(EglContext()) as other:
        theirs = Texture(other, RGBA8)
        ours.write(np.full((1, 1, 4), 1))
        theirs.write(np.full((1, 1, 4), 2))
        assert (ours.read().max(), theirs.read().max()) == (1, 2)


def test_a_view_cannot_reach_past_its_memory():
    assert Memory(0, 24).view((2, 3), np.float32).strides == (12, 4)
    with pytest.raises(OwnershipError, match="does not fit in 24 bytes"):
        Memory(0, 24).view((2, 3), np.float32, offset=4)


def test_what_cuda_writes_arrives_in_a_texture(context, stream, buffer):
    pixels = np.arange(64, dtype=np.uint8).reshape(4, 4, 4)
    with buffer.mapped() as memory:
        stream.upload(memory.view(pixels.shape, np.uint8), pixels)
    with closing(Texture(context, RGBA8)) as texture:
        texture.reshape((4, 4))
        with buffer.unpacking():
            texture.write_from_buffer(0)
        assert np.array_equal(texture.read(), pixels)
    gl = context.enter()
    assert gl.glGetIntegerv(gl.GL_PIXEL_UNPACK_BUFFER_BINDING) == 0


def test_register_map_and_unregister_from_another_thread_name_both_threads(context, stream, buffer):
    for call in (
        lambda: RegisteredBuffer(context, stream, 64),
        lambda: use(buffer.mapped()),
        buffer.close,
    ):
        with pytest.raises(OwnershipError, match=BOTH_THREADS):
            on_thread("stranger", call)
    use(buffer.mapped())


def test_a_mapped_buffer_cannot_be_mapped_bound_or_closed(buffer):
    with buffer.mapped():
        for call in (lambda: use(buffer.mapped()), lambda: use(buffer.unpacking()), buffer.close):
            with pytest.raises(OwnershipError, match="while it is mapped"):
                call()
    with buffer.unpacking(), pytest.raises(OwnershipError, match="while it is bound in GL"):
        use(buffer.mapped())


def test_the_pointer_ends_with_the_block_even_after_an_error(stream, buffer):
    with pytest.raises(ZeroDivisionError), buffer.mapped() as memory:
        _ = 1 / 0
    with pytest.raises(OwnershipError, match="after it was unmapped"):
        stream.zero(memory.view((64,), np.uint8))
    use(buffer.mapped())


def test_a_closed_buffer_cannot_be_mapped(buffer):
    buffer.close()
    with pytest.raises(OwnershipError, match="RegisteredBuffer was used after it was closed"):
        use(buffer.mapped())


def test_a_closed_gpu_cannot_be_used(gpu):
    second = Gpu()
    second.close()
    second.close()
    with pytest.raises(OwnershipError, match="GPU was used after it was closed"):
        second.bind()
    assert gpu.used_bytes() > 0


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_200_open_and_close_cycles_leak_nothing(context, gpu):
    result = result_of(smooth_scores(5), (1280, 720))

    def cycle(times):
        for _ in range(times):
            with closing(Display(context, gpu, Meter(), "zero-copy")) as display:
                display.present(result)
                display.draw(Style())
                display.finish()
        context.enter().glFinish()
        return np.array([own_gpu_bytes(gpu), resident_bytes()]), len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    (before, files_before), (after, files_after) = cycle(20), cycle(200)
    # The smallest buffer of a cycle, the labels, would add 175 MiB.
    assert ((after - before) < 32 << 20).all()
    assert files_after == files_before


def test_pixels_of_any_width_come_and_go_through_staging_buffers(context):
    random = np.random.default_rng(0)
    with (
        closing(StagingBuffer(context)) as staging,
        closing(StagingBuffer(context)) as back,
        closing(Texture(context, R8UI)) as texture,
    ):
        for size in ((7, 5), (64, 3), (1, 1)):
            texture.reshape(size)
            texture.write(pixels := random.integers(0, 256, size[::-1], np.uint8), staging)
            assert np.array_equal(texture.read(), pixels)
            assert np.array_equal(texture.read(back), pixels)
    gl = context.enter()
    assert gl.glGetIntegerv(gl.GL_PIXEL_PACK_BUFFER_BINDING) == 0
    assert gl.glGetIntegerv(gl.GL_PIXEL_UNPACK_BUFFER_BINDING) == 0
