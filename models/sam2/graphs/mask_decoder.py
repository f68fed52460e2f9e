"""Builds the mask decoder. It runs once a frame for each object.

   conditioned, fine, finest   from the memory attention and the image encoder
   prompt    tokens × 256, from the prompt encoder
   mask      a mask's features for each token, then a column of ones; zeros if there is no mask
   rule      how to choose among the four candidates; see `ObjectQuery.rule`
→  logits    of the chosen candidate, at a quarter of the input's size
   pointer   the object pointer
   stats     the object score (a logit), the predicted IoU, and the candidate's number
   shown     the logits in float16, as the screen and the history get them
"""

import numpy as np

from maskscope.models.nn.builder import Value, attention
from maskscope.models.sam2 import weight_folding
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.mask_prompts import LAST_LAYER, NO_MASK
from maskscope.models.sam2.network import (
    CANDIDATES,
    DECISIVE_BONUS,
    FAR_OUTSIDE,
    NO_OBJECT_LOGIT,
)
from maskscope.models.sam2.tokens import FIRST_MASK_TOKEN, OUTPUT_TOKENS
from maskscope.models.tracking.mask import BACKGROUND_LOGIT


def build(g: SamBuilder) -> bytes:
    count, width = g.side**2, g.weights.width
    matrix, bias = g.weights.linear(LAST_LAYER)
    matrix = np.vstack([matrix, bias - g.weights[NO_MASK]])
    dense_prompt = g.input("mask", (count, len(matrix))) @ matrix + g.weights[NO_MASK]
    picture = g.input("conditioned", (count, width)) + dense_prompt
    fine = g.input("fine", (count, 4, width // 4))
    finest = g.input("finest", (count, 16, width // 8))
    prompt = g.input("prompt", ("tokens", width)).reshape(1, -1, width)
    tokens, picture = _two_way_transformer(g, prompt, picture.reshape(1, count, width))

    object_score = g.mlp(tokens.rows(0, 1), "mask_decoder.pred_obj_score_head", 3)
    depth = g.config["mask_decoder_config"]["iou_head_depth"]
    ious = g.mlp(tokens.rows(1, 2), "mask_decoder.iou_prediction_head", depth)
    ious = ious.op("Sigmoid").reshape(-1)
    mask_tokens = tokens.rows(FIRST_MASK_TOKEN, OUTPUT_TOKENS)
    masks = _masks(g, mask_tokens, _upscale(g, picture, fine, finest))

    rule = g.input("rule", (CANDIDATES + 1,))
    is_unambiguous = rule.rows(CANDIDATES, CANDIDATES + 1)
    bonus = (
        _is_stable(g, masks.rows(0, 1))
        * is_unambiguous
        * (np.eye(CANDIDATES)[0] * 2 * DECISIVE_BONUS)
    )
    chosen = g.node("ArgMax", [ious + rule.rows(0, CANDIDATES) + bonus], np.dtype(np.int64))
    token = is_unambiguous.greater(0.0).where(
        mask_tokens.rows(0, 1), mask_tokens.op("Gather", chosen)
    )
    pointer = g.mlp(token, "object_pointer_proj", 3)

    is_present = object_score.greater(0.0)
    logits = is_present.where(_ungroup(g, masks.op("Gather", chosen)), NO_OBJECT_LOGIT)
    stats = object_score.reshape(1), ious.op("Gather", chosen), chosen.cast(np.float32)
    return g.finish(
        logits=logits,
        pointer=is_present.where(pointer, g.weights["no_object_pointer"]),
        stats=stats[0].op("Concat", *stats[1:], axis=0),
        shown=_flatten_background(g, logits).cast(np.float16),
    )


def _two_way_transformer(g: SamBuilder, prompt: Value, picture: Value) -> tuple[Value, Value]:
    """Adds the two-way transformer, in which tokens and picture attend to each other."""
    config, prefix = g.config["mask_decoder_config"], "mask_decoder.transformer"
    grid = g.constant(weight_folding.decoder_grid(g.weights, g.side))

    def attend(name: str, queries: Value, keys: Value, values: Value) -> Value:
        to_k, to_v, out = (g.weights.linear(f"{name}.{part}_proj")[0] for part in "kvo")
        queries = g.linear(queries, f"{name}.q_proj")
        heads = config["num_attention_heads"]
        mixed = attention(queries, keys @ to_k, values @ to_v, heads, to_k.shape[1])
        return mixed @ out + weight_folding.values_and_output(g.weights, name)[1]

    tokens = prompt
    for number in range(config["num_hidden_layers"]):
        name = f"{prefix}.layers.{number}"
        with_prompt = tokens + prompt if number else tokens
        attended = attend(f"{name}.self_attn", with_prompt, with_prompt, tokens)
        tokens = g.norm(tokens + attended if number else attended, f"{name}.layer_norm1")
        with_grid = picture + grid
        from_picture = attend(
            f"{name}.cross_attn_token_to_image", tokens + prompt, with_grid, picture
        )
        tokens = g.norm(tokens + from_picture, f"{name}.layer_norm2")
        tokens = g.norm(tokens + g.mlp(tokens, f"{name}.mlp", 2), f"{name}.layer_norm3")
        from_tokens = attend(
            f"{name}.cross_attn_image_to_token", with_grid, tokens + prompt, tokens
        )
        picture = g.norm(picture + from_tokens, f"{name}.layer_norm4")
    from_picture = attend(
        f"{prefix}.final_attn_token_to_image", tokens + prompt, picture + grid, picture
    )
    tokens = g.norm(tokens + from_picture, f"{prefix}.layer_norm_final_attn")
    return tokens.reshape(-1, g.weights.width), picture


def _upscale(g: SamBuilder, picture: Value, fine: Value, finest: Value) -> Value:
    """Adds two 2×2 transposed convolutions as matrix products, giving 16 rows for each token."""

    def doubled(x: Value, name: str, skip: Value) -> Value:
        layer = weight_folding.upscaling(g.weights, name)
        width = len(layer[1]) // 4
        return g.linear(x, layer).reshape(-1, width) + skip.reshape(-1, width)

    x = doubled(picture, "mask_decoder.upscale_conv1", fine)
    x = g.norm(x, "mask_decoder.upscale_layer_norm", weight_folding.CONV_NORM_EPSILON).op("Gelu")
    return doubled(x, "mask_decoder.upscale_conv2", finest).op("Gelu")


def _masks(g: SamBuilder, mask_tokens: Value, upscaled: Value) -> Value:
    """Returns the logits as candidates × cells, with the cells still grouped by token."""
    first, *rest = (
        g.mlp(mask_tokens.rows(n, n + 1), f"mask_decoder.output_hypernetworks_mlps.{n}", 3)
        for n in range(CANDIDATES)
    )
    return first.op("Concat", *rest, axis=0).op("Gemm", upscaled, transB=1)


def _ungroup(g: SamBuilder, mask: Value) -> Value:
    grouped = mask.reshape(g.side, g.side, 2, 2, 2, 2)
    return grouped.transpose(0, 2, 4, 1, 3, 5).reshape(4 * g.side, 4 * g.side)


def _is_stable(g: SamBuilder, mask: Value) -> Value:
    """Returns 1 if the mask's area hardly depends on the threshold, and otherwise 0."""
    config = g.config["mask_decoder_config"]
    delta = config["dynamic_multimask_stability_delta"]
    inner, outer = (
        mask.greater(level).cast(np.float32).op("ReduceSum", (1,), keepdims=0)
        for level in (delta, -delta)
    )
    least = outer * float(config["dynamic_multimask_stability_thresh"])
    return least.greater(inner).op("Not").cast(np.float32)


def _flatten_background(g: SamBuilder, logits: Value) -> Value:
    """Sets the logits far outside the mask to a constant, so that they compress well."""
    cells = 4 * g.side
    around = logits.reshape(1, 1, cells, cells).op("MaxPool", kernel_shape=(3, 3), pads=[1] * 4)
    return around.reshape(cells, cells).greater(FAR_OUTSIDE).where(logits, BACKGROUND_LOGIT)
