"""Holds the utilities that need neither GL nor CUDA: errors, files, URLs and the heap."""
