"""SAM 2.1, built as ONNX graphs from its weights and run as a tracker. Private."""
