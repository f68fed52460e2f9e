"""The graphs and the kernels with CUDA against the graphs on the CPU, step by step."""

import json
from contextlib import closing
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from maskscope.app.media.demo import DemoSource
from maskscope.interop.frames.bitmap import Bitmap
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
from maskscope.models.tracking.mask import Mask, Origin
from maskscope.models.tracking.prompts import MAX_POINTS, Point, Prompt
from support.device import to_host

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
        conditioned, logits = map(network._arrays.get, ("conditioned", "logits"))
    else:
        count = network._side**2
        conditioned = network._tensors.conditioned[number * count :][:count]
        logits = network._tensors.decoded.logits[number]
    bank = network._banks[slots.bank]
    return {
        "conditioned": conditioned,
        "logits": logits,
        "stats": network.mask_stats[number],
        "pointer": bank.pointers[slots.pointer],
        "memory": bank.memories[slots.memory],
    }


def steps(network, read, is_focused):
    """From prompts to the next frame's masks, with banks of different fillings in one batch."""
    found = {}

    def segment(what, turns):
        for first in range(0, len(turns), network.max_batch):
            batch = turns[first : first + network.max_batch]
            network.segment(batch)
            for n, turn in enumerate(batch):
                for name, array in left_behind(network, n, turn.slots).items():
                    found[what, first + n, name] = read(array).astype(np.float64)
                if is_focused and turn.selection:
                    found[what, first + n, "was_exact"] = read(network.was_exact)[n]

    network.encode(FIRST)
    for n, prompt in enumerate(PROMPTS):
        segment(f"prompt {n}", [ObjectQuery(prompt, slots=BankSlots(n, n))])
    kept = Mask.of(read(network.shown[0]), read(network.mask_stats[0]), Origin(0, 0))
    network.encode_mask(kept, BankSlots(7, None))
    inside = np.zeros(FIRST.size[::-1], bool)
    inside[RED[1] : RED[3], RED[0] : RED[2]], inside[300:303] = True, True
    network.encode_drawn(Prompt(FIRST, mask=Bitmap.of(inside)), drawn := BankSlots(8, 8))
    for name in ("logits", "pointer", "memory"):
        found["drawn", name] = read(left_behind(network, 0, drawn)[name]).astype(np.float64)
    network.add_bank()
    segment("another bank", [ObjectQuery(PROMPTS[1], slots=BankSlots(0, 0, bank=1))])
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
    amending = replace(turns[-1], slots=BankSlots(13, 13), previous_logits=found["drawn", "logits"])
    network.segment([amending])
    for name in ("logits", "pointer", "memory"):
        array = left_behind(network, 0, amending.slots)[name]
        found["fed back", name] = read(array).astype(np.float64)
    if is_focused:
        own = MemorySelection([(1, 0), (0, 1)], [(0, 0.1)], False, previous=0)
        other = MemorySelection([(0, 1)], [], False, previous=0, bank=1)
        turns[1:] = (
            ObjectQuery(None, own, BankSlots(11, 11)),
            ObjectQuery(None, other, BankSlots(1, 1, bank=1)),
            ObjectQuery(None, replace(own, follows_gap=True), BankSlots(12, 12)),
        )
    segment("tracking", turns)
    return found


@cache
def on_cpu(folder, size, is_focused):
    network = GraphNetwork(Checkpoint(folder), size, HostWorkspace(Meter()), is_focused)
    return steps(network, np.copy, is_focused)


@pytest.mark.parametrize("is_focused", [False, True], ids=["exact", "focused"])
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
def test_cuda_agrees_with_the_cpu(
    stream, tiny, monkeypatch, kind, size, as_turing, tolerance, is_focused
):
    monkeypatch.setattr(Program, "as_turing", as_turing)
    weights = Checkpoint(tiny)
    with closing(CudaBackend(stream, Execution(budget_ms=0))) as backend:
        space = DeviceWorkspace(backend)
        on_gpu = steps(kind(weights, size, space, is_focused), partial(to_host, stream), is_focused)
        assert backend.notes == ()
    errors, reference = {}, dict(on_cpu(tiny, size, is_focused))
    if is_focused:
        flags = [("tracking", n, "was_exact") for n in range(4)]
        assert [on_gpu[flag] for flag in flags] == [*map(reference.pop, flags)] == [1, 0, 0, 0]
    for step, expected in reference.items():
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
    ours = to_host(stream, fused._tensors.conditioned[: 22 * 22])
    expected = graphs._arrays["conditioned"] + weights["prompt_encoder.no_mask_embed.weight"]
    assert np.linalg.norm(ours - expected) / np.linalg.norm(expected) < 1e-2
