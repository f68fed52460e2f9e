"""The four graphs of a checkpoint, built once and then kept on disk."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from maskscope.interop.files import cache_folder, cached
from maskscope.models.sam2 import image_encoder, mask_decoder, memory_attention, memory_encoder
from maskscope.models.sam2.builder import Builder
from maskscope.models.sam2.checkpoint import WEIGHTS, Checkpoint

STAGES = {
    "encoder": image_encoder.build,
    "attention": memory_attention.build,
    "decoder": mask_decoder.build,
    "memory": memory_encoder.build,
}


def load_graph(
    weights: Checkpoint, stage: str, size: int, dtype: np.dtype[Any], for_gpu: bool
) -> bytes:
    def build() -> bytes:
        try:
            return STAGES[stage](Builder(weights, size, dtype, for_gpu))
        except (ValueError, LookupError, TypeError) as error:
            raise weights.misfit(f"the {stage} graph cannot be built ({error})") from error

    stat = (weights.folder / WEIGHTS).stat()
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    recipe = repr((weights.config, stat.st_size, stat.st_mtime_ns, code)).encode()
    # Named by what was asked for, so that a newer build takes the older one's place.
    origin = hashlib.sha256(os.fsencode(weights.folder.resolve())).hexdigest()[:16]
    name = f"{origin}-{size}-{dtype}-{'gpu' if for_gpu else 'cpu'}-{stage}.bin"
    return cached(cache_folder() / "sam2" / name, recipe, build)
