"""Runs SAM 2.1 in float16 with our own CUDA kernels, several objects at a time."""
