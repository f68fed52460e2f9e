"""Videos in which each frame shows its own number."""

from fractions import Fraction

import av
import numpy as np

_BITS = 8
RATE, BEEP_S = 48000, 5.5  # of `write_with_sound`


def numbered(index, size=(128, 64)):
    """RGB stripes: white for each bit of `index` that is set."""
    width, height = size
    row = (index >> np.arange(width) * _BITS // width & 1) * 255
    return np.broadcast_to(row[:, None], (height, width, 3)).astype(np.uint8)


def number_in(rgba):
    height, width = rgba.shape[:2]
    centres = (2 * np.arange(_BITS) + 1) * width // (2 * _BITS)
    return int((rgba[height // 2, centres, 1] > 127) @ (1 << np.arange(_BITS)))


_CODEC_OPTIONS = {
    "libx264": {"sc_threshold": "0"},
    "libx265": {"x265-params": "log-level=none:scenecut=0"},
    "mpeg2video": {"sc_threshold": "1e9"},
    "mpeg4": {"sc_threshold": "1e9"},
}


def write_frames(
    path, frames, codec="libx264", times=None, options=None, container_options=None, prepare=None
):
    """`times` are in 25ths of a second. `prepare` gets the container and the stream."""
    with av.open(f"file:{path}", "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, 25, _CODEC_OPTIONS.get(codec, {}) | (options or {}))
        for index, frame in enumerate(frames):
            if not index:
                encoder = stream.codec_context
                encoder.width, encoder.height = frame.width, frame.height
                encoder.pix_fmt = frame.format.name
                if prepare:
                    prepare(container, stream)
            frame.pts, frame.time_base = times[index] if times else index, Fraction(1, 25)
            frame.pict_type = 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered_frame(index, size=(128, 64), format="yuv420p"):
    return av.VideoFrame.from_ndarray(numbered(index, size), "rgb24").reformat(format=format)


def write_video(path, frames=40, size=(128, 64), codec="libx264", options=None, **more):
    """With a key frame every ten frames, and B-frames where the codec has them."""
    reorders = {"bf": "2"} if codec in _CODEC_OPTIONS else {}
    format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    pictures = (numbered_frame(index, size, format) for index in range(frames))
    return write_frames(
        path, pictures, codec, options={"g": "10", **reorders, **(options or {})}, **more
    )


def flat_frame(samples, size=(64, 48), format="yuv420p", **tags):
    """Each plane holds one value, or an array of its size."""
    frame = av.VideoFrame(*size, format)
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    for plane, values in zip(frame.planes, samples, strict=True):
        rows = np.zeros((plane.height, plane.line_size // dtype().itemsize), dtype)
        rows[:, : plane.width] = values
        plane.update(rows.tobytes().ljust(plane.buffer_size, b"\0"))
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def all_pictures(source):
    pictures = []
    while picture := source.picture(len(pictures)):
        pictures.append(picture)
    return pictures


def write_resizing_video(path, sizes, frames_each=5):
    """A raw H.264 stream, in which frame numbers start again with each size."""
    parts = [write_video(path, frames_each, size).read_bytes() for size in sizes]
    path.write_bytes(b"".join(parts))
    return path


def write_with_sound(path, codec, offset_s, shown=range(70), layout="mono"):
    """Seven seconds, silent but for a beep."""
    samples = np.zeros((1, 7 * RATE), np.float32)
    samples[0, int(BEEP_S * RATE) :][:4800] = 0.8 * np.sin(np.arange(4800) / 8)
    with av.open(path, "w") as file:
        video, sound = file.add_stream("libx264", 10), file.add_stream(codec, RATE)
        video.codec_context.width, video.codec_context.height = 128, 64
        sound.codec_context.layout = layout
        for n in range(70):
            picture = numbered_frame(n)
            picture.pts, picture.time_base = n + 10 * offset_s, Fraction(1, 10)
            part = av.AudioFrame.from_ndarray(samples[:, 4800 * n :][:, :4800], "fltp", "mono")
            part.rate, part.time_base, part.pts = RATE, Fraction(1, RATE), picture.pts * 4800
            file.mux([*(video.encode(picture) if n in shown else ()), *sound.encode(part)])
        file.mux([*video.encode(), *sound.encode()])
    return path


def spoil(path, first, last, filler=None):
    """Overwrites the bytes from one packet to another, counted in decoding order."""
    with av.open(str(path)) as container:
        packets = [(p.pos, p.size) for p in container.demux(video=0) if p.size]
    start, end = packets[first][0], sum(packets[last])
    data = bytearray(path.read_bytes())
    data[start:end] = (
        filler * (end - start) if filler else np.random.default_rng(0).bytes(end - start)
    )
    path.write_bytes(data)
    return path
