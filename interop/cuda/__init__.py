"""Wraps the CUDA device, its streams, memory and kernels, and the GL objects that it maps."""
