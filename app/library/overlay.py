"""Draws scores and masks in the caller's GL context."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, TypeVar, Unpack

import numpy as np

from maskscope.app.library.base import Array, LibraryObject, Route
from maskscope.app.library.look import LookOptions, with_look
from maskscope.app.library.masks import Masks
from maskscope.app.runtime.background_feed import BackgroundFeed
from maskscope.app.runtime.styling import unknown_subject
from maskscope.interop.cuda import dlpack
from maskscope.interop.cuda.arrays import DeviceArray, HostArray
from maskscope.interop.cuda.ring import Ring
from maskscope.interop.cuda.stream import LazyStream, Stream
from maskscope.interop.frames.array_input import ArrayInput
from maskscope.interop.frames.picture import Picture, require_size
from maskscope.interop.frames.result import MAX_CLASSES, ModelOutput, Result, Scores
from maskscope.interop.frames.rgba import DeviceConverter, to_rgba
from maskscope.interop.system.errors import InputError, UnavailableError
from maskscope.render.display import Display
from maskscope.render.program import Program
from maskscope.render.style import Style, View, default_hidden

_View = Literal["overlay", "outline", "mask", "confidence", "blur", "cutout", "picture", "matte"]
_Array = TypeVar("_Array", HostArray, DeviceArray)


@dataclass(frozen=True)
class Texture:
    """An RGBA8 texture with straight alpha, top row first. Its maker owns and reuses it."""

    name: int
    width: int
    height: int


class TextureRenderer(LibraryObject):
    """The base of the library's classes that render results into a texture."""

    route: str
    """The route in use: `zero-copy` or `copy`."""
    _texture: Texture | None = None
    _has_checked_effects = False

    def _open_display(
        self, parts: ExitStack, route: str, wake: Callable[[], None] | None = None
    ) -> None:
        assert self._context is not None
        self.route = self._choose_route(route)
        display = Display(self._context, self._machine.gpu, self._meter, self.route)
        self._display = parts.enter_context(closing(display))
        self._background = parts.enter_context(closing(BackgroundFeed(display, wake)))
        self._blit = parts.enter_context(closing(Program(self._context, "blit.frag")))

    def _present(self, result: Result, style: Style, seconds: float) -> Texture:
        result.record, display = self._untimed, self._display
        display.present(result)
        if lack := display.content.why_not_view(style.view):
            raise InputError(lack)
        if style.effects and not self._has_checked_effects and display.content.ids:
            self._has_checked_effects = True
            self._note(unknown_subject(style.effects, display.content, (), None))
        self._background.update(style, seconds)
        display.draw(style)
        self._texture = Texture(display.styled.name, *display.styled.size)
        return self._texture

    def draw(self) -> None:
        """Blends the newest texture over the viewport of the bound framebuffer, if there is one."""
        assert self._context is not None
        with self._entered(), self._context.blending():
            if self._texture:
                self._blit.run(styled=self._display.styled)


def _as_chw(scores: _Array) -> _Array:
    shape = scores.shape
    if len(shape) == 4 and shape[0] == 1:
        scores = scores[0]
    if len(shape) == 2:
        scores = scores[None]
    if len(scores.shape) != 3 or 0 in shape or scores.shape[0] > MAX_CLASSES:
        raise InputError(
            f"Scores are C×H×W or H×W, with at most {MAX_CLASSES} classes, not {shape}."
        )
    if scores.dtype not in (np.float16, np.float32):
        raise InputError(f"Scores hold float16 or float32, not {scores.dtype}.")
    require_size(scores.shape[2], scores.shape[1])
    return scores


class _CudaResources:
    def __init__(self, stream: Stream) -> None:
        self.stream, self.ring = stream, Ring(stream, 1)
        self.importer, self.converter = dlpack.ArrayImporter(stream), DeviceConverter(stream)


class Overlay(TextureRenderer):
    """Decodes scores or `Masks` into a texture of the current GL context, and draws it.

    With `route="auto"` it falls back to the copy route and says why; a named one works or fails.
    """

    def __init__(
        self,
        *,
        view: _View = "overlay",
        opacity: float = Style.opacity,
        route: Route = "auto",
        device: int | None = None,
        **look: Unpack[LookOptions],
    ) -> None:
        if view not in list(View) or not 0 <= opacity <= 1:
            raise InputError(f"view takes {', '.join(View)}, and opacity a number from 0 to 1.")
        self._style = with_look(Style(View(view), opacity), look)
        super().__init__(draws=True)
        self._began, self._shown = time.monotonic(), 0
        self._device: _CudaResources | None = None
        with self._building(device) as parts:
            self._arrays = parts.enter_context(closing(ArrayInput(self._machine.gpu, self._meter)))
            self._stream = parts.enter_context(closing(LazyStream(self._machine.gpu, self._meter)))
            self._open_display(parts, route)

    def show(
        self,
        scores: Array | Masks,
        frame: Array | None = None,
        *,
        size: tuple[int, int] | None = None,
        probabilities: bool = False,
    ) -> Texture:
        """Renders the scores or masks, and returns the texture.

        Scores are C×H×W, where the highest wins and class 0 is not drawn, or one channel. They are
        stretched over the `frame`. Without one the texture is transparent around the masks, and
        has `size` or else the scores' own. `Masks` bring their frame. Arrays have been read when
        it returns.
        """
        with self._entered():
            if isinstance(scores, Masks):
                if frame is not None or size:
                    raise InputError("Masks bring their own frame; give no other, and no size.")
                return self._show_masks(scores)
            if frame is not None and size:
                raise InputError("The frame decides the size; give only one of them.")
            style = self._style
            if frame is None and style.view not in (View.OVERLAY, View.OUTLINE, View.MASK):
                raise InputError(f"The view {style.view} needs a frame.")
            if frame is None and (style.effects or style.background):
                raise InputError("An effect or a background needs a frame.")
            self._shown += 1
            if dlpack.cuda_device_of(scores) is not None:
                return self._show_from_cuda(scores, frame, size, probabilities)
            layer = Scores(_as_chw(dlpack.on_host(scores)), probabilities)
            picture = self._picture(frame, size or layer.size, False)
            return self._show(
                Result(picture, None if frame is None else to_rgba(picture), ModelOutput.of(layer))
            )

    def _show(self, result: Result) -> Texture:
        hidden = default_hidden(result.scores.names if result.scores else ())
        return self._present(
            result, replace(self._style, hidden=hidden), time.monotonic() - self._began
        )

    def _show_masks(self, masks: Masks) -> Texture:
        result, own, theirs = masks._current(needs_ids=False), self._machine.gpu, masks._reader.gpu
        if result.is_on_device and own and theirs and own.ordinal != theirs.ordinal:
            raise InputError(f"The model is on another GPU; give device={theirs.ordinal}.")
        return self._show(result)

    def _picture(self, frame: Array | None, size: tuple[int, int], is_for_cuda: bool) -> Picture:
        if frame is not None:
            return self._arrays.picture(frame, self._shown, is_for_cuda)
        if len(size) != 2 or not all(isinstance(n, Integral) and n > 0 for n in size):
            raise InputError(f"size is a width and a height in whole pixels, not {size}.")
        return Picture((np.broadcast_to(np.uint8(0), (*size[::-1], 4)),))

    def _on_device(self) -> _CudaResources:
        if self._machine.gpu is None:
            raise UnavailableError(self._machine.check("cuda").reason)
        self._device = self._device or _CudaResources(self._stream.get())
        return self._device

    def _show_from_cuda(
        self, scores: Any, frame: Array | None, size: tuple[int, int] | None, probabilities: bool
    ) -> Texture:
        device = self._on_device()
        with device.importer.borrowed(scores) as values, ExitStack() as afterwards:
            layer, rgba = Scores(_as_chw(values), probabilities), None
            picture, slot = self._picture(frame, size or layer.size, True), device.ring.take()
            afterwards.callback(slot.release)
            afterwards.callback(device.stream.wait_for, slot.read)  # the route has another stream
            if frame is not None:
                rgba = slot.rgba.array((*picture.size[::-1], 4), np.uint8)
                device.converter.convert(picture, rgba)
            device.stream.record(slot.written)
            return self._show(Result(picture, rgba, ModelOutput.of(layer), slot))
