"""Small ONNX models whose answers are known: a 1×1 convolution, in every layout."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Class 0, 1 or 2 wins where red, green or blue is brightest.
BRIGHTEST = np.eye(3)
BALLOON_NAMES = ("background", "red balloon", "yellow balloon", "violet balloon", "green balloon")


def save(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map a name to its dtype and shape."""

    def infos(tensors):
        return [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for n, (t, shape) in tensors.items()
        ]

    values = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", infos(inputs), infos(outputs), values)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path)
    return path


def write(path, graph, opset=17, metadata=None, **constants):
    """From ONNX's text syntax, starting at the inputs."""
    imports = f'"": {opset}, "plugins": 1' if "plugins." in graph else f'"": {opset}'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> test {graph}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def write_decoder(path):
    """Two latent values and a digit to 1×28×28×1: z[0] lights the top, z[1] the bottom."""
    halves = np.repeat(np.eye(2, dtype=np.float32), 392, axis=1)
    graph = """(float[1,2] z, int64[1] digit) => (float[1,28,28,1] y) {
        rows = MatMul(z, halves)  lift = Gather(lifts, digit)  sum = Add(rows, lift)
        lit = Sigmoid(sum)  y = Reshape(lit, shape) }"""
    lifts = np.arange(5, dtype=np.float32)
    return write(path, graph, halves=halves, lifts=lifts, shape=[1, 28, 28, 1])


def write_counter(path):
    """As Robust Video Matting: a free state, and a ratio that decides its shape.

    `depth` counts the frames since the state was zero.
    """
    graph = """(float[b,3,h,w] src, float[n,c,y,x] r1i, float[1] downsample_ratio)
        => (float[b,1,p,q] depth, float[n,c,y,x] r1o) {
        grey = ReduceMean<axes=[1]>(src)
        scales = Concat<axis=0>(ones, downsample_ratio, downsample_ratio)
        small = Resize(grey, , scales)  nothing = Mul(small, zero)  step = Add(nothing, one)
        r1o = Add(r1i, step)  depth = Abs(r1o) }"""
    return write(path, graph, ones=np.float32([1, 1]), zero=np.float32(0), one=np.float32(1))


def write_matting(path, sides="h,w"):
    """As BackgroundMattingV2: the matte is where `src` differs from the empty scene in `bgr`."""
    graph = f"""(float[1,3,{sides}] src, float[1,3,{sides}] bgr)
        => (float[1,1,{sides}] pha, float[1,3,{sides}] fgr) {{
        d = Sub(src, bgr)  a = Abs(d)  pha = ReduceMax<axes=[1]>(a)  fgr = Identity(src) }}"""
    return write(path, graph)


def two_boxes():
    """A black 96×64 RGBA scene, and the masks of its red and its green box, of 768 pixels each."""
    red, green = np.zeros((2, 64, 96), bool)
    red[16:48, 12:36] = green[16:48, 60:84] = True
    return np.dstack([red, green, red & green, red | ~red]).astype(np.uint8) * 255, red, green


def write_unet(path, side, width, nodes=600):
    """Four levels with skip connections, and a second input that is added early on."""
    random, graph, constants = np.random.default_rng(0), [], {"twice": np.float32([1, 1, 2, 2])}

    def node(op, *inputs, **attributes):
        name = f"{op}{len(graph)}"
        graph.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x, fed, given, gain=1.0, kernel=3):
        weights = random.standard_normal((given, fed, kernel, kernel), np.float32)
        constants[name := f"w{len(graph)}"] = weights * np.float32(gain / kernel / fed**0.5)
        return node("Conv", x, name, pads=[kernel // 2] * 4)

    blocks, spare = divmod(nodes - 18, 3)

    def stage(x, channels, number):
        for _ in range(blocks // 7 + (number < blocks % 7)):
            x = node("Add", x, node("Tanh", conv(x, channels, channels, 0.3)))
        return x

    x, skips = node("Add", conv("x", 3, width), "offset"), []
    for level in range(3):
        skips.append(x := stage(x, width << level, level))
        x = conv(
            node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]),
            width << level,
            2 * width << level,
        )
    x = stage(x, 8 * width, 3)
    for level in (2, 1, 0):
        x = node("Concat", node("Resize", x, "", "twice"), skips.pop(), axis=1)
        x = stage(conv(x, 3 * width << level, width << level), width << level, 6 - level)
    for _ in range(spare):
        x = node("Tanh", x)
    conv(x, width, 5, kernel=1)
    graph[-1].output[0] = "logits"
    inputs = {"x": (np.float32, (1, 3, side, side)), "offset": (np.float32, (1, width, 1, 1))}
    return save(path, graph, inputs, {"logits": (np.float32, (1, 5, side, side))}, constants)


def write_linear(
    path,
    weights=BRIGHTEST,
    bias=0.0,
    size=(32, 24),
    takes="NCHW",
    gives="NCHW",
    then=(),
    dtype=np.float32,
):
    """scores = weights · pixel + bias, then the operators in `then`. A second output negates it."""
    weights = np.asarray(weights, dtype)
    steps = [("Transpose", [], {"perm": (0, 3, 1, 2)})] if takes == "NHWC" else []
    steps.append(("Conv", ["w", "b"], {}))
    steps += [(op, [], {"axis": 1} if op in ("Softmax", "Hardmax") else {}) for op in then]
    steps += [("Transpose", [], {"perm": (0, 2, 3, 1)})] if gives == "NHWC" else []
    names = ["picture", *(f"step{n}" for n in range(1, len(steps))), "scores"]
    nodes = [
        helper.make_node(op, [names[n], *more], [names[n + 1]], **attributes)
        for n, (op, more, attributes) in enumerate(steps)
    ]
    nodes.append(helper.make_node("Neg", ["scores"], ["negated"]))
    width, height = size
    shape = (1, 3, height, width) if takes == "NCHW" else (1, height, width, 3)
    constants = {"w": weights[..., None, None], "b": np.full(len(weights), bias, dtype)}
    outputs = {"scores": (dtype, None), "negated": (dtype, None)}
    return save(path, nodes, {"picture": (dtype, shape)}, outputs, constants)


def write_balloons(folder):
    """Tells the demo's balloons apart by colour."""
    weights = [(0, 0, 0), (40, -42, -4), (6, 26, -42), (22, -44, 20), (-28, 44, -20)]
    (folder / "labels.txt").write_text("\n".join(BALLOON_NAMES))
    return write_linear(folder / "balloons.onnx", weights, (0, -7, -7, -4, -3.5), (320, 180))


if __name__ == "__main__":
    print(write_balloons(Path(sys.argv[1])))
