"""SAM 2.1 in float32 as four ONNX graphs, for the CPU and for CUDA."""
