"""The pipeline's two threads, and what they share."""
