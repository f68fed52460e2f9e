"""Runs SAM 2.1 and ONNX models a frame at a time, for the library's caller."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from maskscope.app.library.base import Array, LibraryObject
from maskscope.app.library.masks import MaskReader, Masks
from maskscope.app.library.texture_input import TextureInput
from maskscope.app.projects.detected_tracks import DetectedTracks
from maskscope.app.projects.editor import Editor
from maskscope.app.runtime.loading import LoadRequest, load_model
from maskscope.interop.frames.array_input import ArrayInput
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.interop.system.errors import InputError
from maskscope.models.backends.backend import CUDA
from maskscope.models.catalogue.onnx_models import locate
from maskscope.models.model import FrameContext, Progress, Role
from maskscope.models.onnx.sidecar import from_table
from maskscope.models.onnx.spec import OnnxSpec
from maskscope.models.sam2.bank import ANCHORS
from maskscope.models.sam2.spec import DEFAULT, FULL_SIZE, SamSpec, named
from maskscope.models.tracking.annotations import Annotations
from maskscope.models.tracking.mask_history import MaskHistory
from maskscope.models.tracking.prompts import (
    MAX_ID,
    MAX_OBJECTS,
    Box,
    Point,
    Prompt,
    Scene,
)

PathOrName = str | os.PathLike[str]


class ModelOptions(TypedDict, total=False):
    """The settings of an ONNX model. They match the keys of its TOML file, and override them."""

    scale: float
    mean: float | Sequence[float]
    std: float | Sequence[float]
    bgr: bool
    size: int | str
    crop: Sequence[int]
    fit: Literal["stretch", "letterbox", "top-left"]
    pad: int
    resize: str
    input: str
    layout: str
    tensor: str | Sequence[str]
    kind: str
    scores: Literal["logits", "probabilities"]
    output_layout: str
    range: Sequence[float]
    labels: PathOrName | Sequence[str]
    set: Mapping[str, float | Sequence[float] | PathOrName]
    state: Mapping[str, str]
    threshold: float
    classes: str | Sequence[str | int]


def onnx_spec(model: PathOrName, options: ModelOptions, progress: Progress) -> OnnxSpec:
    if named(text := os.fsdecode(model)):
        raise InputError(f"{text} follows objects that it is shown; give it to a Tracker.")
    table = {key: v.tolist() if hasattr(v, "tolist") else v for key, v in options.items()}
    return replace(locate(text, progress), given=from_table(table, "the call", Path()))


def _bitmap_of(mask: ArrayLike) -> Bitmap:
    try:
        values = np.asarray(mask)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"A mask is an H×W array on the host ({error}).") from error
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(f"A mask is an H×W array, not a {values.shape} array of {values.dtype}.")
    if values.dtype.kind == "f" and not np.isin(values, (0, 1)).all():
        raise InputError("A mask of floats must hold only 0 and 1; apply a threshold first.")
    return Bitmap.of(values != 0)


_HISTORY_BYTES = MAX_OBJECTS * (260 << 10)  # two frames of logits, which are not deflated here


class _Model(LibraryObject):
    backend: str
    """The backend that runs the model, such as `cuda` or `cpu`."""

    def __init__(self, request: LoadRequest, device: int | None) -> None:
        super().__init__(draws=False)
        with self._building(device) as parts:
            gpu, meter = self._machine.gpu, self._meter
            self._arrays = parts.enter_context(closing(ArrayInput(gpu, meter)))
            loaded = load_model(self._machine, request, meter)
            self._engine = parts.enter_context(closing(loaded.engine))
            self.backend = loaded.engine.backend
            parts.callback(self._clear_state)  # or its pictures would be brought to the host
            self._reader = parts.enter_context(
                closing(MaskReader(gpu, meter, self._entered, self._note))
            )
            self._note(*loaded.warnings)
            loaded.cpu_check.run_in_background(parts, self._note)
        self._clear_state()

    def _clear_state(self) -> None:
        self._annotations, self._index = Annotations(history=MaskHistory(_HISTORY_BYTES)), 0

    def reset(self) -> None:
        """Forgets the frames so far, and any objects, for a new clip."""
        with self._entered():
            self._clear_state()

    def _run(self, frame: Array | TextureInput) -> Masks:
        with self._entered():
            if isinstance(frame, TextureInput):
                picture = frame._picture(self._index)
            else:
                picture = self._arrays.picture(frame, self._index, self.backend == CUDA)
            self._begin(picture)
            self._reader.release()
            self._reader.result = result = self._engine.process(
                picture, FrameContext(self._annotations, 1, True)
            )
            self._index += 1
        return Masks(self._reader, result)

    def _begin(self, picture: Picture) -> None:
        """Lets a subclass act on a picture before it goes to the model."""


class Segmenter(_Model):
    """Runs an ONNX model: a file, a folder, `hf:owner/repo`, `person` or `scene`.

    With `backend="auto"` it falls back and says why; a named one works or fails.
    """

    names: tuple[str, ...]
    """The names of the classes, where they are known."""

    def __init__(
        self,
        model: PathOrName,
        *,
        backend: str = "auto",
        device: int | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        super().__init__(LoadRequest(onnx_spec(model, options, lambda _: None), backend), device)
        assert self._engine.model is not None
        self.names = self._engine.model.names

    def segment(self, frame: Array | TextureInput) -> Masks:
        """Returns the masks of an RGB frame: H×W×3, H×W×4 or 3×H×W, uint8 or floats from 0 to 1."""
        return self._run(frame)


class Tracker(_Model):
    """Follows objects through consecutive frames with SAM 2.1.

    `model` is `sam2`, `sam2-small`, `sam2-base`, `sam2-large`, or a folder of weights. A
    `detector` starts and ends tracks by itself; it is set up by `detector_options`.
    """

    def __init__(
        self,
        model: PathOrName = DEFAULT,
        *,
        size: int = FULL_SIZE,
        precision: Literal["auto", "float16", "float32"] = "auto",
        backend: str = "auto",
        device: int | None = None,
        attention: Literal["focused", "exact"] = "focused",
        detector: PathOrName | None = None,
        detector_options: ModelOptions | None = None,
        detect_every: int = 1,
    ) -> None:
        if precision not in ("auto", "float16", "float32"):
            raise InputError(f"precision takes auto, float16 or float32, not {precision!r}.")
        origin = named(text := os.fsdecode(model)) or Path(text)
        if detect_every < 1 or (detector is None and (detector_options or detect_every > 1)):
            raise InputError("detect_every, from 1, and detector_options are for a detector.")
        request = LoadRequest(SamSpec(origin, size, precision, attention), backend)
        if detector is not None:
            spec = onnx_spec(detector, detector_options or {}, lambda _: None)
            request = replace(request.with_spec(spec, Role.DETECTOR), detect_every=detect_every)
        super().__init__(request, device)

    @property
    def categories(self) -> dict[int, str]:
        """The category of each object that is being followed, by id: a detector's class."""
        return {tracked.id: tracked.category for tracked in self._annotations.scene.objects}

    def _clear_state(self) -> None:
        super()._clear_state()
        self._prompts: dict[int, tuple[tuple[Point, ...], Box | None, Bitmap | None]] = {}
        self._editor = Editor(self._annotations)
        self._annotations.track_edits = DetectedTracks(self._editor, True, self._note)

    def prompt(
        self,
        id: int,
        *,
        points: Iterable[Sequence[float]] = (),
        exclude: Iterable[Sequence[float]] = (),
        box: Sequence[float] | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        """Says where an object, new or not, is in the next frame. `id` lies from 1 to 255.

        Points are (x, y), and a box is (x0, y0, x1, y1), in pixels. Calls for one frame add up.
        In their place, `mask` is an H×W array on the host that is not zero on the object. It is
        that frame's result, to the pixel.
        """
        try:
            sides = (points, True), (exclude, False)
            clicks = tuple(Point(float(x), float(y), on) for own, on in sides for x, y in own)
            left, top, right, bottom = map(float, (0, 0, 0, 0) if box is None else box)
        except (TypeError, ValueError) as error:
            raise InputError(
                "Points are a list of (x, y), and a box is (x0, y0, x1, y1)."
            ) from error
        if id not in range(1, MAX_ID + 1) and id not in self.categories:
            raise InputError(f"An object's id lies from 1 to {MAX_ID}, not {id!r}.")
        if (
            len({id, *self._prompts, *(o.id for o in self._annotations.scene.objects)})
            > MAX_OBJECTS
        ):
            raise InputError(f"At most {MAX_OBJECTS} objects can be tracked; remove one first.")
        before, box_before, mask_before = self._prompts.get(id, ((), None, None))
        self._prompts[int(id)] = (
            before + clicks,
            box_before if box is None else (left, top, right, bottom),
            mask_before if mask is None else _bitmap_of(mask),
        )

    def remove(self, id: int) -> None:
        """Stops following that object."""
        rest = tuple(tracked for tracked in self._annotations.scene.objects if tracked.id != id)
        if self._prompts.pop(id, None) is None and rest == self._annotations.scene.objects:
            raise InputError(f"There is no object {id!r}.")
        self._annotations.scene = Scene(rest)

    def track(self, frame: Array | TextureInput) -> Masks:
        """Returns the masks of the next frame, which has a form that `Segmenter.segment` takes."""
        return self._run(frame)

    def _begin(self, picture: Picture) -> None:
        """Applies the pending prompts to the picture. If one is refused, all are dropped."""
        self._annotations.history.keep_only({o.key for o in self._annotations.scene.objects})
        given, self._prompts = self._prompts, {}
        if not given:
            return
        objects = {tracked.id: tracked for tracked in self._annotations.scene.objects}
        for number, (points, box, mask) in given.items():
            tracked = objects.get(number) or self._editor.plain_object(number)
            # Older anchors are dropped: each holds a picture, and the bank would not use them.
            anchor = Prompt(picture, points, box, mask=mask)
            anchors = [*tracked.prompts.items(), (picture.index, anchor)]
            objects[number] = replace(tracked, prompts=dict(anchors[-ANCHORS:]))
        self._annotations.scene = Scene(tuple(objects[number] for number in sorted(objects)))
