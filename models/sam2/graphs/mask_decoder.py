"""The mask decoder. It runs once a frame for each object.

   conditioned, fine, finest   from the memory attention and the image encoder
   prompt    tokens × 256, from the prompt encoder
   rule      how to choose among the four candidates; see `ObjectQuery.rule`
→  logits    of the chosen candidate, at a quarter of the input's size
   pointer   the object, as one vector
   verdict   the logit that it is in sight, the expected IoU, and the candidate's number
   shown     the logits in float16, as the screen and the history get them
"""

import numpy as np

from maskscope.models.nn.builder import Value, attention
from maskscope.models.sam2 import folds
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.network import CANDIDATES, DECISIVE, FAR_OUTSIDE, FLAT, OUT_OF_SIGHT
from maskscope.models.sam2.tokens import FIRST_MASK_TOKEN, OUTPUT_TOKENS


def build(g: SamBuilder) -> bytes:
    count, width = g.side**2, g.weights.width
    picture = (
        g.input("conditioned", (count, width)) + g.weights["prompt_encoder.no_mask_embed.weight"]
    )
    fine = g.input("fine", (count, 4, width // 4))
    finest = g.input("finest", (count, 16, width // 8))
    prompt = g.input("prompt", ("tokens", width)).reshape(1, -1, width)
    tokens, picture = _transform(g, prompt, picture.reshape(1, count, width))

    sight = g.perceptron(tokens.rows(0, 1), "mask_decoder.pred_obj_score_head", 3)
    depth = g.config["mask_decoder_config"]["iou_head_depth"]
    ious = g.perceptron(tokens.rows(1, 2), "mask_decoder.iou_prediction_head", depth)
    ious = ious.op("Sigmoid").reshape(-1)
    mask_tokens = tokens.rows(FIRST_MASK_TOKEN, OUTPUT_TOKENS)
    masks = _masks(g, mask_tokens, _enlarge(g, picture, fine, finest))

    rule = g.input("rule", (CANDIDATES + 1,))
    is_clear = rule.rows(CANDIDATES, CANDIDATES + 1)
    bonus = _is_stable(g, masks.rows(0, 1)) * is_clear * (np.eye(CANDIDATES)[0] * 2 * DECISIVE)
    chosen = g.node("ArgMax", [ious + rule.rows(0, CANDIDATES) + bonus], np.dtype(np.int64))
    token = is_clear.above(0.0).choose(mask_tokens.rows(0, 1), mask_tokens.op("Gather", chosen))
    pointer = g.perceptron(token, "object_pointer_proj", 3)

    in_sight = sight.above(0.0)
    logits = in_sight.choose(_in_rows(g, masks.op("Gather", chosen)), OUT_OF_SIGHT)
    verdict = sight.reshape(1), ious.op("Gather", chosen), chosen.cast(np.float32)
    return g.finish(
        logits=logits,
        pointer=in_sight.choose(pointer, g.weights["no_object_pointer"]),
        verdict=verdict[0].op("Concat", *verdict[1:], axis=0),
        shown=_flatten(g, logits).cast(np.float16),
    )


def _transform(g: SamBuilder, prompt: Value, picture: Value) -> tuple[Value, Value]:
    """Tokens and picture attend to each other in turn."""
    config, prefix = g.config["mask_decoder_config"], "mask_decoder.transformer"
    grid = g.constant(folds.decoder_grid(g.weights, g.side))

    def attend(name: str, queries: Value, keys: Value, values: Value) -> Value:
        to_k, to_v, out = (g.weights.linear(f"{name}.{part}_proj")[0] for part in "kvo")
        queries = g.linear(queries, f"{name}.q_proj")
        heads = config["num_attention_heads"]
        mixed = attention(queries, keys @ to_k, values @ to_v, heads, to_k.shape[1])
        return mixed @ out + folds.values_and_output(g.weights, name)[1]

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


def _enlarge(g: SamBuilder, picture: Value, fine: Value, finest: Value) -> Value:
    """Two 2×2 transposed convolutions, as matrix products. Gives 16 rows for each token."""

    def doubled(x: Value, name: str, skip: Value) -> Value:
        layer = folds.doubling(g.weights, name)
        width = len(layer[1]) // 4
        return g.linear(x, layer).reshape(-1, width) + skip.reshape(-1, width)

    x = doubled(picture, "mask_decoder.upscale_conv1", fine)
    x = g.norm(x, "mask_decoder.upscale_layer_norm", folds.NARROW_EPSILON).op("Gelu")
    return doubled(x, "mask_decoder.upscale_conv2", finest).op("Gelu")


def _masks(g: SamBuilder, mask_tokens: Value, enlarged: Value) -> Value:
    """Candidates × cells, the cells still grouped by token."""
    first, *rest = (
        g.perceptron(mask_tokens.rows(n, n + 1), f"mask_decoder.output_hypernetworks_mlps.{n}", 3)
        for n in range(CANDIDATES)
    )
    return first.op("Concat", *rest, axis=0).op("Gemm", enlarged, transB=1)


def _in_rows(g: SamBuilder, mask: Value) -> Value:
    grouped = mask.reshape(g.side, g.side, 2, 2, 2, 2)
    return grouped.transpose(0, 2, 4, 1, 3, 5).reshape(4 * g.side, 4 * g.side)


def _is_stable(g: SamBuilder, mask: Value) -> Value:
    """1 if the mask's area hardly depends on the threshold."""
    config = g.config["mask_decoder_config"]
    delta = config["dynamic_multimask_stability_delta"]
    inner, outer = (
        mask.above(level).cast(np.float32).op("ReduceSum", (1,), keepdims=0)
        for level in (delta, -delta)
    )
    least = outer * float(config["dynamic_multimask_stability_thresh"])
    return least.above(inner).op("Not").cast(np.float32)


def _flatten(g: SamBuilder, logits: Value) -> Value:
    cells = 4 * g.side
    around = logits.reshape(1, 1, cells, cells).op("MaxPool", kernel_shape=(3, 3), pads=[1] * 4)
    return around.reshape(cells, cells).above(FAR_OUTSIDE).choose(logits, FLAT)
