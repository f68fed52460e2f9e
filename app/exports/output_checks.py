"""Makes sure, before any work, that an export can be written and would destroy nothing."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, permutations
from pathlib import Path

from maskscope.app.exports.inputs import require_inputs_safe, source_files
from maskscope.app.exports.kinds import ExportKind
from maskscope.app.exports.outputs import Outputs, object_path
from maskscope.app.media.opening import names_no_file
from maskscope.app.media.pictures import is_picture
from maskscope.app.projects.sources import absolute, stem_of
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path, require_writable

_NUMBERED = re.compile(r"(^|_)\d{5,}$")  # the stem of a video's frame, or of a stack's page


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


def members_found(kind: ExportKind, folder: Path) -> Iterator[Path]:
    """Yields the existing files that a data set in the folder would replace."""
    for member in kind.members:
        if member.endswith("/"):
            yield from (folder / member / name for name in files_in(folder / member, ""))
        elif os.path.lexists(folder / member):
            yield folder / member


def _is_for_an_object(path: Path, kind: ExportKind, output: Path) -> bool:
    """Returns whether `--per-object` would write an object of that output to the path."""
    number = re.sub(r".*-", "", path.name if kind.is_folder else path.stem)
    own = object_path(absolute_path(output), number, kind.is_folder)
    return number.isdecimal() and str(own).casefold() == str(absolute_path(path)).casefold()


def _object_files(outputs: Outputs) -> Iterator[tuple[str, Path]]:
    """Yields the options and paths of the existing files that `--per-object` could replace."""
    for kind, output in outputs.split.items():
        folder = absolute_path(output if kind.is_folder else output.parent)
        for path in (folder / name for name in files_in(folder, "")):
            if _is_for_an_object(path, kind, output):
                own = [path / name for name in files_in(path, ".png")] if kind.is_folder else [path]
                yield from ((kind.option, file) for file in own)


def _require_room(outputs: Outputs, kind: ExportKind, folder: Path, remedy: str) -> None:
    """Refuses a data set that another output, a file or an earlier data set is in the way of."""
    real = absolute_path(folder)
    for member in kind.members:
        for other, path in outputs.kinds.items():
            here, there = (real / member).resolve(), path.resolve()
            if there.is_relative_to(here) or (other in outputs.files and there in here.parents):
                raise InputError(
                    f"{kind.option} and {other.option} would overwrite each other in {path}; "
                    "part them."
                )
        needed = [*Path(member).parents, *[Path(member)] * member.endswith("/")]
        for path in needed:
            if os.path.lexists(real / path) and not os.path.isdir(real / path):
                raise InputError(f"{kind.option} needs a folder, and {folder / path} is a file.")
        if Path(member) not in needed and os.path.isdir(real / member):
            raise InputError(f"{kind.option} needs a file, and {folder / member} is a folder.")
    if not outputs.force and any(members_found(kind, real)):
        raise InputError(f"{folder} holds a {kind.label} data set already; {remedy} to replace it.")


def require_no_overwrite(outputs: Outputs, remedy: str = "add --force") -> None:
    """Refuses outputs that would overwrite each other or, without `force`, existing files."""
    every = {**outputs.folders, **{kind: (path, "") for kind, path in outputs.files.items()}}
    for (one, (path, suffix)), (other, (second, other_suffix)) in permutations(every.items(), 2):
        here, there = path.resolve(), second.resolve()
        is_same = here == there and (suffix == other_suffix or not suffix)
        is_same |= one in outputs.split and _is_for_an_object(second, one, path)
        is_within = not other_suffix and (there.parent, there.suffix) == (here, suffix)
        if is_same or is_within or (not suffix and here in there.parents):
            raise InputError(
                f"{one.option} and {other.option} would overwrite each other in {path}; part them."
            )
    for kind, folder in outputs.data_sets.items():
        _require_room(outputs, kind, folder, remedy)
    for _, path in () if outputs.force else _object_files(outputs):
        raise InputError(f"{path} exists already; {remedy} to replace it.")
    # A path through a folder that is yet to be made, as in new/../old, is found only if resolved.
    for kind, (folder, suffix) in outputs.folders.items():
        real = absolute_path(folder)
        if os.path.lexists(real) and not os.path.isdir(real):
            raise InputError(f"{kind.option} takes a folder, and {folder} is a file.")
        if not (outputs.force or kind in outputs.split) and any(files_in(real, suffix)):
            form = suffix[1:].upper()
            raise InputError(f"{folder} holds {form} files already; {remedy} to replace them.")
    for kind, path in outputs.files.items():
        real = absolute_path(path)
        if os.path.exists(real) and not os.path.isfile(real):
            raise InputError(f"{kind.option} takes a plain file, and {path} is none.")
        if os.path.lexists(real) and not (outputs.force or kind in outputs.split):
            raise InputError(f"{path} exists already; {remedy} to replace it.")


def _targets(
    outputs: Outputs, name: str, pictures: Sequence[Path]
) -> Iterator[tuple[str, str | Path]]:
    """Yields the options and paths of the existing files that a clip's frames could replace."""
    for kind, (folder, suffix) in outputs.within(name).folders.items():
        if os.path.isdir(real := os.path.realpath(folder)):
            # The file system is asked for each name, since only it knows which spellings are one.
            stems = {picture.stem for picture in pictures}
            found = (file.rpartition(".")[0] for file in os.listdir(real))  # noqa: PTH208
            stems.update(filter(_NUMBERED.search, found))
            yield from ((kind.option, f"{real}{os.sep}{stem}{suffix}") for stem in stems)
    yield from _object_files(outputs.within(name))
    for kind, folder in outputs.within(name).data_sets.items():
        yield from ((kind.option, path) for path in members_found(kind, absolute_path(folder)))


def _require_apart(outputs: Outputs, source: str, pictures: list[Path], names: list[str]) -> None:
    """Refuses to put frames among the source's pictures, or two of them into one file."""
    source_folders = {os.path.realpath(parent) for parent in {p.parent for p in pictures}}
    for kind, (folder, suffix) in outputs.folders.items():
        is_alike = len(pictures) > 1 or pictures[0].suffix.lower() == suffix
        is_there = any(os.path.realpath(folder / name) in source_folders for name in names)
        if is_there and (is_alike or os.path.isdir(source)):
            raise InputError(
                f"{kind.option} in {folder} would replace or join the source's pictures; "
                "use another folder."
            )
    require_distinct_stems(outputs, (picture.stem for picture in pictures))


def require_distinct_stems(outputs: Outputs, stems: Iterable[str]) -> None:
    for stem, count in Counter(stems).most_common(1):
        if count > 1 and (outputs.folders or outputs.needs_picture):
            raise InputError(
                f"{count} pictures are named {stem!r} and would share a file; rename them."
            )


def require_sources_safe(
    outputs: Outputs,
    sources: Mapping[str, str | None],
    others: Iterable[Path] = (),
    projects: Sequence[Path] = (),
) -> None:
    """Refuses outputs that would replace a source, a project or any of the other files read.

    `sources` are keyed by their subfolders. A project may be saved over itself, which updates it.
    """
    targets: list[tuple[str, str | Path]] = []
    files: list[Path] = []
    for name, source in sources.items():
        files += (own := list(source_files(source)))
        if (pictures := list(filter(is_picture, own))) and source:
            _require_apart(outputs, source, pictures, list(sources))
        targets += _targets(outputs, name, pictures)
    saved: list[tuple[str, str | Path]] = []
    for kind, path in outputs.files.items():
        (saved if kind.is_project else targets).append((kind.option, absolute_path(path)))
    require_inputs_safe([*targets, *saved], chain(files, others))
    require_inputs_safe(targets if projects else [], projects)


def make_folders(outputs: Outputs) -> None:
    folders = [path for kind, path in outputs.kinds.items() if kind.is_folder]
    for folder in (*folders, *(path.parent for path in outputs.files.values())):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            require_writable(folder)
        except OSError as error:
            raise InputError(
                f"The folder {folder} cannot be made or written: {error.strerror}."
            ) from error
