"""Opens a file, device or URL with FFmpeg, and finds its video stream."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from maskscope.interop.frames.picture import MAX_PIXELS, require_size
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file

SEGMENTED = ("hls", "dash")  # their frames arrive seconds at a time
STALLED_READ_S = 1.0  # how long closing waits; PyAV cannot break off a read before its time-out
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would play these as ANSI art
_DEFAULT_RATE = 25.0
_SIZE_LIMIT = {"max_pixels": str(MAX_PIXELS)}  # FFmpeg decodes a frame even as it opens a file
_LIBVPX = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_FROM_CONTAINER = (
    *("extradata", "width", "height", "reorder_depth", "sample_aspect_ratio"),
    *("color_range", "color_primaries", "color_trc", "colorspace"),
)
_EXR_HEADER_BYTES = 1 << 16
_MAIN_LAYER = re.compile(rb"(?i)\b(?:combined|beauty|rgba?|image)\.$")
# PyAV 18 refuses a file whose tags are not UTF-8. PyAV 19 takes it, but not this option.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)


def open_container(location: str, options: dict[str, str], **more: Any) -> InputContainer:
    if unused := getattr(av, "UnusedOptionWarning", None):  # our options serve several formats
        warnings.filterwarnings("ignore", category=unused, module=__name__)
    more |= _ANY_METADATA
    container: InputContainer = av.open(location, "r", options=options | _SIZE_LIMIT, **more)
    return container


def _exr_options(path: Path) -> dict[str, str]:
    """Names the layer to read, where an EXR has its colours only in layers, as Blender's has."""
    with path.open("rb") as file:
        reds = re.findall(rb"\0((?:[ -~]+\.)?)R\0[\1\2]\0{3}", file.read(_EXR_HEADER_BYTES))
    if not reds or b"" in reds:
        return {}
    best = next((name for name in reds if _MAIN_LAYER.search(name)), reds[0])
    return {"layer": best[:-1].decode()}


def open_file(path: Path) -> InputContainer:
    require_file(path, "video")
    try:
        # Otherwise a colon in a name would be read as a protocol, and %d as a sequence.
        container = open_container(f"file:{path}", {"pattern_type": "none"})
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a video or picture, or is truncated ({error.strerror}); "
            "check that it opens in a player."
        ) from error
    if container.format.name == "exr_pipe":
        container.streams.video[0].codec_context.options = _exr_options(path)
    return container


def video_in(container: InputContainer, label: str) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [s for s in container.streams.video if not s.disposition & cover]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{label} holds no video; choose a video, a picture or a folder.")
    stream = streams[0]
    if (decoder := stream.codec_context) is None:
        raise InputError(f"FFmpeg has no decoder for the video in {label}; convert it to H.264.")
    require_size(decoder.width, decoder.height)
    decoder.options = decoder.options | _SIZE_LIMIT
    return stream


def alpha_decoder(stream: VideoStream) -> av.VideoCodecContext | None:
    """Returns a new decoder for VP8 or VP9 with alpha, which FFmpeg's own decoders leave out."""
    like, tags = stream.codec_context, {key.lower(): tag for key, tag in stream.metadata.items()}
    if like.name not in _LIBVPX or tags.get("alpha_mode") != "1":
        return None
    decoder: Any = av.CodecContext.create(_LIBVPX[like.name], "r")
    copy_parameters(like, decoder)
    decoder.options = dict(_SIZE_LIMIT)
    return cast(av.VideoCodecContext, decoder)


def copy_parameters(like: av.VideoCodecContext, decoder: av.VideoCodecContext) -> None:
    """Tells a new decoder what the container says of its stream."""
    for field in _FROM_CONTAINER:
        if (value := getattr(like, field)) is not None:
            setattr(decoder, field, value)


def all_packets(container: InputContainer) -> "Iterator[av.Packet[Any]]":
    """Yields the packets of every stream, except the empty ones that flush a decoder."""
    with suppress(IndexError):  # from PyAV 18's flush, if a stream began after the file opened
        yield from filter(lambda packet: packet.size, container.demux())


def frames_near(stream: VideoStream, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
    """Yields the frames if they are the first ones, or else the key frame before each.

    It needs no index of the file, and leaves out what cannot be decoded.
    """
    container = cast(InputContainer, stream.container)
    if indices[-1] < len(indices):
        with suppress(av.FFmpegError):
            yield from islice(container.decode(stream), len(indices))
        return
    for index in indices:
        with suppress(av.FFmpegError):
            offset = round(index / rate_of(stream) * av.time_base)
            container.seek((container.start_time or 0) + offset)
            yield from islice(container.decode(stream), 1)


def as_fraction(ratio: Any) -> Fraction | None:
    """Converts a ratio to a `Fraction`, since PyAV 19 has its own rational type."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


def rate_of(stream: VideoStream) -> float:
    """Returns the lower of the stream's average and guessed frame rates.

    An AVI's average counts empty frames, and FFmpeg's guess may count fields.
    """
    rates = (float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate)
    return min(rates, default=_DEFAULT_RATE)


def aspect_reader(
    stream: VideoStream, decoder: av.VideoCodecContext
) -> Callable[[av.VideoFrame], Fraction | None]:
    """Returns a function that gives the sample aspect ratio of a frame just decoded.

    Where the container and the codec disagree, the container wins.
    """
    ratio = as_fraction(stream.sample_aspect_ratio)
    follows = ratio in (None, as_fraction(decoder.sample_aspect_ratio))

    def aspect(frame: av.VideoFrame) -> Fraction | None:
        nonlocal ratio
        # At a change of size, the decoder is some frames ahead of its output.
        if follows and (decoder.width, decoder.height) == (frame.width, frame.height):
            ratio = as_fraction(decoder.sample_aspect_ratio)
        return ratio

    return aspect
