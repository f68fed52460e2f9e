import ctypes
import logging
import os
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest

from maskscope.app.media.opening import SourceOptions, open_source
from maskscope.interop.cuda.gpu import Gpu
from maskscope.interop.cuda.stream import Stream
from maskscope.interop.gl.egl import EglContext
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import UnavailableError
from maskscope.models.backends.self_check import check_host
from maskscope.models.onnx.choices import Choices
from maskscope.models.onnx.spec import OnnxSpec
from support import ROOT, models, sam2_weights, screenshots
from support.desktop import virtual_display
from support.engines import Runner
from support.running import HIDDEN_WEBGPU
from support.servers import web_server

NEEDS = {"cuda": "gpu", "webgpu": "webgpu"}  # a backend's fixture and marker
PRELOADED = []
# They come first, or at the end one process would work through them while the other waits.
SLOW_FILES = {"test_benchmarks", "test_installation", "test_backend_choice", "test_walk"}


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="Fail GPU tests that would skip.")
    parser.addoption("--regenerate", action="store_true", help="Rewrite the reference pictures.")


def pytest_configure():
    """Where there is no GPU for it, WebGPU runs on the lavapipe that tests/run.py installed."""
    lavapipe = next(Path(sys.prefix, "tools").glob("share/vulkan/icd.d/lvp_icd*.json"), None)
    if lavapipe and not os.environ.get("VK_DRIVER_FILES"):
        os.environ["VK_ADD_DRIVER_FILES"] = str(lavapipe)
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        # It needs newer ones than the system's OpenGL would load first.
        PRELOADED.extend(sorted(Path(sys.prefix, "tools", "lib").glob("libxcb*.so.?")))
        for library in PRELOADED:
            ctypes.CDLL(library)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)
    for item in items:
        for name in set(NEEDS.values()) & set(item.fixturenames):
            item.add_marker(name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needs_gpu = any(item.get_closest_marker(name) for name in NEEDS.values())
    if report.skipped and needs_gpu and item.config.option.require_gpu:
        report.outcome, report.longrepr = "failed", f"--require-gpu: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        cache = os.environ.get("MASKSCOPE_TEST_CACHE") or tmp_path_factory.mktemp("cache")
        patch.setenv("MASKSCOPE_CACHE", str(cache))
        # Hundreds of child processes would each compile the libraries again.
        patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The config folder, which no two tests share."""
    monkeypatch.setenv("MASKSCOPE_CONFIG", str(folder := tmp_path_factory.mktemp("config")))
    return folder


@pytest.fixture(autouse=True)
def no_logged_warnings(caplog):
    yield
    assert not [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING]


@pytest.fixture(scope="session")
def shared_context():
    with closing(EglContext()) as context:
        yield context


@pytest.fixture
def context(shared_context):
    assert shared_context.enter().glGetError() == 0
    yield shared_context
    left = list(shared_context.objects)
    for gl_object in reversed(left):
        gl_object.close()
    assert shared_context.enter().glGetError() == 0
    assert not left, "GL objects were left open"


@pytest.fixture(scope="session")
def gpu(shared_context):
    try:
        opened = Gpu(shared_context)
    except UnavailableError as error:
        pytest.skip(str(error))
    with closing(opened):
        yield opened


@pytest.fixture(scope="module")
def display():
    with virtual_display() as name:
        yield name


@pytest.fixture
def web(tmp_path):
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture
def stream(gpu):
    with closing(Stream(gpu, Meter())) as opened:
        yield opened


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture(scope="session")
def webgpu():
    """The variables with which a child process finds it too."""
    if not (outcome := check_host("webgpu")).available:
        pytest.skip(outcome.reason)
    preload = {"LD_PRELOAD": ":".join(map(str, PRELOADED))} if PRELOADED else {}
    return {name: os.environ.get(name) for name in HIDDEN_WEBGPU} | preload


@pytest.fixture(
    params=["cpu", *(pytest.param(n, marks=getattr(pytest.mark, m)) for n, m in NEEDS.items())]
)
def any_backend(request):
    if request.param in NEEDS:
        request.getfixturevalue(NEEDS[request.param])
    return request.param


@pytest.fixture
def load_with(any_backend, request, stack):
    """Takes an `Execution`, a path and the fields of `Choices`."""
    gpu = request.getfixturevalue("gpu") if any_backend == "cuda" else None
    return lambda execution, path, **said: Runner(
        stack, gpu, OnnxSpec(path, Choices(**said)), any_backend, execution
    )


@pytest.fixture
def load(load_with):
    return partial(load_with, None)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MASKSCOPE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"Real videos and models are not in {folder}; set MASKSCOPE_TEST_DATA.")
    return folder


@pytest.fixture
def opened():
    """Opens sources, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda what, **options: stack.enter_context(
            closing(open_source(str(what), options=SourceOptions(**options))[0])
        )


@pytest.fixture(scope="session")
def balloons(tmp_path_factory):
    """A model for the demo scene, with labels.txt beside it."""
    return models.write_balloons(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def tiny():
    """The folder of SAM 2.1 tiny."""
    return sam2_weights.folder("sam2")


@pytest.fixture
def match_reference(context, request):
    if "llvmpipe" not in context.renderer:
        pytest.skip(f"Reference pictures are llvmpipe's, and GL runs on {context.renderer}.")
    return lambda name, rgba: screenshots.compare(name, rgba, request.config.option.regenerate)
