"""Manages CUDA and GL resources, and defines the types that the other folders share. Private."""
