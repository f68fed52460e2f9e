"""Turns what the user typed or dropped into a source."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from maskscope.app.media.cameras.source import open_camera
from maskscope.app.media.container import open_file
from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.media.frame_order import Order, in_order
from maskscope.app.media.gl_demo import GlDemoSource, red_ball
from maskscope.app.media.live_source import LiveSource, Timeouts
from maskscope.app.media.patterns import expand
from maskscope.app.media.patterns import is_pattern as is_pattern
from maskscope.app.media.pictures import SUFFIXES, PictureSource, is_picture
from maskscope.app.media.source import Source
from maskscope.app.media.stills import read_picture
from maskscope.app.media.suffixes import COMMON_PICTURES, TIFF, UNREAD_FORMATS
from maskscope.app.media.url_sources import open_url
from maskscope.app.media.video import VideoSource
from maskscope.interop.frames.colour import Levels
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.urls import is_url

GL_DEMO = "demo:gl"
DEMOS = {"demo": nearest_balloon, GL_DEMO: red_ball}  # each gives an object's box on a frame
_PASSES = 4  # how many files in other formats a renderer may write beside each PNG
CAMERA = re.compile(r"camera(?::(\d{1,9}))?")


@dataclass(frozen=True)
class SourceOptions:
    camera_mode: str | None = None
    mirror: bool = False
    timeouts: Timeouts = field(default_factory=Timeouts)
    pictures: tuple[Path, ...] | None = None  # played in place of what a folder or pattern lists
    first_pages_only: bool = False  # a stack is one frame, as in the projects of release 0.1
    order: Order | None = None  # of names that may hold decimals; else their spelling tells
    levels: Levels | None = None  # else the format's own range, unless that shows too little


def names_no_file(text: str) -> bool:
    return text in DEMOS or is_url(text) or bool(CAMERA.fullmatch(text))


def _source(text: str, options: SourceOptions, new_context: Callable[[], GlContext]) -> Source:
    path = Path(text)
    if camera := CAMERA.fullmatch(text):
        number = int(camera[1]) if camera[1] else None
        return open_camera(number, options.camera_mode, options.timeouts)
    if options.camera_mode:
        raise InputError("--camera-mode is for a camera; give camera or camera:N as the source.")
    if text in DEMOS:
        return GlDemoSource(new_context) if text == GL_DEMO else DemoSource()
    if is_url(text.strip()):
        return open_url(text.strip(), options.timeouts)
    if text.startswith("camera:") and not path.exists():
        raise InputError(f"{text} is not a camera; give its number, as in camera:0.")
    if path.is_dir() or is_pattern(text):
        files, notes = (options.pictures, []) if options.pictures else _listed(text, options.order)
        if not files:
            _refuse_unread_formats(_found(text))
            subject = f"The folder {path} holds" if path.is_dir() else f"The pattern {text} matches"
            raise InputError(f"{subject} no pictures ({' '.join(SUFFIXES)}); choose another.")
        return PictureSource(path.resolve().name, files, options.first_pages_only, notes)
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is a model, not a video; give it with --model.")
    # Alone, a file in another format is a video, since release 0.1 named its outputs by number.
    if path.suffix.lower() in (*COMMON_PICTURES, *TIFF):
        return PictureSource(path.name, options.pictures or [path], options.first_pages_only)
    try:
        return VideoSource(path.name, str(path), partial(open_file, path))
    except InputError:
        _refuse_unread_formats([path])
        if is_picture(path):
            read_picture(path)  # its error tells more
        raise


def _refuse_unread_formats(paths: Iterable[Path]) -> None:
    for path in sorted(paths):
        for suffix, name in UNREAD_FORMATS.items():
            if path.name.lower().endswith(suffix) and path.is_file():
                raise InputError(f"{path} is in {name}, which is not read; convert it to TIFF.")


def _found(text: str) -> list[Path]:
    found = Path(text).iterdir() if os.path.isdir(text) else expand(text)
    return [path for path in found if not path.name.startswith(".")]


def _listed(text: str, order: Order | None) -> tuple[Sequence[Path], list[str]]:
    """Returns the pictures of a folder or a pattern in playing order, with any notes."""
    pictures = [path for path in _found(text) if is_picture(path) and path.is_file()]
    common = [path for path in pictures if path.suffix.lower() in COMMON_PICTURES]
    # Beside PNGs or JPEGs the others are the same frames again, or their depth and normals;
    # but a few of those beside many others are previews.
    others = len(pictures) - len(common)
    if not others or len(common) < 2 <= others or others > _PASSES * len(common):
        return in_order(pictures, order)
    files, notes = in_order(common, order)
    suffix = min(p.suffix for p in pictures if p.suffix.lower() not in COMMON_PICTURES)
    pattern = Path(text, f"*{suffix}") if os.path.isdir(text) else f"*{suffix}"
    left_out = f"The {suffix} files in {text} are left out; the pattern '{pattern}' plays them."
    return files, [*notes, left_out]


def files_of(text: str, order: Order | None = None) -> list[Path]:
    """Returns the files of a path, a folder or a pattern, in playing order."""
    is_listed = os.path.isdir(text) or is_pattern(text)
    return list(_listed(text, order)[0]) if is_listed else [Path(text)]


def open_source(
    text: str,
    start: int = 0,
    options: SourceOptions | None = None,
    new_context: Callable[[], GlContext] | None = None,
) -> tuple[Source, Picture]:
    """Opens a source, and returns it with its picture at `start`, which proves that it works.

    `new_context` creates the GL context for `GL_DEMO`.
    """
    options = options or SourceOptions()
    try:
        source = _source(text, options, new_context or EglContext)
    except OSError as error:
        raise InputError(f"{text} cannot be read: {error.strerror}.") from error
    with ExitStack() as rollback:
        rollback.callback(source.close)
        if isinstance(source, LiveSource):
            if start:
                raise InputError(f"{source.name} is live and cannot start at frame {start}.")
            source.mirrored = options.mirror
        elif options.mirror:
            raise InputError(f"--mirror is for cameras and live streams, not for {source.name}.")
        source.chosen_levels = options.levels
        first = source.picture(start)
        if first is None:
            raise InputError(
                f"{source.name} has {source.length} frames, numbered from 0, so no frame {start}."
            )
        if options.levels and not source.has_levels:
            raise InputError(
                f"--levels is for files of more than 8 bits a sample, not for {source.name}."
            )
        rollback.pop_all()
    return source, first
