"""Finds installed packages that overwrite each other's files."""

from importlib import metadata

from maskscope.interop.cuda.driver import INSTALL_CUDA_EXTRA

_RUNTIMES = "onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino"
_CUDNN_12, _CUDNN_13 = "nvidia-cudnn-cu12", "nvidia-cudnn-cu13"


def _is_installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def runtime_conflict() -> str | None:
    if len(found := list(filter(_is_installed, _RUNTIMES))) < 2:
        return None
    return (
        f"Both {found[-2]} and {found[-1]} are installed and overwrite each other; uninstall "
        f"both, then install {found[-1]} alone."
    )


def cudnn_conflict() -> str | None:
    if not (_is_installed(_CUDNN_12) and _is_installed(_CUDNN_13)):
        return None
    return (
        f"{_CUDNN_12} and {_CUDNN_13} are installed and overwrite each other, which breaks "
        "PyTorch or ONNX models; uninstall both, then install PyTorch's own again."
    )


def cuda_remedy() -> str:
    """Says how to get ONNX Runtime's CUDA libraries without breaking a CUDA 12 PyTorch."""
    if _is_installed(_CUDNN_12):
        return "ONNX models need a PyTorch for CUDA 13, or an environment of their own"
    return INSTALL_CUDA_EXTRA
