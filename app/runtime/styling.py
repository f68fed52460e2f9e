"""Tells a style what it needs to know of the objects, and checks whom its effects name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from maskscope.models.model import ModelInfo
from maskscope.models.tracking.prompts import TrackedObject
from maskscope.render.display import Display
from maskscope.render.style import Effects, Rgb, Style
from maskscope.render.textures import Content

ALL_HIDDEN = "The whole picture is hidden while a mask is missing."


@lru_cache(maxsize=4)  # most frames have the objects of the one before
def _with_colours(style: Style, colours: tuple[tuple[int, Rgb], ...], is_live: bool) -> Style:
    return replace(style, colours=colours, is_live=is_live)


def with_objects(style: Style, present: Sequence[TrackedObject], is_live: bool) -> Style:
    """Returns the style for a frame on which those objects are not absent."""
    style = _with_colours(style, tuple((o.id, o.colour) for o in present), is_live)
    if not style.effects:
        return style
    return replace(
        style,
        categories=tuple((o.id, o.category) for o in present),
        expected=frozenset(o.id for o in present if not o.is_detected),
    )


def unknown_subject(
    effects: Effects,
    content: Content,
    objects: Sequence[TrackedObject],
    detector: ModelInfo | None,
) -> str:
    """Returns a sentence on an effect that would hide nothing, or an empty string."""
    ids, names = {id - content.has_boxes for id in content.ids}, set(content.names)
    if objects or detector:
        ids = {0, *(tracked.id for tracked in objects)}
        names = {*(tracked.category for tracked in objects), *(detector.names if detector else ())}
    for subject, effect in effects.by_subject:
        if isinstance(subject, str) and subject not in map(str.casefold, names):
            return f"--effect {effect},{subject} hides nothing: no category or class has that name."
        if isinstance(subject, int) and not (subject in ids or detector):
            return f"--effect {effect},{subject} hides nothing: no object or class has that id."
    return ""


def describe_unused(display: Display, style: Style) -> list[str]:
    """Returns a sentence for each effect that has hidden nothing so far."""
    return [
        f"--effect {effect}{'' if subject is None else f',{subject}'} found nothing to hide."
        for subject, effect in display.unused_effects(style)
    ]
