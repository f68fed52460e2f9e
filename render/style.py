"""Describes how masks look. A change of style needs a redraw, never new inference."""

from dataclasses import dataclass
from enum import StrEnum

from maskscope.interop.frames.class_names import background_ids

Rgb = tuple[int, int, int]


class View(StrEnum):
    OVERLAY = "overlay"
    OUTLINE = "outline"
    MASK = "mask"
    CONFIDENCE = "confidence"
    BLUR = "blur"
    CUTOUT = "cutout"


class BesideView(StrEnum):
    WIPE = "wipe"
    HALVES = "halves"  # twice as wide as the picture
    DIFFERENCE = "difference"


@dataclass(frozen=True)
class Style:
    view: View = View.OVERLAY
    opacity: float = 0.5
    hidden: frozenset[int] = frozenset({0})  # also the background of blur and cut-out
    colours: tuple[tuple[int, Rgb], ...] = ()  # by id, in place of the palette's
    preview: Rgb | None = None  # the colour of the hover preview, if it is to be drawn
    field_opacity: float = 1.0  # for a scalar map or a picture, which have no views
    shows_verdicts: bool = True  # draws the wrong pixels instead, if there is ground truth
    beside: BesideView | None = BesideView.WIPE  # of a second model; None leaves that out
    wipe: float = 0.5  # the first model's share of the width


def default_hidden(names: tuple[str, ...]) -> frozenset[int]:
    """Returns the classes to hide by default: those named as a background, or else class 0."""
    return background_ids(names) if names else frozenset({0})
