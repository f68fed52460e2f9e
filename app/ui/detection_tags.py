"""Finds where each detection is drawn, of one model or two, so that it can be named there."""

from maskscope.app.session.session import Session
from maskscope.app.ui import names
from maskscope.app.ui.name_tags import NamedDetection
from maskscope.interop.frames.picture import Picture
from maskscope.render.palette import colour_of
from maskscope.render.style import BesideView


def first_model_width(session: Session, picture: Picture) -> float:
    """Returns how far to the right the first model is shown."""
    is_wiped = session.player.display.beside and session.style.beside == BesideView.WIPE
    return picture.size[0] * (session.style.wipe if is_wiped else 1)


def named_detections(session: Session, picture: Picture) -> list[NamedDetection]:
    """Returns those of all layers."""
    display, view, named = session.player.display, session.style.beside, []
    line, shift = first_model_width(session, picture), picture.size[0] * (view == BesideView.HALVES)
    if display.beside and view == BesideView.DIFFERENCE:
        return []
    for is_second, side in enumerate(filter(None, (display, display.beside))):
        for layer in (side, *side.further.values()):
            found, ids = layer.counts and layer.counts.found, layer.content.ids
            for box, score, number in found.detections if found else ():
                left, right = (x + shift * is_second for x in box[::2])
                if right > line if is_second else left < line:
                    name, _ = names.of_class(layer.content.names[1:], number)
                    box = max(left, line * is_second), box[1], right, box[3]
                    named.append(NamedDetection(f"{name} {score:.2f}", colour_of(ids[number]), box))
    return named
