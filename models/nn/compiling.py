"""Compiles the kernels that a network needs side by side, by recording it once without effect."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from maskscope.interop.cuda.arrays import DeviceArray, Memory
from maskscope.interop.cuda.kernels import Defines, Kernel
from maskscope.interop.cuda.launches import KernelConfig
from maskscope.models.nn.program import Program
from maskscope.models.nn.weights import AnyWeights


class _DryProgram(Program[AnyWeights]):
    """Starts compiling each kernel that it meets. It uploads the weights, and makes no tensors."""

    def __init__(
        self, real: Program[AnyWeights], pool: Executor, started: dict[object, Future[Kernel]]
    ) -> None:
        super().__init__(real.stream, real.constants)
        self._pool, self._started = pool, started

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float16) -> DeviceArray:
        return Memory(0, math.prod(shape) * np.dtype(dtype).itemsize).view(shape, dtype)

    def _load(
        self, file: Path, name: str, defines: Defines, threads: int, shared_bytes: int = 0
    ) -> KernelConfig:
        if (variant := (file, *defines.items())) not in self._started:
            self._started[variant] = self._pool.submit(self.stream.gpu.kernel, file, name, defines)
        return KernelConfig(Kernel(name, 0), threads)

    def _key_splits(self, config: KernelConfig, blocks: int, keys: int) -> int:
        return 1


@contextmanager
def compiling(*programs: Program[AnyWeights]) -> Iterator[list[Program[AnyWeights]]]:
    """Yields a stand-in for each program. Their kernels are loaded when the block ends."""
    started: dict[object, Future[Kernel]] = {}
    with ThreadPoolExecutor(os.cpu_count(), "compile") as pool:
        yield [_DryProgram(program, pool, started) for program in programs]
    for future in started.values():
        future.result()
