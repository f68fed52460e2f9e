"""Runs ONNX graphs on a backend, cuts them into pieces, and compares backends' outputs."""
