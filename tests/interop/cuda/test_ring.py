from contextlib import closing

import numpy as np
import pytest

from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.ring import Ring
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.result import ModelOutput, Result
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import OwnershipError
from support.device import to_device, to_host

PICTURE = Picture((np.zeros((1, 1, 4), np.uint8),))


def keep_busy(stream, ballast):
    for _ in range(50):
        stream.zero(ballast)


@pytest.mark.parametrize("slow", ["writer", "reader"])
def test_events_order_writer_and_reader_whichever_lags(stream, slow):
    with closing(Stream(stream.gpu, Meter())) as reader, closing(Ring(stream, 1)) as ring:
        ballast = DeviceBuffer(stream).array((1 << 28,), np.uint8)
        frames = [to_device(stream, np.full(1024, n, np.uint8)) for n in range(1, 6)]
        copies = [DeviceBuffer(reader).array((1024,), np.uint8) for _ in frames]
        for frame, copy in zip(frames, copies, strict=True):
            slot = ring.take()
            rgba = slot.rgba.array((1024,), np.uint8)
            if slow == "writer":
                keep_busy(stream, ballast)
            stream.copy(rgba, frame)
            stream.record(slot.written)
            with Result(PICTURE, rgba, ModelOutput(), slot=slot) as result, result.read_on(reader):
                if slow == "reader":
                    keep_busy(reader, ballast)
                reader.copy(copy, rgba)
        assert [set(to_host(reader, copy)) for copy in copies] == [{1}, {2}, {3}, {4}, {5}]


def test_a_released_result_cannot_be_read(stream):
    with closing(Ring(stream, 1)) as ring:
        result = Result(PICTURE, None, ModelOutput(), slot=ring.take())
        result.release()
        result.release()
        with pytest.raises(OwnershipError, match="after it was released"), result.read_on(stream):
            pass
