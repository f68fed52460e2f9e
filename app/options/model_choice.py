"""Turns `--model`, a project and the model's options into the model to load."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from maskscope.app.projects.opening import LocatedProject
from maskscope.app.runtime.console import ProgressLine
from maskscope.interop.system.errors import InputError
from maskscope.models.lookup import find_model
from maskscope.models.model import ModelSpec, Role
from maskscope.models.onnx.choices import Choices, option_for
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.sam2.focus import Attention
from maskscope.models.sam2.spec import DEFAULT, SamSpec

NO_MODEL = "none"


@dataclass(frozen=True)
class SamOptions:
    """The options that only SAM 2.1 takes. None stands for one that was not given."""

    precision: str | None = None
    attention: Attention | None = None


def _with_sam_options(sam: SamSpec, choices: Choices, given: SamOptions) -> SamSpec:
    for key in choices.explicit.keys() - {"size"}:
        raise InputError(f"{option_for(key)} is not for SAM 2.1; give an .onnx file with --model.")
    width, height = choices.size or (sam.size, sam.size)
    if width != height:
        raise InputError("SAM 2.1 sees a square; give --size one number, such as 512.")
    precision, attention = given.precision or sam.precision, given.attention or sam.attention
    return replace(sam, size=width, precision=precision, attention=attention)


def _with_onnx_options(onnx: OnnxSpec, choices: Choices, sam: SamOptions) -> OnnxSpec:
    if sam.attention:
        raise InputError("--attention is for SAM 2.1; an .onnx model has no memory bank.")
    if sam.precision not in (None, "auto"):
        raise InputError("--precision is for SAM 2.1; an .onnx model runs in its own.")
    return replace(onnx, given=choices)


_WITH_OPTIONS: dict[str, Callable[[Any, Choices, SamOptions], ModelSpec]] = {
    SamSpec.kind: _with_sam_options,
    OnnxSpec.kind: _with_onnx_options,
}


def _find(text: str | None, project: LocatedProject | None, role: Role | None) -> ModelSpec | None:
    """Returns the model that is named, or else the project's, with the project's settings."""
    if text == NO_MODEL:
        return None
    progress, stored = ProgressLine(), project.setup.model_of(role) if project else None
    try:
        if text is None and (project or role):
            return project.model_spec(progress, role) if project else None
        spec = find_model(DEFAULT if text is None else text, progress)
    finally:
        progress(None)
    return stored.applied_to(spec) if stored and stored.kind == spec.kind else spec


def choose_models(
    texts: Mapping[Role | None, str | None],
    project: LocatedProject | None,
    choices: Choices,
    sam: SamOptions,
) -> tuple[ModelSpec | None, dict[Role, ModelSpec]]:
    """Returns the main model and its companions, from their options in `texts`.

    Options override the project, which overrides the defaults. Those for an ONNX model go to the
    first of the three that is one, but with SAM 2.1 `--size` stays its own.
    """
    if (main := _find(texts[None], project, None)) is None:
        if texts[Role.BESIDE] not in (None, NO_MODEL) or texts[Role.DETECTOR] not in (
            None,
            NO_MODEL,
        ):
            raise InputError("--detector and --beside need a main model; give one with --model.")
        return None, {}
    roles = [r for r in Role if texts[r] or r != Role.DETECTOR or main.takes_prompts]
    companions = {role: spec for role in roles if (spec := _find(texts[role], project, role))}
    own = Choices(size=choices.size)
    for role, spec in companions.items():
        if main.takes_prompts and spec.takes_prompts:
            companions[role] = _WITH_OPTIONS[spec.kind](spec, own, sam)
        elif main.takes_prompts and choices != own:
            companions[role] = _WITH_OPTIONS[spec.kind](
                spec, choices.without(["size"]), SamOptions()
            )
            choices = own
    return _WITH_OPTIONS[main.kind](main, choices, sam), companions


def source_for(spec: ModelSpec | None, source: str | None) -> str | None:
    """Returns the source to open, or None if the model takes no picture."""
    if spec is None or spec.read_traits().needs_picture:
        return "demo" if source is None else source
    if source is not None:
        raise InputError(
            f"{spec.name} takes no picture; leave out the source, or name the input that is "
            "to get it with --input and --layout."
        )
    return None
