"""Makes sure, before any work, that an export can be written and would destroy nothing."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from maskscope.app.exports.outputs import Outputs
from maskscope.app.media.opening import files_of, names_no_file
from maskscope.app.media.pictures import is_picture
from maskscope.app.projects.sources import absolute, stem_of
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_writable


def names_for(sources: list[str | None]) -> Iterator[str]:
    """Yields a subfolder name for each source of a data set. They differ in more than case."""
    stems, taken = Counter(stem_of(text).casefold() for text in sources), set[str]()
    for text in sources:
        name = stem_of(text)
        if stems[name.casefold()] > 1 and text and not names_no_file(text):
            name = f"{stem_of(str(Path(absolute(text)).parent))}-{name}"
        free, number = name, 1
        while free.casefold() in taken:
            free = f"{name}-{(number := number + 1)}"
        taken.add(free.casefold())
        yield free


def files_in(folder: Path, suffix: str) -> Iterator[str]:
    """Yields names as it finds them, so that a caller need not wait for a large folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (e.name for e in entries if e.name.endswith(suffix) and e.name[0] != ".")


def require_no_overwrite(outputs: Outputs, remedy: str = "add --force") -> None:
    """Refuses outputs that would overwrite each other or, without `force`, existing files."""
    every = {**outputs.folders, **{kind: (path, "") for kind, path in outputs.files.items()}}
    for (one, (path, suffix)), (other, (second, other_suffix)) in permutations(every.items(), 2):
        here, there = path.resolve(), second.resolve()
        is_same = here == there and (suffix == other_suffix or not suffix)
        is_within = not other_suffix and (there.parent, there.suffix) == (here, suffix)
        if is_same or is_within or (not suffix and here in there.parents):
            raise InputError(
                f"{one.option} and {other.option} would overwrite each other in {path}; part them."
            )
    for kind, (folder, suffix) in outputs.folders.items():
        if os.path.lexists(folder) and not os.path.isdir(folder):
            raise InputError(f"{kind.option} takes a folder, and {folder} is a file.")
        if not outputs.force and os.path.isdir(folder) and any(files_in(folder, suffix)):
            form = suffix[1:].upper()
            raise InputError(f"{folder} holds {form} files already; {remedy} to replace them.")
    for kind, path in outputs.files.items():
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{kind.option} takes a plain file, and {path} is none.")
        if os.path.lexists(path) and not outputs.force:
            raise InputError(f"{path} exists already; {remedy} to replace it.")


def require_source_safe(
    outputs: Outputs, source: str | None, more: Sequence[Path] = (), names: Sequence[str] = ("",)
) -> None:
    """Refuses outputs that would replace the source or the files in `more`.

    `names` are those of the subfolders of all clips.
    """
    files = [] if source is None or names_no_file(source) else files_of(source)
    for kind, path in outputs.files.items():
        for file in (*files, *(() if kind.is_project else more)):
            with suppress(OSError):
                if path.samefile(file):
                    raise InputError(
                        f"{path} is a source and would be lost; give another {kind.option}."
                    )
    pictures = list(filter(is_picture, files))
    source_folders = {picture.parent.resolve() for picture in pictures}
    for kind, (folder, suffix) in outputs.folders.items():
        is_alike = len(pictures) > 1 or any(p.suffix.lower() == suffix for p in pictures)
        is_there = source_folders and any(
            (folder / name).resolve() in source_folders for name in names
        )
        if is_there and (is_alike or os.path.isdir(source or "")):
            raise InputError(
                f"{kind.option} in {folder} would replace or join the source's pictures; "
                "use another folder."
            )
    for stem, count in Counter(picture.stem for picture in pictures).most_common(1):
        if count > 1 and outputs.folders:
            raise InputError(
                f"{count} pictures are named {stem!r} and would share a file; rename them."
            )


def make_folders(outputs: Outputs) -> None:
    folders = [path for path, _ in outputs.folders.values()]
    for folder in (*folders, *(path.parent for path in outputs.files.values())):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            require_writable(folder)
        except OSError as error:
            raise InputError(
                f"The folder {folder} cannot be made or written: {error.strerror}."
            ) from error
