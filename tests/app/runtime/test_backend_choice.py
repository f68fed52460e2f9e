"""WebGPU, other providers, compare and --budget, as a user meets them."""

import json
from unittest import mock

import numpy as np
import pytest

from maskscope.app.commands.shot import draw_window
from maskscope.app.ui.pages import Page
from maskscope.app.ui.viewport import Viewport
from maskscope.models.onnx.spec import OnnxSpec
from support import exports, models
from support.running import assert_refused, maskscope, pixels, succeed
from support.sessions import running, settle

SHARED = {
    "deeplabv3_voc_nhwc": "dog.mp4 --mean 0.5 --std 0.5",
    "road_segmentation_adas_0001": "highway.mp4 --bgr --scale 1",
    "sci_lowlight_180x320": "dog.mp4",
    "sinet_softmax": "person.mkv --start 30 --bgr --scale 1 "
    "--mean 102.89,111.252,126.912 --std 16048,16019,16921",
    "twinlitenet": "highway.mp4",
}


def compared(*options, code=0, **variables):
    run = maskscope("compare", *options, "--json", **variables)
    assert run.returncode == code, run.stderr + run.stdout
    return json.loads(run.stdout), run.stderr


def shared(data, name):
    video, *options = SHARED[name].split()
    return data / "videos" / video, "--model", data / "models" / f"{name}.onnx", *options


@pytest.mark.parametrize("name", SHARED)
def test_webgpu_agrees_with_the_cpu_on_a_real_model(webgpu, data, name):
    found, said = compared(*shared(data, name), "--backends=webgpu,cpu", **webgpu)
    assert (found["agree"], found["first_differing_node"]) == (True, None)
    if name == "sci_lowlight_180x320":  # it gives a picture
        assert found["label_agreement"] is None
    else:
        assert found["label_agreement"] > 0.9999
    assert ("run on the CPU (34 Clip, 2 Upsample)" in said) == name.startswith("deeplab")


def test_cudas_fault_in_deeplab_is_found_warned_of_and_mended(gpu, data, tmp_path):
    options = shared(data, "deeplabv3_voc_nhwc")
    found, _ = compared(*options, "--backends=cuda,cpu", "--no-rewrite", code=1)
    assert found["first_differing_node"] == {"name": "Upsample__306", "op": "Upsample"}
    assert (found["max_difference"] > 1, found["label_agreement"] < 0.999) == (True, True)
    found, said = compared(*options, "--backends=cuda,cpu")
    assert (found["label_agreement"] > 0.9999, "runs as Resize" in said) == (True, True)
    shot = "shot", *options, "--out", tmp_path / "a.png"
    assert "answers otherwise with CUDA" in succeed(*shot, "--no-rewrite").stderr
    assert "answers otherwise" not in succeed(*shot).stderr


def test_webgpu_runs_sam_as_the_cpu_does(webgpu, tiny, tmp_path):
    options = "--model", tiny, "--size=128"
    found, _ = compared(*options, "--backends=webgpu,cpu", **webgpu)
    assert (found["label_agreement"] > 0.9999, len(found["outputs"])) == (True, 10)
    for name in ("webgpu", "cpu"):
        run = succeed(
            "export",
            *options,
            "--frames=3",
            "--backend",
            name,
            "--masks",
            tmp_path / name,
            **webgpu,
        )
        assert "another mask" not in run.stderr
    ours, theirs = (pixels(tmp_path / name / "00002.png") for name in ("webgpu", "cpu"))
    assert (ours.any(), (ours == theirs).mean() > 0.9999) == (True, True)


@pytest.mark.parametrize("name", ["webgpu", "cuda"])
def test_sam_at_1024_agrees_with_the_cpu(gpu, webgpu, tiny, name):
    found, _ = compared("--model", tiny, f"--backends={name},cpu", "--budget=0", **webgpu)
    assert found["label_agreement"] > 0.9999


def test_webgpu_takes_a_dispatch_of_more_than_65535_groups(webgpu, tmp_path):
    """As in SAM 2.1 at 1024, which would take lavapipe minutes."""
    graph = """(float[1,3,2432,2432] x) => (float[1,3,2432,2432] logits) {
        a = Transpose<perm=[0,1,3,2]>(x)  logits = Sigmoid(a) }"""
    found, said = compared(
        "--model", models.write(tmp_path / "m.onnx", graph), "--backends=webgpu,cpu", **webgpu
    )
    assert (found["agree"], "on the CPU" in said) == (True, False)


@pytest.fixture(scope="module")
def encoder(tiny, tmp_path_factory, request):
    """At its true size where there is a GPU to run it."""
    size = 1024 if request.config.option.require_gpu else 128
    return exports.write_sam2_encoder(
        tiny, tmp_path_factory.mktemp("encoder") / "encoder.onnx", size
    )


@pytest.mark.timeout(400)
def test_an_encoder_that_others_exported_runs_though_it_has_no_mask(encoder, any_backend, request):
    variables = request.getfixturevalue("webgpu") if any_backend == "webgpu" else {}
    facts = json.loads(
        succeed("inspect", encoder, "--json", "--backend", any_backend, **variables).stdout
    )
    assert [(o["name"], o["kind"]) for o in facts["outputs"]] == [
        (n, "features") for n in exports.OUTPUTS
    ]
    run = succeed(
        "bench", "--model", encoder, "--frames=2", "--json", "--backend", any_backend, **variables
    )
    stages = json.loads(run.stdout)["stages"]
    assert ("inference" in stages, "masks" in stages, "otherwise" in run.stderr) == (
        True,
        False,
        False,
    )
    if any_backend != "cpu":
        found, _ = compared("--model", encoder, f"--backends={any_backend},cpu", **variables)
        assert (found["agree"], found["label_agreement"], len(found["outputs"])) == (True, None, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compare --backends cpu", "takes two"),
        ("compare --backends cpu,CPUExecutionProvider", "takes two"),
        ("compare --backends cpu,quantum", "no backend 'quantum' here; use cuda, webgpu, cpu"),
        ("bench --backend quantum", "no backend 'quantum'"),
        ("bench --budget -1", "--budget takes milliseconds"),
    ],
)
def test_a_wrong_backend_or_budget_is_refused(balloons, arguments, cause):
    assert_refused(maskscope(*arguments.split(), "--model", balloons), cause)


def test_another_provider_goes_through_the_same_check(balloons):
    outcome = json.loads(succeed("doctor", "--json").stdout)["backends"].get("tensorrt")
    if outcome is None or outcome["available"]:
        pytest.skip("This needs an ONNX Runtime that lists TensorRT, without TensorRT's libraries.")
    run = maskscope("bench", "--model", balloons, "--backend=TensorrtExecutionProvider")
    assert (run.returncode, run.stdout) == (1, "")
    assert f"The tensorrt backend is unavailable: {outcome['reason']}" in run.stderr


def test_bench_reports_the_pieces(tmp_path):
    model = models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=40)
    options = "--model", model, "--backend=cpu", "--frames=3", "--budget=0.000001", "--json"
    (slices,) = json.loads(succeed("bench", *options).stdout)["slices"]
    assert (slices["nodes"], len(slices["pieces_ms"]), slices["whole_ms"] > 0) == (
        [1] * 40,
        40,
        True,
    )


def test_the_window_switches_to_webgpu_slices_and_compares(webgpu, context, tmp_path):
    model = OnnxSpec(models.write_unet(tmp_path / "m.onnx", 32, 4, nodes=40))
    with running(context, model=model, backend="cpu", hides_webgpu=False) as session:
        runtime, before = session.runtime, session.player.display.textures.labels.read()
        for change in (
            lambda: runtime.choose_backend("webgpu"),
            lambda: runtime.choose_budget(1e-3),
        ):
            change()
            settle(session)
            assert (runtime.backend, runtime.warnings) == ("webgpu", [])
            assert (session.player.display.textures.labels.read() == before).mean() > 0.999
        assert len(runtime.runs_on.slices[0].nodes) > 10
        session.compare(("webgpu", "cpu"))
        settle(session)
        assert session.runtime.comparer.outcome.sentences[0] == "webgpu and cpu agree."
        with mock.patch.object(
            Viewport, "update", autospec=True, side_effect=Viewport.update
        ) as update:
            wiped, plain = (draw_window(session, page) for page in (Page.BACKEND, Page.MAIN))
        left, top, right, bottom = map(round, update.call_args.args[0].rect)
        rows = slice((3 * top + bottom) // 4, (top + 3 * bottom) // 4)
        differs = np.abs(wiped.astype(int) - plain)[rows, left:right] > 20
        line, middle = np.flatnonzero(differs.all(axis=0).any(axis=-1)), (right - left) // 2
        assert line.tolist() in ([middle - 1], [middle], [middle - 1, middle])
        session.player.pipeline.step(1)
        settle(session)
        assert (session.runtime.comparer.outcome, list(session.messages)) == (None, [])


def test_a_model_past_webgpus_limits_is_named_and_the_running_backend_stays(
    webgpu, context, tmp_path
):
    graph = """(float[1,3,8,8] x) => (float[1,3,8,8] logits) {
        s = Shape(x)  wide = Concat<axis=0>(many, s)  a = Expand(x, wide)  b = Sigmoid(a)
        logits = ReduceMax<axes=[0], keepdims=0>(b) }"""
    small = models.write(tmp_path / "a.onnx", graph, many=[2])
    with running(context, model=OnnxSpec(small), backend="webgpu", hides_webgpu=False) as session:
        session.open(str(models.write(tmp_path / "b.onnx", graph, many=[10**10])))
        settle(session)
        assert "Expand node of b.onnx is past the device's limit" in session.messages[-1].text
        session.player.pipeline.step(1)
        settle(session)
        assert (session.runtime.model.request.path, session.player.display.picture.index) == (
            small,
            1,
        )
