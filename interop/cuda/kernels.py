"""Compiles .cu files with NVRTC, and keeps the machine code on disk."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskscope.interop.cuda.driver import INSTALL_CUDA_EXTRA, bindings, checked
from maskscope.interop.system.errors import MaskscopeError, UnavailableError
from maskscope.interop.system.files import cache_folder, cached

# Without fused multiply-adds a kernel rounds exactly as its NumPy twin does.
_OPTIONS = ("--std=c++17", "--fmad=false", "-default-device")
_HEADER = Path(__file__).with_name("common.cuh")

Defines = Mapping[str, int]  # macros that make a variant of a file
NO_DEFINES: Defines = {}


@dataclass(frozen=True)
class Kernel:
    name: str
    function: int


def _nvrtc(call: str, *arguments: object) -> Any:
    return checked(call, getattr(bindings("nvrtc"), call)(*arguments))


def nvrtc_version() -> tuple[int, int]:
    try:
        major, minor = _nvrtc("nvrtcVersion")
    except (RuntimeError, OSError) as error:
        raise UnavailableError(
            f"NVRTC, the CUDA kernel compiler, was not found; {INSTALL_CUDA_EXTRA}."
        ) from error
    return major, minor


def _headers(source: Path) -> dict[bytes, bytes]:
    """Returns common.cuh, the headers beside the source, and those that it includes by a path."""
    paths = {path.name: path for path in (_HEADER, *sorted(source.parent.glob("*.cuh")))}
    for name in re.findall(rb'#include "(.+/.+)"', source.read_bytes()):
        paths[name.decode()] = source.parent / name.decode()
    return {name.encode(): path.read_bytes() for name, path in paths.items()}


def compile_cubin(source: Path, architecture: int, defines: Defines = NO_DEFINES) -> bytes:
    """Compiles to machine code, since a driver older than NVRTC would refuse its PTX.

    A card that is newer than NVRTC gets PTX, which its driver compiles.
    """
    known = _nvrtc("nvrtcGetSupportedArchs")
    is_known = architecture in known
    nearest = max(each for each in known if each <= architecture)
    headers = _headers(source)
    included = len(headers), list(headers.values()), list(headers)
    program = _nvrtc("nvrtcCreateProgram", source.read_bytes(), source.name.encode(), *included)
    try:
        macros = [f"-D{name}={value:d}" for name, value in defines.items()]
        target = f"--gpu-architecture={'sm' if is_known else 'compute'}_{nearest}"
        options = [option.encode() for option in (*_OPTIONS, *macros, target)]
        try:
            _nvrtc("nvrtcCompileProgram", program, len(options), options)
        except MaskscopeError as error:
            log = bytearray(_nvrtc("nvrtcGetProgramLogSize", program))
            _nvrtc("nvrtcGetProgramLog", program, log)
            reason = log.rstrip(b"\0").decode(errors="replace")
            raise MaskscopeError(f"{source.name} does not compile: {reason}") from error
        getter = "nvrtcGetCUBIN" if is_known else "nvrtcGetPTX"
        code = bytearray(_nvrtc(f"{getter}Size", program))
        _nvrtc(getter, program, code)
        return bytes(code)
    finally:
        _nvrtc("nvrtcDestroyProgram", program)


def cached_cubin(source: Path, architecture: int, defines: Defines = NO_DEFINES) -> bytes:
    recipe = repr((source.read_bytes(), _headers(source), _OPTIONS, [*defines], nvrtc_version()))
    name = "-".join([source.stem, *(f"{value:d}" for value in defines.values())])
    path = cache_folder() / "kernels" / f"{name}-sm{architecture}.bin"
    return cached(path, recipe.encode(), lambda: compile_cubin(source, architecture, defines))
