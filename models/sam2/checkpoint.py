"""Reads a folder with SAM 2.1's config.json and model.safetensors, as transformers saves them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from maskscope.interop.cuda.arrays import HostArray
from maskscope.interop.system.errors import InputError
from maskscope.interop.system.files import require_file
from maskscope.models.catalogue.sam2_weights import CONFIG, WEIGHTS
from maskscope.models.nn.weights import Weights

_REMEDY = f"use the {CONFIG} and {WEIGHTS} of one facebook/sam2.1-hiera model"


@dataclass(frozen=True)
class Block:
    """Describes one block of the image encoder."""

    width_in: int
    width: int
    heads: int
    window: int  # 0 attends to the whole picture
    pools: bool
    ends_stage: bool


def _blocks(hiera: dict[str, Any]) -> Iterator[Block]:
    widths, number = hiera["embed_dim_per_stage"], 0
    for stage, count in enumerate(hiera["blocks_per_stage"]):
        for position in range(count):
            # A stage's first block has the previous stage's input width and window size.
            before = stage - 1 if stage and not position else stage
            is_global = number in hiera["global_attention_blocks"]
            yield Block(
                width_in=widths[before],
                width=widths[stage],
                heads=hiera["num_attention_heads_per_stage"][stage],
                window=0 if is_global else hiera["window_size_per_stage"][before],
                pools=before != stage,
                ends_stage=position == count - 1,
            )
            number += 1


class Checkpoint(Weights):
    """Holds SAM 2.1's config and weights.

    Opening checks that they match; weights load on demand.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        require_file(folder / CONFIG, "SAM 2.1 config")
        require_file(folder / WEIGHTS, "SAM 2.1 weights file")
        try:
            self.config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
            self.blocks = tuple(_blocks(self.config["vision_config"]["backbone_config"]))
            self.width = int(self.config["memory_attention_hidden_size"])
            self.memory_width = int(self.config["memory_encoder_output_channels"])
            self.recent_memories = int(self.config["num_maskmem"]) - 1
            self.recent_pointers = int(self.config["max_object_pointers_in_encoder"]) - 1
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{folder / CONFIG} does not describe a SAM 2.1 video model; {_REMEDY}."
            ) from error
        try:
            file: Any = safe_open(folder / WEIGHTS, "np")
        except (SafetensorError, OSError) as error:
            raise InputError(
                f"{folder / WEIGHTS} is truncated or is not a safetensors file; download it again."
            ) from error
        self._file, self._names = file, set(file.keys())
        self._require_match()

    def _require_match(self) -> None:
        qkv = "vision_encoder.backbone.blocks.{}.attn.qkv.weight".format
        if qkv(len(self.blocks)) in self._names:
            raise self._mismatch_error("it has more blocks")
        for number, block in enumerate(self.blocks):
            if self._slice(qkv(number)).get_shape() != [3 * block.width, block.width_in]:
                raise self._mismatch_error(f"block {number} has another width")
        self._slice("occlusion_spatial_embedding_parameter")  # new in 2.1, and for video only

    def _mismatch_error(self, detail: str) -> InputError:
        return InputError(
            f"{self.folder / WEIGHTS} does not fit its {CONFIG}: {detail}; {_REMEDY}."
        )

    @contextmanager
    def building(self, what: str) -> Iterator[None]:
        """Reports errors while building `what` as a mismatch between config and weights."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise self._mismatch_error(f"{what} cannot be built ({error})") from error

    def _slice(self, name: str) -> Any:
        if name not in self._names:
            raise self._mismatch_error(f"it lacks {name}")
        found = self._file.get_slice(name)
        if found.get_dtype() not in ("F32", "F16"):
            raise InputError(
                f"{self.folder / WEIGHTS} holds {found.get_dtype()}; save it as float32 or float16."
            )
        return found

    def __getitem__(self, name: str) -> HostArray:
        self._slice(name)
        return np.asarray(self._file.get_tensor(name), np.float32)
