"""inspect, the hub, and models that are no plain segmenters, from the command line."""

import json
import shutil
import warnings

import numpy as np
import onnx
import pytest
from PIL import Image

from maskscope.app.media.demo import DemoSource
from maskscope.models.catalogue.onnx_models import CATALOGUE
from support import models
from support.hub import serving
from support.running import assert_refused, maskscope, pixels, succeed

NAMES = ["wall", "sky", "tree", "road", "person"]


def test_inspect_says_what_it_inferred_and_why(tmp_path):
    path = models.write_counter(tmp_path / "m.onnx")
    facts = json.loads(succeed("inspect", path, "--json", "--set=downsample_ratio=0.25").stdout)
    keys = "name", "shape", "dtype", "layout", "kind"
    assert [[row[key] for key in keys] for row in facts["inputs"] + facts["outputs"]] == [
        ["src", [1, 3, 512, 512], "float32", "NCHW", "picture"],
        ["r1i", [1, 1, 128, 128], "float32", None, "state"],
        ["downsample_ratio", [1], "float32", None, "values"],
        ["depth", [1, 1, 128, 128], "float32", "NCHW", "scalar"],
        ["r1o", [1, 1, 128, 128], "float32", None, "state"],
    ]
    assert facts["preprocessing"]["mean"] == {"value": [0], "from": "a guess"}
    text = succeed("inspect", path).stdout
    assert "it is named like the output 'r1o'" in text
    assert "512×512 is a guess; set --size" in text


def test_inspect_describes_a_classifier_and_then_refuses_it(tmp_path):
    graph = "(float[1,3,8,8] x) => (float[1,192] y) { y = Flatten(x) }"
    run = maskscope("inspect", models.write(tmp_path / "m.onnx", graph), "--json")
    assert (run.returncode, json.loads(run.stdout)["outputs"][0]["kind"]) == (2, "other")
    assert "looks like a classifier" in run.stderr


def test_a_decoder_runs_with_no_source(tmp_path, backend):
    options = "--model", models.write_decoder(tmp_path / "m.onnx"), "--backend", backend
    succeed("shot", "--out", tmp_path / "a.png", "--set", "z=9,-2", "--set", "digit=2", *options)
    shot = pixels(tmp_path / "a.png")
    assert (shot.shape, shot[0, 0, 0], shot[27, 0, 0]) == ((28, 28, 3), 255, 128)
    assert_refused(maskscope("bench", "demo", *options), "takes no picture")


def test_shot_runs_a_model_with_state_from_the_start_and_export_wants_masks(tmp_path):
    options = "--model", models.write_counter(tmp_path / "m.onnx"), "--size=16"
    picture = "--kind=picture", "--range=0,255"
    succeed("shot", "--out", tmp_path / "a.png", "--start=2", "--frame=6", *picture, *options)
    assert np.unique(pixels(tmp_path / "a.png")).tolist() == [5]
    assert_refused(maskscope("export", "--masks", tmp_path / "out", *options), "has no masks")


def test_a_real_model_that_gives_a_picture_brightens_a_dark_one(data, tmp_path):
    dark = (DemoSource().picture(0).planes[0][..., :3] // 5).astype(np.uint8)
    Image.fromarray(dark).save(tmp_path / "dark.png")
    model = data / "models" / "sci_lowlight_180x320.onnx"
    succeed("shot", tmp_path / "dark.png", "--model", model, "--out", tmp_path / "a.png")
    lit = pixels(tmp_path / "a.png")
    assert lit.mean() > 2 * dark.mean()
    assert np.corrcoef(lit.ravel(), dark.ravel())[0, 1] > 0.8


@pytest.fixture(scope="module")
def segformer(tmp_path_factory):
    """A small random SegFormer as a hub repository, with frames and PyTorch's masks for them."""
    import torch
    import transformers

    root = tmp_path_factory.mktemp("segformer")
    for name in ("repository/onnx", "frames", "masks"):
        (root / name).mkdir(parents=True)
    torch.manual_seed(0)
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8, 16, 20, 32], decoder_hidden_size=16, initializer_range=0.3,
        id2label=dict(enumerate(NAMES)),
    )  # fmt: skip
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessorPil(size={"height": 96, "width": 128})
    config.save_pretrained(root / "repository")
    processor.save_pretrained(root / "repository")
    for index in (0, 100):
        image = Image.fromarray(DemoSource().picture(index).planes[0]).convert("RGB").reduce(4)
        image.save(root / "frames" / f"{index}.png")
        tensor = processor(image, return_tensors="pt").pixel_values
        with torch.no_grad():
            (mask,) = processor.post_process_semantic_segmentation(model(tensor), [(180, 320)])
        Image.fromarray(mask.numpy().astype(np.uint8)).save(root / "masks" / f"{index}.png")
    path, axes = root / "repository/onnx/model.onnx", {0: "n", 1: "c", 2: "h", 3: "w"}
    names = {"input_names": ["pixel_values"], "output_names": ["logits"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, tensor, path, **names, dynamic_axes={"pixel_values": axes}, dynamo=False
        )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx_data")
    return root


def test_a_hub_model_takes_its_preprocessing_along_and_agrees_with_pytorch(segformer, tmp_path):
    options = (
        "score",
        segformer / "frames",
        "--truth",
        segformer / "masks",
        "--json",
        "--backend=cpu",
    )
    with serving({CATALOGUE["scene"].repository: segformer / "repository"}) as hub:
        run = succeed(*options, "--model=scene", **hub.variables(tmp_path))
        hub.requests = 0
        wrong = succeed(*options, "--model=scene", "--bgr", **hub.variables(tmp_path))
        assert hub.requests == 0
    figures = json.loads(run.stdout)
    assert figures["pixel_accuracy"] > 0.9999
    assert len(figures["classes"]) > 2
    assert all(score["name"] == NAMES[score["id"]] for score in figures["classes"])
    assert "guess" not in run.stderr
    assert json.loads(wrong.stdout)["pixel_accuracy"] < 0.9


def test_a_gated_repository_says_so_and_a_socks_proxy_is_no_obstacle(tmp_path):
    models.write_linear(tmp_path / "model.onnx")
    with serving({"ann/gated": tmp_path}) as hub:
        # The client sets up its proxies at once, though it asks the hub on loopback directly.
        variables = hub.variables(tmp_path / "home") | {"ALL_PROXY": "socks5://127.0.0.1:1"}
        run = maskscope("inspect", "hf:ann/gated", **variables)
    assert run.returncode == 2
    assert "ann/gated is gated; accept its terms" in run.stderr


def test_the_hub_finds_the_model_mends_its_cache_and_names_what_it_lacks(tmp_path):
    for name in ("one", "two", "none"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "README.md").write_text("A model.")
    (tmp_path / "two" / "a.maskscope.toml").write_text("scale = 1")
    for path in ("one/net.onnx", "two/a.onnx", "two/b.onnx"):
        shutil.copy(models.write_linear(tmp_path / "m.onnx", np.ones((200, 3))), tmp_path / path)
    with serving({f"ann/{name}": tmp_path / name for name in ("one", "two", "none")}) as hub:

        def inspect(name):
            return maskscope("inspect", name, "--json", **hub.variables(tmp_path / "home"))

        def found(name):
            run = inspect(name)
            assert run.returncode == 0, run.stderr
            return json.loads(run.stdout)

        assert found("hf:ann/one")["model"].endswith("net.onnx")
        facts = found("hf:ann/two/a.onnx")
        assert facts["preprocessing"]["scale"]["value"] == 1
        with open(facts["model"], "wb") as file:  # noqa: PTH123
            file.write(b"damaged")
        assert found("hf:ann/two/a.onnx") == facts
        for name, cause in (
            ("hf:ann/two", "holds a.onnx, b.onnx; name one"),
            ("hf:ann/two/c.onnx", "has no file c.onnx"),
            ("hf:ann/none", "holds no .onnx file"),
            ("hf:ann/gone", "no repository ann/gone"),
            ("hf:ann/two/../x.onnx", "names no model"),
        ):
            run = inspect(name)
            assert (run.returncode, cause in run.stderr) == (2, True), run.stderr
    run = maskscope("inspect", "person", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert (run.returncode, "could not be downloaded" in run.stderr) == (1, True)


def test_a_second_picture_is_asked_for_and_kept_in_a_project(tmp_path):
    rgba, red, _ = models.two_boxes()
    Image.fromarray(rgba).save(scene := tmp_path / "scene.png")
    Image.fromarray(rgba * np.uint8([0, 1, 0, 1])).save(empty := tmp_path / "iso=100.png")
    command = "export", scene, "--model", models.write_matting(tmp_path / "m.onnx", "64,96")
    assert_refused(maskscope(*command, "--masks", tmp_path / "none"), "--set bgr=FILE")
    succeed(*command, "--set", f"bgr={empty}", "--save-project", tmp_path / "p.maskscope")
    succeed("export", tmp_path / "p.maskscope", "--masks", tmp_path / "out")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out" / "scene.png")), red)
