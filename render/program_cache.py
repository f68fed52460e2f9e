"""Compiles each variant of a shader when it is first used."""

from maskscope.interop.gl.context import GlContext
from maskscope.render.gl_objects import VIEWPORT, Program, Triangles


class ProgramCache:
    def __init__(self, context: GlContext) -> None:
        self._context, self._programs = context, dict[tuple[str, ...], Program]()

    def get(self, file: str, *flags: str, triangles: Triangles = VIEWPORT) -> Program:
        """Returns the program in which those macros are defined."""
        if (key := (file, *flags)) not in self._programs:
            self._programs[key] = Program(self._context, file, triangles, **dict.fromkeys(flags, 1))
        return self._programs[key]

    def close(self) -> None:
        for program in self._programs.values():
            program.close()
