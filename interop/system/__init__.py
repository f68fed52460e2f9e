"""Errors, files, URLs and the heap: what needs neither GL nor CUDA."""
