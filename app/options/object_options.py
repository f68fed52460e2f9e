"""Parses the options that make and change objects."""

import math
import re
from collections.abc import Sequence

from maskscope.app.projects.editor import GivenPrompt
from maskscope.interop.system.errors import InputError
from maskscope.models.tracking.prompts import MAX_ID, MAX_TRACK_ID, Point
from maskscope.models.tracking.spans import NO_END


def parse_prompts(
    boxes: Sequence[str], points: Sequence[str], excluded: Sequence[str]
) -> tuple[GivenPrompt, ...]:
    prompts = []
    for text in boxes:
        (left, top, right, bottom), number = _prompt("--box", text, "X0,Y0,X1,Y1")
        prompts.append(GivenPrompt(number, (left, top, right, bottom)))
    for option, texts in (("--point", points), ("--exclude", excluded)):
        for text in texts:
            (x, y), number = _prompt(option, text, "X,Y")
            prompts.append(GivenPrompt(number, Point(x, y, option == "--point")))
    return tuple(prompts)


def parse_category(text: str) -> tuple[int, str]:
    found = re.fullmatch(r"(.*?)(?:,\s*(\d{1,9}))?", text.strip(), re.DOTALL)
    if not (found and found[1].strip()):
        raise InputError(f"--category takes a name, and perhaps an ID, as in cup,2; not {text!r}.")
    return int(found[2] or 1), found[1].strip().encode(errors="replace").decode()


def parse_absence(text: str) -> tuple[int, range]:
    """Parses --absent into the object's id and the frames."""
    form = r"\s*(\d{1,9})\s*[-\u2013]\s*(\d{1,9})?\s*(?:,\s*(\d{1,9})\s*)?"
    if not (found := re.fullmatch(form, text)):
        raise InputError(
            f"--absent takes frames, and perhaps an ID, as in 10-20, 10- or 10-20,2; not {text!r}."
        )
    frames = range(int(found[1]), int(found[2]) + 1 if found[2] else NO_END)
    if not frames:
        raise InputError(f"--absent {text} ends before it begins; give the first frame first.")
    if not 1 <= (number := int(found[3] or 1)) <= MAX_TRACK_ID:
        raise InputError(f"The ID in --absent {text} must lie from 1 to {MAX_TRACK_ID}.")
    return number, frames


def _prompt(option: str, text: str, form: str) -> tuple[list[float], int]:
    """Parses a prompt option into its coordinates and the object's id."""
    count, parts = len(form.split(",")), text.split(",")
    try:
        coordinates = [float(part) for part in parts[:count]]
        (number,) = [int(part) for part in parts[count:]] or [1]
    except ValueError:
        coordinates, number = [], 1
    if len(coordinates) != count or not all(map(math.isfinite, coordinates)):
        raise InputError(f"{option} takes {form} in pixels, and perhaps an ID, not {text!r}.")
    if not 1 <= number <= MAX_ID:
        raise InputError(f"The ID in {option} {text} must lie from 1 to {MAX_ID}.")
    return coordinates, number
