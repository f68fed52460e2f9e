"""The display names of backends, routes, views, classes and objects."""

from collections.abc import Sequence

from maskscope.app.session.session import Session
from maskscope.models.tracking.prompts import DEFAULT_CATEGORY, TrackedObject
from maskscope.render.palette import colour_of
from maskscope.render.style import Rgb, View

_CHOICES = {
    **{"cuda": "CUDA", "webgpu": "WebGPU", "cpu": "CPU", "zero-copy": "Zero-copy", "copy": "Copy"},
    **{"tensorrt": "TensorRT", "coreml": "CoreML", "dml": "DirectML"},
}
VIEWS = {
    View.OVERLAY: ("Overlay", "Each class in its colour, over the picture"),
    View.OUTLINE: ("Outline", "Only the edges of each class"),
    View.MASK: ("Mask", "The classes alone, without the picture"),
    View.CONFIDENCE: ("Confidence", "The top class's probability, from 0 (violet) to 1 (yellow)"),
    View.BLUR: ("Blur", "Blurs the hidden classes"),
    View.CUTOUT: ("Cut-out", "Makes the hidden classes transparent"),
    View.PICTURE: ("Picture", "Only its effects and its new background, if it has any"),
    View.MATTE: ("Matte", "The cut-out's alpha, from black to white"),
}


def of_choice(name: str) -> str:
    """Returns the display name of a backend or a route."""
    return _CHOICES.get(name, name)


def of_id(session: Session, number: int) -> tuple[str, Rgb]:
    """Returns the name and the colour of a class or an object."""
    for tracked in session.player.tracking.editor.objects if session.player.tracking else ():
        if tracked.id == number:
            return tracked.name, tracked.colour
    names = session.player.display.content.names
    if session.player.display.content.has_boxes:
        return of_class(names[1:], number - 1) if number else ("Background", colour_of(0))
    name = names[number] if number < len(names) else ""
    if session.runtime.traits.takes_prompts:
        name = f"Object {number}" if number else "Background"
    return name or f"Class {number}", colour_of(number)


def of_class(names: Sequence[str], number: int) -> tuple[str, Rgb]:
    """Returns the name and the colour of a detector's class, whose 0 is no background."""
    name = names[number] if number < len(names) else ""
    return name or f"Class {number}", colour_of(number + 1)


def with_category(tracked: TrackedObject) -> str:
    is_plain = tracked.category in (DEFAULT_CATEGORY, tracked.name)
    return tracked.name if is_plain else f"{tracked.name} · {tracked.category}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
