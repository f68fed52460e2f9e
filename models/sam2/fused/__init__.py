"""SAM 2.1 in float16 in our own CUDA kernels, several objects at a time."""
