"""Opens a video file, and tells a whole one from one that is cut off."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from maskscope.interop.errors import InputError
from maskscope.interop.files import require_file

_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would play these as ANSI art
_DURATION_SLACK_S = 0.5
# PyAV 18 refuses a file whose tags are not UTF-8. PyAV 19 takes it, but not this option.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)


class CutOffError(Exception):
    """The file ends before its header says that it should."""


def open_video(path: Path) -> tuple[InputContainer, VideoStream]:
    require_file(path, "video")
    try:
        # The prefix keeps a colon in a name from being read as a protocol.
        container = av.open(f"file:{path}", **_ANY_METADATA)
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a video or picture, or is truncated ({error.strerror}); "
            "check that it opens in a player."
        ) from error
    try:
        return container, _video_stream(container, path)
    except InputError:
        container.close()
        raise


def _video_stream(container: InputContainer, path: Path) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [s for s in container.streams.video if not s.disposition & cover]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{path} holds no video; choose a video, a picture or a folder.")
    stream = streams[0]
    if stream.codec_context is None:
        raise InputError(f"FFmpeg has no decoder for the video in {path}; convert it to H.264.")
    entries, size = stream.index_entries, path.stat().st_size
    if len(entries) and (last := entries[len(entries) - 1]).pos + last.size > size:
        raise InputError(
            f"{path} is truncated: it has {size:,} of at least {last.pos + last.size:,} bytes; "
            "copy or download it again."
        )
    return stream


def packets(container: InputContainer, stream: VideoStream) -> "Iterator[av.Packet[VideoStream]]":
    """The stream's packets from the current position. Raises `CutOffError` after the last."""
    reached, torn = 0.0, False
    for packet in container.demux():
        if not packet.size:
            continue
        torn = packet.is_corrupt
        if packet.pts is not None and packet.time_base:
            end = (packet.pts + (packet.duration or 0)) * packet.time_base
            reached = max(reached, float(end))
        if packet.stream.index == stream.index:
            yield packet  # type: ignore[misc]
    # Matroska's index comes last, so only its declared duration shows what is missing.
    declared = (
        (container.duration or 0) / av.time_base if "matroska" in container.format.name else 0
    )
    frame_time = 1 / float(stream.guessed_rate or 1)
    if torn or reached < declared - frame_time - _DURATION_SLACK_S:
        raise CutOffError
