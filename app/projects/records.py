"""Defines what a project holds besides its masks, in plain values. Paths are absolute."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from maskscope.app.projects.fingerprints import Fingerprint
from maskscope.app.projects.stored_models import StoredModel, all_as_stored, as_stored
from maskscope.app.runtime.loading import LoadedModel
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.colour import Levels
from maskscope.models.model import Role
from maskscope.models.tracking.prompts import Box, Point, Scene
from maskscope.models.tracking.spans import NO_FRAMES, Spans
from maskscope.render.style import Rgb, Style

SUFFIX = ".maskscope"


def is_project(text: str) -> bool:
    return text.lower().endswith(SUFFIX) and "://" not in text


@dataclass(frozen=True)
class StoredPrompt:
    time: float  # of its picture, in seconds
    frame: int  # where that picture was found
    points: tuple[Point, ...]
    box: Box | None
    candidate: int | None
    is_correction: bool
    mask: Bitmap | None = None


@dataclass(frozen=True)
class StoredObject:
    key: int
    id: int
    name: str
    category: str
    colour: Rgb
    prompts: tuple[StoredPrompt, ...]
    absent: Spans = NO_FRAMES
    locked: Spans = NO_FRAMES
    reviewed: Spans = NO_FRAMES
    is_detected: bool = False


@dataclass(frozen=True)
class Setup:
    """The model, style, frame, pace and levels with which the source was being viewed."""

    model: StoredModel | None = None
    style: Style = field(default_factory=Style)
    frame: int = 0
    is_max_pace: bool = False  # the other paces follow from what is being done
    levels: Levels | None = None  # if the user chose them
    categories: tuple[str, ...] = ()  # in the order of their keys, if the user made a list
    companions: Mapping[Role, StoredModel] = field(default_factory=dict)
    detect_every: int = 1
    examined: Spans = NO_FRAMES  # by a detector
    bounds: range | None = None  # from the in to the out point

    def model_of(self, role: Role | None) -> StoredModel | None:
        return self.companions.get(role) if role else self.model


def with_models(setup: Setup, loaded: LoadedModel | None) -> Setup:
    """Returns the setup with the models that run."""
    companions = all_as_stored(loaded.companions if loaded else {})
    every = loaded.request.detect_every if loaded and Role.DETECTOR in companions else 1
    model = as_stored(loaded.info if loaded else None)
    return replace(setup, model=model, companions=companions, detect_every=every)


@dataclass(frozen=True)
class Project:
    source: str | None  # None for a model that takes no picture
    fingerprint: Fingerprint
    setup: Setup
    objects: tuple[StoredObject, ...] = ()
    serial: int = 0  # `serial`, `min_serial` and `edits` are as in `Scene`
    min_serial: int = 0
    edits: Mapping[int, Mapping[int, int]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # warnings about what could not be read as it was stored

    @classmethod
    def of(
        cls, source: str | None, fingerprint: Fingerprint, setup: Setup, scene: Scene
    ) -> "Project":
        objects = []
        for o in scene.objects:
            prompts = tuple(
                StoredPrompt(
                    p.picture.timestamp, f, p.points, p.box, p.candidate, p.is_correction, p.mask
                )
                for f, p in sorted(o.prompts.items())
            )
            rest = o.absent, o.locked, o.reviewed, o.is_detected
            objects.append(StoredObject(o.key, o.id, o.name, o.category, o.colour, prompts, *rest))
        edits = {o.key: scene.edits.get(o.key, {}) for o in scene.objects}
        return cls(
            source, fingerprint, setup, tuple(objects), scene.serial, scene.min_serial, edits
        )
