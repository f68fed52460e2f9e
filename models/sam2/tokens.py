"""Implements the prompt encoder. It is only a few rows of arithmetic, so it runs on the host."""

import numpy as np

from maskscope.interop.cuda.arrays import HostArray
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.network import CANDIDATES
from maskscope.models.sam2.positions import fourier_features
from maskscope.models.tracking.prompts import MAX_POINTS, Prompt

FIRST_MASK_TOKEN = 2  # after the tokens for the object score and the IoU
OUTPUT_TOKENS = FIRST_MASK_TOKEN + CANDIDATES
MAX_TOKENS = OUTPUT_TOKENS + MAX_POINTS + 3  # with a box's corners and the padding
_BOX_START, _BOX_END = 2, 3  # point labels; 0 excludes and 1 includes


class PromptEncoder:
    def __init__(self, weights: Checkpoint, size: int) -> None:
        names = "obj_score_token", "iou_token", "mask_tokens"
        self._outputs = np.vstack([weights[f"mask_decoder.{name}.weight"] for name in names])
        self._directions = weights["prompt_encoder.shared_embedding.positional_embedding"]
        self._kinds = weights["prompt_encoder.point_embed.weight"]
        self._not_a_point = weights["prompt_encoder.not_a_point_embed.weight"]
        self._size = size

    def tokens(self, prompt: Prompt | None, picture_size: tuple[int, int]) -> HostArray:
        """Returns the output tokens, the points' tokens, and the padding token that SAM expects."""
        has_points = prompt is not None and prompt.mask is None
        points = self._points(prompt, picture_size) if prompt and has_points else self._not_a_point
        return np.vstack([self._outputs, points, self._not_a_point], dtype=np.float32)

    def _points(self, prompt: Prompt, picture_size: tuple[int, int]) -> HostArray:
        points = [(point.x, point.y, int(point.include)) for point in prompt.points]
        if prompt.box:
            left, top, right, bottom = prompt.box
            points = [(left, top, _BOX_START), (right, bottom, _BOX_END), *points]
        positions = np.array(points)[:, :2] / picture_size + 0.5 / self._size
        kinds = self._kinds[[kind for _, _, kind in points]]
        return np.add(fourier_features(positions, self._directions), kinds)
