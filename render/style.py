"""Describes how masks look. A change of style needs a redraw, never new inference."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from maskscope.interop.frames.class_names import background_ids

Rgb = tuple[int, int, int]
Subject = int | str | None  # of an effect: an id, a category or a class's name, or None for all
MAX_EDGE_PX = 100


class View(StrEnum):
    OVERLAY = "overlay"
    OUTLINE = "outline"
    MASK = "mask"
    CONFIDENCE = "confidence"
    BLUR = "blur"
    CUTOUT = "cutout"
    PICTURE = "picture"
    MATTE = "matte"


class BesideView(StrEnum):
    WIPE = "wipe"
    HALVES = "halves"  # twice as wide as the picture
    DIFFERENCE = "difference"


class Effect(StrEnum):
    BLUR = "blur"
    PIXELATE = "pixelate"
    FILL = "fill"


@dataclass(frozen=True)
class Edges:
    refine: bool = False
    feather: float = 0.0  # in pixels
    grow: int = 0

    def __bool__(self) -> bool:
        return bool(self.refine or self.feather or self.grow)


@dataclass(frozen=True)
class Effects:
    by_subject: tuple[tuple[Subject, Effect], ...] = ()  # names are case-folded
    strength: float = 0.5
    margin: float = 0.1  # as a share of each object's size

    def __bool__(self) -> bool:
        return bool(self.by_subject)

    def changed(self, subject: Subject, effect: Effect | None) -> "Effects":
        subject = subject.casefold() if isinstance(subject, str) else subject
        others = tuple(each for each in self.by_subject if each[0] != subject)
        return replace(self, by_subject=(*others, (subject, effect)) if effect else others)

    def on(self, number: int, name: str, is_background: bool = False) -> Effect | None:
        """Returns an object's or class's effect: its own, or else its name's, or that for all."""
        given = dict(self.by_subject)
        for_all = None if is_background else given.get(None)
        return given.get(number) or given.get(name.casefold()) or for_all

    def for_all(self) -> "Effects":
        """Returns effects that hide no less with a model whose ids mean something else."""
        kept = {s: effect for s, effect in self.by_subject if not s or isinstance(s, str)}
        if self.by_subject:
            kept.setdefault(None, self.by_subject[-1][1])
        return replace(self, by_subject=tuple(kept.items()))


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
    edges: Edges = Edges()
    effects: Effects = Effects()
    background: Rgb | Path | None = None  # a file's pixels are given to the display
    categories: tuple[tuple[int, str], ...] = ()  # of tracked objects, by id
    is_live: bool = False  # so a frame that lacks its masks must show nothing that they would hide
    expected: frozenset[int] = frozenset()  # the ids that should have a mask on every frame

    @property
    def replaces_background(self) -> bool:
        views = View.PICTURE, View.OVERLAY, View.OUTLINE
        return self.background is not None and self.view in views

    @property
    def has_memory(self) -> bool:
        """Whether a frame's look depends on the frames that were drawn before it."""
        return bool(self.effects or self.edges.refine)

    @property
    def needs_matte(self) -> bool:
        return self.replaces_background or self.view in (View.BLUR, View.CUTOUT, View.MATTE)


def default_hidden(names: tuple[str, ...]) -> frozenset[int]:
    """Returns the classes to hide by default: those named as a background, or else class 0."""
    return background_ids(names) if names else frozenset({0})
