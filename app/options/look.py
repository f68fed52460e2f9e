"""Defines the options for edges, effects and the background. Imports nothing heavy."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from maskscope.interop.system.errors import InputError
from maskscope.render.style import MAX_EDGE_PX, Edges, Effect, Effects, Rgb, Style, Subject, View

_NONE = "none"


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Edges and effects")


def _within(option: str, value: float | None, low: int, high: int, usual: float) -> float:
    if value is not None and not low <= value <= high:
        raise InputError(f"{option} takes a number from {low} to {high}, not {value:g}.")
    return usual if value is None else value


def _effect(text: str) -> tuple[Subject, Effect]:
    name, has_subject, subject = (part.strip() for part in text.partition(","))
    if name.lower() not in list(Effect) or (has_subject and not subject):
        raise InputError(
            "--effect takes blur, pixelate or fill, and perhaps an ID or a category, as in blur,2; "
            f"not {text!r}."
        )
    is_id = re.fullmatch(r"[0-9]{1,9}", subject)
    return int(subject) if is_id else subject or None, Effect(name.lower())


def _background(text: str) -> Rgb | Path | None:
    if text.strip().lower() == _NONE:
        return None
    if Path(text).exists() and text:
        return Path(text).absolute()
    if digits := re.fullmatch(r"\s*#?([0-9a-fA-F]{6})\s*", text):
        red, green, blue = bytes.fromhex(digits[1])
        return red, green, blue
    raise InputError(
        f"--background takes a picture, a video or a colour such as '#00ff00', and {text!r} is "
        "neither a file nor a colour."
    )


@dataclass(frozen=True)
class LookOptions:
    """What is not given stays as a project has it."""

    refine: Annotated[
        bool | None,
        _option("--refine/--no-refine", None, "Fit the matte to the picture's own edges."),
    ] = None
    feather: Annotated[float | None, _option("--feather", "PX", "Soften the matte's edge.")] = None
    grow: Annotated[int | None, _option("--grow", "PX", "Widen it, or narrow it if negative.")] = (
        None
    )
    effect: Annotated[
        list[str] | None,
        _option(
            "--effect",
            "blur|pixelate|fill[,ID]",
            "Hide that object or class, by id or name, or else all. Repeatable; or none.",
        ),
    ] = None
    effect_strength: Annotated[
        float | None, _option("--effect-strength", "S", "From 0 to 1; else 0.5.")
    ] = None
    effect_margin: Annotated[
        float | None, _option("--effect-margin", "P", "As a share of the object's size; else 0.1.")
    ] = None
    background: Annotated[
        str | None,
        _option("--background", "FILE|#RRGGBB", "A picture, looping video or colour; or none."),
    ] = None

    @property
    def effects(self) -> Effects:
        """Those that are given here."""
        return self._added_to(Effects())

    def view_after(self, style: Style) -> View:
        """Returns the plain picture where that is wanted, but never one that hides less."""
        is_replaced = self.background and _background(self.background)
        return (
            View.PICTURE if is_replaced or (self.effects and not style.needs_matte) else style.view
        )

    def _added_to(self, effects: Effects) -> Effects:
        for text in self.effect or ():
            is_none = text.strip().lower() == _NONE
            effects = (
                replace(effects, by_subject=()) if is_none else effects.changed(*_effect(text))
            )
        return replace(
            effects,
            strength=_within("--effect-strength", self.effect_strength, 0, 1, effects.strength),
            margin=_within("--effect-margin", self.effect_margin, 0, 1, effects.margin),
        )

    def applied_to(self, style: Style) -> Style:
        """Raises `InputError` for a value that cannot be used."""
        edges = Edges(
            style.edges.refine if self.refine is None else self.refine,
            float(_within("--feather", self.feather, 0, MAX_EDGE_PX, style.edges.feather)),
            round(_within("--grow", self.grow, -MAX_EDGE_PX, MAX_EDGE_PX, style.edges.grow)),
        )
        background = style.background if self.background is None else _background(self.background)
        effects = self._added_to(style.effects)
        return replace(style, edges=edges, effects=effects, background=background)
