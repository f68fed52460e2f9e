"""Builds the ONNX graphs of a checkpoint, and caches them on disk."""

import hashlib
import os
from pathlib import Path

from maskscope.interop.system.files import cache_folder, cached
from maskscope.models.backends.backend import Backend, OnnxModel
from maskscope.models.catalogue.sam2_weights import WEIGHTS
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.graphs import (
    focused_attention,
    image_encoder,
    mask_decoder,
    memory_attention,
    memory_encoder,
)
from maskscope.models.sam2.graphs.builder import SamBuilder

STAGES = {
    "encoder": image_encoder.build,
    "attention": memory_attention.build,
    "focused-attention": focused_attention.build,
    "decoder": mask_decoder.build,
    "memory": memory_encoder.build,
}


def load_graph(weights: Checkpoint, stage: str, size: int, backend: str) -> bytes:
    def build() -> bytes:
        with weights.building(f"the {stage} graph"):
            return STAGES[stage](SamBuilder(weights, size, backend))

    stat = (weights.folder / WEIGHTS).stat()
    sam2 = Path(__file__).parents[1]
    sources = *sam2.rglob("*.py"), *sam2.with_name("nn").glob("*.py")
    code = [path.read_bytes() for path in sorted(sources)]
    cache_key = repr((weights.config, stat.st_size, stat.st_mtime_ns, code)).encode()
    # The name leaves out the cache key, so that a newer build replaces the older one.
    origin = hashlib.sha256(os.fsencode(weights.folder.resolve())).hexdigest()[:16]
    name = f"{origin}-{size}-{backend}-{stage}.bin"
    return cached(cache_folder() / "sam2" / name, cache_key, build)


def model_of(weights: Checkpoint, stage: str, size: int, backend: Backend) -> OnnxModel:
    content = load_graph(weights, stage, size, backend.name)
    is_fixed = stage in ("encoder", "memory")
    return OnnxModel(f"SAM 2.1's {stage}", content, is_builtin=True, has_fixed_inputs=is_fixed)
