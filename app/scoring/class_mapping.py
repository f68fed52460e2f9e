"""Gives the values and colours of label pictures their ids among a model's classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maskscope.app.scoring.class_table import ClassTable, plain
from maskscope.app.scoring.conventions import Convention, Note
from maskscope.app.scoring.data_sets import usual_ids
from maskscope.app.scoring.label_picture import BLACK, WHITE, LabelPicture
from maskscope.app.scoring.map_options import IGNORED, Given, Key, Target
from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError

_VOID, _BYTE_IDS = 255, 256
_BACKGROUND = "background"
_VOID_NAMES = {"void", "ignore", "ignored", "unlabeled", "unlabelled"}
_COLOUR_WORDS = {BLACK: "black", WHITE: "white"}


@dataclass(frozen=True)
class Classes:
    """A model's classes. With no `count`, any id may occur."""

    count: int | None
    names: tuple[str, ...] = ()

    @cached_property
    def ids(self) -> dict[str, int]:
        """The ids by plain name, without the names that several classes share."""
        found: dict[str, list[int]] = {}
        for n, name in enumerate(self.names):
            found.setdefault(plain(name), []).append(n)
        return {name: ids[0] for name, ids in found.items() if name and len(ids) == 1}

    @property
    def may_be_two(self) -> bool:
        return (
            len(self.names) == 2
            or self.count == 2
            or (not self.ids and self.count in (None, _BYTE_IDS))
        )


class ClassMapping:
    """Follows the user's options first, then the class table, then the stored values."""

    def __init__(self, sample: list[LabelPicture], given: Given, table: ClassTable | None) -> None:
        self._given, self._convention = given, Convention(sample, given)
        self._title = table.title if table else ""
        self._names = table.names if table else {}
        self._check_names()
        # Greys that are ids must not be looked up as colours.
        shown = (c for each in sample for n, c in each.colours.items() if n != _VOID or c == WHITE)
        self._shows_names = bool(table and not table.has_values) and set(shown) <= set(self._names)
        self._stored = {plain(name): n for n, name in self._names.items() if isinstance(n, int)}
        for picture in sample:
            if picture.has_palette and self._shows_names:
                named = ((n, self._names.get(colour)) for n, colour in picture.colours.items())
                self._stored |= {plain(name): n for n, name in named if name}

    def _check_names(self) -> None:
        known = {*map(plain, self._names.values()), *_COLOUR_WORDS.values()}
        for option, keys in (("--map", self._given.mapping), ("--ignore", self._given.ignored)):
            for key in keys or ():
                if isinstance(key, str) and not key.startswith("#") and key not in known:
                    table = self._title or "a class table, but none was found"
                    raise InputError(
                        f"{option} takes values such as 255 or 250-255, colours, or names from "
                        f"{table}; not {key!r}."
                    )

    def ids(self, picture: LabelPicture, classes: Classes, note: Note) -> HostArray:
        """Returns the model's id, or `IGNORED`, for each pixel."""
        picture = self._convention.apply(picture, note)
        table = np.zeros(max(picture.colours) + 1, np.int32)
        for value in sorted(picture.colours, reverse=True):
            table[value] = found = self._id(picture, value, classes, note)
            if classes.count and found >= classes.count:
                what, key = f"the value {value}", f"{value}"
                if not picture.has_ids:
                    what, key = f"the colour {picture.colours[value]}", picture.colours[value]
                if found != value or not picture.has_ids:
                    what += f", taken as {found}"
                raise InputError(
                    f"{picture.path} holds {what}, and the model's classes are 0 to "
                    f"{classes.count - 1}; give --map {key}=ID or --ignore {key}."
                )
        return table.take(picture.values)

    def _id(self, picture: LabelPicture, value: int, classes: Classes, note: Note) -> int:
        colour, name = picture.colours[value], self._name(picture, value)
        keys: list[Key] = [value] if picture.has_ids else []
        keys += filter(None, (colour, plain(name), _COLOUR_WORDS.get(colour)))
        if not set(keys).isdisjoint(self._given.ignored or ()):
            return IGNORED
        for key in keys:
            if key in self._given.mapping:
                return _id_of(self._given.mapping[key], classes)
        is_settled_by_colour = name and (self._shows_names or not picture.has_ids)
        if not is_settled_by_colour and (doubt := self._convention.doubt(picture, classes.count)):
            raise InputError(f"{picture.path} {doubt}.")
        if name and (found := self._by_name(name, picture.has_ids, classes, note)) is not None:
            return found
        if not picture.has_ids:
            lacks = f"{self._title} lacks {colour}" if self._title else "no class table is near"
            raise InputError(
                f"{picture.path} holds colours, not ids, and {lacks}; give a class table with "
                f"--map FILE, or each colour as in --map '{colour}=ID'."
            )
        return self._by_value(picture, value, classes, note)

    def _name(self, picture: LabelPicture, value: int) -> str:
        """Returns what the class table calls the value, if anything."""
        colour = picture.colours[value]
        if self._shows_names or not picture.has_ids:
            return self._names.get(colour, "")
        if self._convention.takes_as_one(picture, value):
            return self._names.get(_VOID) or self._names.get(1, "")
        return self._names.get(value, "")

    def _by_name(self, name: str, has_id: bool, classes: Classes, note: Note) -> int | None:
        """Returns the id of a class of the table, or None if its stored value will do."""
        own, key = classes.ids, plain(name)
        if key in own:
            note(f"The classes of {self._title} are matched to the model's by name.")
            return own[key]
        objects = {plain(each) for each in self._names.values()} - _VOID_NAMES
        is_sam_object = has_id and classes.count is None
        if (
            len(objects) == 2
            and objects >= {key, _BACKGROUND}
            and classes.may_be_two
            and not is_sam_object
        ):
            (other,) = objects - {key}
            found = 1 - own[other] if other in own else int(key != _BACKGROUND)
            note(f"{name!r} of {self._title} is taken as class {found}.")
            return found
        if has_id and all(own.get(each, n) == n for each, n in self._stored.items()):
            note(f"Where the model lacks a name of {self._title}, the stored value is its id.")
            return None
        if key in _VOID_NAMES:
            note(f"{name!r} of {self._title} is ignored.")
            return IGNORED
        if key == _BACKGROUND and not own:
            return 0
        advice = "" if own or not classes.count else ", or the model's names with --labels"
        raise InputError(
            f"The model has no class {name!r}, which {self._title} names; "
            f"give --map {key}=ID or --ignore {key}{advice}."
        )

    def _by_value(self, picture: LabelPicture, value: int, classes: Classes, note: Note) -> int:
        if self._convention.takes_as_one(picture, value):
            if not picture.has_palette and classes.ids.get(_BACKGROUND) == 1:
                raise InputError(
                    f"{picture.path} is black and white, but the model's class 1 is the "
                    "background; give --map black=1,white=ID."
                )
            if picture.colours[value] == WHITE:
                note("The label pictures are black and white, so white (255) is taken as class 1.")
            else:
                note("The label pictures hold only 0 and 255, so 255 is taken as class 1.")
            return 1
        if classes.count and not any(isinstance(key, int) for key in self._given.mapping):
            ids, assumed = usual_ids(picture.path, classes.count, classes.names)
            if assumed:
                note(assumed)
            if value in ids:
                return ids[value]
        has_void = self._given.ignored is None and (classes.count or 0) <= _BYTE_IDS
        return IGNORED if value == _VOID and has_void else value


def _id_of(target: Target, classes: Classes) -> int:
    if isinstance(target, int):
        return target
    if target not in classes.ids:
        raise InputError(f"--map names the class {target!r}, which the model lacks; give its id.")
    return classes.ids[target]
