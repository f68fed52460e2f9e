"""Lets the caller's GL texture serve as a model's frame."""

from contextlib import closing

from maskscope.app.library.base import LibraryObject, Route
from maskscope.interop.frames.gl_input import GlInput
from maskscope.interop.frames.picture import Picture
from maskscope.interop.gl.images import GlTexture
from maskscope.render.route_check import ZERO_COPY


class TextureInput(LibraryObject):
    """A 2D texture of the current context, to give to a model in place of an array.

    It is RGBA8, RGBA16F, RGBA32F or RGB32F, and keeps its storage until this is closed. Each
    use reads what it holds then. `flip` is for a first row at the bottom, as GL draws it.
    """

    route: str
    """The route in use: `zero-copy` or `copy`."""

    def __init__(
        self,
        texture: int,
        *,
        flip: bool = False,
        bgr: bool = False,
        route: Route = "auto",
        device: int | None = None,
    ) -> None:
        super().__init__(draws=True)
        assert self._context is not None
        with self._building(device) as parts:
            self.route = self._choose_route(route)
            gpu = self._machine.gpu if self.route == ZERO_COPY else None
            source = GlInput(self._context, GlTexture(int(texture)), gpu, self._meter, flip, bgr)
            self._input = parts.enter_context(closing(source))

    def _picture(self, index: int) -> Picture:
        with self._entered():
            return self._input.picture(index)
