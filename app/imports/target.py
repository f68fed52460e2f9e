"""The clip that labels are imported for: which frame each is for, and its time and size."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from maskscope.app.imports.masks import Size
from maskscope.app.media.pictures import PictureSource, is_picture
from maskscope.app.media.source import Source
from maskscope.app.scoring import affixes
from maskscope.app.scoring.label_folder import Listing
from maskscope.app.scoring.matching import AmbiguousLabelsError, match_in
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError

Report = Callable[[int, int | None], None]  # takes the frames done and their total; it may raise
_SPLIT = re.compile(r"(train|val|valid|validation|test)\d*", re.IGNORECASE)
_ROBOFLOW = re.compile(r"_(jpe?g|png|bmp|webp)\.rf\.\w+$", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(.*?)(\d+)\D*")


def _header_size(path: Path) -> Size | None:
    """Returns a picture's upright size, if its header tells."""
    unreadable = OSError, SyntaxError, ValueError, Image.DecompressionBombError
    with suppress(*unreadable), Image.open(path) as image:
        # Asked for EXIF that it has not yet seen, Pillow decodes a PNG.
        has_exif = image.format != "PNG" or "exif" in image.info
        is_turned = has_exif and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        if is_turned and image.format in ("JPEG", "MPO"):
            return image.height, image.width
        return None if is_turned else image.size
    return None


def ambiguous(root: Path, frame: int, one: Path, other: Path) -> InputError:
    return InputError(
        f"{one.relative_to(root)} and {other.relative_to(root)} in {root} are both for frame "
        f"{frame}; give the labels of one clip and one kind."
    )


class Target:
    """A source, as one import sees it. Only `fetch` decodes, and only to find a size.

    `names` are what a data set of several clips may call this one, the likeliest first.
    """

    def __init__(
        self,
        source: Source,
        fetch: Callable[[int], Picture],
        report: Report = lambda done, total: None,
        names: Iterable[str] = (),
    ) -> None:
        if source.live:
            raise InputError(f"{source.name} is live, so no label can belong to its frames.")
        self.source, self.report, self._fetch = source, report, fetch
        self.times: dict[int, float] = {}  # of the labelled frames, in order
        self._names = [*names, Path(source.name).stem]
        self._stems = set[str]()
        if isinstance(source, PictureSource):
            self._stems.update(map(source.stem, range(source.length)))
        self._size: Size | None = None  # of a video's labelled frames, if the first and last agree

    # Frames

    def _stem(self, label: Path) -> str:
        """Returns a label's stem, without what a data set adds: the clip's name, or a hash."""
        stems = (label.stem.removeprefix(f"{name}_") for name in self._names)
        own = (stem for stem in (label.stem, *stems) if stem in self._stems)
        return next(own, None) or _ROBOFLOW.sub("", label.stem)

    def match(self, root: Path, labels: Collection[Path]) -> dict[int, Path]:
        """Gives frames their labels by stem. The paths lie below `root`, and need not exist."""
        # Each is matched as a label picture of its stem would be, in a folder that has no frames.
        top, depth = root / ".stems", len(root.parts)
        as_pictures, folders = dict[Path, list[Path]](), dict[tuple[str, ...], list[str]]()
        for path in sorted(self._own(root, labels)):
            parts, name = path.parts[depth:-1], f"{self._stem(path)}.png"
            as_pictures.setdefault(top.joinpath(*parts, name), []).append(path)
            folders.setdefault(parts, []).append(name)
        listed = [Listing(top.joinpath(*parts), parts, names) for parts, names in folders.items()]
        try:
            matches = match_in(top, listed, self.source)
        except AmbiguousLabelsError as error:
            one, other = as_pictures[error.paths[0]][0], as_pictures[error.paths[1]][-1]
            raise ambiguous(root, error.frame, one, other) from None
        if matches is None:
            how = "its file's stem" if self._stems else "its number, as in 00000"
            raise InputError(
                f"No label in {root} belongs to a frame of {self.source.name}; name each by "
                f"{how}, not {min(labels).relative_to(root)}."
            )
        return {frame: as_pictures[path][0] for frame, path in matches.files.items()}

    def _own(self, root: Path, labels: Collection[Path]) -> Collection[Path]:
        """Returns the labels that are named after the source, or all if none is."""
        if keys := set(map(affixes.key_of, self._stems)):
            return [path for path in labels if affixes.key_of(self._stem(path)) in keys] or labels
        depth = len(root.parts)
        for name in self._names:
            stem = re.compile(rf"{re.escape(name)}[\W_]+(frame[\W_]*)?\d+")
            own = [p for p in labels if name in p.parts[depth:-1] or stem.fullmatch(self._stem(p))]
            if own:
                return own
        return labels

    def without_frames(self, paths: Iterable[Path]) -> list[Path]:
        """Drops the source's own pictures, which may lie among their masks."""
        files = self.source.files if isinstance(self.source, PictureSource) else []
        own = {file.name for file in files}
        return [path for path in paths if path.name not in own]

    def _picture_keys(self) -> set[str]:
        """Returns the keys of the files in the source's folders, whether it plays them or not."""
        assert isinstance(self.source, PictureSource)
        stems = set(self._stems)
        for folder in {path.parent for path in self.source.files}:
            with suppress(OSError):
                names = os.listdir(folder)  # noqa: PTH208
                stems.update(Path(name).stem for name in names if is_picture(Path(name)))
        return {key for stem in stems for _, key in affixes.splits(stem)}

    def _clip_of(self, label: Path) -> tuple[str, ...] | None:
        """Returns what the numbered labels of one clip have in common; None without a number."""
        found = _LAST_NUMBER.fullmatch(self._stem(label))
        folders = (part for part in label.parent.parts if not _SPLIT.fullmatch(part))
        return (*folders, found[1].casefold()) if found else None

    def leave_out(self, root: Path, unused: Collection[Path], used: Mapping[int, Path]) -> str:
        """Returns a note on labels for other clips, or of another kind. Refuses any other."""
        clips, source = set(map(self._clip_of, used.values())), self.source
        places = {path.parent for path in used.values()}
        suspects = {
            path: self._stem(path)
            for path in unused
            if ((clip := self._clip_of(path)) and clip in clips)
            or (not clip and path.parent in places)
        }
        if not isinstance(source, PictureSource):
            numbers = {path: _LAST_NUMBER.fullmatch(stem) for path, stem in suspects.items()}
            strays = [path for path, n in numbers.items() if not (n and int(n[2]) in used)]
        elif len(source.files) == 1:  # one picture of a data set
            strays = []
        else:
            keys = self._picture_keys()
            strays = [
                path
                for path, stem in suspects.items()
                if keys.isdisjoint(key for _, key in affixes.splits(stem))
            ]
        if strays:
            more = f", like {len(strays) - 1} more" if len(strays) > 1 else ""
            raise InputError(
                f"{min(strays).relative_to(root)} in {root} belongs to no frame of {source.name}"
                f"{more}; remove or rename it."
            )
        return (
            f"{len(unused)} of the labels in {root.name} are for other pictures or of another "
            f"kind, and are left out, such as {min(unused).relative_to(root)}."
        )

    def use_frames(self, labels: Mapping[int, object]) -> None:
        """Finds the times of the labelled frames. `labels` names each one's label in messages."""
        frames = sorted(labels)
        for frame, time in zip(frames, self.source.timestamps(frames), strict=False):
            self.times[frame] = time
            self.report(0, len(frames))
        if missing := frames[len(self.times) :]:
            raise InputError(
                f"{labels[missing[0]]} is for frame {missing[0]}, past the end of "
                f"{self.source.name}, whose frames are numbered from 0; check that the labels "
                "are for this clip."
            )
        if not isinstance(self.source, PictureSource):
            ends = {self._decoded_size(frame) for frame in {frames[0], frames[-1]}}
            self._size = ends.pop() if len(ends) == 1 else None

    def frames(self) -> Iterator[int]:
        """Yields the labelled frames in order, and reports the progress."""
        for done, frame in enumerate(self.times, 1):
            yield frame
            self.report(done, len(self.times))

    # Sizes

    def _decoded_size(self, frame: int) -> Size:
        return self._fetch(frame).size

    def size(self, frame: int) -> Size:
        source = self.source
        known = _header_size(source.paths[frame]) if isinstance(source, PictureSource) else None
        return known or self._size or self._decoded_size(frame)

    def require_size(self, frame: int, size: Size, label: object) -> None:
        if size != self.size(frame) and size != (actual := self._decoded_size(frame)):
            raise InputError(
                f"{label} is {size[0]}×{size[1]} and its frame {actual[0]}×{actual[1]}; labels "
                "need the size of their frames."
            )
