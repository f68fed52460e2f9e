"""Turns the library's options for edges, effects and the background into a style."""

import os
from collections.abc import Sequence
from typing import TypedDict

from maskscope.app.options.look import LookOptions as _Parser
from maskscope.interop.system.errors import InputError
from maskscope.render.style import Style


class LookOptions(TypedDict, total=False):
    """Edges, effects and the background. They match the command line's options."""

    refine: bool
    feather: float
    grow: int
    effect: str | Sequence[str]
    effect_strength: float
    effect_margin: float
    background: str | os.PathLike[str]


def with_look(style: Style, look: LookOptions) -> Style:
    if unknown := sorted(look.keys() - LookOptions.__optional_keys__):
        raise TypeError(f"There is no option {unknown[0]!r}.")
    effect, background = look.get("effect", ()), look.get("background")
    parser = _Parser(
        *(look.get("refine"), look.get("feather"), look.get("grow")),
        [effect] if isinstance(effect, str) else list(effect),
        *(look.get("effect_strength"), look.get("effect_margin")),
        None if background is None else os.fsdecode(background),
    )
    try:
        return parser.applied_to(style)
    except InputError as error:
        option, _, rest = str(error).partition(" ")
        raise InputError(f"{option.lstrip('-').replace('-', '_')} {rest}") from None
