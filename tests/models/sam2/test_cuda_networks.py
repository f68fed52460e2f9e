"""The graphs and the kernels with CUDA against the graphs on the CPU, step by step."""

import json
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from maskscope.app.media.demo import DemoSource
from maskscope.interop.cuda.driver import cu
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.backend import Execution
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.nn.program import Program
from maskscope.models.nn.workspace import DeviceWorkspace, HostWorkspace
from maskscope.models.sam2.bank import BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused.network import FusedNetwork
from maskscope.models.sam2.graphs.network import GraphNetwork
from maskscope.models.sam2.network import ObjectQuery
from maskscope.models.sam2.spec import SamSpec
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.prompts import MAX_POINTS, Point, Prompt
from support.device import to_host
from support.tracking import driver, iou, with_boxes

DEMO = DemoSource()
FIRST, LATER = DEMO.picture(0), DEMO.picture(5)
RED, YELLOW = (390, 210, 630, 550), Point(910, 390)
USUAL_SIGHT = 10
PROMPTS = [
    Prompt(FIRST, box=RED),
    Prompt(FIRST, (YELLOW,)),
    Prompt(FIRST, (YELLOW,), candidate=2),
    Prompt(FIRST, tuple(Point(480 + n, 300 + n) for n in range(MAX_POINTS)), RED),
]


def left_behind(network, number, slots):
    if isinstance(network, GraphNetwork):
        names = "conditioned", "logits", "pointers", "memories"
        conditioned, logits, pointers, memories = map(network._arrays.get, names)
    else:
        count = network._side**2
        conditioned = network._conditioned[number * count :][:count]
        logits = network._decoded.logits[number]
        pointers, memories = network._slots.pointers, network._slots.memories
    return {
        "conditioned": conditioned,
        "logits": logits,
        "stats": network.mask_stats[number],
        "pointer": pointers[slots.pointer],
        "memory": memories[slots.memory],
    }


def steps(network, read):
    """From prompts to the next frame's masks, with banks of different fillings in one batch."""
    found = {}

    def segment(what, turns):
        for first in range(0, len(turns), network.max_batch):
            batch = turns[first : first + network.max_batch]
            network.segment(batch)
            for n, turn in enumerate(batch):
                for name, array in left_behind(network, n, turn.slots).items():
                    found[what, first + n, name] = read(array).astype(np.float64)

    network.encode(FIRST)
    for n, prompt in enumerate(PROMPTS):
        segment(f"prompt {n}", [ObjectQuery(prompt, slots=BankSlots(n, n))])
    kept = Mask.of(read(network.shown[0]), read(network.mask_stats[0]), Origin(0, 0))
    network.encode_mask(kept, BankSlots(7, None))
    network.encode(LATER)
    correction = Prompt(LATER, (Point(100, 100, include=False),), is_correction=True)
    turns = [
        ObjectQuery(None, MemorySelection([(0, 0)], [], False), BankSlots(10, 10)),
        ObjectQuery(
            None, MemorySelection([(1, 0), (1, 1)], [(1, 0.1), (1, 0.6)], False), BankSlots(11, 11)
        ),
        ObjectQuery(
            correction,
            MemorySelection([(3, 0), (7, 1), (0, 2)], [(3, 0.2)], False),
            BankSlots(12, 12),
        ),
    ]
    segment("tracking", turns)
    return found


@cache
def on_cpu(folder, size):
    return steps(GraphNetwork(Checkpoint(folder), size, HostWorkspace(Meter())), np.copy)


@pytest.mark.parametrize(
    ("kind", "size", "as_turing", "tolerance"),
    [
        (GraphNetwork, 512, False, 1e-3),  # a memory may round the other way to bfloat16
        (FusedNetwork, 512, False, 2e-2),
        (FusedNetwork, 512, True, 2e-2),
        (FusedNetwork, 352, False, 2e-2),  # its tokens fill no tile or window
        (FusedNetwork, 1024, False, 2e-2),
    ],
)
def test_cuda_agrees_with_the_cpu(stream, tiny, monkeypatch, kind, size, as_turing, tolerance):
    monkeypatch.setattr(Program, "as_turing", as_turing)
    weights = Checkpoint(tiny)
    with closing(CudaBackend(stream, Execution(budget_ms=0))) as backend:
        space = DeviceWorkspace(backend)
        on_gpu = steps(kind(weights, size, space), lambda array: to_host(stream, array))
        assert backend.notes == ()
    errors = {}
    for step, expected in on_cpu(tiny, size).items():
        ours = on_gpu[step]
        if step[-1] == "conditioned" and kind is FusedNetwork:
            ours = ours - weights["prompt_encoder.no_mask_embed.weight"]
        # A logit of sight may lie near 0, but its error goes with its usual size.
        scale = max(np.linalg.norm(expected), USUAL_SIGHT if step[-1] == "stats" else 0)
        errors[step] = np.linalg.norm(ours - expected) / scale
    assert not {step: error for step, error in errors.items() if not error < tolerance}


@pytest.mark.parametrize(
    ("width", "heads", "windows"), [(112, 2, [8, 4, 14, 7]), (144, 2, [8, 4, 16, 8])]
)
def test_the_encoders_of_the_base_and_large_models(stream, tiny, tmp_path, width, heads, windows):
    """With their widths, heads and windows, but with few blocks and random weights."""
    config = json.loads((tiny / "config.json").read_text())
    widths, vision = [width << n for n in range(4)], config["vision_config"]
    vision["backbone_config"] |= {
        "embed_dim_per_stage": widths,
        "num_attention_heads_per_stage": [heads << n for n in range(4)],
        "window_size_per_stage": windows,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    tensors, random = load_file(tiny / "model.safetensors"), np.random.default_rng(0)
    for name, tensor in tensors.items():
        if name.startswith("vision_encoder"):
            shape = [n // 96 * width if n % 96 == 0 else n for n in tensor.shape]
            spread = 1 / np.sqrt(np.prod(shape[1:]))
            tensors[name] = random.standard_normal(shape, np.float32) * np.float32(spread)
    save_file(tensors, tmp_path / "model.safetensors")
    weights = Checkpoint(tmp_path)
    graphs = GraphNetwork(weights, 352, HostWorkspace(Meter()))
    fused = FusedNetwork(weights, 352, DeviceWorkspace(CudaBackend(stream)))
    for network in (graphs, fused):
        network.encode(FIRST)
        network.segment([ObjectQuery(PROMPTS[0])])
    ours = to_host(stream, fused._conditioned[: 22 * 22])
    expected = graphs._arrays["conditioned"] + weights["prompt_encoder.no_mask_embed.weight"]
    assert np.linalg.norm(ours - expected) / np.linalg.norm(expected) < 1e-2


def test_tracking_allocates_nothing_and_builds_nothing_for_more_objects(gpu, tiny, monkeypatch):
    pictures = [replace(FIRST, index=n) for n in range(12)]
    with driver(SamSpec(tiny, 256), gpu) as sam:
        sam.play(with_boxes(pictures[0], dict.fromkeys(range(1, 9), RED)), pictures)
        for call in ("cuMemAlloc", "cuGraphInstantiate", "cuModuleLoadData", "cuCtxSynchronize"):
            monkeypatch.setattr(cu, call, None)
        alone = sam.play(with_boxes(pictures[0], {1: RED}), pictures)
        for count in (3, 9):
            boxes = {n: (10 * n, 5, 10 * n + 8, 20) for n in range(2, count + 1)} | {1: RED}
            together = sam.play(with_boxes(pictures[0], boxes), pictures)
            assert iou(together[-1] == 1, alone[-1] == 1) > 0.99
        monkeypatch.undo()
