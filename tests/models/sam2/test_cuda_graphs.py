"""Each graph with CUDA against the CPU, through every attention kernel that a card may get."""

from contextlib import closing

import numpy as np
import pytest

from maskscope.app.media.demo import DemoSource
from maskscope.interop.meter import Meter
from maskscope.models import runtime
from maskscope.models.sam2.bank import Place, Recall
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.network import Network
from maskscope.models.sam2.prompts import Prompt
from maskscope.models.workspace import DeviceWorkspace, HostWorkspace
from support.device import to_host

FLASH, EFFICIENT, PLAIN = 1, 2, 16


def stages(network, read):
    """What each step leaves behind, on the way from a box to the next frame's mask."""
    demo, found = DemoSource(), []
    network.encode(demo.picture(0))
    network.forgo_memory()
    network.decode(Prompt(demo.picture(0), box=(390, 210, 630, 550)))
    network.remember(Place(3, 5), firm=True)
    network.encode(demo.picture(5))
    for pointers, is_full in (([], False), ([(5, 1)], True), ([(5, 9)], True)):
        network.recall(Recall([(3, 0), (3, 1)], pointers, is_full), 15)
        network.decode(None)
        network.remember(Place(4, 6), firm=False)
        names = ("features", "finest", "conditioned", "logits", "pointer", "memory")
        found += [(name, read(network._arrays[name]).astype(np.float64)) for name in names]
    return found


@pytest.fixture(scope="module")
def on_cpu(gpu, tiny):
    network = Network(Checkpoint(tiny), 512, np.dtype("float32"), HostWorkspace(Meter()))
    return stages(network, np.copy)


@pytest.mark.parametrize(
    ("dtype", "kernels", "tolerance"),
    [
        ("float32", None, 1e-3),  # a memory that rounds the other way to bfloat16 adds a little
        ("float16", None, 3e-2),
        ("float16", FLASH | EFFICIENT | PLAIN, 3e-2),  # RTX 30 and later
        ("float16", EFFICIENT | PLAIN, 3e-2),  # RTX 20
    ],
)
def test_cuda_agrees_with_the_cpu(stream, tiny, on_cpu, monkeypatch, dtype, kernels, tolerance):
    with closing(DeviceWorkspace(stream)) as space:
        if kernels:
            monkeypatch.setattr(runtime, "_FLASH_EFFICIENT_OR_PLAIN", str(kernels))
            space.open = lambda model, free_sizes: DeviceWorkspace.open(space, model, True)
        network = Network(Checkpoint(tiny), 512, np.dtype(dtype), space)
        on_gpu = stages(network, lambda array: to_host(stream, array))
        assert space.notes == ()
    for (name, ours), (_, expected) in zip(on_gpu, on_cpu, strict=True):
        assert np.linalg.norm(ours - expected) / np.linalg.norm(expected) < tolerance, name
