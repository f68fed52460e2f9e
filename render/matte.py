"""Makes a matte of the shown masks: fitted to the picture's edges, grown and feathered."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

from maskscope.interop.gl.context import GlContext
from maskscope.render.gl_objects import R16F, RG16F, RGBA16F, RGBA32F, Target, Texture, shrunk
from maskscope.render.program import Uniform
from maskscope.render.program_cache import ProgramCache
from maskscope.render.style import Edges, Style

_FIT_SIDE = 480  # the fit is made at this size, and applied at the picture's own
_FIT_SIGMA = 1.5
_DIAGONAL_SHARE = 1 - math.sqrt(0.5)  # of an octagon's radius
_LONGEST_GAP = 8  # in frames, across which a matte is steadied by the one before
_MOST_HISTORIES = 20  # an export can draw that many objects of each frame apart


class _History:
    """The fitted matte of one set of objects, for this frame and the one before."""

    def __init__(self, context: GlContext) -> None:
        self.current, self.before = Target(context, RG16F), Target(context, RG16F)
        self._frame: int | None = None
        self.has_before = False

    def move_to(self, frame: int, size: tuple[int, int]) -> None:
        if frame != self._frame:
            self.has_before = self._frame is not None and 0 < frame - self._frame <= _LONGEST_GAP
            self.current, self.before, self._frame = self.before, self.current, frame
        self.has_before &= self.before.size == size

    def close(self) -> None:
        self.current.close()
        self.before.close()


class Matte:
    """It belongs to the GL thread."""

    def __init__(self, context: GlContext, programs: ProgramCache) -> None:
        self._context, self._programs = context, programs
        self._samples, self._front, self._back = (Target(context, RGBA16F) for _ in range(3))
        self._fits = Target(context, RGBA32F), Target(context, RGBA32F)
        self._trust = Target(context, RG16F)
        self._plain, self._histories = Target(context, R16F), dict[frozenset[int], _History]()
        self._adjusted = Target(context, R16F), Target(context, R16F)

    def draw(
        self,
        style: Style,
        index: int,
        frame: Mapping[str, Uniform],
        flags: Sequence[str],
        size: tuple[int, int],
    ) -> dict[str, Texture]:
        """Returns the textures that style.frag reads. `frame` and `flags` are for frame.glsl."""

        def run(target: Target, extent: tuple[int, int], *shader: str, **more: Uniform) -> None:
            self._programs.fill(target, extent, *shader, *flags, **frame, **more)

        if not style.edges.refine:
            run(self._plain, size, "matte_alpha.frag")
            return {"matte": self._adjusted_from(self._plain, style.edges)}
        small, (fit, spare) = shrunk(size, _FIT_SIDE), self._fits
        run(self._samples, small, "matte_samples.frag")
        self._samples.make_mipmaps()
        run(fit, small, "matte_fit.frag", samples=self._samples)
        run(spare, small, "blur.frag", source=fit, stride=(1 / small[0], 0.0), sigma=_FIT_SIGMA)
        run(fit, small, "blur.frag", source=spare, stride=(0.0, 1 / small[1]), sigma=_FIT_SIGMA)
        run(self._trust, small, "matte_fit.frag", "TRUST", samples=self._samples)
        self._trust.make_mipmaps()
        history = self._history_for(style.hidden)
        history.move_to(index, size)
        fitted, variant = history.current, ("REFINED", *["STEADIED"] * history.has_before)
        run(
            fitted,
            size,
            "matte_alpha.frag",
            *variant,
            fit=fit,
            trust=self._trust,
            before=history.before,
        )
        for target, side in ((self._front, "FRONT"), (self._back, "BACK")):
            run(target, small, "matte_colours.frag", side, fitted=fitted)
            target.make_mipmaps()
        return {
            "matte": self._adjusted_from(fitted, style.edges),
            "fitted": fitted,
            "front_colours": self._front,
            "back_colours": self._back,
        }

    def _history_for(self, hidden: frozenset[int]) -> _History:
        history = self._histories.pop(hidden, None) or _History(self._context)
        if len(self._histories) == _MOST_HISTORIES:
            self._histories.pop(next(iter(self._histories))).close()
        self._histories[hidden] = history
        return history

    def _adjusted_from(self, source: Texture, edges: Edges) -> Texture:
        """Grows by an octagon, which takes four passes along lines, and then feathers."""
        radius, passes = abs(edges.grow), list[tuple[str, tuple[int, int], dict[str, Uniform]]]()
        diagonal = min(round(radius * _DIAGONAL_SHARE), max(radius - 1, 0) // 2)
        for step in ((1, 0), (0, 1), (1, 1), (1, -1)):
            if reach := diagonal if all(step) else radius - 2 * diagonal:
                passes.append(("grow.frag", step, {"reach": reach, "grows": int(edges.grow > 0)}))
        for step in ((1, 0), (0, 1)) if edges.feather else ():
            passes.append(("blur.frag", step, {"sigma": edges.feather / 2}))
        size = source.size
        for (shader, (x, y), more), target in zip(passes, cycle(self._adjusted)):
            stride = x / size[0], y / size[1]
            self._programs.fill(target, size, shader, source=source, stride=stride, **more)
            source = target
        return source

    def close(self) -> None:
        small = self._samples, self._front, self._back, self._trust, *self._fits
        for target in (*small, self._plain, *self._adjusted):
            target.close()
        for history in self._histories.values():
            history.close()
