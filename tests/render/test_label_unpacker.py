from contextlib import closing

import numpy as np
import pytest

from maskscope.render.gl_objects import R8UI, R16UI, StagingBuffer, Texture
from maskscope.render.label_unpacker import LabelUnpacker


@pytest.mark.parametrize("kind", [R8UI, R16UI], ids=["8 bits", "16 bits"])
def test_padded_rows_arrive_from_the_middle_of_a_buffer(context, kind):
    rows = np.random.default_rng(0).integers(0, np.iinfo(kind.dtype).max, (24, 36), kind.dtype)
    gl, pitch = context.enter(), rows.strides[0]
    with (
        closing(LabelUnpacker(context)) as unpacker,
        closing(Texture(context, kind)) as labels,
        closing(StagingBuffer(context)) as buffer,
    ):
        labels.reshape((33, 19))
        with buffer.holding(rows):
            name = int(gl.glGetIntegerv(gl.GL_PIXEL_UNPACK_BUFFER_BINDING))
            unpacker.fill(labels, name, 3 * pitch, pitch)
        assert np.array_equal(labels.read(), rows[3:22, :33])
