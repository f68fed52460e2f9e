"""`maskscope.app.api` of ce30957. A later release may add names and optional parameters."""

import inspect
import logging
import typing

import numpy as np
import pytest

from maskscope.app import api
from release import recorded
from support import models
from support.running import eventually
from support.videos import write_video

API = recorded("api.toml")
METHODS = [(owner, name) for owner, methods in API["methods"].items() for name in methods]
RGB = np.zeros((24, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    """A fallback is a warning, which would fail a test."""
    monkeypatch.setattr(logging.getLogger("maskscope"), "disabled", True)


def parameters_in(text):
    return list(inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters.values())


def is_variadic(parameter):
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def attribute_types(made):
    name = type(made).__name__
    return {key: type(getattr(made, key)).__name__ for key in API["attributes"][name]}


def test_every_name_is_still_exported():
    assert [n for n in API["names"] if not (n in api.__all__ and hasattr(api, n))] == []


@pytest.mark.parametrize(("owner", "method"), METHODS)
def test_a_method_takes_the_calls_that_it_took(owner, method):
    before = parameters_in(API["methods"][owner][method])
    _, *now = inspect.signature(getattr(getattr(api, owner), method)).parameters.values()
    by_name = {p.name: p for p in now}
    for place, old in enumerate(before):
        if is_variadic(old):
            assert old.kind in [p.kind for p in now], f"{old} is gone"
            continue
        assert old.name in by_name, f"{old.name} is gone"
        new = by_name.pop(old.name)
        assert new.kind in (old.kind, old.POSITIONAL_OR_KEYWORD), f"{old.name} has another kind"
        assert old.kind == old.KEYWORD_ONLY or now.index(new) == place, f"{old.name} has moved"
        assert old.default in (old.empty, new.default), f"{old.name} has another default"
    assert [p.name for p in by_name.values() if p.default is p.empty and not is_variadic(p)] == []


@pytest.mark.parametrize("owner", API["choices"])
def test_a_constructor_keeps_its_choices(owner):
    hints = typing.get_type_hints(getattr(api, owner).__init__)
    for name, words in API["choices"][owner].items():
        assert hints[name] is str or set(words) <= set(typing.get_args(hints[name])), name


def test_model_options_keeps_its_keys_and_requires_none():
    assert set(API["model_options"]) - api.ModelOptions.__optional_keys__ == set()
    assert not api.ModelOptions.__required_keys__


@pytest.mark.parametrize("name", API["error_bases"])
def test_an_error_is_caught_by_its_base_and_not_by_its_siblings(name):
    catching = {n for n in API["error_bases"] if issubclass(getattr(api, name), getattr(api, n))}
    assert issubclass(getattr(api, name), Exception)
    assert catching == {name, API["error_bases"][name]} - {"Exception"}


def test_a_segmenter_and_its_masks_keep_their_attributes(tmp_path):
    with api.Segmenter(models.write_linear(tmp_path / "m.onnx"), backend="cpu") as model:
        assert attribute_types(model) == API["attributes"]["Segmenter"]
        masks = model.segment(RGB)
        assert isinstance(masks, api.Masks)
        assert attribute_types(masks) == API["attributes"]["Masks"]
        assert (masks.size, masks.numpy().shape) == ((32, 24), (24, 32))


def test_a_tracker_keeps_its_attributes(tiny):
    with api.Tracker(tiny, size=128, backend="cpu") as tracker:
        assert attribute_types(tracker) == API["attributes"]["Tracker"]


def test_an_overlay_its_texture_and_a_texture_input_keep_their_attributes(context):
    with api.Overlay(route="copy") as overlay:
        assert attribute_types(overlay) == API["attributes"]["Overlay"]
        texture = overlay.show(np.zeros((2, 24, 32), np.float32))
        assert texture == api.Texture(texture.name, 32, 24)
        assert attribute_types(texture) == API["attributes"]["Texture"]
        with api.TextureInput(texture.name, route="copy") as scene:
            assert attribute_types(scene) == API["attributes"]["TextureInput"]


def test_a_cutout_keeps_its_attributes(context, tmp_path):
    clip, model = write_video(tmp_path / "v.mp4", 3), models.write_linear(tmp_path / "m.onnx")
    with api.Cutout(clip, model, backend="cpu", route="copy") as cutout:
        assert isinstance(eventually(cutout.update, "the first frame"), api.Texture)
        assert attribute_types(cutout) == API["attributes"]["Cutout"]
