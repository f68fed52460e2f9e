"""Works out from a sample how a set of label pictures is meant to be read."""

from collections.abc import Callable
from contextlib import suppress

from maskscope.app.scoring.label_picture import BLACK, WHITE, LabelPicture, level_of
from maskscope.app.scoring.map_options import Given
from maskscope.app.scoring.soft_edges import THRESHOLD, has_two_levels
from maskscope.interop.system.errors import InputError

_SAMPLED_FILES = 16
_SOFT_LEVELS = 5  # fewer may well be ids
Note = Callable[[str], None]


def sample_of(frames: list[int], read: Callable[[int], LabelPicture]) -> list[LabelPicture]:
    """Reads pictures from all over the set, and more while none shows an object.

    One that cannot be read is left for its frame to report, unless none can.
    """
    spread, sample = frames[:: -(-len(frames) // _SAMPLED_FILES)], list[LabelPicture]()
    for index in spread:
        with suppress(InputError):
            sample.append(read(index))
    seen = {pair for picture in sample for pair in picture.colours.items()}
    if len(seen) == 1 and {colour for _, colour in seen} <= {BLACK, WHITE}:
        for index in frames:
            with suppress(InputError):
                if (picture := read(index)).colours.items() != seen:
                    return [*sample, picture]
    return sample or [read(frames[0])]


def _is_soft(picture: LabelPicture) -> bool:
    """Returns whether it is a black and white mask with grey edges."""
    levels = [level_of(colour) if colour else None for colour in picture.colours.values()]
    if len(levels) < _SOFT_LEVELS or None in levels:
        return False
    is_light = [THRESHOLD <= (level or 0) < 255 for level in levels]
    return any(is_light) and has_two_levels(picture.as_shown().values)


def _is_pure(picture: LabelPicture) -> bool:
    return set(picture.colours.values()) <= {BLACK, WHITE}


class Convention:
    """Settles whether a palette's colours count or its indices, and what white means."""

    def __init__(self, sample: list[LabelPicture], given: Given) -> None:
        self._given = given
        pairs = {pair for each in sample if each.has_palette for pair in each.colours.items()}
        self._indices = {colour: index for index, colour in pairs}
        black, white = self._indices.get(BLACK), self._indices.get(WHITE)
        palettes = {picture.palette for picture in sample if picture.palette}
        stored = {value for picture in sample for value in picture.colours}
        # One palette may well show two ids in the same colour.
        is_renumbered = len(self._indices) < len(pairs) and len(palettes) > 1
        is_upside_down = (white == 0 and black is not None) or any(
            palette[0] == WHITE and set(palette) <= {BLACK, WHITE} for palette in palettes
        )
        others = [picture for picture in sample if not _is_pure(picture)]
        has_white = is_upside_down or any(set(each.colours.values()) != {BLACK} for each in sample)
        # Ids that a palette happens to show in black and white keep their numbers.
        are_ids = white not in (None, 1, 255) or bool(black and white)
        keeps_ids = are_ids and not (is_renumbered or is_upside_down or others)
        self.is_black_and_white = has_white and all(map(_is_soft, others)) and not keeps_ids
        self._palettes, self._stores_mask = palettes, stored <= {0, 255}
        values = {key for key in given.mapping if isinstance(key, int)}
        maps_white = 255 in values and 255 not in self._indices.values()
        self._maps_indices = bool(values) and not maps_white
        self._shows = not self._maps_indices and (
            is_renumbered or (self.is_black_and_white and (is_upside_down or maps_white))
        )
        self._is_black_second = len(pairs) == 2 and black == 1 and 0 in stored

    def takes_as_one(self, picture: LabelPicture, value: int) -> bool:
        """Returns whether the value is the object of a mask, and so neither an id nor void."""
        if picture.palette and value == 255:
            return self._stores_mask and self._given.is_empty
        is_unsaid = self._given.is_empty or self._shows or picture.is_lossy
        return picture.colours[value] == WHITE and self.is_black_and_white and is_unsaid

    def apply(self, picture: LabelPicture, note: Note) -> LabelPicture:
        """Returns the picture with the values that count."""
        may_guess = self.is_black_and_white and self._given.is_empty
        if picture.is_lossy:
            note(f"The label pictures are JPEG or the like, and are split at {THRESHOLD}.")
        elif may_guess and _is_soft(picture):
            note(f"The label pictures have soft edges, and are split at {THRESHOLD}.")
            return picture.as_shown().split()
        if not picture.has_palette or self._maps_indices:
            return picture
        if self._shows and not self.is_black_and_white:
            note("The palettes differ from file to file, so their colours count, not their order.")
        is_usual = picture.colours.items() <= {(0, BLACK), (1, WHITE)}
        if self._shows or (may_guess and _is_pure(picture) and not is_usual):
            return picture.as_shown()
        return picture

    def doubt(self, picture: LabelPicture, classes: int | None) -> str:
        """Says how the picture's values and colours disagree, if it leaves open which are meant."""
        if self._maps_indices:
            return ""
        if picture.is_inverted and (self.is_black_and_white or not _is_pure(picture)):
            return (
                "stores white as 0 or as transparent, so either may be the object; "
                "give --map white=1,black=0 or --map black=1,white=0"
            )
        if not picture.has_palette:
            return ""
        moved = (n for n, colour in picture.colours.items() if self._indices.get(colour, n) != n)
        if self._palettes != {picture.palette} and (index := next(moved, None)) is not None:
            colour = picture.colours[index]
            return (
                f"stores {colour} as {index}, and others store it as {self._indices[colour]}; "
                f"give --map '{colour}=ID' for each colour, "
                f"or --map {index}={index} to keep the values"
            )
        if self._is_black_second:
            colour = next(colour for colour in self._indices if colour != BLACK)
            return (
                f"stores black as 1 and {colour} as 0, so either may be the object; "
                "give --map 0=1,1=0 if black is the background, or else --map 0=0"
            )
        levels = {level_of(colour): index for colour, index in self._indices.items()}
        are_ids = all(n is not None and (n < (classes or 0) < 256 or n == 255) for n in levels)
        differing = (n for n, index in levels.items() if n not in (index, 0, 255))
        if are_ids and (level := next(differing, None)):
            return (
                f"stores the grey {level} as {levels[level]}, and either may be the id; give "
                f"--map {levels[level]}={level} and so on, or --map 0=0 to keep the values"
            )
        return ""
