"""Runs SAM 2.1 in float32 as four ONNX graphs, on any backend."""
