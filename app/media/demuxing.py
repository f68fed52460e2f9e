"""Reads a video's packets past damage, and notices what the container lost."""

from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from maskscope.app.media.container import all_packets, rate_of
from maskscope.interop.system.urls import is_url

_MATROSKA = "matroska,webm"
_MAX_BAD_READS = 1000
_DURATION_SLACK_S = 0.5
# These formats skip damage silently. A gap of more bytes than this between packets reveals it.
_GAP_BYTES = {_MATROSKA: 512, **dict.fromkeys(("asf", "flv", "mxf", "nut", "ogg"), 8192)}


class TruncatedError(Exception):
    """The video ends before its header says that it should. With a `cause`, reading failed."""

    def __init__(self, cause: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause


def has_table(container: InputContainer, stream: VideoStream) -> bool:
    """Returns whether the header lists every frame, as an MP4's does unless it is fragmented."""
    return container.format.name.startswith("mov") and stream.frames > 0


def _packets_past_errors(container: InputContainer) -> "Iterator[av.Packet[Any] | None]":
    """Yields every packet, and None for each read that met invalid data."""
    for _ in range(_MAX_BAD_READS):
        try:
            yield from all_packets(container)
        except av.InvalidDataError:
            yield None
        except av.FFmpegError as error:
            raise TruncatedError(
                "no answer" if isinstance(error, av.ExitError) else error.strerror
            ) from None
        else:
            return
    raise TruncatedError


def video_packets(
    container: InputContainer, stream: VideoStream
) -> "Iterator[tuple[av.Packet[Any], bool]]":
    """Yields each video packet, and whether bytes were skipped before it.

    Raises `TruncatedError` after the last packet of a truncated file.
    """
    kind = container.format.name
    reached, is_partial, end, skipped, last = 0.0, False, None, False, None
    for packet in _packets_past_errors(container):
        if packet is None:
            skipped = True
            continue
        is_partial = packet.is_corrupt
        if kind == _MATROSKA and packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.pos is not None and kind in _GAP_BYTES:
            skipped |= end is not None and packet.pos > end + _GAP_BYTES[kind]
            end = max(end or 0, packet.pos) + packet.size
        if packet.stream_index == stream.index:
            last = packet.pos
            # Outside MPEG, a corrupt packet is the truncated end, and would spoil the flush.
            if not is_partial or kind.startswith("mpeg"):
                yield packet, skipped
            skipped = False
    if is_partial or _ends_early(container, stream, reached, last):
        raise TruncatedError("the server sent no more" if is_url(container.name) else None)


def _ends_early(
    container: InputContainer, stream: VideoStream, reached_s: float, last_position: int | None
) -> bool:
    entries = stream.index_entries
    if has_table(container, stream) and len(entries):
        return last_position != entries[len(entries) - 1].pos
    # Matroska's index comes last, so only its declared duration shows what is missing.
    declared = (container.duration or 0) / av.time_base
    slack = 1 / rate_of(stream) + _DURATION_SLACK_S
    return container.format.name == _MATROSKA and reached_s < declared - slack
