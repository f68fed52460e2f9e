"""Checks that a backend is available by running a test convolution on it.

ONNX Runtime loads cuDNN only when a convolution needs it, so opening a session proves nothing.
"""

from contextlib import closing

import numpy as np

from maskscope.interop.cuda.buffers import DeviceBuffer, Downloader
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.frames.colour import Colour
from maskscope.interop.frames.picture import Picture
from maskscope.interop.frames.rgba import DeviceConverter, to_rgba
from maskscope.interop.profiling.meter import Meter, Traffic
from maskscope.interop.system.errors import Availability, MaskscopeError, UnavailableError
from maskscope.models.backends import onnx_runtime
from maskscope.models.backends.backend import CPU, CUDA, WEBGPU, Backend, OnnxModel
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.packages import cuda_remedy


def _convolve(backend: Backend) -> None:
    from onnx import TensorProto, helper, numpy_helper

    random = np.random.default_rng(0)
    pixels = random.standard_normal((1, 3, 8, 8), np.float32)
    weights = random.standard_normal((2, 3, 3, 3), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])],
        "check",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, pixels.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 2, 6, 6))],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    try:
        with closing(backend.open(OnnxModel("check", model.SerializeToString()))) as session:
            if session.cpu_nodes:
                raise UnavailableError(f"{backend.name} left a convolution to the CPU.")
            (answer,) = session.run_once(["y"], {"x": pixels})
    except MaskscopeError:
        raise
    except Exception as error:
        raise UnavailableError(
            explain_failure(backend.where, onnx_runtime.short_message(error))
        ) from error
    windows = np.lib.stride_tricks.sliding_window_view(pixels[0], (3, 3), (1, 2))
    # Other providers may compute in TF32 or float16 unasked.
    if not np.allclose(
        answer[0],
        np.einsum("cyxij,kcij->kyx", windows, weights),
        atol=1e-3 if backend.name in (CPU, CUDA, WEBGPU) else 0.05,
    ):
        raise UnavailableError(
            f"A test convolution came back wrong {backend.where}; update the driver."
        )


def explain_failure(where: str, message: str) -> str:
    if "cudnn" in message.lower():
        cause = f"cuDNN 9 for CUDA 13 is missing or does not work ({message})"
        return f"{cause}; {cuda_remedy()}."
    if "WebGPU adapter" in message:
        return "WebGPU finds no driver; on Linux, install Vulkan's loader and the GPU's driver."
    return f"A test convolution failed {where}: {message}."


def check_host(name: str) -> Availability:
    def attempt() -> str:
        _convolve(backend := HostBackend(name))
        used = f"ONNX Runtime {onnx_runtime.version()} on {backend.device}"
        return f"A test convolution came back right from {used}."

    return Availability.of(attempt)


def _convert_colour(stream: Stream) -> None:
    planes = np.random.default_rng(0).integers(0, 256, (3, 4, 4), np.uint8)
    picture = Picture(tuple(planes), Colour())
    rgba = DeviceBuffer(stream).array((4, 4, 4), np.uint8)
    DeviceConverter(stream).convert(picture, rgba)
    (answer,) = Downloader(stream, Traffic.EXPORT).fetch([rgba])
    stream.finish()
    if not np.array_equal(answer, to_rgba(picture)):
        raise UnavailableError("A test pattern came back wrong from a kernel; update the driver.")


def check_cuda(gpu: Gpu) -> Availability:
    def attempt() -> str:
        with closing(Stream(gpu, Meter())) as stream:
            _convert_colour(stream)
            try:
                _convolve(CudaBackend(stream))
            except UnavailableError as error:
                gpu.why_no_onnx = f"Only SAM 2.1 in float16 runs with CUDA here. {error}"
                return f"A kernel came back right from the {gpu.name}. {gpu.why_no_onnx}"
        return f"A kernel and a test convolution came back right from the {gpu.name}."

    return Availability.of(attempt)
