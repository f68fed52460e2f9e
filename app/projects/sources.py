"""Names a project's source, and finds it again."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from maskscope.app.media.opening import files_of, is_pattern, names_no_file
from maskscope.app.media.pictures import is_picture
from maskscope.app.projects.fingerprints import ChangedPicturesError, Match, recognise
from maskscope.app.projects.records import Project
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path
from maskscope.interop.system.urls import is_url, public_name


class MissingSourceError(InputError):
    def __init__(self, project: Path, source: str) -> None:
        self.project, self.name = project, Path(source).name
        self.cause = f"The source of {project.name} is no longer at {source}"
        super().__init__(f"{self.cause}; say where it is with --relocate PATH.")


def address_of(text: str | None) -> str | None:
    """Returns a name for the source that holds from any folder and has no password in it."""
    if text is None or names_no_file(text):
        return text and (public_name(text) if is_url(text) else text)
    return absolute(text)


def absolute(text: str | Path) -> str:
    """Makes a path or a glob pattern absolute."""
    return (
        joined(Path.cwd(), str(text)) if is_pattern(str(text)) else str(absolute_path(Path(text)))
    )


def joined(folder: Path, text: str) -> str:
    """Joins a folder with a path or a glob pattern. In a pattern, the folder's name is escaped."""
    plain = os.path.normpath(folder / text)
    return os.path.normpath(Path(glob.escape(str(folder)), text)) if is_pattern(plain) else plain


def relative(address: str | Path, folder: Path) -> str:
    with suppress(ValueError):  # on another drive of Windows
        start = glob.escape(str(folder)) if is_pattern(str(address)) else folder
        address = os.path.relpath(address, start)
    return Path(address).as_posix()


def stem_of(text: str | None) -> str:
    """Returns a short, safe stem for the names of files that are made from the source."""
    address = address_of(text) or "model"
    path = Path(address)
    if is_pattern(address):
        path = path.parent
    name = address if names_no_file(address) else path.name if os.path.isdir(path) else path.stem
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]+', "-", name).strip(". ")[:50] or "clip"


def _is_there(text: str) -> bool:
    if names_no_file(text):
        return True
    if os.path.isdir(text):
        with os.scandir(text) as entries:
            return any(is_picture(Path(entry.name)) for entry in entries)
    return any(map(os.path.exists, files_of(text)))


def find_source(
    project: Project, path: Path, elsewhere: str | None = None
) -> tuple[str | None, Match]:
    """Returns the project's source, after checking its fingerprint.

    It looks at `elsewhere` if given, or else at the stored place and beside the project's `path`.
    """
    fingerprint = project.fingerprint
    if (source := project.source) is None:
        return None, Match(fingerprint)
    first, details = elsewhere or source, dict[str, str]()
    may_be_beside = fingerprint.digest and not elsewhere
    places = [first, joined(path.parent, Path(source).name)] if may_be_beside else [first]
    try:
        places = list(filter(_is_there, dict.fromkeys(places)))
        for place in places:
            if not fingerprint.digest:
                return place, Match(fingerprint)
            try:
                if match := recognise(fingerprint, place, path.stat().st_mtime):
                    return place, match
            except ChangedPicturesError as error:
                details[place] = str(error)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    if first in places:
        raise changed(first, path.name, details.get(first, ""))
    if elsewhere:
        raise InputError(f"{elsewhere} does not exist; check the path.")
    raise MissingSourceError(path, source)


def changed(source: str | None, project: str, details: str = "") -> InputError:
    return InputError(
        f"{source} has changed, or is not the source that {project} was made from, so its masks "
        f"would not fit. {details}{' ' * bool(details)}"
        "The project was left as it is; give the original with --relocate."
    )
