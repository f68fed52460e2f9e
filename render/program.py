"""Compiles and runs the fragment shaders in shaders/, as such or as compute shaders."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from maskscope.interop.gl.context import GlContext, GlObject
from maskscope.interop.system.errors import MaskscopeError
from maskscope.render.gl_objects import Texture

Uniform = Texture | int | float | tuple[float, ...]

_SHADERS = Path(__file__).with_name("shaders")
_GROUP_SIDE = 16


class Triangles(NamedTuple):
    shader: str  # which places each vertex by its number
    number: int


VIEWPORT = Triangles("viewport.vert", 1)


class _LinkedProgram(GlObject):
    def __init__(
        self, context: GlContext, stages: Mapping[str, Sequence[str]], constants: Mapping[str, int]
    ) -> None:
        """`stages` has each shader's files, by the name of its GL constant."""
        super().__init__(context)
        gl = self.enter()
        self._name = gl.glCreateProgram()
        self._locations: dict[str, int] = {}
        self._values: dict[str, Uniform] = {}  # the uniforms that are already set
        defines = "".join(f"#define {name} {value}\n" for name, value in constants.items())
        for stage, files in stages.items():
            shader = gl.glCreateShader(getattr(gl, stage))
            text = "".join((_SHADERS / file).read_text("utf-8") for file in files)
            gl.glShaderSource(shader, f"#version 330 core\n{defines}{text}")
            gl.glCompileShader(shader)
            gl.glAttachShader(self._name, shader)
            gl.glDeleteShader(shader)
            if not gl.glGetShaderiv(shader, gl.GL_COMPILE_STATUS):
                raise MaskscopeError(f"{files[-1]} fails: {gl.glGetShaderInfoLog(shader)!r}")
        gl.glLinkProgram(self._name)
        if not gl.glGetProgramiv(self._name, gl.GL_LINK_STATUS):
            raise MaskscopeError(f"{files[-1]} fails: {gl.glGetProgramInfoLog(self._name)!r}")

    def _use(self, uniforms: Mapping[str, Uniform]) -> Any:
        gl = self.enter()
        gl.glUseProgram(self._name)
        unit = 0
        for name, value in uniforms.items():
            if name not in self._locations:
                self._locations[name] = gl.glGetUniformLocation(self._name, name)
            location = self._locations[name]
            if location < 0:
                continue  # this variant of the shader does not use it
            if isinstance(value, Texture):
                value.bind(unit)
                value, unit = unit, unit + 1
            if self._values.get(name) == value:
                continue
            self._values[name] = value
            if isinstance(value, tuple):
                getattr(gl, f"glUniform{len(value)}f")(location, *value)
            else:
                (gl.glUniform1f if isinstance(value, float) else gl.glUniform1i)(location, value)
        return gl

    def _delete(self, gl: Any) -> None:
        gl.glDeleteProgram(self._name)


class Program(_LinkedProgram):
    """A fragment shader, run over the whole viewport or over other `triangles`."""

    def __init__(
        self,
        context: GlContext,
        fragment: str,
        triangles: Triangles = VIEWPORT,
        /,
        **constants: int,
    ) -> None:
        self._vertex_count = 3 * triangles.number
        self._vertices = int(context.enter().glGenVertexArrays(1))
        stages = {
            "GL_VERTEX_SHADER": [triangles.shader],
            "GL_FRAGMENT_SHADER": ["as_fragment.glsl", "frame.glsl", fragment],
        }
        super().__init__(context, stages, constants)

    def run(self, **uniforms: Uniform) -> None:
        gl = self._use(uniforms)
        gl.glBindVertexArray(self._vertices)
        gl.glDrawArrays(gl.GL_TRIANGLES, 0, self._vertex_count)

    def _delete(self, gl: Any) -> None:
        gl.glDeleteVertexArrays(1, [self._vertices])
        super()._delete(gl)


class ComputeProgram(_LinkedProgram):
    """A fragment shader that takes no derivatives, run as a compute shader over a texture."""

    def __init__(self, context: GlContext, fragment: str, /, **constants: int) -> None:
        stages = {"GL_COMPUTE_SHADER": ["as_compute.glsl", "frame.glsl", fragment]}
        super().__init__(context, stages, constants | {"GROUP_SIDE": _GROUP_SIDE})

    def fill(self, target: Texture, **uniforms: Uniform) -> None:
        gl = self._use(uniforms | {"target_size": target.size})
        internal = getattr(gl, target.kind.internal)
        gl.glBindImageTexture(0, target.name, 0, False, 0, gl.GL_WRITE_ONLY, internal)
        gl.glDispatchCompute(*(-(-side // _GROUP_SIDE) for side in target.size), 1)
        gl.glMemoryBarrier(gl.GL_ALL_BARRIER_BITS)
