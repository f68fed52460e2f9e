"""Each graph against transformers, in float32, with the published weights."""

from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from maskscope.app.media.demo import DemoSource
from maskscope.interop.frames.bitmap import Bitmap
from maskscope.interop.frames.picture import Picture
from maskscope.interop.profiling.meter import Meter
from maskscope.models.backends.backend import OnnxModel
from maskscope.models.backends.cuda import CudaBackend
from maskscope.models.backends.cut_points import Slices, pack
from maskscope.models.backends.graph import Graph
from maskscope.models.backends.host import HostBackend
from maskscope.models.backends.sliced_session import SlicedSession, open_pieces
from maskscope.models.nn.workspace import HostWorkspace
from maskscope.models.sam2.bank import BankSlots
from maskscope.models.sam2.checkpoint import Checkpoint
from maskscope.models.sam2.focus import TokenGroups
from maskscope.models.sam2.graphs import focused_attention
from maskscope.models.sam2.graphs.builder import SamBuilder
from maskscope.models.sam2.graphs.network import GraphNetwork, outputs_of
from maskscope.models.sam2.graphs.stages import STAGES, model_of
from maskscope.models.sam2.network import ObjectQuery
from maskscope.models.sam2.tokens import PromptEncoder
from maskscope.models.tracking.prompts import Point, Prompt
from support import sam2_reference, sam2_weights

SIZE = 256
SIDE = SIZE // 16


def graph(folder, stage, size=SIZE):
    model = OnnxModel(stage, STAGES[stage](SamBuilder(Checkpoint(folder), size)))
    session, names = HostBackend().open(model), outputs_of(stage)
    return lambda **feed: dict(zip(names, session.run_once(names, feed), strict=True))


def assert_close(ours, theirs, tolerance=1e-4):
    theirs = np.asarray(theirs).reshape(ours.shape)
    assert np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < tolerance


def planes(tokens):
    return torch.from_numpy(tokens).T.reshape(1, -1, SIDE, SIDE)


def image(size):
    return sam2_reference.pixels(DemoSource().picture(0).planes[0], size)[None]


@pytest.fixture(scope="module")
def reference(tiny):
    return sam2_reference.load(tiny, SIZE)


@pytest.fixture(scope="module")
def encoded(tiny):
    return graph(tiny, "encoder")(image=image(SIZE).numpy())


@pytest.fixture(scope="module")
def stage(tiny):
    return {name: graph(tiny, name) for name in STAGES if name != "encoder"}


@pytest.mark.parametrize(
    ("name", "size"),
    [("sam2", 1024), ("sam2", 352), ("sam2-small", 256), ("sam2-base", 256), ("sam2-large", 256)],
)
def test_the_image_encoder(name, size):
    folder, side = sam2_weights.folder(name), size // 16
    ours = graph(folder, "encoder", size)(image=image(size).numpy())
    model = sam2_reference.load(folder, size)
    finest, fine, features = model.get_image_features(image(size)).fpn_hidden_states
    assert_close(ours["features"], features)
    assert_close(ours["no_memory"], features + model.no_memory_embedding)
    assert_close(ours["fine"], fine.reshape(side, 2, side, 2, -1).permute(0, 2, 1, 3, 4))
    grouped = finest.reshape(side, 2, 2, side, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
    assert_close(ours["finest"], grouped)


PROMPTS = {
    "a click": [(100, 95, 1)],
    "a box": [(78, 68, 2), (125, 172, 3)],
    "clicks": [(100, 95, 1), (182, 125, 1), (20, 20, 0)],
    "an unstable pair": [(128, 200, 1), (130, 204, 0)],
    "none": [(0, 0, -1)],
}


def as_prompt(points):
    clicks = tuple(Point(x, y, bool(kind)) for x, y, kind in points if kind in (0, 1))
    box = sum(((x, y) for x, y, kind in points if kind > 1), ()) or None
    picture = Picture((np.zeros((SIZE, SIZE, 4), np.uint8),))
    return Prompt(picture, clicks, box) if clicks or box else None


@pytest.mark.parametrize("prompt", PROMPTS)
def test_the_prompt_encoder_and_mask_decoder(tiny, reference, stage, encoded, prompt):
    points = np.array(PROMPTS[prompt], np.float32)
    theirs = reference._single_frame_forward(
        pixel_values=image(SIZE),
        input_points=torch.from_numpy(points[None, None, :, :2]),
        input_labels=torch.from_numpy(points[None, None, :, 2]).int(),
        multimask_output=len(points) == 1,
    )
    given = as_prompt(PROMPTS[prompt])
    ours = stage["decoder"](
        conditioned=encoded["no_memory"],
        fine=encoded["fine"],
        finest=encoded["finest"],
        prompt=PromptEncoder(Checkpoint(tiny), SIZE).tokens(given, (SIZE, SIZE)),
        mask=np.zeros((SIDE**2, 17), np.float32),
        rule=ObjectQuery(given).rule,
    )
    assert_close(ours["logits"], theirs.pred_masks)
    assert_close(ours["pointer"], theirs.object_pointer)
    assert_close(ours["stats"][:2], [theirs.object_score_logits.max(), theirs.iou_scores.max()])
    near = ours["logits"] > -3
    assert np.array_equal(ours["shown"][near], ours["logits"][near].astype(np.float16))
    assert (ours["shown"][~near] <= -3).all()


def test_a_drawn_mask_and_a_mask_that_is_fed_back(tiny, reference, encoded):
    small = Image.fromarray(DemoSource().picture(0).planes[0]).resize(
        (SIZE, SIZE), Image.Resampling.BILINEAR
    )
    picture, inside = Picture((np.asarray(small),)), np.zeros((SIZE, SIZE), bool)
    inside[80:190, 80:125], inside[100, :] = True, True
    network = GraphNetwork(Checkpoint(tiny), SIZE, HostWorkspace(Meter()))
    network.encode(picture)
    network.encode_drawn(Prompt(picture, mask=Bitmap.of(inside)), BankSlots(0, 0))
    mask, features = torch.from_numpy(inside)[None, None].float(), planes(encoded["features"])
    maps = reference.get_image_features(image(SIZE)).fpn_hidden_states
    skips = [
        x.permute(1, 2, 0).reshape(1, -1, SIDE * n, SIDE * n)
        for x, n in zip(maps, (4, 2), strict=False)
    ]
    theirs = reference._use_mask_as_output(features, skips, mask)
    assert_close(network._banks[0].pointers[0], theirs.object_pointer, 1e-3)
    memory, _ = reference.memory_encoder(features, mask * 20 - 10)
    assert_close(network._banks[0].memories[0], memory[0].flatten(1).T, 1e-3)

    previous = 5 * theirs.pred_masks
    click = Prompt(picture, (Point(100, 130),))
    network.segment([ObjectQuery(click, previous_logits=previous[0, 0].numpy())])
    theirs = reference._single_frame_forward(
        pixel_values=image(SIZE),
        input_points=torch.tensor([[[[100.0, 130.0]]]]),
        input_labels=torch.ones(1, 1, 1).int(),
        input_masks=previous.clamp(-32, 32),
    )
    assert_close(network._arrays["logits"], theirs.pred_masks, 1e-3)


@pytest.mark.parametrize(("binarise", "sight"), [(0, 5), (1, 5), (0, -5)])
def test_the_memory_encoder(reference, stage, encoded, binarise, sight):
    logits = np.random.default_rng(0).normal(0, 4, (SIZE // 4,) * 2).astype(np.float32)
    ours = stage["memory"](
        features=encoded["features"],
        logits=logits,
        stats=np.float32([sight, 0, 0]),
        drawn=np.zeros((SIZE, SIZE), np.float32),
        binarise=np.float32([binarise]),
    )
    large = torch.nn.functional.interpolate(torch.tensor(logits)[None, None], SIZE, mode="bilinear")
    # The model itself goes on to round this to bfloat16.
    mask = (large > 0).float() if binarise else large.sigmoid()
    theirs, _ = reference.memory_encoder(planes(encoded["features"]), mask * 20 - 10)
    occlusion = reference.occlusion_spatial_embedding_parameter * (sight < 0)
    assert_close(ours["memory"], theirs[0].flatten(1).T + occlusion)


@pytest.mark.parametrize(
    ("memory_ages", "pointer_ages"),
    [([0], [1]), ([0], []), ([0, 0, 2, 1], [40, 1, 2]), ([0, *range(1, 7)], range(1, 17))],
)
def test_the_memory_attention_at_any_filling(reference, stage, encoded, memory_ages, pointer_ages):
    random, features = np.random.default_rng(0), torch.from_numpy(encoded["features"])[:, None]
    memories = random.standard_normal((9, SIDE**2, 64), np.float32)
    pointers = random.standard_normal((20, 256), np.float32)
    memory_slots = random.permutation(9)[: len(memory_ages)].astype(np.int32)
    pointer_slots = random.permutation(20)[: len(pointer_ages)].astype(np.int32)
    ours = stage["attention"](
        features=encoded["features"],
        memories=memories[memory_slots],
        memory_ages=np.int32(memory_ages),
        pointers=pointers,
        pointer_slots=pointer_slots,
        pointer_ages=np.float32(pointer_ages) / 15,
    )

    def table(encoding):
        return encoding((1, 1, SIDE, SIDE), "cpu", torch.float32).flatten(2).permute(2, 0, 1)

    place = table(reference.memory_encoder.position_encoding)
    stored = torch.tensor(memories).bfloat16().float()[:, :, None]
    bank = [
        (age, {"maskmem_features": stored[slot], "maskmem_pos_enc": place})
        for age, slot in zip(memory_ages, memory_slots, strict=True)
    ]
    tokens, places = reference._build_memory_attention_inputs(bank, "cpu")
    if len(pointer_ages):
        rows = list(torch.tensor(pointers[pointer_slots])[:, None])
        split, timed = reference._process_object_pointers(pointer_ages, rows, 16, 1, 256, "cpu")
        tokens, places = [*tokens, split], [*places, timed]
    theirs = reference.memory_attention(
        features,
        torch.cat(tokens),
        table(reference.vision_encoder.neck.position_encoding),
        torch.cat(places),
        4 * len(pointer_ages),
    )
    assert_close(ours["conditioned"], theirs)


def memory_inputs(features, count):
    random = np.random.default_rng(count)
    return {
        "features": features,
        "memories": random.standard_normal((count, len(features), 64), np.float32),
        "memory_ages": np.arange(count, dtype=np.int32),
        "pointers": random.standard_normal((5, 256), np.float32),
        "pointer_slots": np.int32([3, 1]),
        "pointer_ages": np.float32([0.1, 0.4]),
    }


@pytest.mark.parametrize("size", [SIZE, 352, 768])
def test_focused_attention_with_nothing_merged_is_exact(tiny, size):
    side = size // 16
    feed = memory_inputs(np.random.default_rng(0).standard_normal((side**2, 256), np.float32), 2)
    singles = TokenGroups.of(np.ones((side, side), bool))
    groups = focused_attention.feed(singles, [singles] * 2, pointers=8)
    ours = graph(tiny, "focused-attention", size)(**feed, **groups)
    assert_close(ours["conditioned"], graph(tiny, "attention", size)(**feed)["conditioned"])


def test_a_group_acts_as_if_each_of_its_tokens_were_its_mean_at_its_centre(
    reference, stage, encoded
):
    """transformers gets just such tokens, and knows nothing of groups."""
    random, feed = np.random.default_rng(0), memory_inputs(encoded["features"], 3)
    queries, *keys = (TokenGroups.of(random.random((SIDE, SIDE)) < n) for n in (0.3, 1, 0.6, 0))
    ours = stage["focused-attention"](**feed, **focused_attention.feed(queries, keys, pointers=8))

    def merged(x, groups):
        return torch.stack([x[groups.group_of == n].mean(0) for n in groups.group_of])

    def table(encoding):
        return encoding((1, 1, SIDE, SIDE), "cpu", torch.float32)[0].flatten(1).T

    def rotated(x, groups):
        cos, sin = (wave[0, groups.centres[groups.group_of]] for wave in waves)
        return x * cos + torch.stack([-x[:, 1::2], x[:, ::2]], -1).flatten(1) * sin

    def attend(layer, q, k, v):
        return layer.o_proj((q @ k.T / 16).softmax(-1) @ layer.v_proj(v))

    model, place = reference.memory_attention, table(reference.memory_encoder.position_encoding)
    waves = model.rotary_emb(torch.zeros(1), model.position_ids)
    rows = list(torch.tensor(feed["pointers"][feed["pointer_slots"]])[:, None])
    ages = (feed["pointer_ages"] * 15).tolist()
    pointers, times = (
        x[:, 0] for x in reference._process_object_pointers(ages, rows, 16, 1, 256, "cpu")
    )
    memories = torch.tensor(feed["memories"]).bfloat16().float()
    values = torch.cat([*map(merged, memories, keys), pointers])
    placed = [
        merged(memory + place, groups) + reference.memory_temporal_positional_encoding[age - 1, 0]
        for age, (memory, groups) in enumerate(zip(memories, keys, strict=True))
    ]
    start = torch.tensor(feed["features"])
    start += 0.1 * table(reference.vision_encoder.neck.position_encoding)
    x = before = merged(start, queries)
    for layer in model.layers:
        own, cross, y = layer.self_attn, layer.cross_attn_image, layer.layer_norm1(x)
        x = x + attend(own, rotated(own.q_proj(y), queries), rotated(own.k_proj(y), queries), y)
        k = torch.cat(
            [*map(rotated, map(cross.k_proj, placed), keys), cross.k_proj(pointers + times)]
        )
        x = x + attend(cross, rotated(cross.q_proj(layer.layer_norm2(x)), queries), k, values)
        x = x + layer.linear2(layer.linear1(layer.layer_norm3(x)).relu())
    assert_close(ours["conditioned"], model.layer_norm(start + x - before))


@pytest.mark.parametrize("pieces", [1, 4])
def test_the_focused_graph_takes_new_groups_on_every_backend_and_in_pieces(
    any_backend, request, tiny, stage, encoded, pieces
):
    def feed(count, share):
        random = np.random.default_rng(count)
        queries, *keys = map(TokenGroups.of, random.random((1 + count, SIDE, SIDE)) < share)
        return memory_inputs(encoded["features"], count) | focused_attention.feed(queries, keys, 8)

    if any_backend == "cuda":
        backend = CudaBackend(request.getfixturevalue("stream"))
    else:
        backend = HostBackend(any_backend)
    whole = Graph(model_of(Checkpoint(tiny), "focused-attention", SIZE, backend), feed(2, 0.1))
    bounds = pack([1] * len(whole.steps), len(whole.steps) / pieces, whole.cut_prices)
    with closing(backend):
        parts = list(open_pieces(whole, backend, feed(2, 0.1), bounds))
        session = SlicedSession(backend, whole, parts, Slices("focused", 1, [], [], None))
        backend.sessions.append(session)
        assert len(parts) >= pieces
        for inputs in (feed(1, 0.3), feed(3, 0)):
            (ours,) = session.run_once(["conditioned"], inputs)
            assert_close(ours, stage["focused-attention"](**inputs)["conditioned"])
        assert {node.op for node in backend.cpu_nodes} <= {"Cast"}  # WebGPU lacks bfloat16
