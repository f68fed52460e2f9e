"""Writes `--mot`: the boxes of each clip as a MOTChallenge sequence."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from maskscope.app.exports.numbering import Categories, TrackNumbers
from maskscope.app.exports.outputs import Outputs
from maskscope.app.exports.rle import Changes, Region, regions
from maskscope.app.exports.sink import Clip, Frame, Pixels, Sink, Track
from maskscope.interop.system.files import partial_of, publish, write_atomically, writing

_Boxes = tuple[tuple[int, int], list[Region]]  # with the frame's size


def _line(text: str) -> str:
    return " ".join(text.splitlines())


class _Sequence:
    """One clip's files. The rows are hidden until `show`, and grow under their name from then."""

    def __init__(self, folder: Path, clip: Clip, size: tuple[int, int], suffix: str) -> None:
        self.size, self.length = size, 0
        self._folder, self._suffix = folder, suffix
        self._name, self._rate = clip.name or clip.source.name, clip.source.rate
        self._path = folder / "gt" / "gt.txt"
        self._rows = self._hidden = partial_of(self._path)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._rows.touch()

    def append(self, rows: str) -> None:
        with self._rows.open("ab", buffering=0) as file:
            size, data = file.tell(), rows.encode()
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:  # a full disk must not leave half a row in a recording
                file.truncate(size)
                raise

    def show(self, names: list[str], sync: bool) -> None:
        facts = {
            "name": _line(self._name),
            "imDir": "img1",
            "frameRate": max(round(self._rate), 1),  # Datumaro takes no fraction
            "seqLength": self.length,
            "imWidth": self.size[0],
            "imHeight": self.size[1],
            "imExt": self._suffix,
        }
        texts = {
            "seqinfo.ini": "[Sequence]\n" + "".join(f"{k}={v}\n" for k, v in facts.items()),
            "gt/labels.txt": "".join(f"{_line(name)}\n" for name in names),
        }
        for name, text in texts.items():
            write_atomically(self._folder / name, text.encode(errors="replace"), sync)
        if self._rows == self._hidden:
            publish(self._hidden, self._path)
            self._rows = self._path

    def close(self) -> None:
        with suppress(OSError):
            self._hidden.unlink()


class MotSink(Sink):
    def __init__(self, path: Path, outputs: Outputs) -> None:
        super().__init__(path, outputs)
        self._categories, self._numbers = Categories(), TrackNumbers()
        self._tracks: Mapping[int, Track] | None = None  # the last whose categories were added
        self._sequences: dict[str, _Sequence] = {}  # by clip

    def begin_clip(self, clip: Clip) -> None:
        super().begin_clip(clip)
        self.encodes_in_order = clip.source.live  # the window must not wait for the disk

    def encode(self, frame: Frame, pixels: Pixels) -> _Boxes:
        found = [
            region
            for ids, tracks in frame.label_maps(pixels)
            for region in regions([Changes.of(ids)])
            if region.id in tracks
        ]
        return pixels.ids.shape[::-1], found

    def encode_in_order(self, frame: Frame, encoded: _Boxes) -> _Boxes:
        self._add(frame, *encoded)
        return encoded

    def append(self, frame: Frame, encoded: _Boxes) -> None:
        if not self.encodes_in_order:
            self._add(frame, *encoded)
        if encoded[0] != (size := self._sequences[self.clip.name].size):
            self.warn(
                f"The frames of {self.clip.source.name} differ in size. The boxes in {self.path} "
                f"fit their own frames, and seqinfo.ini gives the first one's {size[0]}x{size[1]}."
            )

    def _add(self, frame: Frame, size: tuple[int, int], found: list[Region]) -> None:
        clip, tracks = self.clip, frame.tracks
        if tracks is not self._tracks:
            self._categories.add(clip.categories, tracks.values())
            self._tracks = tracks
        with writing(folder := self.path / clip.name):
            if clip.name not in self._sequences:
                suffix = f".{self.outputs.image_format}"
                self._sequences[clip.name] = _Sequence(folder, clip, size, suffix)
                self._numbers = TrackNumbers(0 in tracks, clip.has_wide_ids)  # a class may be 0
            rows = "".join(self._row(frame, region) for region in found)
            sequence = self._sequences[clip.name]
            sequence.length = frame.index + 1
            if clip.source.live:  # first, since readers refuse a row that lies past the end
                sequence.show(self._categories.names, sync=False)
                self.is_written = True
            sequence.append(rows)

    def _row(self, frame: Frame, region: Region) -> str:
        """The confidence means that the box counts, and all that it bounds is visible."""
        track = frame.tracks[region.id]
        number = self._numbers.number(region.id, track)
        category = self._categories.number(track.category) + 1
        return (
            ",".join(map(str, (frame.index + 1, number, *region.box_xywh, 1, category, 1))) + "\n"
        )

    def end_clip(self, last_frame_lasts: int) -> None:
        if sequence := self._sequences.get(self.clip.name):
            sequence.length += last_frame_lasts - 1

    def finish(self) -> None:
        for name, sequence in self._sequences.items():
            with writing(self.path / name):
                sequence.show(self._categories.names, sync=True)
            self.is_written = True
        rows = [*self.path.glob("gt/gt.txt"), *self.path.glob("*/gt/gt.txt")]
        if (older := len(rows) - len(self._sequences)) > 0:
            self.warn(f"{older} sequences in {self.path} are not from this export, and were left.")

    def close(self) -> None:
        for sequence in self._sequences.values():
            sequence.close()
