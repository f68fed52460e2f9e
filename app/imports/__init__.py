"""Reads existing labels: PNG masks, COCO and YOLO segmentation."""
