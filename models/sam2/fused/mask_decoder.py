"""Records the mask decoder. Each object has room for the longest prompt, and a token count.

SAM adds position encodings to tokens before projecting them. Here the encodings are projected
separately and added afterwards, so that queries, keys and values come from one product.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from maskscope.interop.cuda.arrays import DeviceArray, HostArray, aligned
from maskscope.models.nn.program import Activation, Program, split
from maskscope.models.nn.weights import Linear
from maskscope.models.sam2 import holes, weight_folding
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.fused import layers
from maskscope.models.sam2.fused.image_encoder import ImageFeatures
from maskscope.models.sam2.fused.parameters import Batch
from maskscope.models.sam2.mask_prompts import LAST_LAYER, NO_MASK
from maskscope.models.sam2.network import CANDIDATES, FAR_OUTSIDE, NO_OBJECT_LOGIT
from maskscope.models.sam2.tokens import FIRST_MASK_TOKEN, MAX_TOKENS, OUTPUT_TOKENS
from maskscope.models.tracking.mask import BACKGROUND_LOGIT

TOKEN_ROWS = aligned(MAX_TOKENS, 16)
_HEAD_WIDTH = 32  # as in objects.cu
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
    mask_features: DeviceArray  # of the first object
    drawn: DeviceArray  # its drawn mask, in bytes at the input's size


@dataclass(frozen=True)
class DecoderOutputs:
    """Holds the mask decoder's outputs, with one entry for each object."""

    logits: DeviceArray
    shown: DeviceArray
    pointers: DeviceArray
    mask_stats: DeviceArray


def decode(
    p: Program[Checkpoint],
    batch: Batch,
    picture: DeviceArray,
    encoded: ImageFeatures,
    prompts: Prompts,
    decoded: DecoderOutputs,
) -> None:
    config, width = p.weights.config["mask_decoder_config"], p.weights.width
    if config["iou_head_depth"] != 3 or width != 8 * _HEAD_WIDTH:
        raise ValueError("the float16 kernels need heads of three layers, 256 wide")
    tokens, picture = _two_way_transformer(p, batch, prompts, picture)
    outputs = tokens.reshape(batch.size).columns(0, OUTPUT_TOKENS * width)
    head_outputs = _mlps(p, outputs, _HEADS)
    mask_tokens = outputs.columns(FIRST_MASK_TOKEN * width, OUTPUT_TOKENS * width)
    candidate_pointers = _mlps(p, mask_tokens, ("object_pointer_proj",) * CANDIDATES)

    cells = 16 * batch.tokens
    masks = p.empty((batch.size * CANDIDATES, cells))
    batch.launch("mix_masks", cells, masks, _upscale(p, picture, encoded), head_outputs, batch.side)
    batch.launch(
        "choose",
        1,
        *(
            decoded.mask_stats,
            decoded.pointers,
            batch.parameters,
            masks,
            cells,
            head_outputs,
            candidate_pointers,
        ),
        p.constants["no_object_pointer"],
        *(float(config[f"dynamic_multimask_stability_{name}"]) for name in ("delta", "thresh")),
    )
    chosen = masks, decoded.mask_stats, 4 * batch.side
    batch.launch(
        "show",
        cells,
        decoded.logits,
        decoded.shown,
        *chosen,
        NO_OBJECT_LOGIT,
        FAR_OUTSIDE,
        BACKGROUND_LOGIT,
        holes.largest_hole(4 * batch.side),
        holes.FILLED_LOGIT,
    )


def add_mask(
    p: Program[Checkpoint], prompts: Prompts, picture: DeviceArray, out: DeviceArray
) -> None:
    """Records the sum of the picture and a mask's dense prompt. In place, it replaces `NO_MASK`."""
    layer = p.constants.layer(_dense_prompt, picture is out)
    p.linear(prompts.mask_features, layer, add=picture, out=out)


def _dense_prompt(weights: Checkpoint, replaces_no_mask: bool) -> Linear:
    matrix, bias = weights.linear(LAST_LAYER)
    return matrix, bias - replaces_no_mask * weights[NO_MASK].ravel()


def _projections(attention: str, letters: str) -> _Names:
    return tuple(f"{attention}.{letter}_proj" for letter in letters)


def _two_way_transformer(
    p: Program[Checkpoint], batch: Batch, prompts: Prompts, picture: DeviceArray
) -> tuple[DeviceArray, DeviceArray]:
    """Records the two-way transformer, in which tokens and picture attend to each other."""
    config, constants = p.weights.config["mask_decoder_config"], p.constants
    names = [f"{_TRANSFORMER}.layers.{n}" for n in range(config["num_hidden_layers"])]
    tokens = prompts.tokens[: batch.size * TOKEN_ROWS]
    positions = _prompt_positions(p, tokens, names)

    def project_tokens(x: DeviceArray, parts: _Names) -> list[DeviceArray]:
        layer = constants.layer(layers.joined, *parts)
        return split(p.linear(x, layer, add=positions.get(parts)), len(parts))

    def project_picture(x: DeviceArray, parts: _Names) -> list[DeviceArray]:
        grid = constants.of(_grid_positions, batch.side, parts)
        return split(p.linear(x, constants.layer(layers.joined, *parts), add=grid), len(parts))

    def attend(
        name: str, qkv: list[DeviceArray], add: DeviceArray | None, to_tokens: bool
    ) -> DeviceArray:
        queries, keys, values = qkv
        heads, counts = config["num_attention_heads"], prompts.counts if to_tokens else None
        mixed = p.attend(queries, keys, values, heads, groups=batch.size, counts=counts)
        return p.linear(mixed, f"{name}.o_proj", add=add)

    for number, name in enumerate(names):
        self_attention, to_image, from_image = _attentions(name)
        qkv = project_tokens(tokens, _projections(self_attention, "qkv"))
        tokens = p.norm(
            attend(self_attention, qkv, tokens if number else None, True), f"{name}.layer_norm1"
        )
        *image_kv, image_queries = project_picture(
            picture, _projections(to_image, "kv") + _projections(from_image, "q")
        )
        qkv = project_tokens(tokens, _projections(to_image, "q")) + image_kv
        tokens = p.norm(attend(to_image, qkv, tokens, False), f"{name}.layer_norm2")
        hidden = p.linear(tokens, f"{name}.mlp.proj_in", Activation.RELU)
        tokens = p.norm(p.linear(hidden, f"{name}.mlp.proj_out", add=tokens), f"{name}.layer_norm3")
        qkv = [image_queries, *project_tokens(tokens, _projections(from_image, "kv"))]
        picture = p.norm(attend(from_image, qkv, picture, True), f"{name}.layer_norm4")
    qkv = project_tokens(tokens, _projections(_FINAL, "q")) + project_picture(
        picture, _projections(_FINAL, "kv")
    )
    tokens = attend(_FINAL, qkv, tokens, False)
    return p.norm(tokens, f"{_TRANSFORMER}.layer_norm_final_attn"), picture


def _attentions(layer: str) -> _Names:
    kinds = "self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token"
    return tuple(f"{layer}.{kind}" for kind in kinds)


def _prompt_positions(
    p: Program[Checkpoint], prompt: DeviceArray, names: list[str]
) -> dict[_Names, DeviceArray]:
    """Projects the prompt, the tokens' position encoding in all but the first attention."""
    uses = [
        _projections(attention, letters)
        for name in names
        for attention, letters in zip(_attentions(name), ("qkv", "q", "kv"), strict=True)
    ]
    uses = [*uses[1:], _projections(_FINAL, "q")]
    projected = p.linear(prompt, p.constants.layer(_position_projection, sum(uses, ())))
    widths = [sum(len(p.weights[f"{name}.bias"]) for name in use) for use in uses]
    spans = pairwise(accumulate(widths, initial=0))
    return {use: projected.columns(*span) for use, span in zip(uses, spans, strict=True)}


def _position_projection(weights: Checkpoint, names: _Names) -> Linear:
    """Returns the projections for a position encoding, with zeros for values, which get none."""
    matrix = np.hstack([weights.linear(name)[0] * (not name.endswith("v_proj")) for name in names])
    return matrix, np.zeros(matrix.shape[1])


def _grid_positions(weights: Checkpoint, side: int, names: _Names) -> HostArray:
    return weight_folding.decoder_grid(weights, side) @ _position_projection(weights, names)[0]


def _mlps(p: Program[Checkpoint], x: DeviceArray, names: _Names) -> DeviceArray:
    """Records one MLP for each of the tokens that lie side by side in a row of `x`."""
    for part in ("proj_in", "layers.0", "proj_out"):
        layer = p.constants.layer(
            layers.stacked, _HEAD_WIDTH, *(f"{name}.{part}" for name in names)
        )
        x = p.linear(x, layer, Activation.NONE if part == "proj_out" else Activation.RELU)
    return x


def _upscale(p: Program[Checkpoint], picture: DeviceArray, encoded: ImageFeatures) -> DeviceArray:
    """Records the upscaling, which gives sixteen cells for each token."""
    first, second = (
        p.constants.layer(weight_folding.upscaling, f"mask_decoder.upscale_conv{n}") for n in "12"
    )
    count = encoded.features.shape[0]
    x = p.linear(picture, first, add=encoded.fine.reshape(count)).reshape(4 * picture.shape[0])
    x = p.norm(x, "mask_decoder.upscale_layer_norm", weight_folding.CONV_NORM_EPSILON, gelu=True)
    return p.linear(x, second, Activation.GELU, add=encoded.finest.reshape(4 * count))
