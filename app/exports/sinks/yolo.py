"""Writes `--yolo`: one YOLO segmentation data set for all clips."""

import math
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from maskscope.app.exports.kinds import KINDS
from maskscope.app.exports.numbering import Categories
from maskscope.app.exports.output_checks import members_found
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.polygons import polygons_of
from maskscope.app.exports.sink import Frame, Pixels, Sink, Track
from maskscope.app.exports.validation_split import validation_frames
from maskscope.app.media.picture_writer import write_picture
from maskscope.interop.system.errors import InputError, MaskscopeError
from maskscope.interop.system.files import partial_of, write_atomically, writing

_DESCRIPTION, _TRAIN, _VAL = "data.yaml", "train", "val"
_TITLE = "# Model-labelled, exported by maskscope"
_FINISHED = re.compile(rf"{_TITLE}; frames: (\d+)".encode())


def _earlier_export(folder: Path) -> list[Path]:
    """Returns the files of the data set that is there, and refuses one that holds other frames.

    They must all go: a frame that stayed could be in both splits, or have other class numbers.
    """
    files, exported = list(members_found(KINDS["yolo"], folder)), 0
    with suppress(OSError), (folder / _DESCRIPTION).open("rb") as file:
        exported = int(title[1]) if (title := _FINISHED.match(file.readline(200))) else 0
    frames = [path for path in files if len(path.relative_to(folder).parts) > 2]
    if len({path.stem for path in frames}) > exported or any(map(Path.is_dir, files)):
        raise InputError(
            f"{folder} holds frames that are not from a finished export, and replacing its data "
            "set would delete them; move them away, or use another folder."
        )
    return files


def _description(names: Sequence[str], has_val: bool, frames: int | None) -> bytes:
    title = _TITLE if frames is None else f"{_TITLE}; frames: {frames}"
    # Names are always quoted, since the versions of YAML differ in what they take for a number.
    rows = "".join(
        f"  {n}: " + yaml.safe_dump(name, default_style='"', allow_unicode=True, width=math.inf)
        for n, name in enumerate(names)
    )
    val = _VAL if has_val else _TRAIN
    return f"{title}\ntrain: images/{_TRAIN}\nval: images/{val}\nnames:\n{rows}".encode()


class YoloSink(Sink):
    """Writes the frames into a hidden folder, and splits them once it is known how many there are.

    So an earlier data set stays until the new one is whole. A recording replaces it at once, and
    all its frames are for training until it ends.
    """

    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        self._earlier = _earlier_export(path)
        self._hidden = partial_of(path / _DESCRIPTION)
        self._root: Path | None = None  # where the frames are written
        self._categories = Categories()
        self._tracks: Mapping[int, Track] | None = None  # the last whose categories were added
        self._described: list[str] | None = None  # the names in a recording's data.yaml
        self._frames = defaultdict[str, list[tuple[int, float, str]]](list)  # by clip
        self._stems: set[str] = set()
        self._lock, self._is_finished = threading.Lock(), False

    def _files(self, root: Path, split: str, stem: str) -> tuple[Path, Path]:
        picture = f"{stem}.{self.outputs.image_format}"
        return root / "labels" / split / f"{stem}.txt", root / "images" / split / picture

    def _make_folders(self, root: Path, split: str) -> None:
        for file in self._files(root, split, ""):
            file.parent.mkdir(parents=True, exist_ok=True)

    def _remove_earlier(self) -> None:
        earlier, self._earlier = self._earlier, []
        for file in earlier:
            file.unlink(missing_ok=True)
        for file in self._files(self.path, _VAL, ""):
            with suppress(OSError):
                file.parent.rmdir()

    def _prepare(self, frame: Frame, stem: str, names: Sequence[str]) -> tuple[Path, list[int]]:
        """Returns the folder for the frame, and the class number of each name."""
        if stem.casefold() in self._stems:
            raise InputError(f"Two frames would be named {stem!r} in {self.path}; rename a source.")
        self._stems.add(stem.casefold())
        if self._root is None:
            if self.clip.source.live:
                self._remove_earlier()
            self._root = self.path if self.clip.source.live else self._hidden
            self._make_folders(self._root, _TRAIN)
        if frame.tracks is not self._tracks:
            self._categories.add(self.clip.categories, frame.tracks.values())
            self._tracks = frame.tracks
        numbers = [self._categories.number(name) for name in names]
        if self._root == self.path and (listed := self._categories.names) != self._described:
            write_atomically(self.path / _DESCRIPTION, _description(listed, False, None))
            self._described, self.is_written = listed, True
        return self._root, numbers

    def encode(self, frame: Frame, pixels: Pixels) -> None:
        # Not every reader looks into subfolders.
        stem = f"{self.clip.name}_{frame.stem}" if self.clip.name else frame.stem
        found = [
            (tracks[id].category, polygon)
            for ids, tracks in frame.label_maps(pixels)
            for id, polygon in polygons_of(ids, tracks).items()
        ]
        with self._lock, writing(self.path):
            root, numbers = self._prepare(frame, stem, [category for category, _ in found])
        rows = []
        for number, (_, polygon) in zip(numbers, found, strict=True):
            shares = (polygon / pixels.ids.shape[::-1]).ravel().tolist()
            rows.append(f"{number}{' %.6f' * len(shares) % tuple(shares)}\n")
        labels, picture = self._files(root, _TRAIN, stem)
        with writing(self.path):  # first, since a picture without labels would teach background
            write_atomically(labels, "".join(rows).encode(), sync=False)
        write_picture(picture, pixels.rgba)
        with self._lock:
            self._frames[self.clip.name].append((frame.index, frame.timestamp, stem))

    def finish(self) -> None:
        self._is_finished = True
        if not (self._root and self._frames):
            return
        clips = [sorted(frames) for frames in self._frames.values()]
        times = [[time for _, time, _ in frames] for frames in clips]
        chosen = validation_frames(times, self.outputs.validation)
        stems = [stem for frames in clips for _, _, stem in frames]
        with writing(self.path):
            self._remove_earlier()
            for split in (_TRAIN, _VAL) if any(chosen) else (_TRAIN,):
                self._make_folders(self.path, split)
            for stem, is_chosen in zip(stems, chosen, strict=True):
                targets = self._files(self.path, _VAL if is_chosen else _TRAIN, stem)
                for file, target in zip(
                    self._files(self._root, _TRAIN, stem), targets, strict=True
                ):
                    shutil.move(file, target)
            description = _description(self._categories.names, any(chosen), len(stems))
            write_atomically(self.path / _DESCRIPTION, description)
        self.is_written = True
        if not any(chosen):
            remedy = "it takes two frames" if self.outputs.validation else "see --validation"
            self.warn(f"{self.path} validates on its training frames, having no others; {remedy}.")

    def close(self) -> None:
        if self._root == self.path and not self._is_finished:
            with suppress(MaskscopeError):  # the first failure was the one to report
                self.finish()
        shutil.rmtree(self._hidden, ignore_errors=True)
