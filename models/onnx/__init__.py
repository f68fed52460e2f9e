"""Reads, describes and runs the user's own ONNX model."""
