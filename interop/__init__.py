"""CUDA and GL ownership, and the types that the other folders exchange. Private."""
