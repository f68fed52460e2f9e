"""Requests PRIME render offload, which a Linux hybrid laptop needs to run GL on the NVIDIA GPU."""

from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path

OFFLOAD = {"__NV_PRIME_RENDER_OFFLOAD": "1", "__GLX_VENDOR_LIBRARY_NAME": "nvidia"}
_USER_CHOICES = (*OFFLOAD, "DRI_PRIME", "LIBGL_ALWAYS_SOFTWARE", "MASKSCOPE_NO_PRIME")
_INTEGRATED_VENDORS = ("0x8086", "0x1002")  # Intel, AMD
_PCI_DEVICES = Path("/sys/bus/pci/devices")


def _is_hybrid(pci_devices: Path) -> bool:
    nvidia = integrated_screen = False
    for device in pci_devices.glob("*"):
        with suppress(OSError):  # only VGA devices have boot_vga
            if not (device / "class").read_text().startswith("0x03"):
                continue
            if (device / "driver").resolve().name == "nvidia":
                nvidia = True
            elif (device / "vendor").read_text().strip() in _INTEGRATED_VENDORS:
                integrated_screen |= (device / "boot_vga").read_text().strip() == "1"
    return nvidia and integrated_screen


def request_offload(environ: MutableMapping[str, str], pci_devices: Path = _PCI_DEVICES) -> bool:
    """Sets the offload variables on a hybrid laptop, and returns whether it did.

    Call it before the first window opens. It does not override a choice that the user made.
    """
    if any(environ.get(name) for name in _USER_CHOICES) or not _is_hybrid(pci_devices):
        return False
    environ.update(OFFLOAD)
    return True


def withdraw_offload(environ: MutableMapping[str, str]) -> None:
    for name in OFFLOAD:
        del environ[name]
