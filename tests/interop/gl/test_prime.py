import pytest

from maskscope.interop.cuda.gpu import explain_no_sharing
from maskscope.interop.gl import prime

INTEL, AMD = ("0x8086", "i915"), ("0x1002", "amdgpu")
NVIDIA, NOUVEAU = ("0x10de", "nvidia"), ("0x10de", "nouveau")


def pci(folder, *cards):
    """Laid out as /sys/bus/pci/devices. The first card drives the screen."""
    for n, (vendor, driver) in enumerate(cards):
        device = folder / f"0000:0{n}:00.0"
        device.mkdir()
        for name, text in (("class", "0x030000"), ("vendor", vendor), ("boot_vga", int(n == 0))):
            (device / name).write_text(f"{text}\n")
        (device / "driver").symlink_to(f"../../drivers/{driver}")
    return folder


@pytest.mark.parametrize("integrated", [INTEL, AMD])
def test_a_hybrid_laptop_asks_for_offload(tmp_path, integrated):
    environ = {}
    assert prime.request_offload(environ, pci(tmp_path, integrated, NVIDIA))
    assert environ == {"__NV_PRIME_RENDER_OFFLOAD": "1", "__GLX_VENDOR_LIBRARY_NAME": "nvidia"}


@pytest.mark.parametrize("cards", [(), (INTEL,), (NVIDIA,), (NVIDIA, INTEL), (INTEL, NOUVEAU)])
def test_other_machines_are_left_alone(tmp_path, cards):
    environ = {}
    assert not prime.request_offload(environ, pci(tmp_path, *cards))
    assert not environ


@pytest.mark.parametrize("name", ["MASKSCOPE_NO_PRIME", "DRI_PRIME", "__GLX_VENDOR_LIBRARY_NAME"])
def test_the_users_choice_wins(tmp_path, name):
    environ = {name: "1"}
    assert not prime.request_offload(environ, pci(tmp_path, INTEL, NVIDIA))
    assert environ == {name: "1"}


def test_gl_on_another_gpu_gets_its_own_remedy():
    assert "PRIME" in explain_no_sharing("Mesa Intel(R) UHD Graphics", "CUDA_ERROR_UNKNOWN")
    assert "WSL2" in explain_no_sharing("D3D12 (NVIDIA RTX 4070)", "CUDA_ERROR_OPERATING_SYSTEM")
