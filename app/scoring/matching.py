"""Finds the label picture of each frame, by the names of files and folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from maskscope.app.media.pictures import PictureSource
from maskscope.app.media.source import Source
from maskscope.app.scoring import affixes
from maskscope.app.scoring.affixes import Affixes
from maskscope.app.scoring.label_folder import JPEG, LOSSLESS, SUFFIXES, Listing, listings
from maskscope.app.scoring.label_picture import count_pages
from maskscope.interop.system.errors import InputError

_FRAME_AFFIXES = 12  # only the commonest are taken off, or the search would be quadratic
_NAMING_FOLDERS = 3  # as in DAVIS's JPEGImages/480p/bear


@dataclass(frozen=True)
class Matches:
    """The label pictures by frame, in the frames' order. `notes` says what was assumed."""

    files: dict[int, Path]
    pages: dict[int, int] = field(default_factory=dict)  # of those that are in a stack
    notes: tuple[str, ...] = ()


class AmbiguousLabelsError(InputError):
    """Two files below `root` are for one frame."""

    def __init__(self, root: Path, frame: int, *paths: Path) -> None:
        first, second = (path.relative_to(root).as_posix() for path in paths)
        super().__init__(
            f"{first} and {second} are both for frame {frame}; give the folder of one, or a "
            "pattern for its name with --truth-files."
        )
        self.frame, self.paths = frame, paths


class _Frame(NamedTuple):
    number: int
    stem: str
    path: Path


class _Kind(NamedTuple):
    """A way in which label pictures are named. Data sets have several for each frame."""

    frame: Affixes
    label: Affixes
    rank: tuple[bool, ...]  # the lowest is the likeliest to hold class ids

    @property
    def added(self) -> Affixes:
        """What the label picture's name has beyond the frame's."""
        return Affixes(*(b.replace(a, "", 1) for a, b in zip(self.frame, self.label, strict=True)))

    def is_like(self, other: "_Kind") -> bool:
        """Returns whether one set of label pictures may have both kinds of name."""
        if not any(self.label):
            return (self.frame, self.label) == (other.frame, other.label)
        is_same = self.label == other.label or self.added == other.added
        return is_same or affixes.only_means_labels(str(self.label))


_Found = defaultdict[_Kind, dict[int, list[Path]]]
_Split = Callable[[str], Iterator[tuple[Affixes, str]]]


def _kind(frame: Affixes, label: Affixes, parts: tuple[str, ...], extension: str) -> _Kind:
    words = "/".join((*parts, str(label)))
    rank = (
        any(frame) or any(label) or bool(parts) or extension not in LOSSLESS,
        affixes.means_by_product(words),
        not affixes.means_labels(words),
        extension in JPEG,
        "trainid" not in words,
        any(frame) and not any(label),
    )
    return _Kind(frame, label, rank)


def _own_names(folder: Path) -> list[str]:
    """Returns the folder names that may tell a sequence or a city, from the innermost."""
    parts = Path(os.path.normpath(folder.absolute())).parts[: -_NAMING_FOLDERS - 1 : -1]
    return [part for part in parts if not affixes.means_pictures(part)]


def _narrowed(folders: list[Listing], names: list[str]) -> list[Listing]:
    for name in names:
        folders = [folder for folder in folders if name in folder.parts] or folders
    return folders


def _by_folders(
    frames: list[_Frame], folders: list[Listing]
) -> Iterator[tuple[list[_Frame], list[Listing]]]:
    """Yields groups of frames, each with the folders in which its label pictures may lie."""
    by_parent = defaultdict[Path, list[_Frame]](list)
    for frame in frames:
        by_parent[frame.path.parent].append(frame)
    names = {parent: _own_names(parent) for parent in by_parent}
    sequences = {name for own in names.values() for name in own[:1]}
    named = defaultdict[str, list[Listing]](list)
    for folder in folders:
        for part in sequences.intersection(folder.parts) or [""]:
            named[part].append(folder)
    groups: dict[tuple[Path, ...], tuple[list[_Frame], list[Listing]]] = {}
    for parent, own in names.items():
        # The frames' own folder may hold no label picture, so it rules out no other.
        is_named = own and any(not _is_same(f.folder, parent) for f in named[own[0]])
        chosen = named[own[0]] if is_named else [*named[""], *(named[own[0]] if own else ())]
        beside = [folder for folder in chosen if _is_same(folder.folder, parent)]
        chosen = beside + _narrowed([folder for folder in chosen if folder not in beside], own)
        group = groups.setdefault(tuple(folder.folder for folder in chosen), ([], chosen))
        group[0].extend(by_parent[parent])
    return iter(groups.values())


def _is_same(a: Path, b: Path) -> bool:
    return a.name == b.name and os.path.realpath(a) == os.path.realpath(b)


def _labels(
    folders: list[Listing], split: _Split
) -> Iterator[tuple[str, Affixes, tuple[str, ...], Path]]:
    for folder in folders:
        for name in folder.names:
            path = folder.folder / name
            # In a/mask.png the folder names the frame.
            is_bare = folder.parts and path.stem.isalpha() and affixes.only_means_labels(path.stem)
            for taken, key in split(f"{folder.parts[-1]}_{path.stem}" if is_bare else path.stem):
                yield key, taken, folder.parts, path


def _by_name(frames: list[_Frame], folders: list[Listing]) -> _Found:
    found: _Found = defaultdict(dict)
    for group, own_folders in _by_folders(frames, folders):
        ways = [(frame, *way) for frame in group for way in affixes.splits(frame.stem)]
        common = Counter(taken for _, taken, _ in ways).most_common(_FRAME_AFFIXES)
        usual = {Affixes(), *(taken for taken, _ in common)}
        by_key = defaultdict[str, list[tuple[_Frame, Affixes]]](list)
        for frame, taken, key in ways:
            if taken in usual:
                by_key[key].append((frame, taken))
        for key, theirs, parts, path in _labels(own_folders, affixes.splits):
            candidates = by_key.get(key, [])
            # A.png is not for a.jpg while there is an A.jpg.
            twins = [(f, ours) for f, ours in candidates if f.stem == path.stem and not any(ours)]
            for frame, ours in twins if twins and not key.isdecimal() else candidates:
                if affixes.go_together(ours, theirs) and not _is_same(frame.path, path):
                    kind = _kind(ours, theirs, parts, path.suffix.lower())
                    found[kind].setdefault(frame.number, []).append(path)
    return found


def _by_number(folders: list[Listing]) -> _Found:
    found: _Found = defaultdict(dict)
    for key, taken, parts, path in _labels(folders, affixes.split_at_number):
        kind = _kind(Affixes(), taken, parts, path.suffix.lower())
        found[kind].setdefault(int(key), []).append(path)
    return found


def _require_one_frame(
    ours: dict[int, list[Path]], theirs: dict[int, list[Path]], frames: dict[int, Path]
) -> None:
    owners = {paths[0]: n for n, paths in ours.items()}
    for n, (path, *_) in theirs.items():
        if owners.get(path, n) != n:
            raise InputError(
                f"{path.name} may be for {frames[owners[path]].name} or for {frames[n].name}; "
                "give a pattern as the source, so that it has just one of them."
            )


def _choose(found: _Found, root: Path, frames: dict[int, Path]) -> dict[int, Path]:
    """Takes the likeliest kind, and for the frames that it lacks the kinds that are like it."""

    def order(kind: _Kind) -> tuple[tuple[bool, ...], int, int, bool, bool]:
        is_other_view = any(kind.frame) and not affixes.means_pictures(str(kind.frame))
        return kind.rank, -len(found[kind]), len(str(kind.label)), is_other_view, any(kind.frame)

    best, *others = sorted(found, key=order)
    chosen = dict(found[best])
    used = {path for paths in chosen.values() for path in paths}
    for kind in others:
        if order(kind) == order(best):
            _require_one_frame(found[best], found[kind], frames)
        rest = {n: paths for n, paths in found[kind].items() if not used.intersection(paths)}
        rest = {n: paths for n, paths in rest.items() if frames.get(n) not in used}
        if shared := rest.keys() & chosen.keys():
            # img_aug_mask is for another frame than img_mask.
            is_longer = kind.label != best.label and kind.label.suffix.endswith(best.label.suffix)
            if kind.rank == best.rank and not (is_longer and best.label.suffix):
                raise AmbiguousLabelsError(root, n := min(shared), chosen[n][0], rest[n][0])
        elif kind.is_like(best):
            chosen |= rest
            used.update(path for paths in rest.values() for path in paths)
    for index, paths in chosen.items():
        if len(paths) > 1 and index in frames:  # A.png is for A.jpg, though a.png would do too
            paths[:] = [path for path in paths if path.stem == frames[index].stem] or paths
        if len(paths) > 1:
            raise AmbiguousLabelsError(root, index, *paths[:2])
    return {index: chosen[index][0] for index in sorted(chosen)}


def match_in(root: Path, folders: list[Listing], source: Source) -> Matches | None:
    """Matches the listed names to the frames. Only a stack's file is opened."""
    frames = []
    if isinstance(source, PictureSource):
        frames = [_Frame(n, source.stem(n), path) for n, path in enumerate(source.paths)]
        stacked = [f._replace(stem=f.path.stem) for f in frames if source.pages[f.number] == 0]
        if not (found := _by_name(frames, folders)) and (found := _by_name(stacked, folders)):
            return _page_by_page(_choose(found, root, dict(enumerate(source.paths))), source)
        if not found and all(affixes.only_means_pictures(frame.stem) for frame in frames):
            found = _by_name([f._replace(stem=f.path.parent.name) for f in frames], folders)
        if found:
            files = _choose(found, root, dict(enumerate(source.paths)))
            return Matches(files, notes=tuple(_notes(root, folders, files, frames)))
        # Pictures with numbers of their own would be paired wrongly by their positions.
        if any(re.search(r"\d", frame.path.stem) for frame in frames):
            return None
    if not (found := _by_number(_narrowed(folders, [Path(source.name).stem]))):
        return None
    files = _choose(found, root, {})
    notes = list(_notes(root, folders, files, []))
    if min(files) == 1 and 2 in files:
        notes.append("The label pictures start at 1, but frames are numbered from 0.")
    return Matches(files, notes=tuple(notes))


def _notes(
    root: Path, folders: list[Listing], files: dict[int, Path], frames: list[_Frame]
) -> Iterator[str]:
    used, places = set(files.values()), {path.parent for path in files.values()}
    own = {frame.path.name for frame in frames}
    paths = [f.folder / name for f in folders if f.folder in places for name in f.names]
    unused = [path for path in paths if path not in used and path.name not in own]
    keys = affixes.key_of
    renamed = [n for n, p in files.items() if frames and keys(frames[n].stem) != keys(p.stem)]
    if renamed or places != {root}:
        index = min(renamed or files)
        frame = frames[index].path.name if frames else f"Frame {index}"
        yield f"{frame} is paired with {files[index].relative_to(root)}, and the others likewise."
    if unused:
        yield (
            f"{len(unused)} of the {len(used) + len(unused)} label pictures belong to no frame, "
            f"such as {unused[0].name}."
        )


def _page_by_page(stacks: dict[int, Path], source: Source) -> Matches:
    """Gives each stack's pages to the frames from its index on."""
    files, pages = {}, {}
    for first, path in stacks.items():
        count = count_pages(path)
        if isinstance(source, PictureSource):
            is_stack = source.pages[first] is not None
            frames = source.paths.count(source.paths[first]) if is_stack else source.length
            if count != frames and not (is_stack and count == 1):
                raise InputError(f"{path} holds {count} label pictures, for {frames} frames.")
        for page in range(count):
            files[first + page], pages[first + page] = path, page
    return Matches(files, pages)


def _filtered(listing: Listing, pattern: str) -> Listing:
    """Keeps the files whose path ends with the pattern, in any letter case."""
    pattern = "*/" + pattern.lower().replace("\\", "/")
    start = "/".join(("", *listing.parts, "")).lower()
    return replace(
        listing, names=[n for n in listing.names if fnmatchcase(start + n.lower(), pattern)]
    )


def match(root: Path, source: Source, pattern: str = "") -> Matches:
    """Matches the pictures in the folder `root`, or else in its subfolders, to the frames.

    With a `pattern`, only the files that fit it count. A file as `root` is matched by its pages.
    """
    if root.is_file():
        return _page_by_page({0: root}, source)
    found = (_filtered(listing, pattern or "*") for listing in listings(root))
    top = next(found)
    if matches := match_in(root, [top], source):
        return matches
    folders = [folder for folder in (top, *found) if folder.names]
    if not folders:
        wanted = f"named {pattern}" if pattern else f"({' '.join(SUFFIXES)})"
        raise InputError(f"The truth folder {root} holds no label pictures {wanted}.")
    if folders != [top] and (matches := match_in(root, folders, source)):
        return matches
    example = "frame number, as in 00000.png"
    if isinstance(source, PictureSource):
        example, names = f"file stem, as in {source.stem(0)}.png", set(top.names)
        own = (p for p in enumerate(source.paths) if p[1].name in names)
        if files := {n: root / path.name for n, path in own if path.suffix.lower() in LOSSLESS}:
            return Matches(files, notes=("Each picture is taken as its own label picture.",))
    raise InputError(
        f"No label picture in {root} belongs to a frame of {source.name}; name them by {example}, "
        f"not {folders[0].names[0]}."
    )
