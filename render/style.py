"""Describes how masks look. A change of style needs a redraw, never new inference."""

from dataclasses import dataclass
from enum import StrEnum

Rgb = tuple[int, int, int]


class View(StrEnum):
    OVERLAY = "overlay"
    OUTLINE = "outline"
    MASK = "mask"
    CONFIDENCE = "confidence"
    BLUR = "blur"
    CUTOUT = "cutout"


@dataclass(frozen=True)
class Style:
    view: View = View.OVERLAY
    opacity: float = 0.5
    hidden: frozenset[int] = frozenset({0})  # also the background of blur and cut-out
    colours: tuple[tuple[int, Rgb], ...] = ()  # by id, in place of the palette's
    preview: Rgb | None = None  # the colour of the hover preview, if it is to be drawn
    field_opacity: float = 1.0  # for a scalar map or a picture, which have no views
    shows_verdicts: bool = True  # draws the wrong pixels instead, if there is ground truth


def default_hidden(names: tuple[str, ...]) -> frozenset[int]:
    """Returns the classes to hide by default: class 0, unless it is named as a real class."""
    backgrounds = ("background", "bg", "unlabeled", "unlabelled", "void", "none", "other")
    is_thing = bool(names) and names[0].strip("_ ").lower() not in backgrounds
    return frozenset() if is_thing else frozenset({0})
