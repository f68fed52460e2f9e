"""Turns what the user typed or dropped into a source."""

import glob
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from maskscope.app.media.cameras.source import open_camera
from maskscope.app.media.container import open_file
from maskscope.app.media.demo import DemoSource, nearest_balloon
from maskscope.app.media.gl_demo import GlDemoSource, red_ball
from maskscope.app.media.live_source import LiveSource, Timeouts
from maskscope.app.media.pictures import SUFFIXES, PictureSource, in_natural_order, is_picture
from maskscope.app.media.source import Source
from maskscope.app.media.url_sources import open_url
from maskscope.app.media.video import VideoSource
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.context import GlContext
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.urls import is_url

GL_DEMO = "demo:gl"
DEMOS = {"demo": nearest_balloon, GL_DEMO: red_ball}  # each gives an object's box on a frame
CAMERA = re.compile(r"camera(?::(\d{1,9}))?")


@dataclass(frozen=True)
class SourceOptions:
    camera_mode: str | None = None
    mirror: bool = False
    timeouts: Timeouts = field(default_factory=Timeouts)
    pictures: tuple[Path, ...] | None = None  # played in place of what a folder or pattern lists
    first_pages_only: bool = False  # a stack is one frame, as in the projects of release 0.1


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
    if options.pictures:
        return PictureSource(path.resolve().name, options.pictures, options.first_pages_only)
    files = files_of(text)
    if path.is_dir() or is_pattern(text):
        if not files:
            subject = f"The folder {path} holds" if path.is_dir() else f"The pattern {text} matches"
            raise InputError(f"{subject} no pictures ({' '.join(SUFFIXES)}); choose another.")
        return PictureSource(path.resolve().name, files, options.first_pages_only)
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is a model, not a video; give it with --model.")
    if is_picture(path):
        return PictureSource(path.name, files, options.first_pages_only)
    return VideoSource(path.name, str(path), partial(open_file, path))


def is_pattern(text: str) -> bool:
    return bool(re.search(r"[*?]", text)) and not os.path.exists(text)


def files_of(text: str) -> list[Path]:
    """Returns the files of a path, a folder or a pattern, in playing order."""
    if os.path.isdir(text):
        return in_natural_order(Path(text).iterdir())
    if is_pattern(text):
        return in_natural_order(map(Path, glob.glob(text)))  # noqa: PTH207
    return [Path(text)]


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
        first = source.picture(start)
        if first is None:
            raise InputError(
                f"{source.name} has {source.length} frames, numbered from 0, so no frame {start}."
            )
        rollback.pop_all()
    return source, first
