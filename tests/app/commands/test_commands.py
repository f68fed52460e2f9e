"""The command line, run as a user runs it."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support import models
from support.running import assert_refused, environment, maskscope, pixels, succeed
from support.scores import result_of
from support.videos import number_in, numbered, write_video

NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    video = write_video(folder / "v.mp4", 12)
    # White is class 1, black class 0.
    model = models.write_linear(folder / "m.onnx", [(4, 4, 4)], -6)
    for whole in (video, model):
        (folder / f"cut{whole.suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
        (folder / f"empty{whole.suffix}").touch()
        (folder / f"text{whole.suffix}").write_text("Some notes.\n" * 50)
    (folder / "bare").mkdir()
    return folder


def test_importing_the_package_loads_neither_gl_nor_cuda():
    script = (
        "import sys, maskscope.app.cli, maskscope.app.session.session;"
        "import maskscope.app.commands.export;"
        "print(*{'OpenGL', 'glfw', 'cuda.bindings', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=environment()) == b"\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4", "missing.mp4 does not exist"),
        ("empty.mp4", "empty.mp4 is empty"),
        ("cut.mp4", "truncated"),
        ("text.mp4", "text.mp4 is not a video"),
        ("m.onnx", "is a model, not a video"),
        ("bare", "holds no pictures"),
        ("camera:99", "no camera 99"),
        ("gopher://127.0.0.1/v", "a URL starts with rtsp"),
        ("v.mp4 --mirror", "--mirror is for cameras"),
        ("v.mp4 --camera-mode 640x480", "--camera-mode is for a camera"),
        ("v.mp4 --start 12", "has 12 frames"),
        ("--model missing.onnx", "missing.onnx does not exist"),
        ("--model empty.onnx", "empty.onnx is empty"),
        ("--model cut.onnx", "truncated"),
        ("--model text.onnx", "not an ONNX file"),
        ("--model v.mp4", "not an ONNX file"),
        ("--std 0", "and no 0"),
        ("--mean 1,x", "--mean takes one number"),
        ("--mean 1,2 --model m.onnx", "--mean has 2 values"),
        ("--size big", "--size takes N or WxH"),
        ("shot --out a.jpg", "a .png file"),
        ("shot --out a.png --model m.onnx --tensor x", "has no output 'x'"),
        ("export --masks out --model none", "no masks without a model"),
        ("export v.mp4 --masks out", "nothing to track"),
        ("v.mp4 --point 128,10", "128,10 lies outside the picture, which is 128×64"),
        ("v.mp4 --box 5,5,200,20", "lies outside the picture"),
        ("v.mp4 --box 5,5,5,20", "The box 5,5,5,20 is empty"),
        ("v.mp4 --exclude 5,5", "no mask to exclude from"),
        ("--point 5", "--point takes X,Y"),
        ("--point 5,5,256", "from 1 to 255"),
        ("--point 5,5 --model m.onnx", "Prompts are for SAM 2.1"),
        pytest.param(
            " ".join(f"--point 5,5,{n}" for n in range(1, 130)), "At most 128 objects", id="129"
        ),
        ("--size 500", "divides by 32"),
        ("--bgr", "--bgr is not for SAM 2.1"),
        ("--model bare", "config.json does not exist"),
    ],
)
def test_bad_input_gives_one_sentence_and_exit_2(files, arguments, cause):
    assert_refused(maskscope(*arguments.split(), cwd=files), cause)


@pytest.mark.parametrize("command", ["", "shot", "export", "bench", "inspect", "score", "doctor"])
def test_each_command_has_help(command):
    assert "--verbose" in succeed(*command.split(), "--help").stdout


def test_verbose_adds_the_traceback():
    assert "Traceback" in maskscope("missing.mp4", "--verbose").stderr


def test_the_window_without_a_display_says_so():
    assert_refused(maskscope(), "There is no display", code=1)


@pytest.mark.parametrize("option", [("--backend", "cuda"), ("--display", "zero-copy")])
def test_a_named_backend_or_route_fails_rather_than_falls_back(option):
    assert_refused(
        maskscope("bench", "--model", "none", *option, **NO_CUDA), f"The {option[1]} ", code=1
    )


def test_auto_falls_back_and_says_why(files):
    run = succeed("bench", "v.mp4", "--model", "m.onnx", "--json", cwd=files, **NO_CUDA)
    figures = json.loads(run.stdout)
    assert [figures[key] for key in ("backend", "display", "decoder")] == ["cpu", "copy", "cpu"]
    assert (figures["frames"], figures["gpu_memory_mib"]) == (12, None)
    assert figures["host_bytes_per_frame"] == 128 * 64 * 5 + 32 * 24 * 2
    for spread in (figures["latency_ms"], figures["stages"]["inference"]):
        assert 0 < spread["p50"] <= spread["p99"]
    assert "Using the CPU: " in run.stderr
    assert "Using the copy route: " in run.stderr
    assert "NVIDIA driver" in run.stderr


def test_bench_on_the_gpu_uploads_planes_and_downloads_only_counters(gpu, files):
    run = succeed("bench", "v.mp4", "--model=m.onnx", "--decoder=cpu", "--json", cwd=files)
    figures = json.loads(run.stdout)
    assert (figures["backend"], figures["display"]) == ("cuda", "zero-copy")
    assert figures["bytes_per_frame"] == {
        "to_device": 128 * 96,
        "to_host": 0,
        "counters": 12,
        "tracking": 0,
    }
    clocks = {name: stage["clock"] for name, stage in figures["stages"].items()}
    assert [clocks[name] for name in ("inference", "masks", "textures")] == ["cuda", "cuda", "gl"]


def test_with_nvdec_no_pixel_crosses_to_or_from_the_host(gpu, files, tmp_path):
    video = write_video(tmp_path / "v.mp4", size=(256, 192))
    figures = json.loads(succeed("bench", video, "--model", "m.onnx", "--json", cwd=files).stdout)
    assert (figures["decoder"], figures["frames"], figures["host_bytes_per_frame"]) == (
        "gpu",
        40,
        0,
    )
    write_video(video, size=(32, 16))
    small = succeed("bench", video, "--model", "m.onnx", "--json", cwd=files)
    assert json.loads(small.stdout)["decoder"] == "cpu"
    assert "Decoding on the CPU: NVDEC" in small.stderr


@pytest.mark.parametrize(("source", "cause"), [("v.mp4", "NVIDIA"), ("demo", "for video files")])
def test_a_named_decoder_works_or_fails(files, source, cause):
    run = maskscope("bench", source, "--model=none", "--decoder=gpu", cwd=files, **NO_CUDA)
    assert run.returncode != 0
    assert "The gpu decoder is unavailable" in run.stderr
    assert cause in run.stderr


def test_a_trace_has_every_frames_stages_in_their_order(files, tmp_path, backend):
    options = "--model=m.onnx", f"--backend={backend}", "--pace=every-frame"
    succeed("bench", "v.mp4", *options, "--trace", tmp_path / "t.json", cwd=files)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {"reader", "inference", "MainThread"} <= set(tracks.values())
    assert ("inference (cuda)" in tracks.values()) == (backend == "cuda")
    for frame in range(1, 11):
        arrived, shown = (e["ts"] for e in events if e["name"] == f"frame {frame}")
        spans = [e for e in events if e["ph"] == "X" and e["args"]["frame"] == frame]
        last = {e["name"]: e["ts"] for e in sorted(spans, key=lambda e: e["pid"])}  # the GPU's
        assert last["read"] < arrived < last["inference"] < last["masks"] < shown
        assert arrived < last["draw"] < shown + 1000  # GL's clock is matched only roughly


@pytest.mark.parametrize("path", ["t.txt", "missing/t.json"])
def test_a_trace_that_cannot_be_written_is_refused_at_the_start(files, path):
    run = maskscope("bench", "v.mp4", "--model=none", "--trace", path, cwd=files)
    assert (run.returncode, run.stdout, "--trace" in run.stderr) == (2, "", True)


def test_shot_saves_the_frame_asked_for_at_the_sources_size(files, tmp_path, backend):
    options = f"--model m.onnx --frame 9 --view cutout --backend {backend}".split()
    succeed("shot", "v.mp4", "--out", tmp_path / "a.png", *options, cwd=files)
    rgba = pixels(tmp_path / "a.png")
    assert (rgba.shape, number_in(rgba)) == ((64, 128, 4), 9)
    assert np.array_equal(rgba[..., 3] > 127, numbered(9)[..., 0] > 127)


def test_shot_of_the_window_needs_no_file_and_no_display(tmp_path):
    succeed("shot", "--ui", "--model", "none", "--out", tmp_path / "a.png")
    assert pixels(tmp_path / "a.png").shape == (800, 1360, 3)


def test_export_writes_class_ids_named_by_frame(files, tmp_path, backend):
    options = f"--model m.onnx --start 8 --backend {backend}".split()
    succeed("export", "v.mp4", "--masks", tmp_path, *options, cwd=files)
    assert sorted(file.name for file in tmp_path.iterdir()) == [f"{n:05}.png" for n in range(8, 12)]
    for index in range(8, 12):
        with Image.open(tmp_path / f"{index:05}.png") as mask:
            assert mask.mode == "P"
            assert np.array_equal(mask, numbered(index)[..., 0] // 255)


def test_export_names_pictures_by_stem_and_uses_16_bits_past_256_classes(tmp_path):
    Image.fromarray(result_of(None, (32, 24)).rgba).save(tmp_path / "photo.png")
    models.write_linear(tmp_path / "m.onnx", np.zeros((300, 3)), np.arange(300))
    succeed("export", "photo.png", "--model", "m.onnx", "--masks", "out", cwd=tmp_path)
    assert np.unique(pixels(tmp_path / "out" / "photo.png")).tolist() == [299]


def test_export_replaces_masks_only_when_forced_and_the_source_never(files, tmp_path):
    Image.fromarray(numbered(5)).save(tmp_path / "00000.png")
    before = (tmp_path / "00000.png").read_bytes()
    options = "--model", files / "m.onnx", "--masks", tmp_path, "--frames", 1
    assert_refused(maskscope("export", *options), "--force")
    assert maskscope("export", tmp_path, *options, "--force").returncode == 2
    assert (tmp_path / "00000.png").read_bytes() == before
    succeed("export", *options, "--force")
    assert pixels(tmp_path / "00000.png").shape == (720, 1280)


def test_sam_exports_the_ids_that_were_asked_for_and_shot_tracks_to_its_frame(
    tiny, tmp_path, backend
):
    options = f"--model {tiny} --size 256 --backend {backend} --start 4".split()
    options += ["--box", "420,200,660,540,7", "--point", "870,350,200", "--exclude", "20,20,200"]
    succeed("export", "--masks", tmp_path, "--frames", 3, *options)
    mask = pixels(tmp_path / "00006.png")
    assert (mask[20, 20], mask[330, 545], mask[350, 850]) == (0, 7, 200)
    succeed("shot", "--out", tmp_path / "a.png", "--frame", 6, "--view", "mask", *options)
    assert np.array_equal(pixels(tmp_path / "a.png").any(axis=-1), mask > 0)


def test_sam_with_no_prompt_says_that_it_runs_no_model(files):
    run = succeed("bench", "v.mp4", "--json", cwd=files)
    assert "Running no model" in run.stderr
    assert "encoder" not in json.loads(run.stdout)["stages"]


def test_without_weights_or_network_a_command_says_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    run = maskscope("shot", "--out", tmp_path / "a.png", **offline)
    assert run.returncode == 1
    assert "could not be downloaded" in run.stderr
    assert "give that with --model" in run.stderr


def test_non_finite_scores_are_reported(files, tmp_path):
    model = models.write_linear(tmp_path / "m.onnx", bias=-9, then=("Log",))
    run = succeed("export", files / "v.mp4", "--model", model, "--masks", tmp_path / "out")
    assert "2,304 values of frame 0 are NaN or infinite" in run.stderr


def test_doctor_gives_each_failure_its_cause():
    report = json.loads(succeed("doctor", "--json", **NO_CUDA).stdout)
    assert report["backends"]["cpu"]["available"]
    assert report["copy"]["available"]
    for failed, cause in (
        (report["backends"]["cuda"], "NVIDIA driver"),
        (report["zero_copy"], "NVIDIA driver"),
        (report["window"], "no display"),
    ):
        assert not failed["available"]
        assert cause in failed["reason"]


def test_doctor_notices_both_onnx_runtime_packages(tmp_path):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 1.0")
    run = succeed("doctor", PYTHONPATH=f"{environment()['PYTHONPATH']}:{tmp_path}")
    assert "Both onnxruntime and onnxruntime-gpu are installed" in run.stdout


def test_doctor_finds_cuda_and_zero_copy_on_a_gpu(gpu):
    report = json.loads(succeed("doctor", "--json").stdout)
    assert report["backends"]["cuda"]["available"], report
    assert report["zero_copy"]["available"], report


def test_help_and_version_import_nothing_heavy_and_survive_a_narrow_encoding():
    for arguments in ("--version", "--help", "export --help"):
        run = succeed(*arguments.split(), PYTHONPROFILEIMPORTTIME="1", PYTHONIOENCODING="ascii")
        imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"numpy", "av", "PIL", "onnx", "huggingface_hub"}
