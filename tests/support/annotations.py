"""Writes annotations with the formats' own tools, and imports them."""

import json
from contextlib import closing

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from maskscope.app.imports.formats import read_annotations
from maskscope.app.imports.labels import Defaults
from maskscope.app.imports.target import Target
from maskscope.app.media.opening import open_source

SIZE = 128, 64


def ids_with(*boxes, size=SIZE, dtype=np.uint8):
    """Each box is an id with its left, top, right and bottom."""
    ids = np.zeros(size[::-1], dtype)
    for number, left, top, right, bottom in boxes:
        ids[top:bottom, left:right] = number
    return ids


def write_ids(path, ids, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(ids)
    if palette:
        image.putpalette(palette)
    image.save(path)
    return path


def rle_of(inside):
    rle = coco_mask.encode(np.asfortranarray(inside, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def write_coco(path, frames, size=SIZE, categories=("cup", "dog")):
    """`frames` has each file name's annotations, in which an array stands for its RLE."""
    images, annotations = [], []
    for number, (name, own) in enumerate(frames.items(), 1):
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for each in own:
            entry = {"id": len(annotations) + 1, "image_id": number, "category_id": 1, **each}
            if isinstance(entry.get("segmentation"), np.ndarray):
                entry["segmentation"] = rle_of(entry["segmentation"])
            annotations.append(entry)
    listed = [{"id": number, "name": name} for number, name in enumerate(categories, 1)]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": listed})
    )
    return path


def yolo_row(number, left, top, right, bottom, size=SIZE):
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) / size
    return " ".join([str(number), *(f"{value:.6f}" for value in corners.ravel())]) + "\n"


def read(path, source, start=0, **more):
    opened, _ = open_source(str(source))
    with closing(opened):
        target = Target(opened, opened.picture, **more)
        return read_annotations(path, target, Defaults(start))


def boxes_of(labels):
    """Gives each track's box on each frame."""
    return {t.id: {frame: mask.box for frame, mask in t.masks.items()} for t in labels.tracks}


def ids_of(labels, frame, size=SIZE):
    ids = np.zeros(size[::-1], np.uint8)
    for track in labels.tracks:
        if frame in track.masks:
            ids[track.masks[frame].pixels()] = track.id
    return ids
