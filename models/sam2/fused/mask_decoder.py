"""The mask decoder. Every object has room for the longest prompt, and counts say what is used.

SAM adds places to tokens before it projects them. Here the places are projected by themselves
and added after, so that queries, keys and values come from one product.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, aligned
from maskscope.models.nn.program import Activation, Program, split
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2 import folds
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.image_encoder import Encoded
from maskscope.models.sam2.fused.parameters import Batch
from maskscope.models.sam2.network import CANDIDATES, FAR_OUTSIDE, FLAT, OUT_OF_SIGHT
from maskscope.models.sam2.tokens import FIRST_MASK_TOKEN, MOST_TOKENS, OUTPUT_TOKENS

TOKEN_ROWS = aligned(MOST_TOKENS, 16)
_ANSWER = 32  # as in objects.cu
_TRANSFORMER = "mask_decoder.transformer"
_FINAL = f"{_TRANSFORMER}.final_attn_token_to_image"
_HEADS = (
    "mask_decoder.pred_obj_score_head",
    "mask_decoder.iou_prediction_head",
    *(f"mask_decoder.output_hypernetworks_mlps.{n}" for n in range(CANDIDATES)),
)

_Names = tuple[str, ...]


@dataclass(frozen=True)
class Prompts:
    tokens: DeviceArray  # TOKEN_ROWS for each object
    counts: DeviceArray


@dataclass(frozen=True)
class Found:
    """For each object."""

    logits: DeviceArray
    shown: DeviceArray
    pointers: DeviceArray
    verdicts: DeviceArray


def decode(
    p: Program[Checkpoint],
    batch: Batch,
    picture: DeviceArray,
    encoded: Encoded,
    prompts: Prompts,
    found: Found,
) -> None:
    config, width = p.weights.config["mask_decoder_config"], p.weights.width
    if config["iou_head_depth"] != 3 or width != 8 * _ANSWER:
        raise ValueError("the float16 kernels need heads of three layers, 256 wide")
    tokens, picture = _transform(p, batch, prompts, picture)
    outputs = tokens.reshape(batch.size).columns(0, OUTPUT_TOKENS * width)
    answers = _perceptrons(p, outputs, _HEADS)
    mask_tokens = outputs.columns(FIRST_MASK_TOKEN * width, OUTPUT_TOKENS * width)
    offered = _perceptrons(p, mask_tokens, ("object_pointer_proj",) * CANDIDATES)

    cells = 16 * batch.tokens
    masks = p.empty((batch.size * CANDIDATES, cells))
    batch.each("mix_masks", cells, masks, _enlarge(p, picture, encoded), answers, batch.side)
    batch.each(
        "choose",
        1,
        *(found.verdicts, found.pointers, batch.parameters, masks, cells, answers, offered),
        p.constants["no_object_pointer"],
        *(float(config[f"dynamic_multimask_stability_{name}"]) for name in ("delta", "thresh")),
    )
    chosen = masks, found.verdicts, 4 * batch.side
    batch.each("show", cells, found.logits, found.shown, *chosen, OUT_OF_SIGHT, FAR_OUTSIDE, FLAT)


def _parts(attention: str, letters: str) -> _Names:
    return tuple(f"{attention}.{letter}_proj" for letter in letters)


def _transform(
    p: Program[Checkpoint], batch: Batch, prompts: Prompts, picture: DeviceArray
) -> tuple[DeviceArray, DeviceArray]:
    """Tokens and picture attend to each other in turn."""
    config, constants = p.weights.config["mask_decoder_config"], p.constants
    names = [f"{_TRANSFORMER}.layers.{n}" for n in range(config["num_hidden_layers"])]
    tokens = prompts.tokens[: batch.size * TOKEN_ROWS]
    places = _prompt_places(p, tokens, names)

    def of_tokens(x: DeviceArray, parts: _Names) -> list[DeviceArray]:
        layer = constants.layer(layers.joined, *parts)
        return split(p.linear(x, layer, add=places.get(parts)), len(parts))

    def of_picture(x: DeviceArray, parts: _Names) -> list[DeviceArray]:
        grid = constants.of(_grid_places, batch.side, parts)
        return split(p.linear(x, constants.layer(layers.joined, *parts), add=grid), len(parts))

    def attend(
        name: str, qkv: list[DeviceArray], add: DeviceArray | None, to_tokens: bool
    ) -> DeviceArray:
        queries, keys, values = qkv
        heads, counts = config["num_attention_heads"], prompts.counts if to_tokens else None
        mixed = p.attend(queries, keys, values, heads, groups=batch.size, counts=counts)
        return p.linear(mixed, f"{name}.o_proj", add=add)

    for number, name in enumerate(names):
        among, seeing, telling = _attentions(name)
        qkv = of_tokens(tokens, _parts(among, "qkv"))
        tokens = p.norm(attend(among, qkv, tokens if number else None, True), f"{name}.layer_norm1")
        *seen, asking = of_picture(picture, _parts(seeing, "kv") + _parts(telling, "q"))
        qkv = of_tokens(tokens, _parts(seeing, "q")) + seen
        tokens = p.norm(attend(seeing, qkv, tokens, False), f"{name}.layer_norm2")
        hidden = p.linear(tokens, f"{name}.mlp.proj_in", Activation.RELU)
        tokens = p.norm(p.linear(hidden, f"{name}.mlp.proj_out", add=tokens), f"{name}.layer_norm3")
        qkv = [asking, *of_tokens(tokens, _parts(telling, "kv"))]
        picture = p.norm(attend(telling, qkv, picture, True), f"{name}.layer_norm4")
    qkv = of_tokens(tokens, _parts(_FINAL, "q")) + of_picture(picture, _parts(_FINAL, "kv"))
    tokens = attend(_FINAL, qkv, tokens, False)
    return p.norm(tokens, f"{_TRANSFORMER}.layer_norm_final_attn"), picture


def _attentions(layer: str) -> _Names:
    kinds = "self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token"
    return tuple(f"{layer}.{kind}" for kind in kinds)


def _prompt_places(
    p: Program[Checkpoint], prompt: DeviceArray, names: list[str]
) -> dict[_Names, DeviceArray]:
    """The prompt is the tokens' place, in all but the very first attention."""
    uses = [
        _parts(attention, letters)
        for name in names
        for attention, letters in zip(_attentions(name), ("qkv", "q", "kv"), strict=True)
    ]
    uses = [*uses[1:], _parts(_FINAL, "q")]
    projected = p.linear(prompt, p.constants.layer(_place_matrix, sum(uses, ())))
    widths = [sum(len(p.weights[f"{name}.bias"]) for name in use) for use in uses]
    spans = pairwise(accumulate(widths, initial=0))
    return {use: projected.columns(*span) for use, span in zip(uses, spans, strict=True)}


def _place_matrix(weights: Checkpoint, names: _Names) -> Linear:
    """Values are told no place."""
    matrix = np.hstack([weights.linear(name)[0] * (not name.endswith("v_proj")) for name in names])
    return matrix, np.zeros(matrix.shape[1])


def _grid_places(weights: Checkpoint, side: int, names: _Names) -> HostArray:
    return folds.decoder_grid(weights, side) @ _place_matrix(weights, names)[0]


def _perceptrons(p: Program[Checkpoint], x: DeviceArray, names: _Names) -> DeviceArray:
    """One for each of the tokens that lie side by side in a row."""
    for part in ("proj_in", "layers.0", "proj_out"):
        layer = p.constants.layer(layers.stacked, _ANSWER, *(f"{name}.{part}" for name in names))
        x = p.linear(x, layer, Activation.NONE if part == "proj_out" else Activation.RELU)
    return x


def _enlarge(p: Program[Checkpoint], picture: DeviceArray, encoded: Encoded) -> DeviceArray:
    """Gives sixteen cells for each token."""
    first, second = (
        p.constants.layer(folds.doubling, f"mask_decoder.upscale_conv{n}") for n in "12"
    )
    count = encoded.features.shape[0]
    x = p.linear(picture, first, add=encoded.fine.reshape(count)).reshape(4 * picture.shape[0])
    x = p.norm(x, "mask_decoder.upscale_layer_norm", folds.NARROW_EPSILON, gelu=True)
    return p.linear(x, second, Activation.GELU, add=encoded.finest.reshape(4 * count))
