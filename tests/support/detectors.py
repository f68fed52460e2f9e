"""Detectors in each family's layout, which answer with what a test has chosen."""

import numpy as np
from onnx import helper
from PIL import Image

from support import models

SIDE, CELLS = 128, 16 * 16 + 8 * 8 + 4 * 4
NAMES = "cup", "plate", "traffic light"


def ultralytics_metadata(task="detect", names=NAMES, **more):
    facts = {"author": "Ultralytics", "task": task, "imgsz": f"[{SIDE}, {SIDE}]", "stride": "32"}
    return facts | {"names": str(dict(enumerate(names)))} | more


def write_answering(path, outputs, metadata=None, takes=f"float[1,3,{SIDE},{SIDE}] images"):
    """The answers depend on the picture, though not in their values, so that every backend runs."""
    types = {"float32": "float", "float16": "float16", "int64": "int64"}
    declared = ", ".join(f"{types[a.dtype.name]}[{_axes(a)}] {n}" for n, a in outputs.items())
    steps = "mean = ReduceMean<keepdims=0>(images)  nothing = Mul(mean, zero)"
    for name, answer in outputs.items():
        to = helper.np_dtype_to_tensor_dtype(answer.dtype)
        steps += f"  {name}_0 = Cast<to={to}>(nothing)  {name} = Add({name}_c, {name}_0)"
    constants = {f"{name}_c": answer for name, answer in outputs.items()}
    graph = f"({takes}) => ({declared}) {{ {steps} }}"
    return models.write(path, graph, 17, metadata, zero=np.float32(0), **constants)


def _axes(array):
    return ",".join(map(str, array.shape))


def random_boxes(random, count, side=SIDE):
    """Centres and sizes, in clusters so that NMS has work, and all within the middle rows."""
    clusters = random.uniform((0.1, 0.4, 0.1, 0.1), (0.9, 0.6, 0.4, 0.2), (6, 4))
    boxes = clusters[random.integers(6, size=count)] + random.normal(0, 0.012, (count, 4))
    return (boxes * side).astype(np.float32)


def random_scores(random, count, classes=3):
    return (random.uniform(size=(count, classes)) ** 30).astype(np.float32)


def random_maps(random, count, side=SIDE // 4):
    """Smooth, as masks are."""
    coarse = random.normal(size=(count, side // 4, side // 4))
    return coarse.repeat(4, axis=1).repeat(4, axis=2).astype(np.float32)


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def yolo_outputs(layout, has_masks=False, rows=None):
    """`layout` is a kind. Seeded."""
    random = np.random.default_rng(1)
    count = rows or {"yolov5": 3 * CELLS, "yolo-end-to-end": 150}.get(layout, CELLS)
    boxes, scores = random_boxes(random, count), random_scores(random, count)
    objectness = random.uniform(0.3, 1, (count, 1))
    parts = {
        "yolov8": [boxes, scores],
        "yolov5": [boxes, objectness, scores],
        "yolox-decoded": [boxes, objectness, scores],
        "yolox": [random.uniform(-1, 1.5, (count, 4)), objectness, scores],
        "yolo-end-to-end": [corners(boxes), random.uniform(size=count), scores.argmax(axis=1)],
    }[layout]
    table = np.column_stack(parts + [random.normal(size=(count, 32))] * has_masks).astype("f")
    outputs = {"output0": (table.T if layout == "yolov8" else table)[None]}
    return outputs | ({"output1": random_maps(random, 32)[None]} if has_masks else {})


def query_outputs(has_no_object=False, names=("pred_boxes", "logits"), has_masks=False):
    random = np.random.default_rng(2)
    logits = random.normal(-4, 2.5, (1, 50, 3 + has_no_object)).astype(np.float32)
    logits[..., 3:] += 5
    outputs = dict(zip(names, (random_boxes(random, 50, 1)[None], logits), strict=True))
    return outputs | ({"masks": random_maps(random, 50)[None]} if has_masks else {})


def write_rows(path, rows, names=NAMES):
    """An end-to-end YOLO with those rows of x0, y0, x1, y1, score and class."""
    outputs = {"output0": np.array(rows, np.float32).reshape(1, -1, 6)}
    return write_answering(path, outputs, ultralytics_metadata(names=names))


def write_colour_detector(path, side=SIDE, names=("red", "green", "blue")):
    """Finds the box around all that is red, and likewise green and blue: classes 0, 1 and 2."""
    graph = f"""(float[1,3,{side},{side}] images) => (float[1,3,6] output0) {{
        mean = ReduceMean<axes=[1]>(images)  above = Sub(images, mean)  is_on = Greater(above, gap)
        on = Cast<to=1>(is_on)
        columns = ReduceMax<axes=[2], keepdims=0>(on)  rows = ReduceMax<axes=[3], keepdims=0>(on)
        a = Mul(columns, down)  b = Mul(rows, down)  c = Mul(columns, up)  d = Mul(rows, up)
        from_right = ReduceMax<axes=[2]>(a)  from_below = ReduceMax<axes=[2]>(b)
        x0 = Sub(side, from_right)  y0 = Sub(side, from_below)
        x1 = ReduceMax<axes=[2]>(c)  y1 = ReduceMax<axes=[2]>(d)
        any = ReduceMax<axes=[2]>(rows)  score = Mul(any, scores)
        output0 = Concat<axis=2>(x0, y0, x1, y1, score, classes) }}"""
    up = np.arange(1, side + 1, dtype=np.float32)
    metadata = ultralytics_metadata(names=names, imgsz=f"[{side}, {side}]")
    constants = {"gap": np.float32(0.25), "side": np.float32(side), "up": up, "down": up[::-1]}
    scores, classes = np.float32([[0.9, 0.8, 0.6], [0, 1, 2]])[:, None, :, None]
    return models.write(path, graph, 17, metadata, scores=scores, classes=classes, **constants)


def discs(frame, paths, size=(192, 128), radius=16):
    """RGB of discs on grey. `paths` gives a colour's channel a function from frame to centre."""
    rows, columns = np.indices(size[::-1])
    rgb = np.random.default_rng(0).integers(110, 125, (*size[::-1], 1), np.uint8).repeat(3, axis=2)
    for channel, path in paths.items():
        if centre := path(frame):
            rgb[np.hypot(columns - centre[0], rows - centre[1]) < radius] = 230 * np.eye(3)[channel]
    return rgb


# Red leaves to the right, and green comes at frame 3 and stays. Blue is there for one frame.
TRAFFIC = {
    0: lambda n: (120 + 16 * n, 30),
    1: lambda n: (40 + 3 * n, 90) if n >= 3 else None,
    2: lambda n: (40, 30) if n == 5 else None,
}


def write_traffic(folder, frames=13):
    folder.mkdir()
    for n in range(frames):
        Image.fromarray(discs(n, TRAFFIC)).save(folder / f"{n:05}.png")
    return folder
