"""Runs SAM 2.1 on a test picture, so that a backend can be checked against the CPU."""

import hashlib
from contextlib import closing

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.files import stamp_of
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.onnx_runtime import explaining_errors
from maskscope.models.backends.trial_result import COMPARE_HINT, TrialResult
from maskscope.models.catalogue.sam2_weights import WEIGHTS
from maskscope.models.nn.workspace import HostWorkspace, Workspace
from maskscope.models.sam2.bank import BankSlots, MemorySelection
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.info import SamInfo
from maskscope.models.sam2.network import Network, ObjectQuery
from maskscope.models.tracking.prompts import Prompt

_SIDE = 256
_MIN_IOU = 0.98


def _disc() -> Prompt:
    y, x = np.ogrid[:_SIDE, :_SIDE]
    rgba = np.full((_SIDE, _SIDE, 4), (60, 110, 170, 255), np.uint8)
    rgba[..., 1] = 80 + y // 3
    rgba[np.hypot(x - 110, y - 140) < 60] = 230, 90, 30, 255
    return Prompt(Picture((rgba,)), box=(46, 76, 174, 204))


def run_all_stages(
    network: Network, space: Workspace, prompt: Prompt, is_focused: bool
) -> HostArray:
    """Runs every stage, and returns the logits of the prompted mask and the tracked ones."""
    network.encode(prompt.fetch_picture())
    found = []
    queries = [
        ObjectQuery(prompt, slots=BankSlots(0, 0)),
        ObjectQuery(None, MemorySelection([(0, 0)], [(0, 1)], False), BankSlots(1, 1)),
    ]
    if is_focused:
        both = MemorySelection([(0, 0), (1, 1)], [(0, 1), (1, 0.5)], False, previous=1)
        queries.append(ObjectQuery(None, both, BankSlots(2, 2)))
    for query in queries:
        network.segment([query])
        found.append(space.fetch([network.shown[:1]]).take()[0][0].astype(np.float32))
    return np.stack(found)


def trial_result(
    model: SamInfo, weights: Checkpoint, network: Network, space: Workspace
) -> TrialResult:
    name, size, where = model.name, model.size, space.backend.where
    logits = run_all_stages(network, space, _disc(), model.is_focused)

    def check_on_cpu(cpu: HostBackend) -> list[str]:
        from maskscope.models.sam2.graphs.network import GraphNetwork

        with explaining_errors(name, cpu.where), closing(cpu):
            host = HostWorkspace(Meter(), cpu)
            reference = GraphNetwork(weights, size, host, model.is_focused)
            expected = run_all_stages(reference, host, _disc(), model.is_focused) > 0
        union = np.count_nonzero(expected | (logits > 0))
        iou = np.count_nonzero(expected & (logits > 0)) / union if union else 1
        other = (
            f"{name} finds another mask {where} than on the CPU (IoU {iou:.2f}). {COMPARE_HINT}."
        )
        return [other] if iou < _MIN_IOU else []

    is_valid = bool(np.isfinite(logits).all() and logits.any())
    warnings = [f"{name} answers a test picture with zeros, NaN or infinities {where}."] * (
        not is_valid
    )
    key = repr(
        (
            stamp_of(weights.folder / WEIGHTS),
            size,
            hashlib.sha256((logits > 0).tobytes()).hexdigest(),
        )
    )
    return TrialResult(key, check_on_cpu, tuple(warnings))
