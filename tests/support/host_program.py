"""Someone else's GL program, which runs an example from docs/library.md and prints what it saw.

It has its own window, starts CUDA first where there is one, and leaves GL in an awkward state.
Every call into the library must leave that state, and CUDA's, as it was.
"""

import json
import re
import sys
import time
from pathlib import Path

import glfw
import numpy as np
from OpenGL import GL

SIZE = 320, 180
_ONE = (
    *("ACTIVE_TEXTURE", "CURRENT_PROGRAM", "VERTEX_ARRAY_BINDING", "ARRAY_BUFFER_BINDING"),
    *("DRAW_FRAMEBUFFER_BINDING", "READ_FRAMEBUFFER_BINDING", "RENDERBUFFER_BINDING"),
    *("PIXEL_PACK_BUFFER_BINDING", "PIXEL_UNPACK_BUFFER_BINDING", "VIEWPORT", "SCISSOR_BOX"),
    *("PACK_ALIGNMENT", "PACK_ROW_LENGTH", "UNPACK_ALIGNMENT", "UNPACK_ROW_LENGTH"),
    *("UNPACK_SKIP_ROWS", "UNPACK_SKIP_PIXELS", "BLEND", "BLEND_SRC_RGB", "BLEND_DST_RGB"),
    *("BLEND_SRC_ALPHA", "BLEND_DST_ALPHA", "BLEND_EQUATION_RGB", "BLEND_EQUATION_ALPHA"),
    *("CULL_FACE", "DEPTH_TEST", "STENCIL_TEST", "SCISSOR_TEST", "RASTERIZER_DISCARD"),
    *("COLOR_WRITEMASK", "POLYGON_MODE", "FRAMEBUFFER_SRGB", "CLIP_DISTANCE0"),
)


def integers(name):
    answer = np.zeros(4, np.int32)
    GL.glGetIntegerv(getattr(GL, f"GL_{name}"), answer)
    return answer.tolist()


class Program:
    def __init__(self, has_cuda):
        self.has_cuda, self.calls, self.swaps = has_cuda, 0, 0
        if has_cuda:
            import torch

            torch.zeros(1, device="cuda")
        assert glfw.init()
        glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
        glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
        glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        self.window = glfw.create_window(*SIZE, "host", None, None)
        glfw.make_context_current(self.window)
        # Red above, and blue below.
        pixels = np.full((90, 160, 4), (0, 0, 200, 255), np.uint8)
        pixels[45:] = 200, 0, 0, 255
        self.texture = int(GL.glGenTextures(1))
        GL.glBindTexture(GL.GL_TEXTURE_2D, self.texture)
        GL.glTexImage2D(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA8, 160, 90, 0, GL.GL_RGBA, 0x1401, pixels)
        self._make_awkward()
        self.seen, self._deadline = None, time.monotonic() + 100

    def _make_awkward(self):
        sampler = GL.glGenSamplers(1)  # it wants mipmaps, so ours would read as black
        for unit in range(12):
            GL.glActiveTexture(GL.GL_TEXTURE0 + unit)
            GL.glBindTexture(GL.GL_TEXTURE_2D, GL.glGenTextures(1))
            GL.glBindSampler(unit, sampler)
        GL.glBindVertexArray(GL.glGenVertexArrays(1))
        for target in (GL.GL_PIXEL_UNPACK_BUFFER, GL.GL_ARRAY_BUFFER):
            GL.glBindBuffer(target, GL.glGenBuffers(1))
        GL.glPixelStorei(GL.GL_UNPACK_ROW_LENGTH, 3)
        GL.glPixelStorei(GL.GL_UNPACK_SKIP_ROWS, 2)
        GL.glPixelStorei(GL.GL_UNPACK_ALIGNMENT, 8)
        GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 2)
        for switch in ("BLEND", "CULL_FACE", "DEPTH_TEST", "SCISSOR_TEST", "CLIP_DISTANCE0"):
            GL.glEnable(getattr(GL, f"GL_{switch}"))
        GL.glBlendFunc(GL.GL_ZERO, GL.GL_ONE)
        GL.glBlendEquation(GL.GL_MIN)
        GL.glCullFace(GL.GL_FRONT_AND_BACK)
        GL.glDepthFunc(GL.GL_NEVER)
        GL.glScissor(0, 0, *SIZE)
        GL.glColorMask(True, True, True, False)
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_LINE)

    def state(self):
        state = {name: integers(name) for name in _ONE}
        for unit in range(16):
            GL.glActiveTexture(GL.GL_TEXTURE0 + unit)
            state[unit] = integers("TEXTURE_BINDING_2D"), integers("SAMPLER_BINDING")
        GL.glActiveTexture(state["ACTIVE_TEXTURE"][0])
        if self.has_cuda:
            from cuda.bindings import driver as cu

            _, mode = cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode(0))
            cu.cuThreadExchangeStreamCaptureMode(mode)
            flags = cu.cuDevicePrimaryCtxGetState(0)
            state["cuda"] = int(cu.cuCtxGetCurrent()[1]), flags, mode
        return state

    def guard(self, method):
        def guarded(*arguments, **options):
            before, answer = self.state(), method(*arguments, **options)
            assert GL.glGetError() == 0
            after, self.calls = self.state(), self.calls + 1
            assert after == before, (method, [k for k in before if before[k] != after[k]])
            return answer

        return guarded

    def draw_your_scene(self):
        GL.glClearColor(0, 1, 0, 1)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT)

    def swap_buffers(self):
        pixels = GL.glReadPixels(0, 0, *SIZE, GL.GL_RGB, GL.GL_UNSIGNED_BYTE)
        self.seen = np.frombuffer(pixels, np.uint8).reshape(*SIZE[::-1], 3)[::-1]
        self.swaps += (self.seen != (0, 255, 0)).any()
        glfw.swap_buffers(self.window)
        time.sleep(0.01)

    def running(self):
        """Until something has been drawn over the scene three times."""
        assert time.monotonic() < self._deadline
        return self.swaps < 3


def logits(library):
    """Class 1 in the top left quarter, and class 2 in the bottom right. The layout is HWC."""
    values = np.zeros((18, 32, 3), np.float16)
    values[..., 0], values[:9, :16, 1], values[9:, 16:, 2] = 1, 5, 5
    if library == "cupy":
        import cupy

        return cupy.asarray(values).transpose(2, 0, 1)
    if library == "torch":
        import torch

        return torch.from_numpy(values).cuda().permute(2, 0, 1)
    return values.transpose(2, 0, 1)


def main(heading, library, replacements):
    program = Program(has_cuda=library != "numpy")

    from maskscope.app import api
    from maskscope.app.media.demo import DemoSource

    for kind in (api.Tracker, api.Segmenter, api.Masks, api.TextureInput, api.Overlay, api.Cutout):
        for name in ("__init__", *(name for name in dir(kind) if not name.startswith("_"))):
            if callable(method := getattr(kind, name)):
                setattr(kind, name, program.guard(method))
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text()
    code = re.search(f"## {heading}.*?```python\n(.*?)```", page, re.DOTALL)[1]
    for old, new in json.loads(replacements).items():
        code = code.replace(old, new)
    frames = [DemoSource().picture(n).planes[0][..., :3] for n in range(2)]
    names = {
        name: getattr(program, name) for name in ("running", "draw_your_scene", "swap_buffers")
    }
    names |= {
        "frames": frames,
        "network": lambda: logits(library),
        "scene_texture": program.texture,
    }
    if program.has_cuda:
        import torch

        names["frames"] = names["cuda_frames"] = [torch.tensor(f, device="cuda") for f in frames]
    exec(code, names)
    np.savez(
        "seen.npz",
        window=0 if program.seen is None else program.seen,
        ids=np.array(names["ids"].tolist()) if "ids" in names else 0,
    )
    facts = {"calls": program.calls}
    for name, thing in names.items():
        for fact in ("route", "backend"):
            if type(thing).__module__.startswith("maskscope") and hasattr(thing, fact):
                facts[f"{name}.{fact}"] = getattr(thing, fact)
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
