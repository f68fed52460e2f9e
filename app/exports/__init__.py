"""Masks, frames, COCO, video and cut-outs."""
