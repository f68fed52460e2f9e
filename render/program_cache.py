"""Compiles each variant of a shader when it is first used."""

from maskscope.interop.gl.context import GlContext
from maskscope.render.gl_objects import Target
from maskscope.render.program import VIEWPORT, ComputeProgram, Program, Triangles, Uniform


class ProgramCache:
    """A shader is named by its file, and the macros that are defined in it."""

    def __init__(self, context: GlContext) -> None:
        self._context = context
        self._drawing: dict[tuple[str, ...], Program] = {}
        self._computing: dict[tuple[str, ...], ComputeProgram] = {}

    def get(self, file: str, *flags: str, triangles: Triangles = VIEWPORT) -> Program:
        if (key := (file, *flags)) not in self._drawing:
            self._drawing[key] = Program(self._context, file, triangles, **dict.fromkeys(flags, 1))
        return self._drawing[key]

    def fill(
        self, target: Target, size: tuple[int, int], file: str, /, *flags: str, **uniforms: Uniform
    ) -> None:
        """Gives the target that size, and each of its pixels the shader's colour."""
        if not self._context.prefers_compute:
            target.draw_into(size)
            self.get(file, *flags).run(**uniforms)
            return
        if (key := (file, *flags)) not in self._computing:
            self._computing[key] = ComputeProgram(self._context, file, **dict.fromkeys(flags, 1))
        target.reshape(size)
        self._computing[key].fill(target, **uniforms)

    def close(self) -> None:
        for program in (*self._drawing.values(), *self._computing.values()):
            program.close()
