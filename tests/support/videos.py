"""Videos in which each frame shows its own number."""

from fractions import Fraction

import av
import numpy as np

_BITS = 8


def numbered(index, size=(128, 64)):
    """RGB stripes: white for each bit of `index` that is set."""
    width, height = size
    row = (index >> np.arange(width) * _BITS // width & 1) * 255
    return np.broadcast_to(row[:, None], (height, width, 3)).astype(np.uint8)


def number_in(rgba):
    height, width = rgba.shape[:2]
    centres = (2 * np.arange(_BITS) + 1) * width // (2 * _BITS)
    return int((rgba[height // 2, centres, 1] > 127) @ (1 << np.arange(_BITS)))


def write_video(path, frames=40, size=(128, 64), codec="libx264", container_options=None):
    """With a key frame every ten frames, and B-frames where the codec has them."""
    with av.open(str(path), "w", options=container_options or {}) as container:
        options = {"g": "10", "bf": "2", "sc_threshold": "0" if codec == "libx264" else "1e9"}
        stream = container.add_stream(codec, 25, options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(numbered(index, size), "rgb24")
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_resizing_video(path, sizes, frames_each=5):
    """A raw H.264 stream, in which frame numbers start again with each size."""
    parts = [write_video(path, frames_each, size).read_bytes() for size in sizes]
    path.write_bytes(b"".join(parts))
    return path
