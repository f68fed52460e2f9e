import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from maskscope.interop.cuda import kernels
from maskscope.interop.cuda.buffers import DeviceBuffer
from maskscope.interop.cuda.driver import cu
from maskscope.interop.system.errors import CudaError, MaskscopeError, OwnershipError
from maskscope.models.nn import tiles
from maskscope.models.nn.program import KERNELS
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import parameters
from support import ROOT
from support.device import to_host

SOURCES = [p for f in ("app", "interop", "models", "render") for p in (ROOT / f).rglob("*.cu")]
MACROS = {
    "linear.cu": tiles.macros(tiles.LINEAR_TILES[0]),
    "attention.cu": tiles.macros(tiles.attention_tile(72, 72, True, 256)),
}
FILL = """#include "common.cuh"
extern "C" __global__ void fill(float* out, i64 count, float value) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count && threadIdx.y == 0) out[at] = value + at;
}"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKSCOPE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "fill.cu").write_text(FILL)
    return tmp_path / "fill.cu"


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_every_kernel_file_compiles(tiny, path, architecture):
    is_sam = path in (parameters.OBJECTS, parameters.BANK)
    macros = parameters.macros(Checkpoint(tiny)) if is_sam else MACROS.get(path.name, {})
    cubin = kernels.compile_cubin(path, architecture, macros)
    names = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)", path.read_text())
    assert names
    assert all(name.encode() in cubin for name in names)


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_weighted_attention_compiles(architecture):
    macros = tiles.macros(replace(tiles.attention_tile(256, 64, False, 4096), is_weighted=True))
    assert b"attend" in kernels.compile_cubin(KERNELS / "attention.cu", architecture, macros)


def test_a_card_that_is_newer_than_the_compiler_gets_ptx(source):
    ptx = kernels.compile_cubin(source, 990)
    assert b".entry fill" in ptx
    assert ptx.endswith(b"\0")


def test_a_compile_error_names_the_file_and_the_line(source):
    source.write_text("\n\nnonsense here")
    with pytest.raises(MaskscopeError, match=r"fill\.cu\(3\)"):
        kernels.compile_cubin(source, 90)


def test_a_cached_kernel_is_not_compiled_again(source, monkeypatch):
    first = kernels.cached_cubin(source, 90)
    monkeypatch.delattr(kernels, "compile_cubin")
    assert kernels.cached_cubin(source, 90) == first


def test_the_cache_follows_the_source_and_the_architecture(source):
    cubins = {kernels.cached_cubin(source, 90), kernels.cached_cubin(source, 75)}
    source.write_text(FILL.replace("+ at", "- at"))
    assert len(cubins | {kernels.cached_cubin(source, 90)}) == 3


def test_a_truncated_cache_file_is_replaced(source):
    first = kernels.cached_cubin(source, 90)
    (stored,) = (source.parent / "cache").rglob("*.bin")
    stored.write_bytes(stored.read_bytes()[:100])
    assert kernels.cached_cubin(source, 90) == first


def test_a_cache_that_cannot_be_written_does_no_harm(source):
    (source.parent / "cache").write_text("a file, not a folder")
    assert kernels.cached_cubin(source, 90).startswith(b"\x7fELF")


def test_a_launch_passes_arrays_integers_and_floats(stream, source):
    out = DeviceBuffer(stream).array((100,), np.float32)
    stream.launch(stream.gpu.kernel(source, "fill"), (100, 1), out, 100, 0.5)
    assert np.array_equal(to_host(stream, out), np.arange(100) + 0.5)


def test_a_failed_launch_names_its_kernel(stream, source):
    out = DeviceBuffer(stream).array((1,), np.float32)
    with pytest.raises(CudaError, match="launch of fill failed with CUDA_ERROR_INVALID_VALUE"):
        stream.launch(stream.gpu.kernel(source, "fill"), (1, 1), out, 1, 0.0, shared_bytes=1 << 24)


@pytest.mark.parametrize("threads", [(0, 1), (1, 8 * 65535 + 1)])
def test_a_launch_past_the_grid_limits_is_refused(stream, source, threads):
    with pytest.raises(ValueError, match="cannot be launched"):
        stream.launch(stream.gpu.kernel(source, "fill"), threads)


def test_a_failed_call_is_named(gpu):
    gpu.bind()
    with pytest.raises(CudaError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY"):
        cu.cuMemAlloc(1 << 45)


def test_memory_is_revoked_when_its_buffer_grows_or_its_stream_closes(stream):
    buffer = DeviceBuffer(stream)
    small, large = buffer.array((4,), np.uint8), buffer.array((4096,), np.uint8)
    with pytest.raises(OwnershipError, match="after it was freed"):
        stream.zero(small)
    stream.close()
    stream.close()
    with pytest.raises(OwnershipError, match="after it was freed"):
        _ = large.address
    with pytest.raises(OwnershipError, match="stream was used after it was closed"):
        stream.finish()


def test_kernel_files_are_found():
    assert {"rgba.cu", "decode.cu", "preprocess.cu"} <= {Path(path).name for path in SOURCES}
