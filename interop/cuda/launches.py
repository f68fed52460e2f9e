"""Builds a list of kernel launches once, and runs it as one CUDA graph."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from maskscope.interop.cuda.driver import bindings, check, cu, quick
from maskscope.interop.cuda.kernels import Kernel
from maskscope.interop.cuda.stream import Arguments, Stream
from maskscope.interop.system.errors import OwnershipError


@dataclass(frozen=True)
class KernelConfig:
    """A kernel with its block size and dynamic shared memory."""

    kernel: Kernel
    threads: int
    shared_bytes: int = 0

    def __post_init__(self) -> None:
        if self.shared_bytes:  # more than 48 KiB must be asked for
            most = bindings().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            cu.cuFuncSetAttribute(self.kernel.function, most, self.shared_bytes)

    @property
    def blocks_per_multiprocessor(self) -> int:
        block = self.kernel.function, self.threads, self.shared_bytes
        return int(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(*block))


@dataclass(frozen=True)
class Launch:
    config: KernelConfig
    grid: tuple[int, int, int]
    arguments: tuple[int | float, ...]  # arrays as addresses

    def node(self, packer: Arguments) -> Any:
        node, config = bindings().CUDA_KERNEL_NODE_PARAMS(), self.config
        node.func, node.sharedMemBytes = config.kernel.function, config.shared_bytes
        node.gridDimX, node.gridDimY, node.gridDimZ = self.grid
        node.blockDimX, node.blockDimY, node.blockDimZ = config.threads, 1, 1
        node.kernelParams = packer.pack(self.arguments)
        return node


class LaunchGraph:
    """A CUDA graph that runs launches in order.

    It is built rather than captured, so it blocks no other thread. It belongs to the stream, and so
    must the memory that it uses.
    """

    def __init__(self, stream: Stream, launches: Sequence[Launch]) -> None:
        self._stream = stream
        with ExitStack() as stack:
            graph, packer = cu.cuGraphCreate(0), Arguments()
            before: list[Any] = []
            stack.callback(cu.cuGraphDestroy, graph)
            for launch in launches:
                before = [cu.cuGraphAddKernelNode(graph, before, len(before), launch.node(packer))]
            self._handle: int | None = int(cu.cuGraphInstantiate(graph, 0))
        stream.on_close(self.close)
        cu.cuGraphUpload(self._handle, stream.handle)

    def run(self) -> None:
        if self._handle is None:
            raise OwnershipError("A CUDA graph was run after it or its stream was closed.")
        check("cuGraphLaunch", quick.cuGraphLaunch(self._handle, self._stream.handle))

    def close(self) -> None:
        """Destroys it. The driver lets a run that is under way finish."""
        handle, self._handle = self._handle, None
        if handle is not None:
            cu.cuGraphExecDestroy(handle)
