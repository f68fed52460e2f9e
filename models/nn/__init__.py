"""Provides the building blocks of networks, as ONNX graphs and as our own float16 kernels."""
