"""Turns what the user typed or dropped into a source."""

import glob
import re
from contextlib import ExitStack
from pathlib import Path

from maskscope.app.media.camera import open_camera
from maskscope.app.media.demo import DemoSource
from maskscope.app.media.pictures import SUFFIXES, PictureSource, in_natural_order, is_picture
from maskscope.app.media.source import Source
from maskscope.app.media.video import VideoSource
from maskscope.interop.errors import InputError
from maskscope.interop.picture import Picture


def _source(text: str) -> Source:
    path = Path(text)
    if text == "demo":
        return DemoSource()
    if camera := re.fullmatch(r"camera(?::(\d+))?", text):
        return open_camera(int(camera[1] or 0))
    if path.is_dir():
        return _sequence(path.resolve().name, list(path.iterdir()), f"The folder {path} holds")
    if not path.exists():
        if text.startswith("camera:"):
            raise InputError(f"{text} is not a camera; give its number, as in camera:0.")
        if "://" in text:
            raise InputError("Stream URLs are not supported; give a file, a folder or camera:N.")
        if re.search(r"[*?]", text):
            matches = [Path(match) for match in glob.glob(text)]  # noqa: PTH207
            return _sequence(path.name, matches, f"The pattern {text} matches")
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is a model, not a video; give it with --model.")
    return PictureSource(path.name, [path]) if is_picture(path) else VideoSource(path)


def _sequence(name: str, paths: list[Path], subject: str) -> Source:
    if pictures := in_natural_order(paths):
        return PictureSource(name, pictures)
    raise InputError(f"{subject} no pictures ({' '.join(SUFFIXES)}); choose another.")


def open_source(text: str, start: int = 0) -> tuple[Source, Picture]:
    """Gives the picture at `start` too, as proof that the source works."""
    try:
        source = _source(text)
    except OSError as error:
        raise InputError(f"{text} cannot be read: {error.strerror}.") from error
    with ExitStack() as rollback:
        rollback.callback(source.close)
        if source.live and start:
            raise InputError(f"{source.name} is live and cannot start at frame {start}.")
        first = source.picture(start)
        if first is None:
            raise InputError(
                f"{source.name} has {source.length} frames, numbered from 0, so no frame {start}."
            )
        rollback.pop_all()
    return source, first
