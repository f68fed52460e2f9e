"""Turns a project's style into facts, and back."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from maskscope.app.projects.sources import joined, relative
from maskscope.render.style import MAX_EDGE_PX, BesideView, Edges, Effect, Effects, Style, View

_NEWER_VIEWS = View.PICTURE, View.MATTE


def first_facts(style: Style) -> dict[str, object]:
    """Returns what format 1 has of it."""
    return {
        "view": style.view,
        "opacity": style.opacity,
        "field_opacity": style.field_opacity,
        "hidden": sorted(style.hidden),
    }


def needs_version_2(style: Style) -> bool:
    return style.view in _NEWER_VIEWS


def newer_facts(style: Style, has_beside: bool, folder: Path) -> dict[str, object]:
    """Returns the rest by name. What is as usual is false."""
    background: object = style.background
    if isinstance(style.background, Path):
        background = {"path": relative(style.background, folder)}
    elif style.background:
        background = {"colour": bytes(style.background).hex()}
    return {
        "beside_view": has_beside and [style.beside, style.wipe],
        "edges": style.edges and asdict(style.edges),
        "effects": style.effects != Effects() and asdict(style.effects),
        "background": background,
    }


def _number(value: Any, low: float, high: float) -> float:
    if not low <= value <= high:
        raise ValueError("a number is out of range")
    return float(value)


def read(facts: Mapping[str, Any], folder: Path, warnings: list[str]) -> Style:
    look, view = facts["style"], View.OVERLAY
    try:
        view = View(look["view"])
    except ValueError:
        warnings.append(
            f"This maskscope has no view {look['view']!r}, so the project shows the overlay."
        )
    hidden = frozenset(map(int, look["hidden"]))
    style = Style(view, float(look["opacity"]), hidden, field_opacity=float(look["field_opacity"]))
    if "beside_view" in facts:
        beside, wipe = facts["beside_view"]
        style = replace(style, beside=BesideView(beside), wipe=_number(wipe, 0, 1))
    if stored := facts.get("edges"):
        feather = _number(stored["feather"], 0, MAX_EDGE_PX)
        grow = round(_number(stored["grow"], -MAX_EDGE_PX, MAX_EDGE_PX))
        style = replace(style, edges=Edges(bool(stored["refine"]), feather, grow))
    if stored := facts.get("effects"):
        effects = Effects((), _number(stored["strength"], 0, 1), _number(stored["margin"], 0, 1))
        for subject, effect in stored["by_subject"]:
            subject = subject if subject is None or isinstance(subject, str) else int(subject)
            effects = effects.changed(subject, Effect(effect))
        style = replace(style, effects=effects)
    if (stored := facts.get("background")) and "path" in stored:
        style = replace(style, background=Path(joined(folder, stored["path"])))
    elif stored:
        red, green, blue = bytes.fromhex(stored["colour"])
        style = replace(style, background=(red, green, blue))
    return style
