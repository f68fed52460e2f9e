"""Exports masks, frames, COCO, video and cut-outs."""
