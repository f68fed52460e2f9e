"""The warning about cards that have no tensor cores. It needs no card."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest

from maskscope.app.commands import doctor
from maskscope.app.runtime.loading import LoadRequest, load_model
from maskscope.interop.cuda.gpu import tensor_core_warning
from maskscope.interop.profiling.meter import Meter
from maskscope.interop.system.errors import Availability
from maskscope.models.sam2.info import SamInfo

GTX = SimpleNamespace(name="NVIDIA GeForce GTX 1650", architecture=75)
RTX = SimpleNamespace(name="NVIDIA GeForce RTX 2060", architecture=75)
WITHOUT = (
    *("NVIDIA GeForce GTX 1630", "NVIDIA GeForce GTX 1650 Ti with Max-Q Design"),
    *("NVIDIA GeForce GTX 1660 SUPER", "NVIDIA GeForce MX450", "NVIDIA GeForce MX550"),
    *("NVIDIA T400 4GB", "NVIDIA T400E", "NVIDIA T500", "NVIDIA T550 Laptop GPU", "NVIDIA T600"),
    *("NVIDIA T1000 8GB", "NVIDIA T1200 Laptop GPU", "Quadro T2000", "NVIDIA CMP 30HX"),
)
WITH = {
    **dict.fromkeys((RTX.name, "Quadro RTX 4000", "Tesla T4", "NVIDIA T4G", "NVIDIA CMP 40HX"), 75),
    **dict.fromkeys(("NVIDIA GeForce MX570", "NVIDIA RTX A1000", "NVIDIA GeForce RTX 2050"), 86),
    "NVIDIA Jetson T5000": 110,
}


@pytest.mark.parametrize("name", WITHOUT)
def test_a_card_without_them_is_named(name):
    assert tensor_core_warning(name, 75).startswith(f"The {name} has no tensor cores")


@pytest.mark.parametrize(("name", "architecture"), WITH.items())
def test_a_card_with_a_similar_name_is_not(name, architecture):
    assert tensor_core_warning(name, architecture) is None


@pytest.mark.parametrize(
    ("card", "precision", "warnings"),
    [(GTX, "float16", 1), (GTX, "float32", 0), (GTX, None, 0), (RTX, "float16", 0)],
)
def test_loading_warns_only_of_sam_in_float16(card, precision, warnings):
    model = precision and SamInfo("SAM", "sam2", 1024, precision, "auto", "exact")
    machine, engine = mock.Mock(gpu=card), mock.Mock(model=model, notes=(), companions={})
    machine.open_engine.return_value = engine, None
    engine.take_trial_result.return_value = None
    loaded = load_model(machine, LoadRequest(), Meter())
    assert loaded.notes == loaded.warnings == (tensor_core_warning(GTX.name, 75),) * warnings


@pytest.mark.parametrize(("card", "warnings"), [(GTX, 1), (RTX, 0)])
def test_doctor_warns(card, warnings, monkeypatch, capsys):
    machine = mock.Mock(gpu=card, backends=("cuda",), check=lambda _: Availability(True, "Works."))
    monkeypatch.setattr(doctor, "Machine", lambda _: machine)
    monkeypatch.setattr(doctor, "open_window", mock.Mock())
    warning = tensor_core_warning(GTX.name, 75)
    doctor.run(as_json=True, use_prime=False)
    assert json.loads(capsys.readouterr().out)["warnings"].count(warning) == warnings
    doctor.run(as_json=False, use_prime=False)
    assert capsys.readouterr().out.count(f"!    GPU               {warning}\n") == warnings
