"""The prompt encoder and the mask decoder. They run once a frame for each object.

   conditioned, fine, finest   from the memory attention and the image encoder
   points    n × 3: x and y from 0 to 1, and a `PointKind`
   rule      how to choose among the four candidates; see `rule_for`
→  logits    of the chosen candidate, at a quarter of the input's size
   pointer   the object, as one vector
   verdict   the logit that it is in sight, the expected IoU, and the candidate's number
   shown     the logits in float16, as the screen and the history get them
"""

from enum import IntEnum

import numpy as np

from maskscope.interop.arrays import HostArray
from maskscope.models.sam2.builder import Builder, Value, attention, chained
from maskscope.models.sam2.positions import fourier_table

_OUT_OF_SIGHT = -1024.0
_FAR_OUTSIDE, _FLAT = -3.0, -16.0
_CANDIDATES = 4
_DECISIVE = 10.0  # outweighs any difference in expected IoU


class PointKind(IntEnum):
    NONE = -1
    EXCLUDE = 0
    INCLUDE = 1
    BOX_START = 2
    BOX_END = 3


def rule_for(points: int, candidate: int | None) -> HostArray:
    """A bonus for each candidate, and whether candidate 0 wins if it is stable.

    Candidates 1 to 3 are SAM's readings of an ambiguous prompt; 0 is for a clear one.
    """
    if candidate is not None:
        return np.append(np.eye(_CANDIDATES)[candidate] * _DECISIVE, 0).astype(np.float32)
    return np.array([-_DECISIVE, 0, 0, 0, points > 1], np.float32)


def build(g: Builder) -> bytes:
    count, width = g.side**2, g.weights.width
    picture = (
        g.input("conditioned", (count, width)) + g.weights["prompt_encoder.no_mask_embed.weight"]
    )
    fine = g.input("fine", (count, 4, width // 4))
    finest = g.input("finest", (count, 16, width // 8))
    prompt = _encode_prompt(g, g.input("points", ("points", 3), np.float32))
    tokens, picture = _transform(g, prompt, picture.reshape(1, count, width))

    sight = g.perceptron(tokens.rows(0, 1), "mask_decoder.pred_obj_score_head", 3)
    depth = g.config["mask_decoder_config"]["iou_head_depth"]
    ious = g.perceptron(tokens.rows(1, 2), "mask_decoder.iou_prediction_head", depth)
    ious = ious.cast(np.float32).op("Sigmoid").reshape(-1)
    mask_tokens = tokens.rows(2, 2 + _CANDIDATES)
    masks = _masks(g, mask_tokens, _enlarge(g, picture, fine, finest))

    rule = g.input("rule", (_CANDIDATES + 1,), np.float32)
    is_clear = rule.rows(_CANDIDATES, _CANDIDATES + 1)
    bonus = _is_stable(g, masks.rows(0, 1)) * is_clear * (np.eye(_CANDIDATES)[0] * 2 * _DECISIVE)
    chosen = g.node("ArgMax", [ious + rule.rows(0, _CANDIDATES) + bonus], np.dtype(np.int64))
    token = is_clear.above(0.0).choose(mask_tokens.rows(0, 1), mask_tokens.op("Gather", chosen))
    pointer = g.perceptron(token, "object_pointer_proj", 3)

    in_sight = sight.above(0.0)
    logits = in_sight.choose(_in_rows(g, masks.op("Gather", chosen)), _OUT_OF_SIGHT)
    verdict = sight.cast(np.float32).reshape(1), ious.op("Gather", chosen), chosen.cast(np.float32)
    return g.finish(
        logits=logits,
        pointer=in_sight.choose(pointer, g.weights["no_object_pointer"]),
        verdict=verdict[0].op("Concat", *verdict[1:], axis=0),
        shown=_flatten(g, logits).cast(np.float16),
    )


def _encode_prompt(g: Builder, points: Value) -> Value:
    """The output tokens, the points, and the padding that SAM was trained with."""
    weights = g.weights
    place, kind = (points.op("Slice", (a,), (b,), (1,)) for a, b in ((0, 2), (2, 3)))
    directions = weights["prompt_encoder.shared_embedding.positional_embedding"]
    angles = (place * 2.0 - 1.0) @ (2 * np.pi * directions)
    position = angles.op("Sin").op("Concat", angles.op("Cos"), axis=1)
    nothing = weights["prompt_encoder.not_a_point_embed.weight"]
    # NONE, being -1, takes the last row.
    kinds = g.constant(
        np.vstack([weights["prompt_encoder.point_embed.weight"], nothing]), np.float32
    )
    encoded = kind.above(-0.5).choose(position, 0.0)
    encoded = encoded + kinds.op("Gather", kind.reshape(-1).cast(np.int64))
    names = "obj_score_token", "iou_token", "mask_tokens"
    outputs = g.constant(np.vstack([weights[f"mask_decoder.{name}.weight"] for name in names]))
    return outputs.op("Concat", encoded.cast(g.dtype), nothing, axis=0).reshape(
        1, -1, weights.width
    )


def _transform(g: Builder, prompt: Value, picture: Value) -> tuple[Value, Value]:
    """Tokens and picture attend to each other in turn."""
    config, prefix = g.config["mask_decoder_config"], "mask_decoder.transformer"
    directions = g.weights["shared_image_embedding.positional_embedding"]
    grid = g.constant(fourier_table(g.side, directions))

    def attend(name: str, queries: Value, keys: Value, values: Value) -> Value:
        to_k, to_v, out = (g.weights.linear(f"{name}.{part}_proj") for part in "kvo")
        queries = g.linear(queries, f"{name}.q_proj")
        mixed = attention(queries, keys @ to_k[0], values @ to_v[0], config["num_attention_heads"])
        return mixed @ out[0] + chained(to_v, out)[1]

    tokens = prompt
    for number in range(config["num_hidden_layers"]):
        name = f"{prefix}.layers.{number}"
        placed = tokens + prompt if number else tokens
        among = attend(f"{name}.self_attn", placed, placed, tokens)
        tokens = g.norm(tokens + among if number else among, f"{name}.layer_norm1")
        located = picture + grid
        seen = attend(f"{name}.cross_attn_token_to_image", tokens + prompt, located, picture)
        tokens = g.norm(tokens + seen, f"{name}.layer_norm2")
        tokens = g.norm(tokens + g.perceptron(tokens, f"{name}.mlp", 2), f"{name}.layer_norm3")
        told = attend(f"{name}.cross_attn_image_to_token", located, tokens + prompt, tokens)
        picture = g.norm(picture + told, f"{name}.layer_norm4")
    seen = attend(f"{prefix}.final_attn_token_to_image", tokens + prompt, picture + grid, picture)
    tokens = g.norm(tokens + seen, f"{prefix}.layer_norm_final_attn")
    return tokens.reshape(-1, g.weights.width), picture


def _enlarge(g: Builder, picture: Value, fine: Value, finest: Value) -> Value:
    """Two 2×2 transposed convolutions, as matrix products. Gives 16 rows for each token."""

    def doubled(x: Value, name: str, skip: Value) -> Value:
        kernel, bias = g.weights[f"{name}.weight"], g.weights[f"{name}.bias"]
        parts = x @ kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
        return parts.reshape(-1, len(bias)) + skip.reshape(-1, len(bias)) + bias

    x = doubled(picture, "mask_decoder.upscale_conv1", fine)
    x = g.norm(x, "mask_decoder.upscale_layer_norm", 1e-6).op("Gelu")
    return doubled(x, "mask_decoder.upscale_conv2", finest).op("Gelu")


def _masks(g: Builder, mask_tokens: Value, enlarged: Value) -> Value:
    """Candidates × cells, the cells still grouped by token."""
    first, *rest = (
        g.perceptron(mask_tokens.rows(n, n + 1), f"mask_decoder.output_hypernetworks_mlps.{n}", 3)
        for n in range(_CANDIDATES)
    )
    return first.op("Concat", *rest, axis=0).op("Gemm", enlarged, transB=1)


def _in_rows(g: Builder, mask: Value) -> Value:
    grouped = mask.reshape(g.side, g.side, 2, 2, 2, 2)
    return grouped.transpose(0, 2, 4, 1, 3, 5).reshape(4 * g.side, 4 * g.side)


def _is_stable(g: Builder, mask: Value) -> Value:
    """1 if the mask's area hardly depends on the threshold."""
    config = g.config["mask_decoder_config"]
    delta = config["dynamic_multimask_stability_delta"]
    inner, outer = (
        mask.above(level).cast(np.float32).op("ReduceSum", (1,), keepdims=0)
        for level in (delta, -delta)
    )
    least = outer * float(config["dynamic_multimask_stability_thresh"])
    return least.above(inner).op("Not").cast(np.float32)


def _flatten(g: Builder, logits: Value) -> Value:
    """Cells far outside the mask, which decide no pixel, are flattened so that they compress."""
    cells = 4 * g.side
    around = logits.reshape(1, 1, cells, cells).op("MaxPool", kernel_shape=(3, 3), pads=[1] * 4)
    return around.reshape(cells, cells).above(_FAR_OUTSIDE).choose(logits, _FLAT)
