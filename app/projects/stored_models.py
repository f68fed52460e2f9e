"""Stores each kind of model in a project, in a form that holds from any folder and backend."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import absolute_path
from maskscope.models.catalogue.onnx_models import locate
from maskscope.models.model import ModelInfo, ModelSpec, Progress, Role
from maskscope.models.onnx.choices import DETECTOR_KEYS, Choices
from maskscope.models.onnx.description import Description
from maskscope.models.onnx.sidecar import as_table, from_table
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.preprocessing.input_spec import Fit
from maskscope.models.sam2.focus import ATTENTIONS, EXACT, Attention
from maskscope.models.sam2.info import SamInfo
from maskscope.models.sam2.spec import REPOSITORIES, SamSpec

_KINDS_OF_VERSION_1 = "scores", "mask", "matte", "labels", "scalar", "picture", "features"


class UnknownModelError(Exception):
    """A project names a kind of model, or a variant, that this version does not have."""


@dataclass(frozen=True)
class StoredModel(ABC):
    """A model as a project stores it. Its methods take the info or spec of their own kind."""

    kind: ClassVar[str]
    takes_prompts: ClassVar[bool] = False

    origin: str | Path  # a name in the catalogue or on the hub, or else an absolute path

    @classmethod
    @abstractmethod
    def of(cls, info: Any) -> Self: ...

    @classmethod
    @abstractmethod
    def from_json(cls, origin: str | Path, facts: dict[str, Any], folder: Path) -> Self: ...

    @abstractmethod
    def to_json(self, folder: Path | None = None) -> dict[str, Any]:
        """Returns its settings, without its kind and origin. Files are named from `folder`."""

    @abstractmethod
    def applied_to(self, spec: Any) -> ModelSpec:
        """Returns the spec with those of the stored settings that hold for it."""

    @abstractmethod
    def _locate(self, progress: Progress) -> ModelSpec: ...

    def spec(self, project: Path, progress: Progress, role: Role | None = None) -> ModelSpec:
        if isinstance(self.origin, Path) and not os.path.exists(self.origin):
            if role:
                raise InputError(
                    f"The --{role} of {project.name} is no longer at {self.origin}; give its "
                    f"place with --{role}, or --{role} none."
                )
            raise InputError(
                f"The model of {project.name} is no longer at {self.origin}; "
                "open it, or give it with --model."
            )
        return self._locate(progress)

    @property
    def mask_settings(self) -> Hashable:
        """A value that is equal for two models whose masks differ by no more than rounding."""
        return self

    @property
    def needs_version_2(self) -> bool:
        """Whether it has a setting that a reader of format 1 does not know."""
        return False


@dataclass(frozen=True)
class StoredSam(StoredModel):
    kind = SamSpec.kind
    takes_prompts = True

    size: int
    precision: str = "auto"
    attention: Attention = EXACT

    @classmethod
    def of(cls, info: SamInfo) -> Self:
        origin = info.origin.resolve() if isinstance(info.origin, Path) else info.origin
        spec = SamSpec(origin, info.size, info.wanted_precision).for_any_backend()
        return cls(origin, spec.size, spec.precision, info.attention)

    @classmethod
    def from_json(cls, origin: str | Path, facts: dict[str, Any], folder: Path) -> Self:
        spec = SamSpec(origin, int(facts["size"]), facts["precision"])
        if isinstance(origin, str) and origin not in REPOSITORIES:
            raise UnknownModelError(f"the model {origin!r}")
        if spec.precision not in ("auto", "float32"):
            raise UnknownModelError(f"the precision {spec.precision!r}")
        if (attention := facts.get("attention", EXACT)) not in ATTENTIONS:
            raise UnknownModelError(f"the attention {attention!r}")
        return cls(origin, spec.size, spec.precision, attention)

    def to_json(self, folder: Path | None = None) -> dict[str, Any]:
        # Release 0.1 ignores the key, and tracks on with exact attention.
        focus = {} if self.attention == EXACT else {"attention": self.attention}
        return {"size": self.size, "precision": self.precision, **focus}

    def applied_to(self, spec: SamSpec) -> SamSpec:
        return replace(spec, size=self.size, precision=self.precision, attention=self.attention)

    def _locate(self, progress: Progress) -> SamSpec:
        return self.applied_to(SamSpec(self.origin))

    @property
    def mask_settings(self) -> Hashable:
        return self.origin, self.size, self.attention


@dataclass(frozen=True)
class StoredOnnx(StoredModel):
    kind = OnnxSpec.kind

    choices: Choices

    @classmethod
    def of(cls, info: Description) -> Self:
        return cls(info.request.address or absolute_path(info.request.path), info.plan.overrides)

    @classmethod
    def from_json(cls, origin: str | Path, facts: dict[str, Any], folder: Path) -> Self:
        return cls(origin, from_table(facts["settings"], "it", folder))

    def to_json(self, folder: Path | None = None) -> dict[str, Any]:
        return {"settings": as_table(self.choices, folder)}

    @property
    def needs_version_2(self) -> bool:
        choices = self.choices
        return (
            bool(choices.pictures or choices.explicit.keys() & DETECTOR_KEYS)
            or choices.kind not in (None, *_KINDS_OF_VERSION_1)
            or choices.fit == Fit.TOP_LEFT
            or len(choices.tensors) > 1
        )

    def applied_to(self, spec: OnnxSpec) -> OnnxSpec:
        """Applies the stored choices if the file name matches, since the model may have moved."""
        is_same = Path(self.origin).name == Path(spec.address or spec.path).name
        return replace(spec, kept=self.choices) if is_same else spec

    def _locate(self, progress: Progress) -> OnnxSpec:
        return replace(locate(str(self.origin), progress), kept=self.choices)


STORED_MODELS: dict[str, type[StoredModel]] = {each.kind: each for each in (StoredSam, StoredOnnx)}


def as_stored(model: ModelInfo | None) -> StoredModel | None:
    return STORED_MODELS[model.kind].of(model) if model else None


def all_as_stored(companions: Mapping[Role, ModelInfo]) -> dict[Role, StoredModel]:
    return {role: STORED_MODELS[model.kind].of(model) for role, model in companions.items()}
